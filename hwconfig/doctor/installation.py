"""Finds problems in the installers' records, and builds the commands that repair them.

When a package does not load, it and its dependencies are compared with what pip or uv recorded. A
missing or changed binary gets the command that reinstalls that version. An unmet requirement gets
the command that installs it.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from packaging.requirements import Requirement

from ..audit.files import module_name, recorded_files
from ..audit.imports import Need, imported_modules
from ..audit.linker import FOR_THIS_PYTHON
from ..audit.modules import InstalledBinaries
from ..data.distributions import TORCH_CUDA_12_INDEX, TORCH_FAMILY
from ..probe.installer.changes import is_met, with_dependencies
from ..probe.packages.conda import CondaInstall
from ..probe.packages.distributions import Distribution
from ..probe.packages.environment import Environment
from ..project.requirements import is_named
from ..runtime.fit.distributions import import_names, normalize_name
from ..runtime.fit.finding import Finding, Topic, Verdict

# A finding on one of these topics may come from a file or a dependency that is not as recorded.
_ABOUT_FILES = (Topic.TRIAL, Topic.LOADING, Topic.UNREAD)


def conda_command(install: CondaInstall, specs: Iterable[str]) -> str:
    # Any other channel's address may hold a token, so it is left to conda's own settings.
    is_from_forge = "conda-forge" in install.packages[0].channel.split("/")
    channel = ["--channel", "conda-forge"] if is_from_forge else []
    return shlex.join(["conda", "install", "--prefix", str(install.prefix), *channel, *specs])


def with_conda_findings(install: CondaInstall, findings: list[Finding]) -> list[Finding]:
    """If conda's package of its library is missing, that explains any failure to load."""
    if not install.missing:
        return findings
    reason = f"it needs the conda package {' and '.join(install.missing)}, which is not installed"
    command = conda_command(install, install.missing)
    cured = [
        replace(each, remedy=command) if each.fails and each.topic in _ABOUT_FILES else each
        for each in findings
    ]
    return [Finding(Verdict.FAILS, Topic.LOADING, reason, remedy=command), *cured]


def _lost_sources(distribution: Distribution) -> set[str]:
    """Some images keep only the bytecode, beside where each source was."""
    site = distribution.folder.parent
    sources = recorded_files(distribution.record, r"\.py")
    exists = os.path.exists
    return {name for name in sources if not (exists(f"{site}/{name}") or exists(f"{site}/{name}c"))}


class Installation:
    def __init__(self, environment: Environment, binaries: InstalledBinaries) -> None:
        self._python = environment.python
        self._path = environment.path
        self._markers = environment.markers
        self._recorded = binaries.recorded
        self._changed_files = cache(self._find_changed_files)  # many packages may depend on one
        # The first on the path hides the others.
        self._by_name = {each.name: each for each in reversed(binaries.distributions)}

    def overwritten(self, distribution: Distribution, is_for_gpu: bool) -> list[Finding]:
        """Checks whether another distribution has overwritten this one's binaries.

        That is often harmless, as with the builds of OpenCV. It matters when GPU code is lost, as
        when onnxruntime overwrites onnxruntime-gpu.
        """
        shared = {
            name: self._owners[path]
            for name, path in self._recorded[distribution].items()
            if len(self._owners[path]) > 1
        }
        lost = sorted(distribution.changed(shared)) if shared else []
        if not lost:
            return []
        others = sorted({each.name for name in lost for each in shared[name]} - {distribution.name})
        reason = f"{' or '.join(others)} has overwritten this file of {distribution.name}"
        remedy = f"Uninstall {', '.join(others)}, and install {distribution.name} again."
        if self._is_from_an_index(distribution):
            uninstall = self._command(distribution, "uninstall", others)
            remedy = f"{uninstall} && {self._reinstall([distribution])}"
        verdict = Verdict.FAILS if is_for_gpu else Verdict.PROBABLY
        return [Finding(verdict, Topic.OVERWRITTEN, reason, lost[0], remedy)]

    def lost_modules(self, distribution: Distribution) -> list[Finding]:
        """Whether its import is sure to ask for a module that was deleted, or never installed."""
        lost = {
            module_name(file).removesuffix(".__init__"): f"{file}, which is missing"
            for file in _lost_sources(distribution)
        }
        for each in self._requirements(distribution):
            if normalize_name(each.name) not in self._by_name:
                for name in import_names(each.name, {}):
                    if not self._may_find(name):
                        lost[name] = f"{each.name}, which is not installed"
        if not lost:
            return []
        packages = distribution.top_level().intersection(import_names(distribution.name, {}))
        imported = imported_modules(distribution.folder.parent, packages)
        for name in sorted(lost):
            if imported.get(name) is Need.CERTAIN:
                return [Finding(Verdict.FAILS, Topic.LOADING, f"importing it needs {lost[name]}")]
        return []

    def mismatched_plug_in(self, distribution: Distribution) -> list[Finding]:
        """Checks whether a plug-in's parent package wants another version of the plug-in.

        For example, jax pins jax-cuda12-plugin. The pin is in an extra, which `pip check` ignores.
        """
        host = self._by_name.get(distribution.name.partition("-")[0])
        if host is None or host is distribution:
            return []
        extras = re.findall(r"^Provides-Extra: (\S+)", host.read("METADATA"), re.MULTILINE)
        asked = self._requirements(host, extras)
        asked = [each for each in asked if normalize_name(each.name) == distribution.name]
        if not asked or any(each.url or is_met(each, self._by_name) for each in asked):
            return []
        wanted = f"{distribution.name}{asked[0].specifier}"
        reason = f"{host.name} {host.version} works only with {wanted}"
        remedy = self._command(distribution, "install", [wanted])
        return [Finding(Verdict.FAILS, Topic.LOADING, reason, remedy=remedy)]

    def exchange_torch(self) -> tuple[set[str], str]:
        """The distributions that go with a torch for CUDA 13, and a command that replaces them."""
        torch = self._by_name.get("torch")
        if torch is None or not self._is_from_an_index(torch):
            return set(), ""
        family = [name for name in TORCH_FAMILY if name in self._by_name]
        needed = with_dependencies([Requirement("torch")], self._by_name, self._markers)
        names = {normalize_name(each.name) for each in needed} & self._by_name.keys()
        old = {name for name in names if name.startswith(("nvidia-", "cuda-", "triton"))}
        old.update(family)
        # The libraries for the two CUDAs share file names, so the old ones must go first.
        uninstall = self._command(torch, "uninstall", sorted(old))
        install = self._command(torch, "install", [*family, "--index-url", TORCH_CUDA_12_INDEX])
        return old, f"{uninstall} && {install}"

    def with_commands(self, distribution: Distribution, findings: list[Finding]) -> list[Finding]:
        """Gives each failure to load a command as its remedy, if the records point to one."""
        is_bad = (Verdict.FAILS, Verdict.UNKNOWN)
        bad = [each for each in findings if each.verdict in is_bad and each.topic in _ABOUT_FILES]
        overwritten = [each.remedy for each in findings if each.topic is Topic.OVERWRITTEN]
        command = bad and (overwritten[0] if overwritten else self._repair(distribution))
        is_for_other_python = any(each.remedy == FOR_THIS_PYTHON for each in bad)
        if not command and is_for_other_python and self._is_from_an_index(distribution):
            command = self._reinstall([distribution])
        if not command:
            return findings
        return [replace(each, remedy=command) if each in bad else each for each in findings]

    def exchange(self, distribution: Distribution, other: str) -> str:
        """A command that installs another distribution in its place; empty if none is known."""
        if distribution.installer not in ("pip", "uv"):
            return ""
        uninstall = self._command(distribution, "uninstall", [distribution.name])
        return f"{uninstall} && {self._command(distribution, 'install', [other])}"

    def may_not_import(self, distribution: Distribution) -> bool:
        """Whether it opens a library through cffi, or has a dependency of the wrong version."""
        for each in self._requirements(distribution):
            name = normalize_name(each.name)
            if name == "cffi" or (name in self._by_name and not is_met(each, self._by_name)):
                return True
        return False

    def _may_find(self, module: str) -> bool:
        """Whether Python or another distribution may provide a module, as with cv2."""
        patterns = (os.path.join(glob.escape(str(each)), f"{module}*") for each in self._path)
        return module in sys.stdlib_module_names or any(map(glob.glob, patterns))

    def _repair(self, distribution: Distribution) -> str:
        """A command that restores it and all that it depends on; empty if they are as recorded."""
        # An interrupted pip leaves names such as ~orch, which no requirement can have.
        if distribution.installer not in ("pip", "uv") or not is_named(distribution.name):
            return ""
        needed = with_dependencies([Requirement(distribution.name)], self._by_name, self._markers)
        unmet = [each for each in needed if not each.url and not is_met(each, self._by_name)]
        names = {normalize_name(each.name) for each in needed}
        names -= {normalize_name(each.name) for each in unmet}
        present = [self._by_name[name] for name in sorted(names & self._by_name.keys())]
        damaged = [e for e in present if self._is_from_an_index(e) and self._changed_files(e)]
        commands = []
        if damaged:
            commands.append(self._reinstall(damaged))
        if unmet:
            wanted = sorted({str(each).partition(";")[0].strip() for each in unmet})
            commands.append(self._command(distribution, "install", wanted))
        return " && ".join(commands)

    @cached_property
    def _owners(self) -> dict[Path, list[Distribution]]:
        owners: dict[Path, list[Distribution]] = {}
        for distribution, paths in self._recorded.items():
            for path in paths.values():
                owners.setdefault(path, []).append(distribution)
        return owners

    def _find_changed_files(self, distribution: Distribution) -> set[str]:
        return distribution.changed(self._recorded[distribution]) | _lost_sources(distribution)

    def _requirements(
        self, distribution: Distribution, extras: Iterable[str] = ()
    ) -> list[Requirement]:
        """The distribution's direct requirements."""
        if not is_named(distribution.name):
            return []
        itself = Requirement(distribution.name)
        itself.extras = set(extras)
        return with_dependencies([itself], {distribution.name: distribution}, self._markers)[1:]

    def _is_from_an_index(self, distribution: Distribution) -> bool:
        """A cure may name a package only if it came from an index, where the name is its own."""
        from_a_url = distribution.read("direct_url.json")
        return distribution.installer in ("pip", "uv") and not from_a_url

    def _reinstall(self, distributions: list[Distribution]) -> str:
        pins = [f"{each.name}=={each.version}" for each in distributions]
        return self._command(distributions[0], "install", ["--force-reinstall", "--no-deps", *pins])

    def _command(self, like: Distribution, verb: str, arguments: Iterable[str]) -> str:
        """A command of the installer that installed `like`."""
        if like.installer == "uv":
            return shlex.join(["uv", "pip", verb, "--python", self._python, *arguments])
        yes = ["-y"] if verb == "uninstall" else []
        return shlex.join(["pip", "--python", self._python, verb, *yes, *arguments])
