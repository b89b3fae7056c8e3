"""Compiling an Extension's .cu and .hip sources, which setuptools' compilers cannot do."""

from __future__ import annotations

import logging
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from setuptools.errors import CompileError

from hwconfig.builder import compiler_flags as flags
from hwconfig.builder.context import BuildContext
from hwconfig.plan.model import Plan
from hwconfig.probe.compilers.cc import command_in, program_of, split_launcher
from hwconfig.probe.compilers.gpu_compilers import find_nvcc
from hwconfig.project.spec import GPU_SOURCES
from hwconfig.target import archs
from hwconfig.target.toolchain import Nvcc

from .source_archs import SourceArchs

_log = logging.getLogger(__name__)

#: The libraries of each vendor's toolkit and driver, and torch's for them.
_LIBRARIES = {
    "nvidia": re.compile(
        r"(cuda|cudart|cudadevrt|cublas(Lt)?|cudnn|cufft|curand|cusolver|cusparse(Lt)?|nccl|nvrtc"
        r"|nvidia-ml|nvJitLink|nvToolsExt|c10_cuda|torch_cuda)(_static)?"
    ),
    "amd": re.compile(
        r"amdhip64|hiprtc|(hip|roc)(blas(lt)?|fft|rand|solver|sparse)|rccl|c10_hip|torch_hip"
    ),
}
_DRIVER_LIBRARIES = {"cuda", "nvidia-ml"}


def drop_other_vendors(extension: Any, vendor: str | None) -> None:
    """Takes out the GPU sources that will not be compiled, and the libraries that serve them."""
    sources = list(map(os.fspath, extension.sources))
    others = {GPU_SOURCES.get(Path(source).suffix) for source in sources} - {vendor, None}
    extension.sources = [s for s in sources if GPU_SOURCES.get(Path(s).suffix) not in others]
    for other, pattern in _LIBRARIES.items():
        if other in others:
            extension.libraries = [n for n in extension.libraries if not pattern.fullmatch(n)]


def host_compiler_flags(nvcc: Nvcc) -> list[str]:
    if nvcc.host is None:
        return []
    return ["-ccbin", program_of(nvcc.host.command)]  # sccache opens it as a file


@dataclass(frozen=True)
class GpuCompiler:
    """nvcc or hipcc, set up for one binary."""

    context: BuildContext
    extension: Any
    vendor: str
    code: tuple[str, ...]
    sources: SourceArchs
    flags: tuple[str, ...]
    link_flags: tuple[str, ...] | None  # for the device link; None if there is none
    msvc: str | None = None  # the cl.exe that compiles the extension's other sources
    debug: bool = False

    def compile_command(
        self, source: str, output: Path, macros: Sequence[Any], include_dirs: Sequence[str]
    ) -> list[str]:
        command = [*_launcher(), *self._program()]
        if self.vendor == "nvidia" and self.context.jobs.threads > 1:
            command += ["--threads", str(self.context.jobs.threads)]
        command += [self._macro_flag(macro) for macro in macros]
        command += [f"-I{folder}" for folder in include_dirs]
        own = ["-O3", *self.sources.flags_for(source, self.flags)]
        own = _last_only(_last_only(own, "-O"), "-std=")
        return [*command, *own, "-c", source, "-o", str(output)]

    def link_device_code(self, objects: Mapping[str, str]) -> list[str]:
        """The objects for the host's linker, given each source's."""
        device = [path for source, path in objects.items() if Path(source).suffix in GPU_SOURCES]
        if self.vendor == "amd" or self.link_flags is None or not device:
            return list(objects.values())
        output = Path(device[0]).with_name("device_link" + Path(device[0]).suffix)
        command = [*self._program(), *self.link_flags, *device, "-o", str(output)]
        command += ["-dlink", *archs.gencode(self.code)]
        command += map(os.fspath, self.extension.extra_objects)
        command += [f"-L{folder}" for folder in self.extension.library_dirs]
        command += [f"-l{library}" for library in self._static_libraries()]
        self.run(command)
        return [*objects.values(), str(output)]

    def link_command(self, command: list[str]) -> list[str]:
        """Returns the final link command. hipcc runs it if there is HIP device code to link."""
        if self.vendor != "amd" or self.link_flags is None:
            return command
        device = ["-fgpu-rdc", "--hip-link", *archs.offload_archs(self.code), *self.link_flags]
        arguments = split_launcher(command)[1][1:]
        return ["env", "HIP_PLATFORM=amd", *self._program(), *device, *arguments]

    def run(self, command: list[str]) -> None:
        _log.info("%s", shlex.join(command))
        environ = {"HIP_PLATFORM": "amd", **os.environ}
        status = subprocess.run(command, env=environ, check=False).returncode
        if status:
            tool = "hipcc" if self.vendor == "amd" else "nvcc"
            raise CompileError(f"{tool} failed for {self.extension.name}, with status {status}")

    def _program(self) -> list[str]:
        plan = self.context.plan
        nvcc, hipcc = plan.toolchain.nvcc, plan.toolchain.hipcc
        if self.vendor == "amd":
            assert hipcc is not None
            return [hipcc.path, "-fPIC"]
        assert nvcc is not None
        command = [nvcc.path, *nvcc.flags, *host_compiler_flags(nvcc)]
        if self.msvc and nvcc.host is None:  # only a developer prompt has it on PATH
            command += ["-ccbin", self.msvc]
        if sys.platform == "win32":  # nvcc's default C runtime is the static one, unlike Python's
            command += ["-Xcompiler", "/MDd" if self.debug else "/MD"]
        else:
            command += ["-Xcompiler", "-fPIC"]
        if "host-compiler" in plan.target.stated.allow:
            command.append("-allow-unsupported-compiler")
        return command

    def _macro_flag(self, macro: Sequence[Any]) -> str:
        if len(macro) == 1:
            return f"-U{macro[0]}"
        definition = macro[0] if macro[1] is None else f"{macro[0]}={macro[1]}"
        if self.vendor == "nvidia":
            return flags.nvcc_define(definition)
        return f"-D{definition}"

    def _static_libraries(self) -> list[str]:
        """Only these can hold device code to link."""
        found = []
        for name in self.extension.libraries:
            file = f"{name}.lib" if sys.platform == "win32" else f"lib{name}.a"
            if any(Path(folder, file).exists() for folder in self.extension.library_dirs):
                found.append(name)
        return found


def _launcher() -> list[str]:
    """ccache or sccache, where the host compiler has it. distcc can run neither nvcc nor hipcc."""
    for variable in ("CXX", "CC"):
        if launcher := split_launcher(command_in(variable, os.environ))[0]:
            return [each for each in launcher if Path(each).stem != "distcc"]
    return []


def _last_only(words: list[str], prefix: str) -> list[str]:
    """nvcc refuses or warns of a second -O or -std."""
    places = []
    for place, word in enumerate(words):
        is_passed_on = place > 0 and words[place - 1].startswith("-X")
        if word.startswith(prefix) and not is_passed_on:
            places.append(place)
    return [word for place, word in enumerate(words) if place not in places[:-1]]


def add_runtime(extension: Any, plan: Plan, vendor: str, device_linked: bool) -> None:
    """Gives an Extension the headers and libraries that its GPU code needs."""
    nvcc, hipcc = plan.toolchain.nvcc, plan.toolchain.hipcc
    extension.language = "c++"
    if vendor == "nvidia" and nvcc:
        if nvcc.include:
            extension.include_dirs.append(nvcc.include)
        if device_linked:
            extension.libraries.append("cudadevrt")
        # Linked statically, the extension imports on a machine with no toolkit and no GPU.
        if "cudart" not in extension.libraries:
            extension.libraries.append("cudart_static")
            if sys.platform == "linux":
                extension.libraries += ["rt", "pthread", "dl"]
        add_toolkit_libraries(extension, nvcc)
    elif hipcc:
        home = Path(hipcc.path).resolve().parent.parent
        if home != Path("/usr"):
            extension.include_dirs.append(str(home / "include"))
            extension.library_dirs.append(str(home / "lib"))
        extension.define_macros.append(("__HIP_PLATFORM_AMD__", None))
        extension.libraries.append("amdhip64")


def add_toolkit_libraries(extension: Any, nvcc: Nvcc) -> None:
    """NVIDIA's pip packages have libcudart.so.13, but not the libcudart.so that -l looks for."""
    extension.library_dirs.append(nvcc.libraries)
    folder = Path(nvcc.libraries)
    for place, name in enumerate(extension.libraries):
        if _LIBRARIES["nvidia"].fullmatch(name) and not (folder / f"lib{name}.so").exists():
            for versioned in folder.glob(f"lib{name}.so.*"):
                extension.libraries[place] = f":{versioned.name}"


def add_driver_stubs(extension: Any, plan: Plan) -> None:
    """A builder may have no driver, so the toolkit has stand-ins to link against."""
    if not _DRIVER_LIBRARIES & set(extension.libraries):
        return
    folders = [Path(folder) for folder in extension.library_dirs]
    if plan.toolchain.nvcc:
        libraries = Path(plan.toolchain.nvcc.libraries)
        folders += [libraries, libraries.with_name("lib64")]
    elif path := find_nvcc(os.environ, map(Path, sys.path)):
        folders += [Path(path).resolve().parent.parent / name for name in ("lib64", "lib")]
    for folder in dict.fromkeys(folders):
        if (folder / "stubs").is_dir():
            extension.library_dirs.append(str(folder / "stubs"))
