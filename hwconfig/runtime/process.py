"""Running another program, within a time limit."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from subprocess import Popen
from typing import Any


class Result:
    """`code` is None if the program did not start or did not finish, and `err` then says which."""

    def __init__(self, code: int | None, out: str = "", err: str = "") -> None:
        self.code, self.out, self.err = code, out, err

    @property
    def failure(self) -> str:
        """How it went wrong, to follow the program's name."""
        import signal

        if self.code is None:
            return self.err
        if self.code < 0:
            return f"crashed ({signal.strsignal(-self.code)})"
        return f"exited with status {self.code}"

    def report(self) -> dict[str, Any] | None:
        """The dict that one of our own child scripts printed; libraries may print around it."""
        import ast

        for line in reversed(self.out.splitlines()):
            if line.startswith("{'"):
                try:
                    return dict(ast.literal_eval(line))
                except (ValueError, SyntaxError, TypeError):
                    continue
        return None


class Child:
    """A program that has been started. Other work can go on until its result is asked for."""

    def __init__(self, command: Sequence[str], environ: Mapping[str, str]) -> None:
        import subprocess

        self._process, self._why_not = None, ""
        try:
            self._process = subprocess.Popen(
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
            self._why_not = f"did not start ({error.strerror})"

    def __del__(self) -> None:
        if self._process:  # its result was never asked for
            abandon(self._process)

    def result(self, timeout: float = 60, text: str = "") -> Result:
        """Waits for the program to end, which can be done once. `text` is its input."""
        import subprocess

        process, self._process = self._process, None
        if process is None:
            return Result(None, err=self._why_not)
        try:
            out, err = process.communicate(text, timeout)
        except subprocess.TimeoutExpired:
            return Result(None, err=f"did not answer within {timeout:g} s")
        finally:
            if process.returncode is None:
                abandon(process)
        return Result(process.returncode, out, err)


def run(
    command: Sequence[str], environ: Mapping[str, str], timeout: float = 60, text: str = ""
) -> Result:
    return Child(command, environ).result(timeout, text)


def abandon(child: Popen[Any]) -> None:
    """Kills a child that was started in a session of its own, with all that it has started."""
    import contextlib
    import signal
    import subprocess

    # Where a test has mocked Popen, `pid` is anything, and killpg(1) would signal every process.
    if hasattr(os, "killpg") and isinstance(child.pid, int) and child.pid > 1:
        with contextlib.suppress(OSError):
            os.waitpid(child.pid, os.WNOHANG)  # raises unless it is a child of this process
            os.killpg(child.pid, signal.SIGKILL)
    # A process stuck in a driver may never die, so the wait for it is short too.
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        child.kill()
        child.communicate(timeout=1)
