"""Telling whether an object in a kept build folder is what the compiler would make again.

A stamp beside the object holds the command, and a digest of every file that the compiler read.
Dates are not trusted: a checkout or an installer may give a changed file an older one. Where we
cannot tell which files were read, the object gets no stamp, and so is compiled every time.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import logging
import os
import re
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..probe.compilers.cc import program_of, split_launcher
from .folders import Folders

_log = logging.getLogger(__name__)

_ENVIRONMENT = "<build environment>"

# The compiler lists neither what the assembler reads, nor the profiles that it looks for itself.
_ASSEMBLER_INPUT = re.compile(rb'\.incbin\b|\.include\s*\\?"')
_PROFILE_OPTIONS = ("-fprofile-use", "-fauto-profile")
# These name a file of further options.
_OPTIONS_FILE = re.compile(r"(?:@|(?:--options-file|-optf|--config)[=\0])([^,\0]+)")


def run_unless_current(
    command: list[str], folders: Folders, run: Callable[[list[str]], None]
) -> None:
    """Runs a compiler's command, unless it would only remake a kept object."""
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
    with contextlib.suppress(OSError, ValueError):  # a file is missing, or cannot be parsed
        inputs = _inputs(command, listing) - {str(output)}
        # A file that was saved while the compiler ran may have been read in either state.
        if inputs and all(os.stat(path).st_ctime_ns < started for path in inputs):
            stamp.write(sorted(inputs))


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
        return {
            "command": self._command,
            "folder": os.getcwd(),
            "compiler": _digest(program_of(self._command)),
            "object": _digest(str(self._output)),
            "inputs": {path: _digest(path) for path in inputs},
        }


def _inputs(command: list[str], listing: Path) -> set[str]:
    """Returns the files that the compiler read, or none if we cannot tell that we know them all."""
    sources = _read_listing(listing)
    options = _with_option_files(split_launcher(command)[1][1:])
    if any(option.startswith(_PROFILE_OPTIONS) for option in options):
        return set()
    if any(_ASSEMBLER_INPUT.search(Path(path).read_bytes()) for path in sources):
        return set()
    parts = [part for option in options for part in re.split("[=,@]", option)]  # as in -specs=FILE
    return {*sources, *filter(os.path.isfile, parts)}


def _read_listing(path: Path) -> list[str]:
    """Lists the inputs in a Make rule, as compilers write it."""
    rule = os.fsdecode(path.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\[ #]|\S)+", rule.partition(": ")[2])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def _with_option_files(options: Sequence[str]) -> list[str]:
    """Returns the options, followed by those that they bring in through files such as @flags."""
    found = list(options)
    for path in filter(os.path.isfile, _OPTIONS_FILE.findall("\0".join(options))):
        found += _with_option_files(shlex.split(os.fsdecode(Path(path).read_bytes())))
    return found


def _digest(path: str) -> str | None:
    try:
        status = os.stat(path)
        return _digest_once(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@functools.cache
def _digest_once(path: str, *_version: int) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]
