"""The worker's entry: reads a request, and writes a report."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import sys
from pathlib import Path

from ...runtime.fit.triton_cache import c_compiler_faults, describe_python
from ..messages import Report, WorkerError, WorkerRequest

# The worker relies on Triton's internals, so it refuses a version that it was not tried with.
_OLDEST_TRITON = (3, 6)
_NEWEST_TRITON = (3, 9)


def main(request_json: str, report_path: str) -> None:
    request = WorkerRequest(**json.loads(request_json))
    report = Report()
    try:
        _check_environment(report)
        if request.tune:
            from .tuning import tune

            tune(request, report)
        else:
            from .dry_run import dry_run

            dry_run(request, report)
    except WorkerError as error:
        report.error = list(error.args)
    except OSError as error:
        report.error = [f"cannot fill {request.cache}: {error}."]
    except KeyboardInterrupt:
        sys.exit(130)
    Path(report_path).write_text(json.dumps(dataclasses.asdict(report)), encoding="utf-8")


def _check_version(version: str) -> None:
    release = tuple(int(part) for part in re.findall(r"\d+", version)[:2])
    if not _OLDEST_TRITON <= release <= _NEWEST_TRITON:
        supported = "{}.{} to {}.{}".format(*_OLDEST_TRITON, *_NEWEST_TRITON)
        raise WorkerError(
            f"precompile supports Triton {supported}, and {sys.prefix} has Triton {version}.",
            "Install such a version, or fill TRITON_CACHE_DIR by running the program on the GPU.",
        )


def _check_environment(report: Report) -> None:
    try:
        import triton
    except ImportError as error:
        from importlib import metadata

        remedy = "Install it, or name its environment with --python."
        for distribution in metadata.distributions(name="triton"):
            _check_version(distribution.version)
            remedy = "Triton is installed, so install what it lacks, or reinstall it."
        raise WorkerError(f"Triton cannot be imported in {sys.prefix}: {error}.", remedy) from None

    report.triton_version = getattr(triton, "__version__", "of unknown version")
    _check_version(report.triton_version)
    if triton.knobs.runtime.interpret:
        raise WorkerError("TRITON_INTERPRET is set, so Triton compiles nothing.", "Unset it.")
    if triton.knobs.cache.manager_class:
        raise WorkerError(
            "TRITON_CACHE_MANAGER is set, so Triton would not use the folder.", "Unset it."
        )

    report.python = describe_python()
    faults = c_compiler_faults(os.environ, report.python)
    if faults:
        found, remedy = faults[0]
        raise WorkerError(f"{found}.", f"To build its C helpers ahead of time, {remedy}.")
