"""Compiles the collected kernels and their C helpers, on all cores."""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections.abc import Iterable
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from typing import Any

import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.cache import triton_key
from triton.runtime.errors import OutOfResources, PTXASError

from ..messages import Kernel, Report, WorkerError, WorkerRequest
from .helpers import Helper, HelperRecorder, StoredHelper, store_helper
from .launches import Launches, Variant, kernel_name

# Kernels cannot be pickled, so the pool's processes inherit them through the fork.
_inherited: dict[str, Any] = {}


@dataclass
class _Outcome:
    key: str = ""
    cached: bool = False
    helpers: list[Helper] = field(default_factory=list)
    error: str = ""
    tolerable: bool = False  # an autotuner passes over a config that fails in this way


def compile_all(
    launches: Launches, recorder: HelperRecorder | None, request: WorkerRequest, report: Report
) -> None:
    """`recorder` is None where the C helpers cannot be built."""
    triton_key()  # it hashes hundreds of megabytes, which each process would do again
    _inherited.update(variants=launches.variants, recorder=recorder)
    outcomes: dict[Variant, _Outcome] = {}
    helpers: dict[Helper, Future[StoredHelper]] = {}
    jobs = min(request.jobs, len(launches.variants) + 1)
    pool = ProcessPoolExecutor(jobs, mp_context=multiprocessing.get_context("fork"))
    try:
        if recorder:
            for helper in recorder.utilities():
                helpers[helper] = pool.submit(store_helper, helper)
        pending = {}
        for index, variant in enumerate(launches.variants):
            pending[pool.submit(_compile, index)] = variant
        for future in as_completed(pending):
            variant, outcome = pending[future], future.result()
            outcomes[variant] = outcome
            if outcome.error and not outcome.tolerable:
                raise _failure(variant, outcome, request)
            for helper in outcome.helpers:
                if helper not in helpers:
                    helpers[helper] = pool.submit(store_helper, helper)
            _show_progress(f"{request.arch}: {len(outcomes)} of {len(pending)} kernels")
        add_helpers([future.result() for future in helpers.values()], request, report)
    except BrokenProcessPool:
        raise WorkerError(
            f"Triton's compiler crashed or was killed while compiling for {request.arch}.",
            "If memory ran out, set MAX_JOBS to a smaller number.",
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)
        _show_progress("")
    _check_rejected(launches, outcomes, request)
    _count(launches.variants, outcomes, report)


def add_helpers(helpers: Iterable[StoredHelper], request: WorkerRequest, report: Report) -> None:
    for helper in helpers:
        report.helper_count += 1
        report.helper_files += [os.path.relpath(file, request.cache) for file in helper.files]
        report.libcuda_folders = report.libcuda_folders or helper.libcuda_folders


def _compile(index: int) -> _Outcome:
    outcome = _Outcome()

    def listen(*, cache_hit: bool, **_: Any) -> None:
        outcome.cached = cache_hit

    triton.knobs.compilation.listener = listen
    try:
        kernel = _inherited["variants"][index].compile()
    except Exception as error:
        outcome.error = _describe(error)
        tolerated = (CompileTimeAssertionFailure, OutOfResources, PTXASError)
        outcome.tolerable = isinstance(error, tolerated)
        return outcome
    outcome.key = kernel.hash
    if _inherited["recorder"]:
        outcome.helpers = _inherited["recorder"].launchers(kernel)
    return outcome


def _describe(error: BaseException) -> str:
    """Triton gives the place in the outer error, and the reason in its cause."""
    text = f"{type(error).__name__}: {error}".rstrip()
    if error.__cause__:
        return f"{text}\n{_describe(error.__cause__)}"
    return text


def _failure(variant: Variant, outcome: _Outcome, request: WorkerRequest) -> WorkerError:
    found = f"{kernel_name(variant.source)} does not compile for {request.arch}:"
    return WorkerError(found, *outcome.error.splitlines())


def _check_rejected(
    launches: Launches, outcomes: dict[Variant, _Outcome], request: WorkerRequest
) -> None:
    """A kernel variant may fail to compile only if its autotuner has another config."""
    replaceable = set()
    for choice in launches.choices:
        if any(variant in outcomes and not outcomes[variant].error for variant in choice):
            replaceable.update(choice)
    for variant in launches.variants:
        if outcomes[variant].error and variant not in replaceable:
            raise _failure(variant, outcomes[variant], request)


def _count(variants: list[Variant], outcomes: dict[Variant, _Outcome], report: Report) -> None:
    # Two launches can differ and still come to the same kernel.
    fresh = {outcome.key for outcome in outcomes.values() if not outcome.cached}
    counted = set()
    for variant in variants:
        outcome = outcomes[variant]
        kernel = report.kernels.setdefault(kernel_name(variant.source), Kernel())
        if outcome.error:
            kernel.rejected += 1
        elif outcome.key not in counted:
            counted.add(outcome.key)
            if outcome.key in fresh:
                kernel.compiled += 1
            else:
                kernel.cached += 1


def _show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{line:<50}\r", end="", file=sys.stderr, flush=True)
