"""Judges each binary of a wheel, a folder or a single file against a target."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..binaries import x86
from ..binaries.cpu_use import CpuUse, read_cpu_use
from ..binaries.elf import Elf
from ..binaries.formats import open_binary
from ..binaries.gpu_code import read_gpu_code
from ..binaries.parts import Binary, arrange, read_binary, unreadable_binary
from ..binaries.pe import Pe
from ..data.cpu import cpu_arch
from ..errors import HwconfigError
from ..runtime.fit.finding import Finding, Topic, Verdict, in_order, worst_verdict
from ..runtime.fit.measures import lacks_sources
from ..target.model import Gpu, Target
from ..target.module_needs import FileNeeds, ModuleNeeds
from ..verdicts.cpu_code import PICKS_CPU_CODE, CpuFinding, features_of, judge_cpu, name_functions
from ..verdicts.gpu_code import COMPILES_GPU_CODE
from ..verdicts.judge import judge_target
from .sources import Member, Promise, loaders_of


@dataclass
class Report:
    """The result for one binary. The fields are the keys of `audit --json`."""

    file: str
    machine: str | None = None
    variant: str | None = None
    cpu: dict[str, list[str]] = field(default_factory=dict)  # each feature used, by which functions
    gpu: dict[str, int] = field(default_factory=dict)  # each kind of code, in how many entries
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unexamined: list[str] = field(default_factory=list)
    verdict: str | None = None  # None if the package would load another build on the target.
    other_format: bool = False  # its format cannot be read


class Request(NamedTuple):
    target: Target
    allowed: Collection[str] = ()  # CPU features and GPU archs whose lack is no failure
    cpu: bool = True
    gpu: bool = True
    workers: int = 1
    progress: Callable[[str, int], None] = lambda name, decoded_bytes: None


@dataclass
class _File:
    member: Member
    report: Report
    binary: Binary
    use: CpuUse | None = None


def audit(members: Iterable[Member], request: Request) -> list[Report]:
    files = [_read(member, request) for member in members]
    packages: dict[str | None, list[_File]] = {}
    for file in files:
        packages.setdefault(file.member.record, []).append(file)
    for record, its_files in packages.items():
        _judge(its_files, request, record)
    return [file.report for file in files]


def _read(member: Member, request: Request) -> _File:
    report = Report(member.name, other_format=member.other_format)
    if member.promise:
        report.variant = member.promise.binary.variant
    request.progress(member.name, 0)
    if member.file is None:
        needs = FileNeeds(
            member.name, unreadable=member.unreadable, other_format=member.other_format
        )
        return _File(member, report, Binary(needs))
    try:
        opened = open_binary(member.file, member.name if member.is_alone else "it")
        return _read_opened(opened, member, report, request)
    except (HwconfigError, OSError) as error:
        if member.is_alone:
            raise
        return _File(member, report, unreadable_binary(member.name, error))


def _read_opened(opened: Elf | Pe, member: Member, report: Report, request: Request) -> _File:
    report.machine = opened.arch
    if isinstance(opened, Elf) and not opened.sections:
        why = "it has no table of sections, so its code cannot be found"
        needs = FileNeeds(member.name, unreadable=why)
        binary = Binary(
            needs, arch=opened.arch, machine=opened.machine, is_gpu_code=opened.is_gpu_code
        )
        return _File(member, report, binary)

    found = read_gpu_code(opened) if request.gpu else None
    binary = read_binary(opened, member.name, found)
    file = _File(member, report, member.promise.applied_to(binary) if member.promise else binary)
    if found:
        report.gpu = {code: found.entries[code] for code in found.code}
        report.unexamined += [each.value for each in found.unexamined]
        gpu = request.target.gpu
        if found.code and gpu.present is False:
            report.unexamined.append(f"whether its GPU code fits: {gpu.why}")
    if request.cpu and isinstance(opened, Pe):
        report.unexamined.append("its instructions: only those of ELF files are decoded")
    elif request.cpu and isinstance(opened, Elf) and not opened.is_gpu_code:
        file.use = _read_instructions(opened, report, request)
    return file


def _read_instructions(elf: Elf, report: Report, request: Request) -> CpuUse | None:
    if elf.arch != "x86_64":
        report.unexamined.append(f"its {elf.arch} instructions: only x86-64 is decoded")
        return None
    if not x86.available():
        report.unexamined.append("its instructions: install hwconfig's `audit` extra (iced-x86)")
        return None
    usage = x86.read_usage(elf, lambda size: request.progress(report.file, size), request.workers)
    report.cpu = dict(sorted(usage.functions.items()))
    if usage.undecoded:
        report.unexamined.append(f"the rest of {usage.undecoded} functions, which hold data")
    code_size = sum(section.size for section in elf.sections if section.is_code)
    if usage.outside > max(4096, code_size // 8):
        report.unexamined.append(f"{usage.outside} bytes of code that belong to no known function")
    return read_cpu_use(elf, usage)


def _judge(files: list[_File], request: Request, record: str | None) -> None:
    cpu = request.target.cpu
    binaries = [file.binary for file in files]
    uses = {file.binary.name: file.use for file in files if file.use}
    promises = {file.binary.name: file.member.promise for file in files if file.member.promise}
    loaders = loaders_of(promises)

    def have(name: str) -> frozenset[str]:
        """A variant may use only what its loader checks for, whatever the target has."""
        return frozenset(request.allowed).union(() if name in loaders else features_of(cpu))

    cpu_findings = judge_cpu(binaries, uses, loaders, cpu.arch, have)
    needs = _arranged(binaries, record)
    by_file: dict[str, list[Finding]] = {}
    for finding in judge_target(needs, _without_allowed_archs(request), cpu_findings):
        by_file.setdefault(finding.subject, []).append(finding)

    alternatives: set[str] = set()
    for part in needs.parts:
        if len(part.builds) > 1:
            alternatives.update(build[0] for build in part.builds)
    for file in files:
        findings = by_file.get(file.binary.name, [])
        if file.member.promise and request.cpu:
            findings = findings + _variant_findings(file, request)
        if file.member.promise and request.gpu:
            findings = findings + _source_findings(file.member.promise, request)
        has_needs = bool(file.report.gpu or file.report.cpu)
        passed_over = has_needs and not findings and file.binary.name in alternatives
        if not passed_over:
            _record(file, in_order(findings), request)


def _arranged(binaries: list[Binary], record: str | None) -> ModuleNeeds:
    if record is None:
        return arrange(binaries, None)
    site, slash, dist_info = record.removesuffix("/RECORD").rpartition("/")
    return arrange(binaries, dist_info.partition("-")[0], site + slash)


def _without_allowed_archs(request: Request) -> Target:
    gpu = request.target.gpu
    devices = tuple(each for each in gpu.devices if each.arch not in request.allowed)
    if gpu.devices and not devices:
        return replace(request.target, gpu=Gpu(False))
    return replace(request.target, gpu=replace(gpu, devices=devices))


def _variant_findings(file: _File, request: Request) -> list[Finding]:
    """Whether the loader of an extension that hwconfig built finds a variant for the target."""
    promise = file.member.promise
    assert promise
    table = cpu_arch(request.target.cpu.arch)
    have = features_of(request.target.cpu)
    findings = []
    lacking = ", ".join(table.ordered(set(promise.binary.features) - have))
    if lacking and table.elf == file.binary.machine:
        if any(have.issuperset(each.features) for each in promise.build.binaries):
            file.report.notes.append(
                f"the loader skips this variant, because the target lacks {lacking}"
            )
        elif promise.binary == promise.build.binaries[-1]:
            reason = f"no variant runs on the target: even this one needs {lacking}"
            findings.append(Finding(Verdict.FAILS, Topic.CPU, reason))
    return findings


def _source_findings(promise: Promise, request: Request) -> list[Finding]:
    """Whether the `sources` that are meant for each of the target's GPUs were compiled for it."""
    left_out = promise.build.left_out
    lacking = [arch for arch in _without_allowed_archs(request).gpu.archs if arch in left_out]
    reasons = [lacks_sources(left_out[arch], arch) for arch in lacking]
    return [Finding(Verdict.FAILS, Topic.NO_CODE, reason) for reason in reasons]


def _with_functions(finding: Finding) -> list[str]:
    """Expands a finding into one line for each feature, naming the functions that use it."""
    if not isinstance(finding, CpuFinding):
        return [finding.reason]
    why = finding.why_lacking
    rows = sorted(finding.functions.items())
    return [f"it uses {name}, which {why}, in {name_functions(users)}" for name, users in rows]


def _is_worth_a_note(finding: Finding) -> bool:
    if finding.reason in (PICKS_CPU_CODE, COMPILES_GPU_CODE):
        return True
    return finding.verdict is Verdict.PROBABLY or finding.topic is Topic.LOADING


def _record(file: _File, findings: list[Finding], request: Request) -> None:
    report = file.report
    report.verdict = worst_verdict(findings).value
    for finding in findings:
        if finding.verdict is Verdict.FAILS:
            report.problems += _with_functions(finding)
        elif finding.verdict is Verdict.UNKNOWN:
            report.unexamined += _with_functions(finding)
        elif _is_worth_a_note(finding):
            report.notes.append(finding.reason)
        elif finding.topic is Topic.EXECUTABLE_STACK:
            report.notes.append(f"{finding.reason}. {finding.remedy}")

    cpu = request.target.cpu
    cpu_fails = any(f.topic is Topic.CPU and f.verdict is Verdict.FAILS for f in findings)
    if cpu_fails and not file.member.promise:
        if cpu.features is None:
            report.notes.append(f"the target's CPU is {cpu.source}, so it is held to the baseline")
        lacking = sorted(report.cpu.keys() - features_of(cpu) - set(request.allowed))
        report.notes.append(
            "code behind a library's own run-time dispatch may be safe. None is seen to guard"
            f" this code; if it is guarded, pass --allow {','.join(lacking)}"
        )
