"""Lists what `doctor` examines in an environment: its distributions, with their files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from ..audit.files import binaries_under, recorded_files
from ..audit.modules import InstalledBinaries
from ..data.distributions import CUDA_BUILDS
from ..probe.build_environment import BuildEnvironment
from ..probe.packages.conda import CondaInstall, conda_installs
from ..probe.packages.distributions import Distribution, owner
from ..probe.packages.environment import Environment, Module
from ..project import layout
from ..runtime.fit.distributions import normalize_name


@dataclass
class Subject:
    name: str
    version: str | None = None
    distribution: Distribution | None = None  # None for a module that no installer recorded
    binaries: dict[str, Path] = field(default_factory=dict)
    frozen: list[Path] = field(default_factory=list)  # its packages that hwconfig built
    modules: dict[str, Module] = field(default_factory=dict)  # of those that were looked for
    required_as: str | None = None  # its own name, or that of one of its modules
    conda: CondaInstall | None = None

    def add_files_of(self, module: Module) -> None:
        self.binaries |= binaries_under(module.places)
        for place in module.places:
            self.frozen += [path.parent for path in sorted(place.rglob(layout.RECORD))]


def import_names(required: Sequence[str]) -> list[str]:
    """The modules to look for. A required name may be a distribution's or a module's."""
    names = ["torch", "triton"]
    for name in required:
        name = name.replace("-", "_")
        if all(map(str.isidentifier, name.split("."))):
            names.append(name)
    return list(dict.fromkeys(names))


def find_subjects(
    build_env: BuildEnvironment, environment: Environment, installed: InstalledBinaries
) -> list[Subject]:
    subjects: dict[str, Subject] = {}
    for distribution in installed.distributions:
        if distribution.name not in subjects:  # the first on the path hides the others
            subjects[distribution.name] = Subject(
                name=distribution.name,
                version=distribution.version,
                distribution=distribution,
                binaries=dict(installed.recorded[distribution]),
                frozen=_frozen_packages(distribution),
            )
    _add_unrecorded_files(list(subjects.values()), build_env)
    _add_conda_libraries(list(subjects.values()))

    for name, module in environment.modules.items():
        provider = owner(name, module, installed.distributions)
        if provider:
            subjects[provider.name].modules[name] = module
        elif module.regular:
            subject = subjects.setdefault(normalize_name(name), Subject(name))
            subject.modules[name] = module
            subject.add_files_of(module)
    return list(subjects.values())


def _frozen_packages(distribution: Distribution) -> list[Path]:
    names = recorded_files(distribution.record, re.escape(f"/{layout.RECORD}"))
    return [(distribution.folder.parent / name).parent for name in names]


def _add_unrecorded_files(subjects: list[Subject], build_env: BuildEnvironment) -> None:
    """An editable install lists none of its files, nor does an egg or a system's package."""
    unrecorded = {}
    for subject in subjects:
        if subject.distribution and not (subject.binaries or subject.frozen):
            record = subject.distribution.record.strip()
            if not record or ".pth," in record:
                subject.binaries |= binaries_under(subject.distribution.egg_contents())
                unrecorded.update(dict.fromkeys(sorted(subject.distribution.top_level()), subject))
    if not unrecorded:
        return
    environment = build_env.python_environment(list(unrecorded))
    for name, subject in unrecorded.items():
        if environment and name in environment.modules:
            subject.modules[name] = environment.modules[name]
            subject.add_files_of(environment.modules[name])


def _add_conda_libraries(subjects: list[Subject]) -> None:
    by_distribution = {each.distribution: each for each in subjects if each.distribution}
    for distribution, install in conda_installs(by_distribution).items():
        subject = by_distribution[distribution]
        if install.owns(subject.binaries.values()):
            subject.conda = install
            linked_to = {path.resolve() for path in subject.binaries.values() if path.is_symlink()}
            for path in install.libraries():
                if path.resolve() not in linked_to:
                    subject.binaries[path.name] = path


def mark_required(subjects: Sequence[Subject], names: Sequence[str]) -> list[str]:
    """Marks the required subjects, and returns the required names that are not installed."""
    missing = []
    for name in names:
        found = [each for each in subjects if each.name == normalize_name(name)]
        if not found:
            found = [each for each in subjects if name.replace("-", "_") in each.modules]
        if found:
            # If the CPU and GPU builds of a module are both installed, the GPU build is the
            # required one.
            for_gpu = (each for each in subjects if each.name == CUDA_BUILDS.get(found[0].name))
            next(for_gpu, found[0]).required_as = name
        else:
            missing.append(name)
    return missing


def without_ignored(subjects: Sequence[Subject], globs: Sequence[str]) -> list[Subject]:
    """A glob names distributions, or as in `vllm:*fa2*` some of their files."""
    kept = []
    for subject in subjects:
        # hwconfig's own constants matter only to a program that reads them.
        is_ignored = subject.name == "hwconfig"
        for glob in globs:
            names, colon, files = glob.partition(":")
            if not fnmatchcase(normalize_name(subject.name), normalize_name(names)):
                continue
            is_ignored |= not colon
            for name in list(subject.binaries):
                if fnmatchcase(name, files) or fnmatchcase(name.rpartition("/")[2], files):
                    del subject.binaries[name]
        if subject.required_as or not is_ignored:
            kept.append(subject)
    return kept
