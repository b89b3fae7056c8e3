"""Fitting setuptools' compiler and an Extension to the target."""

from __future__ import annotations

import copy
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hwconfig.data.cpu import cpu_arch
from hwconfig.plan.model import Binary
from hwconfig.project.spec import GPU_SOURCES
from hwconfig.render.exports import variant_defines
from hwconfig.target import archs

from . import flags
from .compiler import Compilation
from .state import BuildState
from .torch import add_torch, uses_torchs_command

_COMMAND_LINES = ("compiler_so", "compiler_so_cxx", "linker_so", "linker_so_cxx")


def retarget(compiler: Any, state: BuildState) -> None:
    """Takes the builder's CPU out of a compiler's settings; when cross-compiling, its Python."""
    table, dropped = cpu_arch(state.decided.target.cpu.arch), list[str]()
    for line in _COMMAND_LINES:
        if words := getattr(compiler, line, None):
            words = flags.for_cpu(words, table, (), dropped)
            setattr(
                compiler, line, [*words, *((state.headers or ()) if "compiler" in line else ())]
            )
    typed = {
        w
        for name in ("CC", "CFLAGS", "CXXFLAGS", "CPPFLAGS")
        for w in os.environ.get(name, "").split()
    }
    state.dropped.update([flag for flag in dropped if flag in typed])
    if state.headers:
        own = {sysconfig.get_path("include"), sysconfig.get_path("platinclude")}
        own |= {os.path.join(sys.exec_prefix, "include"), sysconfig.get_config_var("LIBDIR")}
        compiler.include_dirs = [each for each in compiler.include_dirs if each not in own]
        compiler.library_dirs = [each for each in compiler.library_dirs if each not in own]


def configure(command: Any, name: str, declared: Any, binary: Binary) -> Any:
    """A copy of the Extension for one variant. Also gives `command` a compiler for it."""
    state: BuildState = command.hwconfig
    vendor = state.decided.target.gpu.vendor if state.spec.extensions[name].vendors else None
    extension = _copy_for(declared, binary, vendor, bool(state.spec.extensions[name].variants))
    host, gpu = _flags(state, name, declared.extra_compile_args or [], binary, vendor)
    # torch's BuildExtension, and the usual hand-written support for nvcc, patch the compiler.
    if vars(command.compiler).keys() & {"compile", "_compile"}:
        _for_patched_compiler(command, extension, vendor, host, gpu)
    else:
        _for_our_compiler(command, name, extension, vendor, host, gpu)
    return extension


def _copy_for(declared: Any, binary: Binary, vendor: str | None, has_variants: bool) -> Any:
    extension = copy.copy(declared)
    vars(extension).update({k: list(v) for k, v in vars(declared).items() if isinstance(v, list)})
    extension.hwconfig_variant = binary.variant
    extension.sources = [
        s
        for s in map(os.fspath, declared.sources)
        if GPU_SOURCES.get(Path(s).suffix, vendor) == vendor
    ]
    extension.define_macros.append(("HWCONFIG_VARIANT", f'"{binary.variant}"'))
    for define in variant_defines(binary) if has_variants else ():
        macro, equals, value = define.partition("=")
        extension.define_macros.append((macro, value if equals else None))
    return extension


def _flags(
    state: BuildState, name: str, given: Any, binary: Binary, vendor: str | None
) -> tuple[list[str], list[str]]:
    """The extension's own flags with the target's: for the host compiler, and for the GPU's."""
    plan, dropped = state.decided, list[str]()
    table, code = cpu_arch(plan.target.cpu.arch), plan.compiled.extensions[name].code
    by_compiler = given if isinstance(given, Mapping) else {}
    host = [*flags.for_cpu(flags.host_flags(given), table, binary.features, dropped), *binary.flags]
    inherited = list(binary.flags) if by_compiler else host
    own = by_compiler.get("hipcc" if vendor == "amd" else "nvcc", ())
    gpu = flags.for_gpu(own, table, binary.features, dropped)
    if vendor == "amd":  # hipcc's one compiler would apply the CPU's flags to the GPU's code too
        gpu += [f for f in inherited if f not in binary.flags] + list(archs.offload_archs(code))
    else:
        gpu += [*flags.through_nvcc(inherited), *archs.gencode(code)]
    state.dropped.update(dropped)
    return host, gpu


def _for_patched_compiler(
    command: Any, extension: Any, vendor: str | None, host: list[str], gpu: list[str]
) -> None:
    """The project compiles GPU sources itself, and reads its flags from the Extension."""
    state: BuildState = command.hwconfig
    given, nvcc = extension.extra_compile_args, state.decided.toolchain.nvcc
    by_compiler = given if isinstance(given, Mapping) else {}
    keys = [key for key in by_compiler if key not in flags.GPU_KEYS] or ["cxx"]
    as_dict = by_compiler or (vendor and uses_torchs_command(type(command)))
    extension.extra_compile_args = {**dict.fromkeys(keys, host), "nvcc": gpu} if as_dict else host
    extension.include_dirs.append(str(state.folder.absolute()))  # ninja runs in another folder
    if vendor and nvcc:  # torch guesses wrong where nvcc on PATH is a wrapper
        extension.library_dirs.append(nvcc.libraries)


def _for_our_compiler(
    command: Any, name: str, extension: Any, vendor: str | None, host: list[str], gpu: list[str]
) -> None:
    state: BuildState = command.hwconfig
    extension.extra_compile_args = host
    extension.include_dirs.append(str(state.folder))
    extra: dict[str, list[str]] = {"c++": [], "gpu": []}
    if state.spec.extensions[name].torch and state.torch:
        extra = add_torch(extension, state.torch, vendor, command.compiler.compiler_type == "msvc")
    if vendor:
        _add_gpu_runtime(extension, state, vendor)
    command.compiler = Compilation(
        command.compiler,
        state.decided.toolchain,
        command.jobs,
        links=state.folder,
        heavy=name in state.torch_users,
        any_host="host-compiler" in state.decided.target.stated.allow,
        cxx_flags=extra["c++"],
        gpu_flags=[*extra["gpu"], *flags.through_nvcc(state.headers or ()), *gpu],
    ).compiler()


def _add_gpu_runtime(extension: Any, state: BuildState, vendor: str) -> None:
    tools = state.decided.toolchain
    extension.language = "c++"
    if vendor == "nvidia" and tools.nvcc:
        # Linked statically, the extension imports on a machine with no toolkit and no GPU.
        extension.include_dirs += filter(None, [tools.nvcc.include])
        extension.library_dirs.append(tools.nvcc.libraries)
        if "cudart" not in extension.libraries:
            system = ["rt", "pthread", "dl"] if sys.platform == "linux" else []
            extension.libraries += ["cudart_static", *system]
    elif tools.hipcc:
        home = Path(tools.hipcc.path).resolve().parent.parent
        if home != Path("/usr"):
            extension.include_dirs.append(str(home / "include"))
            extension.library_dirs.append(str(home / "lib"))
        extension.define_macros.append(("__HIP_PLATFORM_AMD__", None))
        extension.libraries.append("amdhip64")
