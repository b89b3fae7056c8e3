"""A real Windows Python, run by Wine, and stand-ins for MSVC and nvcc."""

import contextlib
import json
import os
import shutil
import subprocess
import textwrap
import threading
from pathlib import Path, PureWindowsPath

from binaries import install
from support import DATA, extra, need, need_x86, run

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
            # Python brings Microsoft's C runtime. Wine's own sets no errno when a file is locked.
            "WINEDLLOVERRIDES": "mscoree,mshtml,wbemprox,winemenubuilder.exe=;ucrtbase=n,b",
        }

    def path(self, path):
        """What Windows calls a file."""
        if path.is_relative_to(self.drive):
            return "C:\\" + "\\".join(path.relative_to(self.drive).parts)
        return "Z:" + str(path.absolute()).replace("/", "\\")

    def linux_path(self, text, folder="C:\\"):
        """What Linux calls a file, given its name in a folder of Windows."""
        path = PureWindowsPath(folder, text)
        root = self.drive if path.drive.upper() == "C:" else Path("/")
        return root.joinpath(*path.parts[1:])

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
    """A new Windows in an empty folder. Afterwards nothing of it runs."""
    need_x86()
    need("wine", "wineserver")
    template, python = extra("wine-prefix").absolute(), extra("windows-python").absolute()
    windows = Windows(prefix)
    # The files are large and many, so they are linked to. Only the registry is written to.
    shutil.copytree(template, prefix, symlinks=True, copy_function=os.symlink, dirs_exist_ok=True)
    for registry in template.glob("*.reg"):
        (prefix / registry.name).unlink()
        shutil.copy(registry, prefix)
    for folder in (windows.site, windows.home / "Scripts"):
        folder.mkdir(parents=True)
    for path in (*python.iterdir(), *(python / "Lib").iterdir()):
        link = windows.home / path.relative_to(python)
        if not link.exists():
            link.symlink_to(path)
    try:
        windows.control("wineserver", "--persistent")
        windows.control("wine", "wineboot")
        yield windows
    finally:
        windows.control("wineserver", "--kill", check=False)
        windows.control("wineserver", "--wait", check=False)


def dll(path, source="int plain;", *needs):
    """A DLL with no C runtime. `needs` holds MinGW's flags, and the DLLs to link it to."""
    need(MINGW)
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-nostdlib", "-Wl,-e,0", "-s"]
    run(MINGW, *flags, "-xc", "-", "-xnone", *needs, "-o", path, stdin=source)
    return path


def offering(symbol):
    """C source for a DLL that exports a function."""
    return f"__declspec(dllexport) int {symbol}(void) {{ return 1; }}"


def calling(symbol):
    """C source for a DLL that imports a function."""
    return f"int {symbol}(void); int calls_{symbol}(void) {{ return {symbol}(); }}"


def install_dlls(site, name, dlls, files=None):
    """A distribution. `dlls` gives the arguments of `dll` for each path, and `files` its text."""
    install(site, name, {**dict.fromkeys(dlls, ""), **(files or {})})
    for path, arguments in dlls.items():
        dll(site / path, *arguments)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=_TIME_LIMIT)
    finally:
        process.kill()
    assert status in (None, process.returncode), out[-4000:] + err[-6000:]
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def printing(expression, setup=""):
    """A program that prints an expression's value, for `last_value`."""
    output = f"print('\\n' + json.dumps(({expression}), default=sorted))"
    return f"import json, sys\n{textwrap.dedent(setup)}\n{output}"


def last_value(result):
    return json.loads(result.stdout.splitlines()[-1])


class Compilers:
    """cl.exe, link.exe and nvcc.exe, whose work MinGW does. nvcc takes a .cu file for plain C.

    While this is entered, it answers for them. `calls` lists the words of each command.
    """

    _CPU_FLAGS = (
        ("/arch:AVX2", "-march=x86-64-v3"),
        ("/arch:AVX512", "-march=x86-64-v4"),
    )

    def __init__(self, windows):
        need(MINGW)
        self.calls = []
        self.cl_variables = set()  # each value of CL that cl.exe saw
        self.msvc = windows.drive / "Program Files/MSVC"
        self.cuda = windows.drive / "Program Files/CUDA"
        self._windows, self._mailbox = windows, windows.drive / "calls"
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        for folder in (self._mailbox, self.msvc, self.cuda / "bin", self.cuda / "lib/x64"):
            folder.mkdir(parents=True)
        run(MINGW, DATA / "forward.c", "-o", self.msvc / "cl.exe")
        shutil.copy(self.msvc / "cl.exe", self.msvc / "link.exe")
        shutil.copy(self.msvc / "cl.exe", self.cuda / "bin/nvcc.exe")
        (self.cuda / "lib/x64/cudart_static.lib").write_text("!<arch>\n")  # an empty archive

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def commands(self, program):
        return [words for name, *words in self.calls if PureWindowsPath(name).stem == program]

    def _serve(self):
        while not self._done.wait(0.01):
            for request in self._mailbox.glob("*.request"):
                folder, cl_variable, *command = request.read_text().split("\0")[:-1]
                request.unlink()
                self.calls.append(command)
                if command[0].endswith("cl.exe"):
                    self.cl_variables.add(cl_variable)
                status, output = self._answer(folder, *command)
                request.with_suffix(".answer").write_bytes(bytes([status]) + output.encode())
                request.with_suffix(".answer").rename(request.with_suffix(".reply"))

    def _answer(self, folder, program, *words):
        def place(text):
            return self._windows.linux_path(text, folder)

        name = PureWindowsPath(program).stem
        if name == "link":
            arguments = self._link_arguments(words, place)
        elif name == "cl":
            arguments = self._cl_arguments(words, place)
        elif "-c" in words:
            source, output = (place(words[words.index(flag) + 1]) for flag in ("-c", "-o"))
            arguments = ["-x", "c", "-c", source, "-o", output]
        else:
            answers = {"--version": "release 13.0", "--list-gpu-code": "sm_80 sm_90"}
            return 0, answers.get(words[0], "")
        result = run(MINGW, *arguments, status=None)
        return result.returncode, result.stderr

    def _cl_arguments(self, words, place):
        arguments = ["-c", "-DMS_WIN64"]
        for word in words:
            if word.startswith("-D"):
                arguments.append(word)
            elif word.startswith("-I"):
                arguments += ["-I", place(word[2:])]
            elif word.startswith("/Tc"):
                arguments.append(place(word[3:]))
            elif word.startswith("/Fo"):
                arguments += ["-o", place(word[3:])]
            arguments += [flag for switch, flag in self._CPU_FLAGS if word == switch]
        return arguments

    def _link_arguments(self, words, place):
        arguments = ["-shared"]
        for word in words:
            if word.startswith("/OUT:"):
                arguments += ["-o", place(word[5:])]
            elif word.startswith("/LIBPATH:"):
                arguments += ["-L", place(word[9:])]
            elif word.endswith(".obj"):
                arguments.insert(0, place(word))
            elif word.endswith(".lib") and not word.startswith("/"):
                arguments.append(f"-l:{word}")
        return [*arguments, self._windows.home / "python311.dll"]
