"""Imports one package, and may run a small operation on the GPU.

This file runs as a script in the examined environment, so it imports nothing from hwconfig and must
work on Python 3.7. It records each step before taking it, so that a crash can be traced to that
step.
"""

from __future__ import annotations

import os
import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # our own modules must not hide the environment's

import importlib
import json
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PROGRAM = re.compile("__main__|setup|test|example|bench")  # importing these may run anything


# Each of these returns whether it used the GPU. It raises if its framework is built for a GPU and
# cannot use it.


def _try_torch(torch: Any) -> bool:
    if not (torch.version.cuda or torch.version.hip):
        return False
    ones = torch.ones(8, 8, device="cuda")
    _expect((ones @ ones).sum().item(), 512)
    return True


def _try_jax(jax: Any) -> bool:
    if not _is_installed("jax_plugins"):
        return False
    ones = jax.device_put(jax.numpy.ones((8, 8)), jax.devices("gpu")[0])
    _expect(float((ones @ ones).sum()), 512)
    return True


def _try_cupy(cupy: Any) -> bool:
    ones = cupy.ones((8, 8))
    _expect(float((ones @ ones).sum()), 512)
    return True


def _try_triton(triton: Any) -> bool:
    """Triton launches through torch, whose own row reports any trouble of torch's."""
    try:
        torch = importlib.import_module("torch")
        result = torch.zeros(1, device="cuda")
    except Exception:
        return False
    globals()["tl"] = importlib.import_module("triton.language")

    def store(pointer):  # type: ignore[no-untyped-def]  # Triton reads annotations
        tl.store(pointer, 512.0)  # type: ignore[name-defined]  # noqa: F821

    triton.jit(store)[(1,)](result)
    _expect(result.item(), 512)
    return True


def _try_onnxruntime(onnxruntime: Any) -> bool:
    import numpy  # type: ignore[import-not-found,unused-ignore]

    provider = "CUDAExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        return False
    if hasattr(onnxruntime, "preload_dlls"):  # as its manual tells programs to
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(onnx_model(), providers=[provider])
    if provider not in session.get_providers():
        raise RuntimeError("it falls back to the CPU")
    _expect(session.run(None, {"x": numpy.full(1, 256, "float32")})[0][0], 512)
    return True


def onnx_model() -> bytes:
    """y = x + x, in ONNX's protobuf encoding."""

    def field(number: int, *parts: bytes) -> bytes:
        return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)

    def number(field_number: int, value: int) -> bytes:
        return bytes([field_number << 3, value])

    float_tensor = field(2, field(1, number(1, 1)))
    node = field(1, field(1, b"x"), field(1, b"x"), field(2, b"y"), field(4, b"Add"))
    x, y = field(11, field(1, b"x"), float_tensor), field(12, field(1, b"y"), float_tensor)
    ir_version, opset = number(1, 7), field(8, number(2, 13))
    return ir_version + field(7, node, field(2, b"sum"), x, y) + opset


GPU_TRIALS = {
    "torch": _try_torch,
    "jax": _try_jax,
    "cupy": _try_cupy,
    "triton": _try_triton,
    "onnxruntime": _try_onnxruntime,
}


def _expect(result: float, expected: float) -> None:
    if result != expected:
        raise RuntimeError(f"it gave {result}, where {expected} is right")


def _is_installed(name: str) -> bool:
    import importlib.util

    return importlib.util.find_spec(name) is not None


def _import(name: str) -> None:
    try:
        importlib.import_module(name)
    except ImportError as error:
        # A bare extension for torch leaves it to its user to import torch first.
        if name == "torch" or not any(each in str(error) for each in ("libc10", "libtorch")):
            raise
        importlib.import_module("torch")
        importlib.import_module(name)


class _Requests:
    """A finder that finds nothing, and notes the name of each module that is asked for."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.names.add(name)


def _import_extension(name: str, requests: _Requests) -> None:
    """Imports an extension. Failure is allowed if a module that asks for it still imports.

    Such a module either has a fallback, or prepares what the extension needs.
    """
    try:
        _import(name)
    except Exception as error:
        if "does not define module export function" in str(error):
            requests.names.discard(name)
            return  # it did load, and is a library for ctypes or torch
        for user in _modules_that_import(name):
            requests.names.discard(name)
            try:
                _import(user)
            except Exception:
                continue
            if name in requests.names:
                return
        raise


def _modules_that_import(extension: str) -> list[str]:
    """The package's modules whose source seems to import the extension, outermost first."""
    top, last = extension.partition(".")[0], extension.rpartition(".")[2]
    statement = re.compile(rf"^[ \t]*(from|import) .*\b{last}\b".encode(), re.MULTILINE)
    found = []
    for root in sys.modules[top].__path__:
        for folder, _, files in os.walk(root):
            for file in files:
                path = os.path.join(folder, file)
                parts = os.path.relpath(path, root)[:-3].split(os.sep)
                if not file.endswith(".py") or any(map(_PROGRAM.match, parts)):
                    continue
                with open(path, "rb") as source:
                    if statement.search(source.read()):
                        found.append(".".join([top, *parts]).replace(".__init__", ""))
    return sorted(found, key=lambda name: (name.count("."), name))


def _loaded_files() -> list[str]:
    try:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            return sorted({line[line.index("/") :].rstrip("\n") for line in maps if "/" in line})
    except OSError:
        return []


def _describe(error: BaseException) -> str:
    """Describes the first error of a chain, because packages wrap that one in long advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"


def main(request: dict[str, Any]) -> None:
    def write(**report: object) -> None:
        with open(request["report"], "w") as file:
            json.dump(report, file)

    added = [folder for folder in request["path"] if folder not in sys.path]
    if added:  # a bare folder of packages, which hwconfig's own Python stands in for
        sys.path[:] = added + [folder for folder in sys.path if not folder.endswith("-packages")]
    step, used_gpu = "import", None
    requests = _Requests()
    sys.meta_path.insert(0, requests)
    try:
        write(step=step)
        for name in request["modules"]:
            _import(name)
        asked_for = requests.names.intersection(request["extensions"])
        loaded = set(_loaded_files()).intersection(request["binaries"])
        if request["main_extension"] and not (asked_for or loaded):
            _import_extension(request["main_extension"], requests)
        if request["gpu"]:
            step = "gpu"
            write(step=step)
            used_gpu = GPU_TRIALS[request["gpu"]](sys.modules[request["gpu"]])
        lacking = requests.names.intersection(request["extensions"]).difference(sys.modules)
        write(step="done", used_gpu=used_gpu, loaded=_loaded_files(), done_without=list(lacking))
    except BaseException as error:
        write(step=step, error=_describe(error))
    os._exit(0)  # a package's threads and exit handlers may never end


if __name__ == "__main__":
    with open(sys.argv.pop(1)) as request_file:
        main(json.load(request_file))
