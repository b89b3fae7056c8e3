"""The `cpu-leak` check: no binary may use instructions that nothing checks the CPU for."""

from __future__ import annotations

import threading
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...binaries import x86
from ...binaries.self_dispatch import SelfDispatch, read_self_dispatch
from ...data.cpu import cpu_arch
from ...errors import HwconfigError
from ...plan.checks import stop_unless_waived
from ...plan.model import Binary, Plan
from ...probe.hardware.cpu import from_cpuinfo
from ...probe.hardware.resources import cores
from .binary import BinaryFile
from .contents import Contents, Guard, ShippedVariant, first_few

_WHERE_FROM = (
    "Such code usually comes from -march=native or a -m flag: in a CMakeLists.txt, a Makefile or"
    " the project's own build steps, in CC or a compiler wrapper, or in a prebuilt library."
)
_NO_DECODER = "iced-x86 is not installed"
_NOT_ON_TARGET = "the target is not known to have"
_REMEDY = "Remove the flag, or state a CPU that has these instructions in HWCONFIG_CPU."
_OPTION = "If it asks the CPU before it runs that code, give it self_dispatch = true."


@dataclass
class _Leak:
    """The features that a binary uses unchecked, each with the functions that use it."""

    binary: BinaryFile
    functions: dict[str, list[str]] = field(default_factory=dict)


class CpuLeakCheck:
    """Its methods raise if the check fails and is not waived."""

    def __init__(self, plan: Plan, contents: Contents, native_target: str | None = None) -> None:
        self._plan = plan
        self._contents = contents
        self._native_target = native_target
        self._table = cpu_arch(plan.target.cpu.arch)
        self._usages: dict[BinaryFile, x86.Usage] = {}
        self._dispatches: dict[BinaryFile, SelfDispatch] = {}
        self._unexamined: dict[BinaryFile, str] = {}  # with the reason
        self._checked: set[str] = set()
        self._notes: list[str] = []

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
        paths = self._contents.linked(*self._contents.linked(shipped.path), *shipped.helpers)
        self._checked.update(paths)
        if self._plan.spec.extensions[name].self_dispatch:
            return binary
        subject = name
        if self._plan.spec.extensions[name].variants:
            subject = f"the {shipped.variant} variant of {name}"
        unchecked = f"its loader does not check for and {_NOT_ON_TARGET}"
        if shipped.guard is Guard.NONE:
            unchecked = _NOT_ON_TARGET

        available = self._on_target(binary.features)
        added: set[str] = set()
        at_import = []
        if shipped.guard is Guard.LOADER:
            at_import = self._contents.linked(shipped.path)
        for leak in self._leaks(paths, frozenset(binary.features), at_import):
            who = subject
            if leak.binary.label != name:
                who = f"{leak.binary.label}, which {subject} loads,"
            self._stop_beyond(available, leak, who, unchecked, _OPTION)
            added.update(available.intersection(leak.functions))
        return self._widened(binary, added, subject)

    def check_the_rest(self) -> None:
        """The binaries that no extension links to: package data, and modules with no loader."""
        available = self._on_target(())
        aliases = self._contents.aliases()
        rest = sorted(self._contents.binaries.keys() - self._checked - aliases)
        linked = {each for path in rest for each in self._contents.linked(path)[1:]}
        rest.sort(key=lambda path: path in linked)  # a library goes with what links to it
        for path in rest:
            if path in self._checked:
                continue
            paths = self._contents.linked(path)
            self._checked.update(paths)
            leaks = self._leaks(paths, checked=frozenset())
            if leaks and not self._is_module(path) and (chooser := self._chooser()):
                self._notes.append(f"{chooser} is trusted to ask the CPU before it opens {path}")
                continue
            for leak in leaks:
                label = leak.binary.label
                self._stop_beyond(available, leak, label, _NOT_ON_TARGET)
                if used := available.intersection(leak.functions):
                    self._notes.append(
                        f"{label} uses {self._names(used)}, and no loader checks the CPU for it"
                    )

    def check_cpu_check(self, binary: BinaryFile) -> None:
        """The module that asks the CPU runs before anything is known, so nothing excuses it."""
        usage = self._usage(binary)
        leak = _Leak(binary, usage.functions)
        self._stop_beyond(frozenset(), leak, binary.label, "nothing can check for before it runs")

    def _chooser(self) -> str | None:
        """An extension that may choose among the package's libraries, and open one by name."""
        for each in self._contents.variants:
            binary = self._contents.binaries[each.path]
            if self._plan.spec.extensions[each.extension].self_dispatch:
                return each.extension
            if "dlopen" in binary.symbols.undefined and self._is_trusted_to_ask(binary):
                return each.extension
        return None

    def _is_module(self, path: str) -> bool:
        defined = self._contents.binaries[path].symbols.defined
        return any(name.startswith("PyInit_") for name in defined)

    def _on_target(self, features: tuple[str, ...]) -> frozenset[str]:
        """What the target has. In a fleet, only the members that could load the binary count."""
        cpu = self._plan.target.cpu
        members = [each for each in cpu.members if each.issuperset(features)]
        if members:
            return frozenset.intersection(*members)
        return cpu.features or frozenset()

    def _leaks(
        self, paths: list[str], checked: frozenset[str], at_import: Collection[str] = ()
    ) -> list[_Leak]:
        """Of binaries that are loaded together. One that asks the CPU guards those it links to.

        The first is the one that loads the others, if only by name. Those in `at_import` are
        loaded before any of them can ask.
        """
        leaks = []
        for path in paths:
            binary = self._contents.binaries[path]
            usage = self._usage(binary)
            beyond = usage.functions.keys() - checked
            if not beyond:
                continue
            dispatch = self._dispatch(binary)
            excused: set[str] = set()
            if dispatch.asks or self._is_guarded_by_a_user(path, paths):
                excused = self._excused_by_asking(dispatch, beyond)
            exposed = dispatch.exposed
            if path in at_import:
                exposed |= dispatch.constructors
            leak = _Leak(binary)
            for feature in beyond:
                functions = zip(usage.addresses[feature], usage.functions[feature], strict=True)
                for address, function in functions:
                    is_covered = feature in excused or address in dispatch.guarded
                    if address in exposed or not is_covered:
                        leak.functions.setdefault(feature, []).append(function)
            if leak.functions:
                leaks.append(leak)
            else:
                self._notes.append(
                    f"{binary.label} uses {self._names(beyond)}, and is trusted to ask the CPU"
                    " first, since it dispatches by itself"
                )
        return leaks

    def _excused_by_asking(self, dispatch: SelfDispatch, used: set[str]) -> set[str]:
        """-march=native may have put anything that its machine has anywhere in a binary."""
        if self._native_target:
            builder = from_cpuinfo(Path("/"), self._table.name)
            return used - (builder.features or used)
        if dispatch.native:  # it may have been built on another machine
            return set()
        return used

    def _is_guarded_by_a_user(self, path: str, paths: list[str]) -> bool:
        for other in paths:
            is_user = other == paths[0] or path in self._contents.linked(other)[1:]
            if is_user and self._is_trusted_to_ask(self._contents.binaries[other]):
                return True
        return False

    def _is_trusted_to_ask(self, binary: BinaryFile) -> bool:
        dispatch = self._dispatch(binary)
        return dispatch.asks and not dispatch.native

    def _stop_beyond(
        self, available: frozenset[str], leak: _Leak, who: str, unchecked: str, option: str = ""
    ) -> None:
        lacking = leak.functions.keys() - available
        if not lacking:
            return
        functions = {name for feature in lacking for name in leak.functions[feature]}
        # Functions with a name come before those with only an address.
        ordered = sorted(functions, key=lambda name: (name.startswith("0x"), len(name), name))
        problem = f"{who} uses {self._names(lacking)} (in {first_few(ordered)}), which {unchecked}"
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

    def _usage(self, binary: BinaryFile) -> x86.Usage:
        if binary not in self._usages:
            self._usages[binary] = self._decode(binary)
        return self._usages[binary]

    def _decode(self, binary: BinaryFile) -> x86.Usage:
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
                        return x86.read_usage(elf, workers=workers)
                reason = "there is no table of 64-bit sections"
            except HwconfigError:
                reason = "the table of functions cannot be read"
        self._unexamined[binary] = reason
        return x86.Usage()

    def _dispatch(self, binary: BinaryFile) -> SelfDispatch:
        if binary not in self._dispatches:
            usage = self._usage(binary)
            if binary in self._unexamined:
                return SelfDispatch()
            with binary.open() as elf:
                self._dispatches[binary] = read_self_dispatch(elf, usage)
        return self._dispatches[binary]

    def _names(self, features: Collection[str]) -> str:
        known = self._table.ordered(features)
        return ", ".join([*known, *sorted(set(features).difference(known))])
