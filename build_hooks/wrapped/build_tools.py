"""How to give options and compilers to CMake and to Meson, through their Python back ends."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hwconfig.builder.context import BuildContext
from hwconfig.data.backends import BUILD_TOOLS
from hwconfig.plan.defines import Defines
from hwconfig.plan.model import Plan
from hwconfig.probe.compilers.cc import command_in, program_of
from hwconfig.target import archs

from .workplace import Workplace

Settings = dict[str, Any]  # config settings, as a front end passes them


class CMake:
    """scikit-build-core puts CMAKE_ARGS and cmake.args after the defines, so the user's win."""

    folder_keys = ("build-dir", "skbuild.build-dir")

    def with_defines(self, config: Settings, defines: Defines) -> Settings:
        ours = {}
        for name, value in defines.items():
            if f"skbuild.cmake.define.{name}" not in config:
                ours[f"cmake.define.{name}"] = _spelled(value, "ON", "OFF")
        return {**ours, **config}

    def steered(self, config: Settings, context: BuildContext, place: Workplace) -> Settings:
        plan = context.plan
        defines: Defines = {
            "CMAKE_PROJECT_INCLUDE_BEFORE": str(Path(__file__).with_name("steer.cmake")),
            "CMAKE_EXPORT_COMPILE_COMMANDS": True,
            "HWCONFIG_CPU_LAUNCHER": str(place.cpu_launcher),
            "HWCONFIG_GPU_LAUNCHER": str(place.gpu_launcher),
            **_cmake_gpu_defines(plan),
        }
        if context.torch:
            defines["Torch_DIR"] = str(Path(context.torch.folder, "share", "cmake", "Torch"))
        if context.python_headers:
            defines.update(CMAKE_SYSTEM_NAME="Linux", CMAKE_SYSTEM_PROCESSOR=plan.target.cpu.arch)
        os.environ.pop("SKBUILD_BUILD_DIR", None)
        os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(_jobs(context)))
        return {**self.with_defines(config, defines), "build-dir": str(place.build)}


def _cmake_gpu_defines(plan: Plan) -> Defines:
    """Projects look at these before CMake has read the variables of the environment."""
    code, nvcc = plan.compiled.code, plan.toolchain.nvcc
    defines: Defines = {}
    if listed := archs.cmake_list(code):
        defines["CMAKE_CUDA_ARCHITECTURES"] = listed
        if nvcc:
            os.environ["CUDACXX"] = shlex.join([nvcc.path, *nvcc.flags])
            if nvcc.host:
                os.environ.setdefault("CUDAHOSTCXX", program_of(nvcc.host.command))
    elif code:
        defines.update(dict.fromkeys(["CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS"], ";".join(code)))
    return defines


class Meson:
    """Meson obeys the last of two options, so hwconfig's come first and the user's win."""

    folder_keys = ("build-dir", "builddir")

    def with_defines(self, config: Settings, defines: Defines) -> Settings:
        ours = [f"-D{name}={_spelled(value, 'true', 'false')}" for name, value in defines.items()]
        return _with_arguments(config, "setup-args", ours)

    def steered(self, config: Settings, context: BuildContext, place: Workplace) -> Settings:
        plan, nvcc = context.plan, context.plan.toolchain.nvcc
        binaries = {
            "c": [str(place.cpu_launcher), *_meson_compiler("CC", "cc")],
            "cpp": [str(place.cpu_launcher), *_meson_compiler("CXX", "c++")],
        }
        if nvcc and (gencode := archs.gencode(plan.compiled.code)):
            binaries["cuda"] = [str(place.gpu_launcher), nvcc.path, *nvcc.flags]
            os.environ["CUFLAGS"] = shlex.join([*command_in("CUFLAGS", os.environ), *gencode])
        lines = ["[binaries]", *(f"{name} = {_meson(words)}" for name, words in binaries.items())]
        kind = "native"
        if context.python_headers:
            kind, arch = "cross", plan.target.cpu.arch
            machine = {"system": "linux", "cpu_family": arch, "cpu": arch, "endian": "little"}
            lines += ["[host_machine]", *(f"{key} = '{value}'" for key, value in machine.items())]
        file = place.root / "machine.ini"
        text = "\n".join(lines) + "\n"
        if not file.exists() or file.read_text(encoding="utf-8") != text:  # Meson watches its date
            file.write_text(text, encoding="utf-8")
        config = _with_arguments(config, "setup-args", [f"--{kind}-file={file}"])
        config = _with_arguments(config, "compile-args", [f"-j{_jobs(context)}"])
        return {**config, "build-dir": str(place.build)}


def _meson_compiler(variable: str, usual: str) -> list[str]:
    """If no compiler is named, Meson uses a compiler cache that is installed."""
    cache = next(filter(shutil.which, ("sccache", "ccache")), None)
    return list(command_in(variable, os.environ)) or [*filter(None, [cache]), usual]


def _meson(words: list[str]) -> str:
    """A machine file has no escapes, so only triple quotes can hold an apostrophe."""
    return "[" + ", ".join(f"'''{word}'''" for word in words) + "]"


def _with_arguments(config: Mapping[str, Any], key: str, ours: list[str]) -> Settings:
    given = config.get(key, [])
    return {**config, key: [*ours, *([given] if isinstance(given, str) else given)]}


def _spelled(value: object, true: str, false: str) -> str:
    if isinstance(value, bool):
        return true if value else false
    return str(value)


def _jobs(context: BuildContext) -> int:
    builds = context.plan.compiled.extensions.values()
    is_heavy = context.torch_users or any(build.code for build in builds)
    return context.jobs.heavy if is_heavy else context.jobs.total


def build_tool(backend: str) -> CMake | Meson:
    """The options allow `extensions` and `defines` only for a back end that has one."""
    return CMake() if BUILD_TOOLS[backend] == "CMake" else Meson()
