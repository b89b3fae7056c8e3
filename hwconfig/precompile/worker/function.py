"""Calls the user's function, and turns its failures into messages."""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..messages import WorkerError, WorkerRequest
from .gpu import NeedsGpu, NeedsValues

_OWN_FOLDER = str(Path(__file__).parent)


def call_function(request: WorkerRequest, device: Any) -> None:
    name = f"{request.module}:{request.function}"
    # The current folder goes last, so that a checkout does not hide its own installed package,
    # which has the binaries.
    sys.path.append(os.getcwd())
    try:
        _find_function(request)(device)
    except WorkerError:
        raise
    except NeedsGpu as error:
        remedies = ["Leave that step out of the function, or precompile on the GPU with --tune."]
        if isinstance(error, NeedsValues) and not request.keep_going:
            remedies.insert(0, "Pass --keep-going to go on with stand-in values.")
        raise WorkerError(
            f"{name} needs a real GPU: {error}.",
            *_traceback_lines(error),
            "Without a GPU, tensors have shapes and dtypes but no values, and no kernel runs.",
            *remedies,
            "If a library takes that step, the function can launch the library's kernel itself.",
        ) from None
    except (Exception, SystemExit) as error:
        lines = _traceback_lines(error)
        lines += "".join(traceback.format_exception_only(error)).splitlines()
        if not request.tune and not isinstance(error, ImportError):
            if request.keep_going:
                lines.append("Any values that it read from tensors were stand-ins.")
            lines.append("It ran with no GPU. If it works on one, precompile there with --tune.")
        raise WorkerError(f"{name} failed for {request.arch}:", *lines) from None


def calling_line(skipping: str) -> str:
    """The innermost line being run that is neither ours nor in the folder `skipping`."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not frame.f_code.co_filename.startswith((_OWN_FOLDER, skipping)):
            return f"{frame.f_code.co_filename}:{line}"
    return "the function"


def _find_function(request: WorkerRequest) -> Callable[[Any], object]:
    try:
        module = importlib.import_module(request.module)
    except ModuleNotFoundError as error:
        if not f"{request.module}.".startswith(f"{error.name}."):
            raise
        raise WorkerError(
            f"there is no module {request.module} in {sys.prefix} or in the current folder.",
            "Install it, or name its environment with --python.",
        ) from None
    try:
        function: Any = functools.reduce(getattr, request.function.split("."), module)
    except AttributeError:
        raise WorkerError(f"{request.module} has no function {request.function}.") from None
    try:
        inspect.signature(function).bind("cuda")
    except TypeError:
        raise WorkerError(
            f"{request.module}:{request.function} is not a function of one argument.",
            "It is called with the device on which to make its tensors.",
        ) from None
    except ValueError:
        pass  # a compiled function has no signature
    return function  # type: ignore[no-any-return]


def _traceback_lines(error: BaseException) -> list[str]:
    frames = []
    for frame in traceback.extract_tb(error.__traceback__):
        if not frame.filename.startswith((_OWN_FOLDER, "<frozen ", importlib.__path__[0])):
            frames.append(frame)
    return "".join(traceback.format_list(frames)).splitlines()
