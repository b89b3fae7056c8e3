"""Implements `doctor --run`, which imports each package in a process of its own.

If the import loads none of the package's binaries, its main extension is imported too. Pure Python
is imported only if it is required, was built by hwconfig, is a GPU framework, uses cffi or has a
dependency of the wrong version.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..audit.files import (
    is_for_windows,
    is_in_side_folder,
    module_name,
    recorded_files,
)
from ..audit.modules import InstalledBinaries
from ..binaries.exceptions import is_optional
from ..binaries.parts import Binary, is_named_as_extension
from ..probe.hardware import resources
from ..probe.packages.environment import Environment
from ..project.layout import SIDE_FOLDERS
from ..runtime.fit.distributions import import_names
from ..runtime.fit.finding import Finding, Topic, Verdict
from ..runtime.fit.triton_cache import is_precompiled
from ..runtime.process import Result, abandon
from ..target.model import Target
from . import trial_child
from .installation import Installation
from .subjects import Subject

TIME_LIMIT = 120.0  # seconds, for one package
_BYTES_PER_IMPORT = 3 * 2**29  # torch takes about this much once it has used the GPU
_LONGEST_ERROR = 300
_NAMES_A_GPU = re.compile(r"libcuda\.so|libnvidia-|nvcuda|(?i:driver|\bGPUs?\b|CUDA.*\bdevice)")
_NAMES_A_CPU = re.compile(r"Illegal instruction|\bCPU\b|\bAVX|baseline optimizations")


@dataclass(frozen=True)
class Trial:
    step: str  # where it ended: "start", "import", "gpu" or "done"
    error: str = ""
    timed_out: bool = False
    used_gpu: bool | None = None  # None if that was not tried
    loaded: frozenset[str] = frozenset()  # the real paths of the binaries that it loaded
    done_without: frozenset[str] = frozenset()  # the extensions that it asked for in vain


@dataclass(frozen=True)
class _Job:
    subject: Subject
    modules: list[str]
    main_extension: str  # imported if the modules load no binary; it may be empty
    framework: str | None  # the one of its modules that is tried on the GPU


def is_worth_trying(subject: Subject, installation: Installation) -> bool:
    """Whether to import a package. Most pure Python packages are not imported."""
    if subject.binaries or subject.frozen or subject.required_as:
        return True
    if not trial_child.GPU_TRIALS.keys().isdisjoint(_modules_of(subject)):
        return True
    return bool(subject.distribution and installation.may_not_import(subject.distribution))


@contextlib.contextmanager
def start_trials(
    subjects: Sequence[Subject],
    installed: InstalledBinaries,
    target: Target,
    environment: Environment,
    environ: Mapping[str, str],
) -> Iterator[dict[str, Future[Trial]]]:
    """Starts the trials, and yields them by subject."""
    has_gpu = "gpu" in target.probed and target.gpu.vendor in ("nvidia", "amd")
    frameworks = set(trial_child.GPU_TRIALS) if has_gpu else set()
    if is_precompiled(environ):
        frameworks.discard("triton")  # a precompiled image needs no compiler, and may have none
    by_memory = (resources.memory() or _BYTES_PER_IMPORT) // _BYTES_PER_IMPORT
    pool = ThreadPoolExecutor(max(1, min(resources.cores(), by_memory)))
    jobs = []
    for subject in subjects:
        if modules := _modules_of(subject):
            framework = next((name for name in modules if name in frameworks), None)
            main_file = installed.main_file(_importable_extensions(subject, modules))
            jobs.append(_Job(subject, modules, _extension_name(main_file), framework))
    jobs.sort(key=lambda job: job.framework is None)  # those that use the GPU take longest
    try:
        yield {job.subject.name: pool.submit(_try, job, environment, environ) for job in jobs}
    finally:
        pool.shutdown(cancel_futures=True)


def _modules_of(subject: Subject) -> list[str]:
    """What a user of the distribution would import."""
    if subject.distribution is None:
        return list(subject.modules)
    files = recorded_files(subject.distribution.record, r"\.(py|so|pyd)")
    packages = {PurePosixPath(file).parent for file in files if file.endswith("/__init__.py")}
    outermost = (each for each in packages if packages.isdisjoint(each.parents))
    names = {".".join(each.parts) for each in outermost}
    names |= {module_name(file) for file in files if "/" not in file}
    names = {name for name in names if all(map(str.isidentifier, name.split(".")))}
    public = {name for name in names if name[0] != "_" and name not in SIDE_FOLDERS}
    own = names.intersection([*import_names(subject.name, {}), *trial_child.GPU_TRIALS])
    required = {subject.required_as or ""} & subject.modules.keys()
    return sorted((own or public or set(subject.modules)) | required)


def _extension_name(file: str) -> str:
    """The module that a binary's name declares it to be, for whichever Python; else empty."""
    return module_name(file) if is_named_as_extension(file) else ""


def _importable_extensions(subject: Subject, modules: list[str]) -> dict[str, Path]:
    """Those that are for this system, lie in the imported packages, and may be needed."""
    found = {}
    for file, path in subject.binaries.items():
        name = _extension_name(file)
        module = next((each for each in modules if name.startswith(f"{each}.")), None)
        if not module or is_optional(file) or is_in_side_folder(file):
            continue
        if is_for_windows(file) != (sys.platform == "win32"):
            continue
        folders = path.parents[: name.count(".") - module.count(".")]
        if all(os.path.exists(each / "__init__.py") for each in folders):
            found[file] = path
    return found


def _try(job: _Job, environment: Environment, environ: Mapping[str, str]) -> Trial:
    binaries = job.subject.binaries
    with tempfile.TemporaryDirectory(prefix="hwconfig-doctor-", ignore_cleanup_errors=True) as name:
        path = Path(name, "report.json")
        folders = list(map(os.path.abspath, environment.path))
        request = {
            "modules": job.modules,
            "binaries": [os.path.realpath(each) for each in binaries.values()],
            "extensions": list(filter(None, map(_extension_name, binaries))),
            "main_extension": job.main_extension,
            "gpu": job.framework,
            "path": folders,
            "report": str(path),
        }
        request_path = Path(name, "request.json")  # it may be too long for a command line
        request_path.write_text(json.dumps(request), encoding="ascii")
        command = [os.path.abspath(environment.python), trial_child.__file__, str(request_path)]
        # The trials share the GPU, and leave nothing in the user's caches.
        own = {"TRITON_CACHE_DIR": name, "CUPY_CACHE_DIR": name}
        result = _run(command, {**environ, **own, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
        try:
            report = json.loads(path.read_text(encoding="ascii"))
        except (OSError, ValueError):
            report = {"step": "start"}
    if report["step"] == "done":
        loaded, done_without = frozenset(report["loaded"]), frozenset(report["done_without"])
        return Trial("done", used_gpu=report["used_gpu"], loaded=loaded, done_without=done_without)
    if "error" in report:
        return Trial(report["step"], _shortened(report["error"]))
    last_words = result.out.strip().rpartition("\n")[2]
    error = _shortened(": ".join(filter(None, [f"Python {result.failure}", last_words])))
    return Trial(report["step"], error, timed_out=result.code is None)


def _run(command: list[str], environ: Mapping[str, str]) -> Result:
    """A package may print without end, so only the end of its errors is kept, as `out`."""
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=environ,
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        return Result(None, err=f"did not start ({error.strerror})")
    tail: deque[bytes] = deque(maxlen=16)
    pipe, child.stderr = child.stderr, None

    def drain() -> None:
        if pipe:
            with pipe:
                tail.extend(iter(lambda: pipe.read(2**16), b""))

    reader = threading.Thread(target=drain, daemon=True)  # a grandchild may keep the pipe open
    reader.start()
    try:
        child.wait(TIME_LIMIT)
    except subprocess.TimeoutExpired:
        abandon(child)
        return Result(None, err=f"did not finish within {TIME_LIMIT:g} s")
    reader.join(0.5)
    return Result(child.returncode, b"".join(tail.copy()).decode(errors="replace"))


def _shortened(text: str) -> str:
    text = " ".join(text.split()).rstrip(".")
    if len(text) <= _LONGEST_ERROR:
        return text
    return f"{text[: _LONGEST_ERROR // 2]} ... {text[-_LONGEST_ERROR // 2 :]}"


def with_fallbacks(
    findings: list[Finding], trial: Trial, binaries: Sequence[Binary]
) -> list[Finding]:
    """Softens the failure of an extension that the package asked for and imported without.

    Extensions that link to torch or are for a GPU still fail, because their packages often delay
    the error until a kernel is called.
    """
    spared = {
        each.name
        for each in binaries
        if _extension_name(each.name) in trial.done_without
        and not (each.links_torch or each.needs.vendors)
    }
    result = []
    for each in findings:
        is_bad = each.verdict in (Verdict.FAILS, Verdict.UNKNOWN)
        if is_bad and each.subject in spared and each.topic in (Topic.LOADING, Topic.UNREAD):
            reason = f"{each.reason}; the package imports without this file"
            each = replace(each, verdict=Verdict.PROBABLY, topic=Topic.LOADING, reason=reason)
        result.append(each)
    return result


def with_trial(findings: list[Finding], trial: Trial, target: Target) -> list[Finding]:
    """Adds a trial's result to the findings. It outranks what the files suggest."""
    if trial.used_gpu:
        ran = Finding(Verdict.RUNS, Topic.SERVES_GPU, "a small operation ran on the GPU")
        return [ran, *map(_as_partial, findings)]
    if trial.step == "done":
        return findings
    if _is_this_machines_fault(trial, target):
        reason = f"it could not be imported on this machine, which is not the target: {trial.error}"
        return [Finding(Verdict.RUNS, Topic.TRIAL, reason), *findings]

    what = "a small operation on the GPU" if trial.step == "gpu" else "importing it"
    if trial.timed_out or trial.step == "start":
        reason = f"{what} gave no result: {trial.error}"
        return [Finding(Verdict.UNKNOWN, Topic.TRIAL, reason), *findings]
    remedy = next((each.remedy for each in findings if each.fails), "")
    failure = Finding(Verdict.FAILS, Topic.TRIAL, f"{what} fails: {trial.error}", remedy=remedy)
    return [failure, *findings]


def _as_partial(finding: Finding) -> Finding:
    """Softens a failure to "probably" for a framework that has just worked on the GPU.

    Missing CPU features still fail, since they may show only later. So does `hwconfig check`.
    """
    if finding.fails and finding.topic not in (Topic.CPU, Topic.CHECK):
        return replace(finding, verdict=Verdict.PROBABLY)
    return finding


def _is_this_machines_fault(trial: Trial, target: Target) -> bool:
    if "cpu" not in target.probed and _NAMES_A_CPU.search(trial.error):
        return True
    other_gpu = "gpu" not in target.probed and target.gpu.present is not False
    return other_gpu and bool(_NAMES_A_GPU.search(trial.error))
