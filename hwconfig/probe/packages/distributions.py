"""Installed packages and their versions, keyed by import name."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...project.spec import Spec
from ...target.model import Package, Packages
from ...target.packages import Seen, import_names, normalize_name, settle
from .environment import Environment, Module
from .torch import read_torch
from .triton import read_triton


@dataclass(frozen=True)
class Distribution:
    name: str
    folder: Path  # its .dist-info or .egg-info

    @classmethod
    def at(cls, folder: Path) -> Distribution:
        return cls(normalize_name(folder.stem.partition("-")[0]), folder)

    def read(self, name: str) -> str:
        try:
            return (self.folder / name).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    @cached_property
    def version(self) -> str | None:
        if self.folder.suffix == ".dist-info" and "-" in self.folder.stem:
            return self.folder.stem.rpartition("-")[2]
        metadata = self.read("METADATA") or self.read("PKG-INFO")
        for line in metadata.splitlines():
            if line.startswith("Version:"):
                return line.removeprefix("Version:").strip()
        return None

    @cached_property
    def _record(self) -> str:
        """RECORD, with a line break before every path."""
        return "\n" + self.read("RECORD")

    def hashes(self) -> dict[str, str]:
        rows = csv.reader(self._record.splitlines())
        return {row[0]: row[1] for row in rows if len(row) > 1}

    def provides(self, name: str) -> bool:
        # torch's RECORD has 12,000 lines, so the usual case is looked for first.
        path = name.replace(".", "/")
        if f"\n{path}/" in self._record:
            return True
        if "." in name:
            return f"\n{path}." in self._record
        return name in self.top_level()

    def top_level(self) -> set[str]:
        names = set(re.findall(r"\n([^/.,\n]+)", self._record))
        if not names or "\n__editable__" in self._record:
            names.update(self.read("top_level.txt").split())
        if ".pth," in self._record:
            names.update(import_names(self.name, {}))
        return {name for name in names if name.isidentifier() and not name.startswith("__")}


def distributions(environment: Environment) -> Iterator[Distribution]:
    for folder in environment.path:
        for info in sorted(folder.glob("*.*-info")):
            yield Distribution.at(info)


def owner(name: str, module: Module, known: list[Distribution]) -> Distribution | None:
    """The distribution that installed a module."""
    top = name.partition(".")[0]
    homes: set[Path] = set()
    depth = name.count(".")
    for place in module.places:
        if depth < len(place.parents):
            homes.add(place.parents[depth])

    def unlikely(distribution: Distribution) -> tuple[bool, bool]:
        elsewhere = distribution.folder.parent not in homes
        return elsewhere, top.lower() not in import_names(distribution.name, {})

    candidates = sorted(known, key=unlikely)
    # An editable install lists none of its modules, so only its top-level name can be matched.
    for wanted in dict.fromkeys([name, top]):
        for distribution in candidates:
            if distribution.provides(wanted):
                return distribution
    return None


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
        # An uninstall can leave a folder behind, which Python would import as a namespace package.
        if not module.regular and not (provider and _holds_code(module)):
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


def _holds_code(module: Module) -> bool:
    for place in module.places:
        for _, _, files in os.walk(place):
            if any(file.endswith((".py", ".so", ".pyd")) or ".so." in file for file in files):
                return True
    return False
