"""The command line. Results go to stdout, and notes go to stderr.

The exit status is 0 for success, 1 for a mismatch, and 2 for bad input or a stopped build.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Sequence

from ..errors import HwconfigError
from ..startup import tune_interpreter
from .output import Stream
from .parser import parse


def main(arguments: Sequence[str] | None = None) -> int:
    tune_interpreter()
    stdout, stderr = Stream(sys.stdout), Stream(sys.stderr)
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            return _run(sys.argv[1:] if arguments is None else arguments)
        except HwconfigError as error:
            print(f"hwconfig: {error}", file=sys.stderr)
            return 2
        except OSError as error:  # most often a full disk behind stdout
            with contextlib.suppress(OSError):
                what = error.filename or "cannot write the output"
                print(f"hwconfig: {what}: {error.strerror or error}.", file=sys.stderr)
            stdout.discard()
            return 2
        except KeyboardInterrupt:
            return 130


def _run(arguments: Sequence[str]) -> int:
    try:
        options = parse(arguments)
        return int(importlib.import_module(f"{__name__}.{options.command}").run(options))
    finally:
        sys.stdout.flush()  # also after --help, which exits
