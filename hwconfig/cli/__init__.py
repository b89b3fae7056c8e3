"""The command line. Exit 0 is success, 1 a mismatch found, 2 bad input or a stopped build."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from ..errors import HwconfigError
from ..startup import tune_interpreter
from .parser import parse

# Their exit status counts even if nobody reads their output. They change nothing, so can run again.
_GATES = ("audit", "check", "doctor")


def main(arguments: Sequence[str] | None = None) -> int:
    tune_interpreter()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            return _run(parse(sys.argv[1:] if arguments is None else arguments))
        finally:
            sys.stdout.flush()  # also after --help, which exits
    except HwconfigError as error:
        print(f"hwconfig: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `hwconfig targets | head`
        _drop_output()
        return 0
    except OSError as error:  # most often a full disk behind stdout
        with contextlib.suppress(OSError):
            what = error.filename or "cannot write the output"
            print(f"hwconfig: {what}: {error.strerror or error}.", file=sys.stderr)
        _drop_output()
        return 2
    except KeyboardInterrupt:
        return 130


def _run(options: Namespace) -> int:
    command = importlib.import_module(f"{__name__}.{options.command}")
    try:
        status = command.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        if options.command not in _GATES:
            raise
        _drop_output()
        status = command.run(options)
    return int(status)


def _drop_output() -> None:
    """Python would try to flush it again at exit, and print a traceback."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
