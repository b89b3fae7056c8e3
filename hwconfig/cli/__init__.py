"""The command line. Exit 0 is success, 1 a mismatch found, 2 bad input or a stopped build."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence

from ..errors import HwconfigError
from .parser import parse


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        status = importlib.import_module(f"{__name__}.{options.command}").run(options)
        sys.stdout.flush()
        return int(status)
    except HwconfigError as error:
        print(f"hwconfig: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `hwconfig targets | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
