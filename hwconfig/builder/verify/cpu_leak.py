"""The `cpu-leak` check, which finds instructions that no check of the CPU guards.

Build scripts can get round any filter on flags, so the finished binaries are read. If an extension,
or a library that it links to, uses more than its loader checks, the first case that applies
decides:
- The extension has `self_dispatch = true`: it passes.
- The binary checks the CPU itself: it passes with a note.
- The target has the instructions: there is a note, and the loader, if any, checks for them too.
- Otherwise the build stops.

If CMake compiled any target with -march=native, a binary's own check guards none of the features
that the builder's CPU has.
"""

from __future__ import annotations

import threading
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...binaries import x86
from ...binaries.cpu_use import CpuUse, Functions, read_cpu_use
from ...binaries.x86_features import all_features
from ...data.cpu import cpu_arch
from ...errors import HwconfigError
from ...plan.checks import stop_unless_waived
from ...plan.model import Binary, Plan
from ...probe.hardware.cpu import from_cpuinfo
from ...probe.hardware.resources import cores
from ...runtime.fit.finding import Verdict
from ...verdicts.cpu_code import CpuFinding, CpuJudge, Loader, first_few, name_functions
from .binary import BinaryFile
from .contents import Contents, Guard, ShippedVariant

_WHERE_FROM = (
    "Such code usually comes from -march=native or a -m flag: in a CMakeLists.txt, a Makefile or"
    " the project's own build steps, in CC or a compiler wrapper, or in a prebuilt library."
)
_NO_DECODER = "iced-x86 is not installed"
_NOT_ON_TARGET = "the target is not known to have"
_REMEDY = "Remove the flag, or state a CPU that has these instructions in HWCONFIG_CPU."
_OPTION = "If it asks the CPU before it runs that code, give it self_dispatch = true."


class CpuLeakCheck:
    """Its methods raise if the check fails and is not waived."""

    def __init__(self, plan: Plan, contents: Contents, native_target: str | None = None) -> None:
        self._plan = plan
        self._contents = contents
        self._native_target = native_target
        self._table = cpu_arch(plan.target.cpu.arch)
        self._uses: dict[BinaryFile, CpuUse] = {}
        self._unexamined: dict[BinaryFile, str] = {}  # with the reason
        self._notes: list[str] = []
        self._loaders: dict[str, Loader] = {}
        for each in contents.variants:
            builds = plan.compiled.extensions[each.extension].binaries
            checked = next(build.features for build in builds if build.variant == each.variant)
            self_dispatch = plan.spec.extensions[each.extension].self_dispatch
            self._loaders[each.path] = Loader(frozenset(checked), self_dispatch, each.helpers)
        self._judge = CpuJudge(
            use_of=lambda path: self._use(contents.binaries[path]),
            linked={path: contents.linked(path) for path in contents.binaries},
            loaders=self._loaders,
            built_for=self._native_features(),
        )

    def notes(self) -> list[str]:
        notes = list(self._notes)
        for reason in set(self._unexamined.values()):
            labels = {each.label for each, why in self._unexamined.items() if why == reason}
            names = first_few(sorted(labels))
            notes.append(f"the instructions in {names} were not examined: {reason}")
        return notes

    def warnings(self) -> list[str]:
        if _NO_DECODER not in self._unexamined.values():
            return []
        if "cpu-leak" in self._plan.target.stated.allow:
            return []
        return [
            f"the cpu-leak check was skipped, because {_NO_DECODER}; to run it, require"
            " hwconfig[audit] in [build-system]"
        ]

    def check_variant(self, shipped: ShippedVariant, binary: Binary) -> Binary:
        """Returns the variant with all the features that must be checked before it is loaded."""
        name = shipped.extension
        if self._plan.spec.extensions[name].self_dispatch:
            return binary
        subject = name
        if self._plan.spec.extensions[name].variants:
            subject = f"the {shipped.variant} variant of {name}"
        unchecked = f"its loader does not check for and {_NOT_ON_TARGET}"
        if shipped.guard is Guard.NONE:
            unchecked = _NOT_ON_TARGET

        added: set[str] = set()
        for finding in self._findings(shipped.path, self._on_target(binary.features)):
            who = subject
            if finding.subject != shipped.path:
                who = f"{self._label(finding.subject)}, which {subject} loads,"
            if finding.verdict is Verdict.RUNS:
                added |= finding.features
            else:
                self._stop(finding.functions, who, unchecked, _OPTION)
        return self._widened(binary, added, subject)

    def check_the_rest(self) -> None:
        """The binaries that no extension links to: package data, and modules with no loader."""
        for path in self._judge.entry_points(self._contents.aliases()):
            if path in self._loaders:
                continue
            for finding in self._findings(path, self._on_target(())):
                label = self._label(finding.subject)
                if finding.verdict is Verdict.RUNS:
                    used = self._names(finding.features)
                    self._notes.append(f"{label} uses {used}, and no loader checks the CPU for it")
                else:
                    self._stop(finding.functions, label, _NOT_ON_TARGET)

    def check_cpu_check(self, binary: BinaryFile) -> None:
        """Checks _hwcpu. It runs before the CPU is known, so it may use only the baseline."""
        if used := self._use(binary).used:
            self._stop(used, binary.label, "nothing can check for before it runs")

    def _findings(self, path: str, available: frozenset[str]) -> list[CpuFinding]:
        """The findings about unchecked code. Code that is trusted gets a note instead."""
        findings = self._judge.findings(path, available)
        for finding in findings:
            label = self._label(finding.subject)
            if finding.chooser:
                chooser = self._label(finding.chooser)
                self._notes.append(f"{chooser} is trusted to ask the CPU before it opens {label}")
            elif finding.is_trusted:
                self._notes.append(
                    f"{label} uses {self._names(finding.features)}, and is trusted to ask the CPU"
                    " first, since it dispatches by itself"
                )
        return [each for each in findings if not each.is_trusted]

    def _label(self, path: str) -> str:
        return self._contents.binaries[path].label

    def _native_features(self) -> frozenset[str]:
        """The builder's features, since -march=native may have put any of them anywhere."""
        if not self._native_target or not x86.available():
            return frozenset()
        return from_cpuinfo(Path("/"), self._table.name).features or all_features()

    def _on_target(self, features: tuple[str, ...]) -> frozenset[str]:
        """What the target has. In a fleet, only the members that could load the binary count."""
        cpu = self._plan.target.cpu
        members = [each for each in cpu.members if each.issuperset(features)]
        if members:
            return frozenset.intersection(*members)
        return cpu.features or frozenset()

    def _stop(self, leak: Functions, who: str, unchecked: str, option: str = "") -> None:
        functions = name_functions(name for names in leak.values() for name in names)
        problem = f"{who} uses {self._names(leak)} (in {functions}), which {unchecked}"
        cause = _WHERE_FROM
        if self._native_target:
            cause = f"CMake compiled its target {self._native_target} with -march=native."
            option = ""
        note = stop_unless_waived(self._plan.target, "cpu-leak", problem, cause, _REMEDY, option)
        self._notes.append(note)

    def _widened(self, binary: Binary, added: set[str], subject: str) -> Binary:
        checkable = [*self._table.features, *self._table.other_checks]
        if unknown := added.difference(checkable):
            self._notes.append(
                f"{subject} uses {self._names(unknown)}, which a loader cannot check for"
            )
        added = added - unknown
        if not added:
            return binary
        self._notes.append(
            f"{subject} uses {self._names(added)} beyond the flags that hwconfig gave it, so the"
            " CPU is checked for that too"
        )
        # Some features rely on the check of another to learn whether the OS has enabled them.
        features = self._table.closure(added) & self._on_target(binary.features)
        features = features.union(binary.features)
        return replace(binary, features=tuple(name for name in checkable if name in features))

    def _use(self, binary: BinaryFile) -> CpuUse:
        if binary not in self._uses:
            self._uses[binary] = self._decode(binary)
        return self._uses[binary]

    def _decode(self, binary: BinaryFile) -> CpuUse:
        if not binary.is_elf:
            reason = "only ELF files are read"
        elif self._table.name != "x86_64":
            reason = "only x86-64 is decoded"
        elif not x86.available():
            reason = _NO_DECODER
        else:
            workers = cores() if threading.active_count() == 1 else 1
            try:
                with binary.open() as elf:
                    if elf.sections and elf.wide:
                        return read_cpu_use(elf, x86.read_usage(elf, workers=workers))
                reason = "there is no table of 64-bit sections"
            except HwconfigError:
                reason = "the table of functions cannot be read"
        self._unexamined[binary] = reason
        return CpuUse()

    def _names(self, features: Collection[str]) -> str:
        known = self._table.ordered(features)
        return ", ".join([*known, *sorted(set(features).difference(known))])
