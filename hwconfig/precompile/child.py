"""Runs the worker under the interpreter that is being precompiled for."""

from __future__ import annotations

import dataclasses
import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import HwconfigError
from ..runtime.process import Result
from .messages import Kernel, Report, WorkerRequest

# That environment has no hwconfig, or another one. So ours is mounted under a private name, without
# running its __init__ and without putting its neighbours on the path.
_BOOTSTRAP = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
package = sys.modules["_hwconfig_precompile"] = type(sys)("_hwconfig_precompile")
folder, request, report = sys.argv[1:]
package.__path__ = [folder]
del sys.argv[1:]
from _hwconfig_precompile.precompile.worker.main import main
main(request, report)
"""

_STDERR = 2


def run_worker(python: str, request: WorkerRequest, environ: Mapping[str, str]) -> Report:
    """What the function prints goes to stderr, which keeps stdout for the report."""
    environ = {**environ, "TRITON_CACHE_DIR": request.cache}
    if request.tune:
        environ["TRITON_CACHE_AUTOTUNING"] = "1"
    else:
        environ["CUDA_VISIBLE_DEVICES"] = ""
        environ["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile's own kernels need the real GPU

    with tempfile.TemporaryDirectory(prefix="hwconfig-precompile-") as scratch:
        report_path = Path(scratch, "report.json")
        package = Path(__file__).parent.parent
        request_json = json.dumps(dataclasses.asdict(request))
        command = [python, "-c", _BOOTSTRAP, str(package), request_json, str(report_path)]
        try:
            child = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, stdout=_STDERR)
        except OSError as error:
            raise HwconfigError(f"{python} did not start: {error.strerror}.") from None
        if not report_path.exists():
            lines = [
                f"{python} {Result(child.returncode).failure} while precompiling "
                f"{request.module}:{request.function} for {request.arch}."
            ]
            if child.returncode < 0 and not request.tune:
                lines.append(
                    "Compiled code can crash on tensors with no data: leave such calls out."
                )
            return Report(error=lines)
        report = Report(**json.loads(report_path.read_text(encoding="utf-8")))
    stored_kernels: dict[str, dict[str, int]] = vars(report)["kernels"]
    report.kernels = {name: Kernel(**counts) for name, counts in stored_kernels.items()}
    return report
