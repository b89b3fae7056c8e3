"""A real Windows Python, run by Wine."""

import contextlib
import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

from support import extra, need, need_x86

MINGW = "x86_64-w64-mingw32-gcc"

_TIME_LIMIT = 180  # seconds; an endless loop must fail its test, and not hold up the others


class Windows:
    """A Wine prefix, with Python in C:\\Python. `drive` is C:, as Linux sees it."""

    def __init__(self, prefix):
        self.drive = prefix / "drive_c"
        self.home = self.drive / "Python"
        self.site = self.home / "Lib/site-packages"
        # Wine hands Linux's variables on, and those that name paths or compilers would mislead.
        self._environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(prefix),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,wbemprox,winemenubuilder.exe=",
        }

    def path(self, path):
        """What Windows calls a file."""
        if path.is_relative_to(self.drive):
            return "C:\\" + "\\".join(path.relative_to(self.drive).parts)
        return "Z:" + str(path.absolute()).replace("/", "\\")

    def start(self, *arguments, env=None):
        """Starts Python. Under Wine it cannot use a file or /dev/null for its standard streams."""
        settings = {name: self._spelled(value) for name, value in (env or {}).items()}
        return subprocess.Popen(
            ["wine", self.path(self.home / "python.exe"), *map(self._spelled, arguments)],
            env={**self._environ, **settings},
            cwd=self.drive,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )

    def python(self, *arguments, env=None, status=0):
        """Runs Python. A Path, among the arguments or the variables, is spelled for Windows."""
        return finish(self.start(*arguments, env=env), status)

    def evaluate(self, expression, setup="", env=None):
        """An expression's value in a fresh interpreter."""
        return last_value(self.python("-c", printing(expression, setup), env=env))

    def control(self, *command, check=True):
        """Runs one of Wine's own programs. The daemons that it starts would keep a pipe open."""
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.run(command, env=self._environ, timeout=_TIME_LIMIT, check=check, **quiet)

    def _spelled(self, value):
        return self.path(value) if isinstance(value, Path) else str(value)


@contextlib.contextmanager
def booted(prefix):
    """A new Windows in an empty folder. Afterwards nothing of it runs, and the folder is gone."""
    need_x86()
    need("wine", "wineserver")
    python = extra("windows-python")
    windows = Windows(prefix)
    try:
        windows.control("wineserver", "--persistent")
        windows.control("wine", "wineboot", "--init")
        windows.control("wine", "winecfg", "-v", "win10")
        shutil.copytree(python, windows.home, ignore=shutil.ignore_patterns("*.pdb"))
        yield windows
    finally:
        windows.control("wineserver", "--kill", check=False)
        windows.control("wineserver", "--wait", check=False)
        shutil.rmtree(prefix)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=_TIME_LIMIT)
    finally:
        process.kill()
    assert status in (None, process.returncode), out[-4000:] + err[-6000:]
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def printing(expression, setup=""):
    """A program that prints an expression's value, for `last_value`."""
    output = f"print('\\n' + json.dumps({expression}, default=sorted))"
    return f"import json, sys\n{textwrap.dedent(setup)}\n{output}"


def last_value(result):
    return json.loads(result.stdout.splitlines()[-1])
