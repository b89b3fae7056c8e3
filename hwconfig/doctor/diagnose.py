"""Gives a row to each distribution that depends on the hardware or has a problem."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..audit.files import read_file
from ..audit.modules import InstalledBinaries
from ..audit.sources import Promise, loaders_of, read_promises
from ..binaries import x86
from ..binaries.cpu_use import CpuUse, read_cpu_use
from ..binaries.elf import open_elf
from ..binaries.parts import Binary, unreadable_binary
from ..binaries.x86_features import all_features
from ..errors import HwconfigError
from ..probe.build_environment import BuildEnvironment
from ..probe.hardware.local import hardware_target
from ..probe.hardware.resources import cores
from ..probe.packages.distributions import probe_packages
from ..probe.packages.environment import Environment
from ..project import layout
from ..runtime.fit.finding import Finding, Topic, Verdict, in_order
from ..target.model import Packages, Target, without_apple_gpu
from ..text import read_text
from ..verdicts.cpu_code import X86_64_V2, features_of, judge_cpu
from ..verdicts.judge import judge_target
from . import frameworks
from .installation import Installation, with_conda_findings
from .opened import with_opened_libraries
from .required import Requirements, not_installed
from .rows import Row
from .subjects import Subject, find_subjects, import_names, mark_required, without_ignored
from .trials import Trial, is_worth_trying, start_trials, with_fallbacks, with_trial

_MOST_WORKERS = 6  # more cost memory, and save little
_FILES_PER_WORKER = 16
_NOT_DECODED = ("win32", "darwin")  # their binaries are not ELF files
_VENDOR_LIBRARIES = ("nvidia-", "rocm-sdk-")  # torch gets cuBLAS and its like from these
_Reading = tuple[Binary | None, CpuUse | None]


@dataclass(frozen=True)
class Diagnosis:
    target: Target
    environment: Environment
    rows: list[Row]
    examined: int  # how many distributions, with those that have no row
    unchecked: list[str]
    lacks_decoder: bool

    def failures(self, strict: bool) -> list[Row]:
        if strict:
            return [row for row in self.rows if not row.is_healthy]
        return [row for row in self.rows if row.verdict is Verdict.FAILS]


def diagnose(
    build_env: BuildEnvironment,
    required: Sequence[str],
    ignored: Sequence[str],
    progress: Callable[[str], None],
    run: bool = False,
) -> Diagnosis:
    """Examines an environment. Its packages are imported only if `run` is set."""
    target = hardware_target(build_env.settings, build_env.host)
    environment = build_env.python_environment(import_names(required))
    if environment is None:
        raise HwconfigError("cannot tell which environment is meant.", "Name it with --python.")
    installed = InstalledBinaries(environment, build_env.environ)
    all_subjects = find_subjects(build_env, environment, installed)
    missing = mark_required(all_subjects, required)
    subjects = without_ignored(all_subjects, ignored)

    rows = [Row(name, None, (not_installed(name),), required=True) for name in missing]
    installation = Installation(environment, installed)
    tried = [each for each in subjects if run and is_worth_trying(each, installation)]

    can_decode = target.cpu.arch == "x86_64" and sys.platform not in _NOT_DECODED
    decodes = can_decode and x86.available()
    with (
        _read_all(subjects, decodes) as readings,  # it forks, so it comes before any thread
        start_trials(tried, installed, target, environment, build_env.environ) as trials,
    ):
        packages = probe_packages(environment, build_env.environ, source="")
        judged = replace(target, gpu=without_apple_gpu(target.gpu))
        requirements = Requirements(build_env, judged, environment, installation, all_subjects)
        builder = _RowBuilder(
            build_env, judged, environment, installed, installation, packages, requirements
        )
        for number, subject in enumerate(subjects, 1):
            progress(f"{number} of {len(subjects)} packages: {subject.name}")
            read = [next(readings) for _ in subject.binaries]
            trial = trials[subject.name].result() if subject.name in trials else None
            row = builder.row(subject, read, trial)
            if row.reason:
                rows.append(row)
    rows = frameworks.with_torch_exchanged(rows, packages.torch, judged, installation)
    return Diagnosis(
        target=target,
        environment=environment,
        rows=sorted(rows, key=Row.position),
        examined=len(subjects),
        unchecked=_unchecked(target, decodes),
        lacks_decoder=can_decode and not decodes,
    )


@contextlib.contextmanager
def _read_all(subjects: Sequence[Subject], decodes: bool) -> Iterator[Iterator[_Reading]]:
    """Yields each subject's binaries. Workers read ahead while the caller judges."""
    jobs = []
    for subject in subjects:
        for name, path in subject.binaries.items():
            jobs.append((name, path, decodes))
    if jobs and decodes:
        all_features()  # loads the decoder once, for all workers
    with x86.parallel_map(min(cores(), _MOST_WORKERS, len(jobs) // _FILES_PER_WORKER)) as mapped:
        yield mapped(_read, jobs)


def _read(job: tuple[str, Path, bool]) -> _Reading:
    name, path, decodes = job
    binary = read_file(name, path)
    if not (binary and decodes and binary.arch == "x86_64"):
        return binary, None
    try:
        with open_elf(path, "it") as elf:
            return binary, read_cpu_use(elf)
    except (HwconfigError, OSError) as error:
        return unreadable_binary(name, error), None


@dataclass(frozen=True)
class _RowBuilder:
    build_env: BuildEnvironment
    target: Target
    environment: Environment
    installed: InstalledBinaries
    installation: Installation
    packages: Packages
    requirements: Requirements

    def row(self, subject: Subject, readings: list[_Reading], trial: Trial | None) -> Row:
        target = self._target_for(subject, readings)
        findings = self._binary_findings(subject, readings, target, trial.loaded if trial else ())
        if subject.frozen:
            findings = list(filter(_is_beyond_check, findings))
            for folder in subject.frozen:
                findings += self._check_findings(subject, folder)

        version = subject.version
        torch, triton = self.packages.torch, self.packages.triton
        is_torch = "torch" in subject.modules
        is_triton = "triton" in subject.modules
        if torch and is_torch:
            version = torch.version
            findings += frameworks.torch_findings(torch, self.target)
        if triton and is_triton:
            environ = self.build_env.environ
            findings += frameworks.triton_findings(triton, target, self.environment, environ)
        if trial:
            binaries = [binary for binary, _ in readings if binary]
            findings = with_trial(with_fallbacks(findings, trial, binaries), trial, self.target)
        if subject.distribution:
            is_for_gpu = any(each.topic is Topic.SERVES_GPU for each in findings)
            if subject.binaries and not (trial and trial.step == "done"):
                findings += self.installation.lost_modules(subject.distribution)
            findings += self.installation.overwritten(subject.distribution, is_for_gpu)
            findings = self.installation.with_commands(subject.distribution, findings)
            if is_for_gpu:
                findings += self.installation.mismatched_plug_in(subject.distribution)
        if subject.conda:
            findings = with_conda_findings(subject.conda, findings)
        if subject.required_as:
            findings += self.requirements.findings(subject, findings)
        return Row(
            name=subject.name,
            version=version,
            findings=tuple(in_order(findings)),
            required=bool(subject.required_as),
            is_framework=is_torch or is_triton,
        )

    def _target_for(self, subject: Subject, readings: list[_Reading]) -> Target:
        """For a package that runs through torch, leaves out the GPUs that torch does not use."""
        is_framework = "torch" in subject.modules or "triton" in subject.modules
        links_torch = any(binary and binary.links_torch for binary, _ in readings)
        goes_with_torch = is_framework or links_torch or subject.name.startswith(_VENDOR_LIBRARIES)
        if self.packages.torch and goes_with_torch:
            return frameworks.with_gpus_that_torch_uses(self.packages.torch, self.target)
        return self.target

    def _binary_findings(
        self, subject: Subject, readings: list[_Reading], target: Target, loaded: Collection[str]
    ) -> list[Finding]:
        """`loaded` are the files that an import really loaded, whatever they seem to lack."""
        promises = _promises(subject)
        binaries = []
        uses = {}
        for binary, use in readings:
            if binary:
                promise = promises.get(binary.name)
                binaries.append(promise.applied_to(binary) if promise else binary)
                if use:
                    uses[binary.name] = use
        needs = self.installed.needs_of(
            subject.required_as or subject.name, binaries, subject.binaries
        )
        files = []
        for file in needs.files:
            has_loaded = file.fault and os.path.realpath(subject.binaries[file.name]) in loaded
            files.append(replace(file, fault="", cure="") if has_loaded else file)
        needs = replace(needs, files=tuple(files))
        cpu = self.target.cpu
        have = cpu.features
        if self.target.stated.portable:  # which asks for any CPU at all
            have = features_of(cpu)
        loaders = loaders_of(promises)

        def have_for(name: str) -> frozenset[str] | None:
            """A variant that its loader skips on the target cannot fail there."""
            if uses and name in loaders and not loaders[name].checked <= (have or X86_64_V2):
                return all_features()
            return have

        cpu_findings = judge_cpu(binaries, uses, loaders, cpu.arch, have_for)
        findings = judge_target(needs, target, cpu_findings)
        if target.gpu.vendor != "nvidia":
            return findings
        return with_opened_libraries(findings, binaries, subject.binaries, self.installed)

    def _check_findings(self, subject: Subject, folder: Path) -> list[Finding]:
        # These are slow to import, and most environments hold no package of ours.
        from ..installed.check import check
        from ..installed.package import in_folder

        try:
            package = in_folder(subject.name, folder, self.installed.distributions)
            result = check(package, self.build_env)
        except HwconfigError as error:
            reason, *advice = map(str, error.args)
            remedy = " ".join(advice)
            return [Finding(Verdict.UNKNOWN, Topic.CHECK, reason.rstrip("."), remedy=remedy)]
        findings = []
        for each in result.findings:
            reason = f"{each.subject}: frozen: {each.frozen}; found: {each.reason}"
            if each.fails:
                findings.append(Finding(Verdict.FAILS, Topic.CHECK, reason, remedy=each.remedy))
            else:
                reason = f"it fits, and could do better ({reason})"
                findings.append(Finding(Verdict.RUNS, Topic.CHECK, reason, remedy=each.remedy))
        return findings or [Finding(Verdict.RUNS, Topic.CHECK, "hwconfig built it, and it fits")]


def _promises(subject: Subject) -> dict[str, Promise]:
    """What the loaders of a package that hwconfig built check, by the names of its binaries."""
    promises = {}
    for folder in subject.frozen:
        record = folder / layout.RECORD
        with contextlib.suppress(HwconfigError):  # the fit check reports a damaged record
            promises.update(read_promises(record.as_posix(), read_text(record, "it"), folder))
    names = {path.as_posix(): name for name, path in subject.binaries.items()}
    return {
        names[path]: each._replace(
            built_with=frozenset(filter(None, map(names.get, each.built_with)))
        )
        for path, each in promises.items()
        if path in names
    }


def _is_beyond_check(finding: Finding) -> bool:
    """Whether a finding adds anything to `hwconfig check`, for a package that hwconfig built."""
    if finding.topic is Topic.CPU:
        return finding.verdict is not Verdict.RUNS
    return finding.topic in (Topic.SERVES_GPU, Topic.UNREAD, Topic.EXECUTABLE_STACK)


def _unchecked(target: Target, decodes: bool) -> list[str]:
    unchecked = []
    if sys.platform in _NOT_DECODED:
        unchecked.append("CPU instructions: only those of ELF files are decoded")
    elif target.cpu.arch != "x86_64":
        unchecked.append(f"{target.cpu.arch} instructions: only x86-64 is decoded")
    elif not decodes:
        unchecked.append("CPU instructions: install hwconfig's `audit` extra (iced-x86)")
    elif target.cpu.features is None and not target.stated.portable:
        unchecked.append("the CPU, which is taken to have x86-64-v2: state it with --cpu")
    gpu = without_apple_gpu(target.gpu)
    if gpu.present is None or (not gpu.present and "gpu" in target.probed):
        unchecked.append(
            "GPU code: to judge an image for another machine, state its GPU with --gpu"
        )
    if target.gpu.vendor == "nvidia" and target.driver.cuda is None:
        unchecked.append("the driver: state it with --cuda-driver")
    return unchecked
