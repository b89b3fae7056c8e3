"""Compiling one binary's sources side by side, each with the compiler for its language."""

from __future__ import annotations

import contextlib
import copy
import logging
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from setuptools.errors import CompileError

from hwconfig.probe.cc import command_in, split_launcher
from hwconfig.project.spec import GPU_SOURCES
from hwconfig.target.toolchain import Toolchain

from .jobs import Jobs

_log = logging.getLogger(__name__)


@dataclass
class Compilation:
    """Stands in for a setuptools compiler's `compile`."""

    original: Any
    toolchain: Toolchain
    jobs: Jobs
    links: Path  # a folder whose path is the same from one build to the next
    heavy: bool = False
    any_host: bool = False  # nvcc need not accept the host compiler's version
    cxx_flags: list[str] = field(default_factory=list)
    gpu_flags: list[str] = field(default_factory=list)

    def compiler(self) -> Any:
        result = copy.copy(self.original)
        result.compile = self.compile
        return result

    def compile(self, sources: Sequence[str], **options: Any) -> list[str]:
        original = copy.copy(self.original)
        original.include_dirs = self._stable(original.include_dirs)
        options["include_dirs"] = self._stable(options.get("include_dirs") or [])
        if not getattr(original, "initialized", True):  # MSVC finds its tools on first use
            original.initialize()

        def one(source: str) -> str:
            suffix = Path(source).suffix
            with self.jobs.slot(heavy=suffix in GPU_SOURCES or (self.heavy and suffix != ".c")):
                if suffix in GPU_SOURCES:
                    return self._on_gpu(source, original, options)
                own = self.cxx_flags if original.detect_language([source]) == "c++" else []
                flags = [*own, *(options.get("extra_postargs") or ())]
                return str(original.compile([source], **{**options, "extra_postargs": flags})[0])

        return self.jobs.map(one, sources)

    def _stable(self, folders: Sequence[str]) -> list[str]:
        """An isolated build environment has a random name, which would defeat a compiler cache."""
        found = []
        for folder in map(str, folders):  # pybind11's old idiom passes an object with __str__
            parts = Path(folder).parts
            isolated = [
                n for n, p in enumerate(parts) if "build-env-" in p or p.startswith("builds-v")
            ]
            if isolated and sys.platform != "win32":
                depth = isolated[0] + (2 if parts[isolated[0]].startswith("builds-v") else 1)
                link = self.links / "environment"
                with contextlib.suppress(FileExistsError):
                    link.symlink_to(Path(*parts[:depth]))
                if link.readlink() == Path(*parts[:depth]):
                    folder = str(link.joinpath(*parts[depth:]))
            found.append(folder)
        return found

    def _on_gpu(self, source: str, original: Any, options: dict[str, Any]) -> str:
        parts = [
            part.replace("..", "__") for part in Path(source).parts[Path(source).is_absolute() :]
        ]
        output = Path(options["output_dir"], *parts[:-1], parts[-1] + original.obj_extension)
        output.parent.mkdir(parents=True, exist_ok=True)
        environ = dict(os.environ)
        launchers = (split_launcher(command_in(name, environ))[0] for name in ("CXX", "CC"))
        # distcc can run neither nvcc nor hipcc.
        command = [
            each for each in next(filter(None, launchers), ()) if Path(each).stem != "distcc"
        ]
        nvcc, hipcc = self.toolchain.nvcc, self.toolchain.hipcc
        if source.endswith(".cu") and nvcc:
            command += [nvcc.path, *(["-Xcompiler", "-fPIC"] if sys.platform != "win32" else [])]
            if nvcc.host:
                host = split_launcher(nvcc.host.command)[1][0]
                command += ["-ccbin", shutil.which(host) or host]  # sccache opens it as a file
            command += ["--threads", str(self.jobs.threads)] if self.jobs.threads > 1 else []
            command += ["-allow-unsupported-compiler"] if self.any_host else []
        elif hipcc:
            command += [hipcc.path, "-fPIC"]
            environ.setdefault("HIP_PLATFORM", "amd")
        for macro in [*original.macros, *(options.get("macros") or ())]:
            value = "" if len(macro) == 1 or macro[1] is None else f"={macro[1]}"
            command.append(f"-{'U' if len(macro) == 1 else 'D'}{macro[0]}{value}")
        command += [f"-I{folder}" for folder in [*options["include_dirs"], *original.include_dirs]]
        # nvcc refuses or warns of a second -O or -std, so the last one given is the only one.
        flags = ["-O3", *self.gpu_flags]
        for prefix in ("-O", "-std="):
            same = [
                n
                for n, f in enumerate(flags)
                if f.startswith(prefix) and not flags[n - 1].startswith("-X")
            ]
            flags = [flag for n, flag in enumerate(flags) if n not in same[:-1]]
        command += [*flags, "-c", source, "-o", str(output)]
        _log.info("%s", shlex.join(command))
        if status := subprocess.run(command, env=environ, check=False).returncode:
            raise CompileError(f"compiling {source} failed with exit status {status}")
        return str(output)
