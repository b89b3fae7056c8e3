"""Running another program, within a time limit."""

from __future__ import annotations

import ast
import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    code: int | None  # None: it did not start, or did not finish
    out: str = ""
    err: str = ""

    @property
    def failure(self) -> str:
        """How it went wrong, to follow the program's name."""
        if self.code is None:
            return self.err
        if self.code < 0:
            return f"crashed ({signal.strsignal(-self.code)})"
        return f"exited with status {self.code}"

    def report(self) -> dict[str, Any] | None:
        """The dict that one of our own child scripts printed; libraries may print around it."""
        for line in reversed(self.out.splitlines()):
            if line.startswith("{'"):
                with contextlib.suppress(ValueError, SyntaxError, TypeError):
                    return dict(ast.literal_eval(line))
        return None


def run(
    command: Sequence[str], environ: Mapping[str, str], timeout: float = 60, text: str = ""
) -> Result:
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environ,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return Result(None, err=f"did not start ({error.strerror})")
    try:
        out, err = child.communicate(text, timeout)
    except subprocess.TimeoutExpired:
        return Result(None, err=f"did not answer within {timeout:g} s")
    finally:
        if child.returncode is None:
            _abandon(child)
    return Result(child.returncode, out, err)


def _abandon(child: subprocess.Popen[str]) -> None:
    # A process stuck in a driver may never die, so the wait for it is short too.
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.communicate(timeout=1)
