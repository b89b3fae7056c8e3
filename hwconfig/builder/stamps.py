"""Telling whether an object in a kept build folder is what the compiler would make again.

A stamp beside the object holds the command, and a digest of every file that the compiler read.
Dates are not trusted: a checkout or an installer may give a changed file an older one.
"""

from __future__ import annotations

import functools
import hashlib
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..probe.compilers.cc import split_launcher
from .folders import Folders

_log = logging.getLogger(__name__)

_ENVIRONMENT = "<build environment>"


def run_unless_current(
    command: list[str], folders: Folders, run: Callable[[list[str]], None]
) -> None:
    """Runs any command of a compiler, but for one that would only remake a kept object."""
    output = _kept_object(command, folders)
    if output is None:
        run(command)
        return
    stamp = _Stamp(command, output, folders)
    if stamp.holds():
        _log.info("%s is up to date", output)
        return
    listing = Path(f"{output}.d")
    stamp.path.unlink(missing_ok=True)
    listing.unlink(missing_ok=True)
    started = time.time_ns()
    run([*command, "-MD", "-MF", str(listing)])
    if listing.exists():
        inputs = _read_listing(listing)
        if not any(_changed_since(path, started) for path in inputs):
            stamp.write(inputs)


def _kept_object(command: list[str], folders: Folders) -> Path | None:
    if not folders.is_kept or "-c" not in command or "-o" not in command[:-1]:
        return None
    output = Path(command[command.index("-o") + 1])
    return output if output.is_relative_to(folders.objects) else None


class _Stamp:
    def __init__(self, command: list[str], output: Path, folders: Folders) -> None:
        self.path = Path(f"{output}.json")
        self._command = command
        self._output = output
        self._environment = str(folders.environment or _ENVIRONMENT)

    def holds(self) -> bool:
        try:
            text = self.path.read_text(encoding="utf-8")
            stored = json.loads(text.replace(_ENVIRONMENT, self._in_json(self._environment)))
            return bool(stored == self._describe(stored["inputs"]))
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def write(self, inputs: Sequence[str]) -> None:
        text = json.dumps(self._describe(inputs))
        text = text.replace(self._in_json(self._environment), _ENVIRONMENT)
        self.path.write_text(text, encoding="utf-8")

    @staticmethod
    def _in_json(text: str) -> str:
        return json.dumps(text)[1:-1]

    def _describe(self, inputs: Sequence[str]) -> dict[str, object]:
        program = split_launcher(self._command)[1][0]
        return {
            "command": self._command,
            "folder": os.getcwd(),
            "compiler": _digest(shutil.which(program) or program),
            "object": _digest(str(self._output)),
            "inputs": {path: _digest(path) for path in inputs},
            "namesakes": self._namesakes(inputs),
        }

    def _namesakes(self, inputs: Sequence[str]) -> list[str]:
        """A new header can take the place of one that is found later on the include path."""
        searched = [os.path.dirname(path) or "." for path in list(inputs)[:1]]  # the source's
        searched += [word[2:] for word in self._command if word.startswith("-I") and word != "-I"]
        names: set[str] = set()
        for folder in searched:
            prefix = folder.rstrip("/") + "/"
            names.update(path.removeprefix(prefix) for path in inputs if path.startswith(prefix))
        names.update(os.path.basename(path) for path in inputs)
        candidates = (f"{folder}/{name}" for folder in searched for name in sorted(names))
        return list(filter(os.path.isfile, candidates))


def _read_listing(path: Path) -> list[str]:
    """The inputs in a Make rule, as compilers write it."""
    rule = os.fsdecode(path.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\[ #]|\S)+", rule.partition(": ")[2])
    paths = [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
    return list(dict.fromkeys(paths))


def _changed_since(path: str, moment: int) -> bool:
    """A file that was saved while the compiler ran may have been read in either state."""
    try:
        return os.stat(path).st_ctime_ns >= moment
    except OSError:
        return True


def _digest(path: str) -> str | None:
    try:
        status = os.stat(path)
        return _digest_once(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@functools.cache
def _digest_once(path: str, *_version: int) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]
