"""A compiler launcher. Usage: python launcher.py SETTINGS COMPILER ARGUMENTS...

Setting CFLAGS is not enough, because a project may replace them or add its own CPU flags. A copy of
this file stays in the build folder for an editable install's rebuilds, so it imports nothing from
hwconfig.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _value_of(option: str, command: list[str]) -> str:
    return command[command.index(option) + 1] if option in command[:-1] else ""


def _with_headers(command: list[str], settings: dict[str, Any]) -> list[str]:
    """Puts our include folders first, so that the target's Python.h hides the builder's."""
    if {"-c", "-E", "-S"}.isdisjoint(command):
        return command
    # The first option may be another launcher's, as in `cmake -E env ccache gcc`.
    first = next((place for place, word in enumerate(command) if word[:2] == "-I"), len(command))
    return [*command[:first], *settings["preprocessor"], *command[first:]]


def _succeeds(command: list[str]) -> bool:
    """Runs a command, and hides its output if it fails."""
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode == 0:
        sys.stdout.buffer.write(result.stdout)
        sys.stderr.buffer.write(result.stderr)
    return result.returncode == 0


def for_cpu(command: list[str], settings: dict[str, Any]) -> int:
    """The project's CPU flags are left out, unless a source does not compile without them."""
    is_cpu_flag = re.compile(settings["cpu_flag"]).fullmatch
    ours = settings["flags"]
    theirs = [word for word in command if is_cpu_flag(word) and word not in ours]
    wanted = [word for word in theirs if "=native" not in word]
    command = [*(word for word in _with_headers(command, settings) if word not in theirs), *ours]

    kept = wanted
    if wanted and not settings["self_dispatch"] and _succeeds(command):
        kept, status = [], 0
    else:
        status = subprocess.call([*command, *wanted])
    if status == 0 and "-c" in command:
        output = os.path.realpath(_value_of("-o", command))
        left_out = [word for word in theirs if word not in kept]
        with open(settings["log"], "a", encoding="ascii") as log:
            log.write(json.dumps([output, kept, left_out]) + "\n")
    return status


def for_gpu(command: list[str], settings: dict[str, Any]) -> int:
    """A GPU source is compiled for any CPU, so the first variant's object serves the others."""
    import hashlib
    import shutil

    if settings["flags"]:  # nvcc takes them within -Xcompiler=-O3,-mavx2
        pattern = rf"(?<![\w-])({settings['cpu_flag']})(?![\w.-])"
        command = [re.sub(pattern, settings["flags"][0], word) for word in command]
    command = _with_headers(command, settings)
    output, listing = _value_of("-o", command), _value_of("-MF", command)
    if not (output and listing and os.path.isdir(settings["objects"])):
        return subprocess.call(command)

    def key(text: str) -> str:
        return hashlib.sha256(os.fsencode(text)).hexdigest()

    def inputs(listing: str) -> str:
        """The generated files that a compile read. Only those can differ between variants."""
        with open(listing, errors="surrogateescape") as file:
            words = re.findall(r"(?:\\ |\S)+", file.read().partition(": ")[2])
        digest = hashlib.sha256()
        for path in [os.path.realpath(word.replace("\\ ", " ")) for word in words]:
            if path.startswith(settings["build"] + os.sep) and os.path.isfile(path):
                with open(path, "rb") as file:
                    digest.update(file.read())
        return digest.hexdigest()

    stem = os.path.join(settings["objects"], key(repr([os.getcwd(), command])))
    if os.path.exists(f"{stem}.d") and os.path.exists(stored := f"{stem}.{inputs(f'{stem}.d')}"):
        shutil.copyfile(stored, output)
        shutil.copyfile(f"{stem}.d", listing)
        return 0
    status = subprocess.call(command)
    if status == 0 and os.path.exists(listing):
        shutil.copyfile(output, f"{stem}.{inputs(listing)}")
        shutil.copyfile(listing, f"{stem}.d")
    return status


if __name__ == "__main__":
    with open(sys.argv[1], encoding="ascii") as settings_file:
        given = json.load(settings_file)
    try:
        sys.exit((for_gpu if given["for_gpu"] else for_cpu)(sys.argv[2:], given))
    except OSError as error:
        sys.exit(f"cannot run {sys.argv[2]}: {error}")
