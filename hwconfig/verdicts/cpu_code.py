"""A package's binaries, judged against a CPU. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from ..binaries.parts import Binary, linked_files
from ..binaries.x86_survey import Survey
from ..data.cpu import cpu_arch
from ..runtime.fit.finding import Finding, Topic, Verdict
from ..target.model import Cpu

DISPATCHES = "it picks its CPU code at run time"

# What a CPU that is not known is taken to have. NumPy needs it, and servers have since 2011.
_X86_64_V2 = frozenset({"pni", "ssse3", "sse4_1", "sse4_2", "popcnt", "cx16"})
_NAMED_FEATURES = {"avx2": ("avx2",), "avx512": ("avx512f",), "amx": ("avx512f", "amx_tile")}


def features_of(cpu: Cpu) -> frozenset[str]:
    """A CPU that is not known is held to the baseline."""
    if cpu.features is None:
        return frozenset(cpu_arch(cpu.arch).baseline)
    return cpu.features


def judge_cpu(
    binaries: Sequence[Binary],
    surveys: Mapping[str, Survey],
    have: frozenset[str] | None,
    arch: str,
    functions: Mapping[str, Mapping[str, list[str]]] | None = None,
) -> dict[str, list[Finding]]:
    """The findings for each file, on a CPU of `arch` with the features in `have`.

    With `functions`, by file and feature, they name the code.
    """
    linked = linked_files(binaries)
    findings = {}
    for binary in binaries:
        name = binary.name
        if binary.is_gpu_code or not binary.machine:
            continue
        if cpu_arch(arch).elf not in (0, binary.machine):
            reason = f"it is for {binary.arch}, and the target is {arch}"
            remedy = f"Install a build for {arch}."
            findings[name] = [Finding(Verdict.FAILS, Topic.LOADING, reason, name, remedy)]
        elif name in surveys:
            # One library of a package often asks the CPU for all of them.
            others = [surveys[each.name] for each in linked[name] if each.name in surveys]
            dispatches = any(each.dispatches for each in others)
            users = (functions or {}).get(name, {})
            findings[name] = _judge(name, surveys[name], dispatches, have, users)
    return findings


def _judge(
    name: str,
    survey: Survey,
    dispatches: bool,
    have: frozenset[str] | None,
    users: Mapping[str, list[str]],
) -> list[Finding]:
    lacking = survey.features - (_X86_64_V2 if have is None else have)
    needed = lacking
    if dispatches and not lacking & _named_features(name):
        needed = lacking & survey.required
    # No list of a CPU's features need name those that our table lacks.
    fatal = needed & cpu_arch("x86_64").known

    if fatal and have is not None:
        remedy = "Install a build for this CPU: an older release, or one without -march=native."
        reasons = lacking_reasons(fatal, "the target lacks", users)
        return [Finding(Verdict.FAILS, Topic.CPU, reason, name, remedy) for reason in reasons]
    if needed:
        remedy = "State the CPU with --cpu." if have is None else ""
        reasons = lacking_reasons(needed, "the target is not known to have", users)
        return [Finding(Verdict.UNKNOWN, Topic.CPU, reason, name, remedy) for reason in reasons]
    may_use_more = survey.dispatches and not survey.complete and survey.features > survey.required
    if lacking or may_use_more:
        return [Finding(Verdict.PROBABLY, Topic.CPU, DISPATCHES, name)]
    if have is None or not survey.features:
        return []
    return [Finding(Verdict.RUNS, Topic.CPU, "the CPU has the instructions that it uses", name)]


def _named_features(name: str) -> set[str]:
    """A build that is named for an instruction set is chosen only by a CPU that has it."""
    words = re.split(r"[_.-]", name.rpartition("/")[2].lower())
    return {feature for word in words for feature in _NAMED_FEATURES.get(word, ())}


def lacking_reasons(features: Iterable[str], who: str, users: Mapping[str, list[str]]) -> list[str]:
    """One for each feature if its functions are known, else one for all."""
    if not users:
        return [f"it uses {', '.join(sorted(features))}, which {who}"]
    reasons = []
    for name in sorted(features):
        reasons.append(f"it uses {name}, which {who}, in {name_a_few(users[name])}")
    return reasons


def name_a_few(functions: list[str]) -> str:
    """A few functions, those with a short name first."""
    shown = sorted(functions, key=lambda name: (name.startswith("0x"), len(name)))[:3]
    if len(functions) > len(shown):
        return f"{', '.join(shown)} and {len(functions) - len(shown)} more"
    return ", ".join(shown)
