"""build_ext: each extension once for each of its variants, with only that variant's flags."""

from __future__ import annotations

import copy
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from hwconfig import layout, render
from hwconfig.data import cpu_arch
from hwconfig.errors import HwconfigError
from hwconfig.exports import variant_defines
from hwconfig.plan.model import Binary
from hwconfig.probe import resources
from hwconfig.spec import GPU_SOURCES
from hwconfig.target import archs
from hwconfig.target.cflags import gnu_flags

from . import flags
from .compiler import Compilation
from .jobs import Jobs
from .project import full_name
from .state import BuildState
from .torch import add_torch, uses_torchs_command

if TYPE_CHECKING:
    _Base = Any
else:
    _Base = object

_PLAIN_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".S", *GPU_SOURCES}
_COMMAND_LINES = ("compiler_so", "compiler_so_cxx", "linker_so", "linker_so_cxx")


class BuildExtensions(_Base):  # type: ignore[misc]
    """Goes in front of the project's own build_ext, which still does what it did."""

    hwconfig: BuildState
    parallel: int | None

    def run(self) -> None:
        state = self.hwconfig
        self.jobs = Jobs(resources.cores(), resources.memory(), os.environ)
        self.force = True
        # With -g, ccache would count the source folder, which is random when pip unpacks an sdist.
        os.environ.setdefault("CCACHE_NOHASHDIR", "1")
        if uses_torchs_command(type(self)):
            os.environ.setdefault("MAX_JOBS", str(self.jobs.heavy))
        self.ordinary = self._is_ordinary()
        if self.ordinary and self.parallel is None and self._independent():
            self.parallel = self.jobs.total
        # Those of the variants after the first, which is built where setuptools expects it.
        self.more_binaries: dict[str, dict[str, Path]] = {}
        with ThreadPoolExecutor(1) as pool:
            cpu_check = pool.submit(_build_cpu_check, self._stock_command())
            super().run()
            state.cpu_check = cpu_check.result()
        for extension in self.extensions:
            if (name := full_name(self.distribution, extension)) in state.spec.extensions:
                self._collect(name, extension)

    def _is_ordinary(self) -> bool:
        """A project's own build steps may rely on running one at a time."""
        own = [c for c in type(self).__mro__[2:] if c not in build_ext.__mro__]
        return not any("build_extension" in vars(c) for c in own) and not uses_torchs_command(
            type(self)
        )

    def _independent(self) -> bool:
        return not self.shlibs and not any(
            each.extra_objects or _is_generated(each) for each in self.extensions
        )

    def _stock_command(self) -> Any:
        """setuptools' own build_ext, finalized here because that is not safe in a thread."""
        command = type("build_ext", (_Tools, build_ext), {"hwconfig": self.hwconfig})(
            self.distribution
        )
        command.ensure_finalized()
        command.jobs, command.inplace = self.jobs, False
        return command

    def build_extensions(self) -> None:
        _retarget(self.compiler, self.hwconfig)
        super().build_extensions()

    def build_extension(self, extension: Any) -> None:
        state, name = self.hwconfig, full_name(self.distribution, extension)
        if name not in state.spec.extensions:
            super().build_extension(extension)
            return
        binaries = state.decided.compiled.extensions[name].binaries

        def build(binary: Binary) -> Path:
            command = copy.copy(self)
            # Variants share their sources, and would overwrite each other's objects.
            command.build_temp = str(state.scratch / "objects" / f"{name}.{binary.variant}")
            if binary is not binaries[0]:
                command.build_lib, command.inplace = command.build_temp + ".lib", False
            configured = _configure(command, name, extension, binary)
            super(BuildExtensions, command).build_extension(configured)
            return Path(command.get_ext_fullpath(extension.name))

        together = self.ordinary and not _is_generated(extension)
        paths = self.jobs.map(build, binaries) if together else list(map(build, binaries))
        self.more_binaries[name] = {
            b.variant: p for b, p in zip(binaries[1:], paths[1:], strict=True)
        }

    def _collect(self, name: str, extension: Any) -> None:
        """Takes the binary from where it was built, by us or by the project's own steps."""
        state, first = self.hwconfig, Path(self.get_ext_fullpath(extension.name))
        binaries = state.decided.compiled.extensions[name].binaries
        if len(binaries) > 1 and name not in self.more_binaries and not extension.optional:
            raise HwconfigError(
                f"{name} has variants, but the project's build_ext never calls build_extension().",
                "Do the work in build_extension(self, ext), which is called once for each variant.",
            )
        if first.is_file() and (len(binaries) == 1 or name in self.more_binaries):
            staged = state.scratch / "staged" / name / first.name
            staged.parent.mkdir(parents=True)
            shutil.move(first, staged)
            state.binaries[name] = {binaries[0].variant: staged, **self.more_binaries.get(name, {})}
        elif extension.optional:
            first.unlink(missing_ok=True)
            state.binaries[name] = {}
        else:
            state.notes.append(
                f"{name} was not built where setuptools expects it, so has no loader"
            )

    def get_output_mapping(self) -> dict[str, str]:
        return {k: v for k, v in super().get_output_mapping().items() if os.path.exists(v)}

    def get_outputs(self) -> list[str]:
        outputs = super().get_outputs()
        return (
            list(self.get_output_mapping())
            if self.inplace
            else list(filter(os.path.exists, outputs))
        )


class _Tools(_Base):  # type: ignore[misc]
    def build_extensions(self) -> None:
        _retarget(self.compiler, self.hwconfig)
        with self.jobs.slot(heavy=False):
            super().build_extensions()


def _is_generated(extension: Any) -> bool:
    """Cython and SWIG write files beside their sources."""
    return any(Path(source).suffix not in _PLAIN_SOURCES for source in extension.sources)


def _retarget(compiler: Any, state: BuildState) -> None:
    """Takes the builder's CPU, and its Python when cross-compiling, out of a compiler's settings."""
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
    _note_dropped(state, "the environment", [flag for flag in dropped if flag in typed])
    if state.headers:
        own = {sysconfig.get_path("include"), sysconfig.get_path("platinclude")}
        own |= {os.path.join(sys.exec_prefix, "include"), sysconfig.get_config_var("LIBDIR")}
        compiler.include_dirs = [each for each in compiler.include_dirs if each not in own]
        compiler.library_dirs = [each for each in compiler.library_dirs if each not in own]


def _note_dropped(state: BuildState, origin: str, dropped: list[str]) -> None:
    if dropped:
        shown = shlex.join(sorted(set(dropped)))
        state.notes.append(
            f"left out {shown} (from {origin}): the target decides the CPU and the GPU"
        )


def _build_cpu_check(command: Any) -> Path | None:
    state: BuildState = command.hwconfig
    plan = state.decided
    if not any(b.features for build in plan.compiled.extensions.values() for b in build.binaries):
        return None
    source = state.folder / f"{layout.CPU_CHECK}.c"
    source.write_text(render.cpu_check_source(plan), encoding="utf-8")
    stable = any(each.py_limited_api for each in command.extensions)
    msvc = plan.toolchain.cc and plan.toolchain.cc.kind == "msvc"
    extension = Extension(
        layout.CPU_CHECK,
        [str(source)],
        define_macros=[("Py_LIMITED_API", "0x03060000")] if stable else [],
        extra_compile_args=[] if msvc else [*gnu_flags(cpu_arch(plan.target.cpu.arch), ()), "-g0"],
        py_limited_api=stable,
    )
    vars(extension).update(_needs_stub=False, _links_to_dynamic=False)
    command.extensions, command.ext_map, command.package = (
        [extension],
        {extension.name: extension},
        None,
    )
    command.build_lib = command.build_temp = str(state.scratch / "cpu_check")
    command.distribution = copy.copy(command.distribution)
    command.distribution.libraries = None
    command.run()
    return Path(command.get_ext_fullpath(extension.name))


def _configure(command: Any, name: str, declared: Any, binary: Binary) -> Any:
    """A copy of the Extension for one variant. Also gives `command` the compiler to build it with."""
    state: BuildState = command.hwconfig
    plan, options = state.decided, state.spec.extensions[name]
    table, code = cpu_arch(plan.target.cpu.arch), plan.compiled.extensions[name].code
    vendor = plan.target.gpu.vendor if options.vendors else None
    extension = copy.copy(declared)
    vars(extension).update({k: list(v) for k, v in vars(declared).items() if isinstance(v, list)})
    extension.hwconfig_variant = binary.variant
    extension.sources = [
        s
        for s in map(os.fspath, declared.sources)
        if GPU_SOURCES.get(Path(s).suffix, vendor) == vendor
    ]
    extension.include_dirs.append(str(state.folder))
    extension.define_macros.append(("HWCONFIG_VARIANT", f'"{binary.variant}"'))
    for define in variant_defines(binary) if options.variants else ():
        macro, equals, value = define.partition("=")
        extension.define_macros.append((macro, value if equals else None))

    given, dropped = declared.extra_compile_args or [], list[str]()
    by_compiler = given if isinstance(given, Mapping) else {}
    host = [*flags.for_cpu(flags.host_flags(given), table, binary.features, dropped), *binary.flags]
    inherited = list(binary.flags) if by_compiler else host
    own = by_compiler.get("hipcc" if vendor == "amd" else "nvcc", ())
    gpu = flags.for_gpu(own, table, binary.features, dropped)
    if vendor == "amd":  # hipcc's one compiler would apply the CPU's flags to the GPU's code too
        gpu += [f for f in inherited if f not in binary.flags] + list(archs.offload_archs(code))
    else:
        gpu += [*flags.through_nvcc(inherited), *archs.gencode(code)]
    _note_dropped(state, name, dropped)

    # torch's BuildExtension, and the usual hand-written support for nvcc, patch the compiler.
    if vars(command.compiler).keys() & {"compile", "_compile"}:
        keys = [key for key in by_compiler if key not in flags.GPU_KEYS] or ["cxx"]
        as_dict = by_compiler or (vendor and uses_torchs_command(type(command)))
        extension.extra_compile_args = (
            {**dict.fromkeys(keys, host), "nvcc": gpu} if as_dict else host
        )
        extension.include_dirs[-1] = str(state.folder.absolute())
        return extension

    extension.extra_compile_args = host
    extra: dict[str, list[str]] = {"c++": [], "gpu": []}
    if options.torch and state.torch:
        extra = add_torch(extension, state.torch, vendor, command.compiler.compiler_type == "msvc")
    if vendor:
        _add_gpu_runtime(extension, state, vendor)
    command.compiler = Compilation(
        command.compiler,
        plan.toolchain,
        command.jobs,
        links=state.folder,
        heavy=name in state.torch_users,
        any_host="host-compiler" in plan.target.stated.allow,
        cxx_flags=extra["c++"],
        gpu_flags=[*extra["gpu"], *flags.through_nvcc(state.headers or ()), *gpu],
    ).compiler()
    return extension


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
