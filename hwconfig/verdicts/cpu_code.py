"""Judges a package's binaries against a CPU, for the build, `audit` and `doctor`. Does no I/O.

A binary that checks the CPU is trusted to guard its own code, its helpers and the libraries that it
links to. It does not guard those libraries' constructors, which run before the check. A library's
check does not guard the binaries that link to it.

An extension that checks the CPU and calls dlopen also guards the libraries in the package's data,
with their constructors. The exception is the constructors of a library that checks the CPU itself
and has no word such as `avx2` in its name: such a library is meant to load on any CPU.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..binaries.cpu_use import CpuUse, Functions
from ..binaries.elf import is_other_arch
from ..binaries.parts import Binary, linked_files
from ..data.cpu import cpu_arch
from ..runtime.fit.finding import Finding, Topic, Verdict
from ..target.model import Cpu

PICKS_CPU_CODE = "it picks its CPU code at run time"

# The features that an unknown CPU is assumed to have. NumPy needs them, and servers have had them
# since 2011.
X86_64_V2 = frozenset({"pni", "ssse3", "sse4_1", "sse4_2", "popcnt", "cx16"})
_NAMED_FEATURES = {"avx2": ("avx2",), "avx512": ("avx512f",), "amx": ("avx512f", "amx_tile")}


class Loader(NamedTuple):
    """What is known of one variant of an extension that hwconfig built."""

    checked: frozenset[str] = frozenset()  # the features that are checked before it is loaded
    self_dispatch: bool = False  # its author says that it asks the CPU
    helpers: Sequence[str] = ()  # the libraries that were built with it
    may_open: Collection[str] = ()  # the files that may be its helpers, where those are not known


@dataclass(frozen=True)
class CpuFinding(Finding):
    features: frozenset[str] = frozenset()
    functions: Functions = field(default_factory=dict, compare=False)  # where it lacks them
    why_lacking: str = ""  # what follows "it uses FEATURE, which"
    is_trusted: bool = False  # the CPU is asked, and the answer is trusted to guard these features
    chooser: str = ""  # the file that is trusted to ask before it opens this one


class CpuJudge:
    """Works out which binaries guard others with a CPU check, and judges the unguarded code.

    `use_of` gives the features that a file uses. `linked` maps a file to itself and all that it
    loads. `built_for` holds features that a compiler flag may have put anywhere, so that no check
    guards them.
    """

    def __init__(
        self,
        use_of: Callable[[str], CpuUse],
        linked: Mapping[str, Sequence[str]],
        loaders: Mapping[str, Loader],
        built_for: Collection[str] = (),
    ) -> None:
        self._use_of = use_of
        self._linked = linked
        self._loaders = loaders
        self._built_for = built_for

    def entry_points(self, aliases: Collection[str] = ()) -> list[str]:
        """The files that are imported or opened by name. Each other file is loaded with one."""
        libraries = {each for files in self._linked.values() for each in files[1:]}
        found = [name for name in self._loaders if name in self._linked]
        loaded = {*aliases, *(each for name in found for each in self._loaded_with(name))}
        for name in sorted(
            self._linked.keys() - loaded, key=lambda name: (name in libraries, name)
        ):
            if name not in loaded or self._use_of(name).is_module:
                found.append(name)
                loaded.update(self._linked[name])
        return found

    def findings(self, entry: str, have: frozenset[str] | None) -> list[CpuFinding]:
        """Judges an entry point and all that it loads, on a CPU with the features in `have`."""
        loader = self._loaders.get(entry, Loader())
        findings = []
        for name in self._loaded_with(entry):
            use = self._use_of(name)
            used = use.used.keys() - loader.checked
            if not used:
                continue
            chooser = self._chooser(entry, name)
            unchecked = {} if loader.self_dispatch else self._unchecked(entry, name, chooser)
            unchecked = {feature: unchecked[feature] for feature in used & unchecked.keys()}
            who = "its loader does not check for" if entry in self._loaders else "the target lacks"
            findings += _unchecked_findings(name, unchecked, have, who)
            if trusted := frozenset(used - unchecked.keys()):
                # A sample may have missed the code that the CPU lacks.
                is_doubtful = not trusted <= _or_v2(have) or (use.asks and not use.complete)
                finding = _finding(Verdict.RUNS, name, trusted)
                if is_doubtful:
                    finding = replace(finding, verdict=Verdict.PROBABLY, reason=PICKS_CPU_CODE)
                findings.append(replace(finding, is_trusted=True, chooser=chooser))
        return findings

    def _loaded_with(self, entry: str) -> list[str]:
        files = [entry, *self._loaders.get(entry, Loader()).helpers]
        return list(dict.fromkeys(each for name in files for each in self._linked[name]))

    def _chooser(self, entry: str, name: str) -> str:
        """Returns the module that checks the CPU before it may open this library, or ""."""
        if name not in self._linked[entry]:  # one of its helpers
            return entry if self._use_of(entry).asks else ""
        if entry in self._loaders:
            return ""
        for other, loader in self._loaders.items():
            if entry in loader.may_open and (loader.self_dispatch or self._use_of(other).asks):
                return other
        if self._use_of(entry).is_module:  # which anyone may import
            return ""
        for other in self._linked:
            if self._loaders.get(other, Loader()).self_dispatch:
                return other
            use = self._use_of(other)
            if use.asks and use.opens_libraries and (use.is_module or other in self._loaders):
                return other
        return ""

    def _unchecked(self, entry: str, name: str, chooser: str) -> Functions:
        """What a file uses that neither it nor another file checks the CPU for."""
        use = self._use_of(name)
        if self._loaders.get(chooser, Loader()).self_dispatch:
            return {}
        users = [each for each in self._loaded_with(entry) if name in self._linked[each][1:]]
        if use.native:
            unchecked = use.unchecked
        elif chooser:
            # A library that checks the CPU itself is meant to load on any CPU.
            unchecked = use.on_load if use.asks and not _named_features(name) else {}
        elif any(self._use_of(each).asks for each in users):
            unchecked = use.on_load  # it is loaded before the file that links to it can ask
        else:
            unchecked = use.unchecked
        leaked = use.used if use.asks else use.unchecked
        return {**{each: leaked[each] for each in leaked if each in self._built_for}, **unchecked}


def _unchecked_findings(
    name: str, unchecked: Functions, have: frozenset[str] | None, who: str
) -> list[CpuFinding]:
    lacking = unchecked.keys() - _or_v2(have)
    findings = []
    if lacking:
        verdict, remedy = Verdict.UNKNOWN, "State the CPU with --cpu." if have is None else ""
        # A target may have a feature without listing it, if the feature is not in our table.
        if have is not None and lacking & cpu_arch("x86_64").known:
            verdict = Verdict.FAILS
            remedy = "Install a build for this CPU: an older release, or one without -march=native."
        else:
            who = "the target is not known to have"
        reason = f"it uses {', '.join(sorted(lacking))}, which {who}"
        functions = {feature: unchecked[feature] for feature in lacking}
        finding = replace(_finding(verdict, name, lacking), reason=reason, remedy=remedy)
        findings.append(replace(finding, functions=functions, why_lacking=who))
    if present := unchecked.keys() - lacking:
        findings.append(_finding(Verdict.RUNS, name, present))
    return findings


def _finding(verdict: Verdict, name: str, features: Iterable[str]) -> CpuFinding:
    reason = "the CPU has the instructions that it uses"
    return CpuFinding(verdict, Topic.CPU, reason, name, features=frozenset(features))


def _or_v2(have: frozenset[str] | None) -> frozenset[str]:
    return X86_64_V2 if have is None else have


def features_of(cpu: Cpu) -> frozenset[str]:
    """Returns a CPU's features. An unknown CPU is assumed to have only the baseline."""
    if cpu.features is None:
        return frozenset(cpu_arch(cpu.arch).baseline)
    return cpu.features


def judge_cpu(
    binaries: Sequence[Binary],
    uses: Mapping[str, CpuUse],
    loaders: Mapping[str, Loader],
    arch: str,
    have: Callable[[str], frozenset[str] | None],
) -> dict[str, list[Finding]]:
    """The findings for each file of a finished package. `have` is asked for each entry point."""
    findings: dict[str, list[Finding]] = {}
    usable = dict(uses)
    for binary in binaries:
        name = binary.name
        if binary.machine and not binary.is_gpu_code and is_other_arch(binary.machine, arch):
            reason = f"it is for {binary.arch}, and the target is {arch}"
            remedy = f"Install a build for {arch}."
            findings[name] = [Finding(Verdict.FAILS, Topic.LOADING, reason, name, remedy)]
            usable.pop(name, None)
        elif name in uses and not loaders:
            # A build that is named for an instruction set is chosen only by a CPU that has it.
            declared = _named_features(name) & uses[name].used.keys()
            if declared - _or_v2(have(name)):
                usable[name] = replace(uses[name], unchecked=uses[name].used)

    linked = linked_files(binaries)
    names = {name: [each.name for each in files] for name, files in linked.items()}
    judge = CpuJudge(lambda name: usable.get(name, CpuUse()), names, loaders)
    aliases = _aliases(binaries, linked)
    for entry in judge.entry_points(aliases):
        for finding in judge.findings(entry, have(entry)):
            if finding.verdict is not Verdict.RUNS or have(entry) is not None:
                # A build notes code that relies on a CPU check, but the package's user need not act
                # on that.
                verdict = Verdict.RUNS if finding.is_trusted else finding.verdict
                findings.setdefault(finding.subject, []).append(replace(finding, verdict=verdict))
    for alias, library in aliases.items():
        findings[alias] = [replace(each, subject=alias) for each in findings.get(library, [])]
    return findings


def _aliases(binaries: Sequence[Binary], linked: Mapping[str, list[Binary]]) -> dict[str, str]:
    """A wheel holds no links, so libx.so may be a copy of the libx.so.1 that is linked to."""
    libraries = {each.name: each for files in linked.values() for each in files[1:]}
    originals = {(each.soname, each.size): name for name, each in libraries.items() if each.soname}
    unlinked = [each for each in binaries if each.name not in libraries]
    return {
        each.name: originals[each.soname, each.size]
        for each in unlinked
        if each.soname and (each.soname, each.size) in originals
    }


def _named_features(name: str) -> set[str]:
    """The features that a file's name declares, as libkernels_avx2.so does."""
    words = re.split(r"[_.-]", name.rpartition("/")[2].lower())
    return {feature for word in words for feature in _NAMED_FEATURES.get(word, ())}


def name_functions(functions: Iterable[str]) -> str:
    """A few functions, those with a short name first and those with only an address last."""
    return first_few(sorted(set(functions), key=lambda name: (name[:2] == "0x", len(name), name)))


def first_few(names: list[str]) -> str:
    """Up to three names, and how many more there are."""
    if len(names) > 3:
        return f"{', '.join(names[:3])} and {len(names) - 3} more"
    return ", ".join(names)
