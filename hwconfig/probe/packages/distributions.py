"""Installed packages and their versions, keyed by import name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...project.spec import Spec
from ...runtime.fit.distributions import Distribution as Distribution
from ...runtime.fit.distributions import distributions_in, is_installed, owner_of
from ...target.model import Package, Packages
from ...target.packages import Seen, settle
from .environment import Environment, Module
from .torch import read_torch
from .triton import read_triton


def distributions(environment: Environment) -> Iterator[Distribution]:
    return distributions_in(environment.path)


def owner(name: str, module: Module, known: list[Distribution]) -> Distribution | None:
    return owner_of(name, module.places, known)


def installed_packages(
    spec: Spec,
    environment: Environment,
    environ: Mapping[str, str],
    stated: Mapping[str, Package],
    source: str,
) -> Packages:
    """The facts for a project's detected packages, once nothing more is being installed.

    `freeze`, `check` and an adaptive package's first import all ask here.
    """
    found = probe_packages(environment, environ, source)
    return settle(spec.detect, found, Seen.EVERYTHING, stated)


def probe_packages(
    environment: Environment, environ: Mapping[str, str], source: str, everything: bool = False
) -> Packages:
    """The modules that the environment was asked for; with `everything`, all top-level ones too."""
    known = list(distributions(environment))
    versions: dict[str, str] = {}
    for distribution in known:
        versions.setdefault(distribution.name, distribution.version or "")
    found = Packages(source=source, installed=dict(sorted(versions.items())))

    for name, module in environment.modules.items():
        provider = owner(name, module, known)
        if not is_installed(module.places, module.regular, provider):
            continue
        package = Package(present=True)
        if provider:
            package = Package(present=True, version=provider.version, distribution=provider.name)
        if name == "torch":
            found = replace(found, torch=read_torch(module.places[0]))
            if found.torch:
                package = replace(package, version=found.torch.version)
        if name == "triton":
            entry_points = "\n".join(each.read("entry_points.txt") for each in known)
            triton = read_triton(module.places[0], package.version, entry_points, environ)
            found = replace(found, triton=triton)
            if triton:
                package = replace(package, version=triton.version)
        found.by_name[name] = package
        while "." in name:  # a bare folder that holds a module is a real namespace package
            name = name.rpartition(".")[0]
            found.by_name.setdefault(name, Package(present=True))

    if everything:
        for distribution in known:
            package = Package(True, version=distribution.version, distribution=distribution.name)
            for name in sorted(distribution.top_level() - environment.modules.keys()):
                found.by_name.setdefault(name, package)
    return found
