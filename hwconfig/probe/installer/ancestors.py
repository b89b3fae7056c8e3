"""Reads this process's ancestors from /proc, which only Linux has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    entry: Path  # its folder in /proc
    command: tuple[str, ...]

    @property
    def program(self) -> str:
        """The name of its executable or, for Python, of the script or module that it runs."""
        name = Path(self.launcher[-1]).name
        if name == "__main__.py":
            return Path(self.launcher[-1]).parent.name
        return name

    @property
    def launcher(self) -> tuple[str, ...]:
        """The start of the command line, up to the program's own arguments."""
        if not re.match(r"python|pypy", Path(self.command[0]).name):
            return self.command[:1]
        for index in range(1, len(self.command)):
            word, before = self.command[index], self.command[index - 1]
            if word == "-c":
                break
            if not word.startswith("-") and before not in ("-W", "-X"):
                return self.command[: index + 1]
        return self.command[:1]

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.command[len(self.launcher) :]

    @property
    def calls_hook(self) -> bool:
        """Whether it is a `python -c` script that builds a wheel, as uv and pixi start."""
        is_python = self.program.startswith(("python", "pypy"))
        return is_python and bool(re.search(r"\.build_(wheel|editable)\(", " ".join(self.command)))

    @property
    def folder(self) -> Path:
        """Its working folder."""
        return _link(self.entry / "cwd")

    def variable(self, name: str) -> str | None:
        """One of the environment variables that it was started with."""
        for item in _words(self.entry / "environ"):
            if item.startswith(f"{name}="):
                return item.partition("=")[2]
        return None

    def open_files(self) -> list[Path]:
        try:
            descriptors = sorted((self.entry / "fd").iterdir())
        except OSError:
            return []
        return [_link(descriptor) for descriptor in descriptors]


def lineage(proc: Path) -> Iterator[Process]:
    """This process, then its parent, and so on, as far as they can be seen."""
    pid = str(os.getpid())
    while command := _words(proc / pid / "cmdline"):
        yield Process(proc / pid, command)
        try:
            status = (proc / pid / "stat").read_bytes()
        except OSError:
            return
        # The fields are the pid, the (name), the state and the parent's pid.
        pid = status.rpartition(b")")[2].split()[1].decode()


def _words(path: Path) -> tuple[str, ...]:
    try:
        data = path.read_bytes()
    except OSError:
        return ()
    if not data:
        return ()
    return tuple(os.fsdecode(data).removesuffix("\0").split("\0"))


def _link(path: Path) -> Path:
    try:
        return path.readlink()
    except OSError:  # it is gone, or is not ours to see
        return path
