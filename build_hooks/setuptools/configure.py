"""Configures one Extension and its compiler for one binary of the plan."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hwconfig.builder import compiler_flags as flags
from hwconfig.builder.compiler_flags import beyond
from hwconfig.builder.context import BuildContext
from hwconfig.plan.model import Binary
from hwconfig.probe.compilers.cc import accepted_flags
from hwconfig.render.exports import variant_defines
from hwconfig.target import archs

from . import gpu_sources as gpu
from .compiler import Compilation, copy_with_lists
from .cpu_guard import GPU_KEYS, CpuGuard, host_flags
from .source_archs import SourceArchs, arch_flags
from .torch_extensions import add_stable_abi, add_torch


@dataclass(frozen=True)
class _Flags:
    """An extension's own flags with the target's, by the step that they are for."""

    host: list[str]
    gpu: list[str]
    device_link: list[str] | None


class Configurator:
    """Makes `extension`, a copy of the declared one, for one variant."""

    def __init__(self, context: BuildContext, name: str, declared: Any, binary: Binary) -> None:
        self._context = context
        self._plan = context.plan
        self._name = name
        self._binary = binary
        self._options = context.plan.spec.extensions[name]
        self._code = context.plan.compiled.extensions[name].code
        self._vendor = context.gpu_vendor(name)
        build = context.plan.compiled.extensions[name]
        self.sources = SourceArchs(self._options, build, self._vendor)
        self.extension = self._copy(declared)
        own = host_flags(declared.extra_compile_args or [])
        _, withheld = flags.without(own, beyond(self._plan, binary, unlisted=False))
        self.guard = CpuGuard(
            context,
            self.extension,
            binary,
            native=binary,
            withheld=tuple(withheld),
            self_dispatch=self._options.self_dispatch,
        )

    def for_our_compiler(self, is_msvc: bool) -> Compilation:
        context, extension = self._context, self.extension
        own = self._flags(nvcc_key_serves_hipcc=False)
        extension.extra_compile_args = own.host
        cxx_flags: list[str] = []
        gpu_flags: list[str] = []
        if self._options.torch and context.torch:
            cxx_flags, gpu_flags = add_torch(
                extension, self._options, context.torch, self._vendor, is_msvc
            )
        compiler = None
        if self._vendor:
            gpu.add_runtime(extension, self._plan, self._vendor, own.device_link is not None)
            compiler = gpu.GpuCompiler(
                context=context,
                extension=extension,
                vendor=self._vendor,
                code=self._code,
                sources=self.sources,
                flags=(*gpu_flags, *self._for_gpu(list(context.python_headers)), *own.gpu),
                link_flags=None if own.device_link is None else tuple(own.device_link),
            )
        gpu.add_driver_stubs(extension, self._plan)
        heavy = self._name in context.torch_users
        return Compilation(self.guard, gpu=compiler, cxx_flags=tuple(cxx_flags), heavy=heavy)

    def for_patched_compiler(self, is_torchs: bool, can_device_link: bool) -> None:
        """The project compiles GPU sources itself, and reads its flags from the Extension."""
        extension, nvcc = self.extension, self._plan.toolchain.nvcc
        given = extension.extra_compile_args
        own = self._flags(nvcc_key_serves_hipcc=True)
        if self._options.torch_range:
            add_stable_abi(extension, self._options.torch_range, self._vendor)
        if self._vendor == "nvidia" and nvcc:  # torch guesses wrong where nvcc is a wrapper
            gpu.add_toolkit_libraries(extension, nvcc)
        gpu.add_driver_stubs(extension, self._plan)
        if not isinstance(given, Mapping) and not (self._vendor and is_torchs):
            extension.extra_compile_args = own.host
            return

        host_keys = ["cxx"]
        if isinstance(given, Mapping):
            host_keys = [key for key in given if key not in GPU_KEYS] or host_keys
        for_all_steps = []
        if self._vendor == "nvidia" and nvcc:
            self._move_macros_to(own)
            if is_torchs and os.environ.get("CUDAHOSTCXX") and "-ccbin" not in " ".join(own.gpu):
                for_all_steps = gpu.host_compiler_flags(nvcc)
        arguments = {key: list(own.host) for key in host_keys}
        arguments["nvcc"] = [*own.gpu, *for_all_steps]
        asked = isinstance(given, Mapping) and "nvcc_dlink" in given
        if self._vendor == "nvidia" and own.device_link is not None and (asked or can_device_link):
            linking = [*own.device_link, "-dlink", *archs.gencode(self._code), *for_all_steps]
            arguments["nvcc_dlink"] = linking
            extension.libraries.insert(0, "cudadevrt")
            if nvcc:
                linking.append(f"-L{nvcc.libraries}")
        extension.extra_compile_args = arguments

    def _copy(self, declared: Any) -> Any:
        extension = copy_with_lists(declared)
        extension.sources = self.sources.compiled(extension.sources)
        extension.hwconfig_variant = self._binary.variant
        extension.include_dirs.append(str(self._context.folders.generated))
        extension.define_macros.append(("HWCONFIG_VARIANT", f'"{self._binary.variant}"'))
        if self._vendor:
            extension.define_macros.append(("HWCONFIG_GPU_SOURCES", "1"))
        for arch in archs.in_order(each for code in self._code for each in archs.archs_of(code)):
            constant = f"ARCH_{arch.replace('_', '').upper()}"
            if constant not in self._plan.spec.own_constants:  # hwconfig.h defines those
                extension.define_macros.append((f"HWCONFIG_{constant}", "1"))
        if self._options.variants:
            for define in variant_defines(self._binary):
                macro, has_value, value = define.partition("=")
                extension.define_macros.append((macro, value if has_value else None))
        return extension

    def _flags(self, nvcc_key_serves_hipcc: bool) -> _Flags:
        given = self.extension.extra_compile_args or []
        by_compiler = given if isinstance(given, Mapping) else {}
        host = host_flags(given)
        if self._vendor != "amd":
            own = list(by_compiler.get("nvcc", ()))
        elif nvcc_key_serves_hipcc:  # as torch has it on ROCm
            own = list(by_compiler.get("hipcc", by_compiler.get("nvcc", ())))
        else:
            own = list(by_compiler.get("hipcc", ()))
        if self._options.vendors and not by_compiler:
            host, own = flags.split_by_compiler(host)
        host, dropped = flags.without(host, beyond(self._plan, self._binary, unlisted=False))
        if not self._options.self_dispatch:  # or else the guard may bring them back
            self._context.notes.left_out.update(dropped)
        if self._vendor is None:
            return _Flags(host=[*host, *self._binary.flags], gpu=[], device_link=None)

        if any("code=lto_" in flag for flag in own):
            own.append("-dlto")
        own = self._without_archs(self._allowed(own, unlisted=True))
        device_link = None
        if "nvcc_dlink" in by_compiler or flags.needs_device_link(own):
            device_link = self._device_link_flags(by_compiler.get("nvcc_dlink", ()), own)
        inherited = [] if by_compiler else self._allowed(host, unlisted=True)
        for_gpu = [flag for flag in own if flag != "-dlto"]  # the arch flags say that
        if "-dlto" in own and not flags.makes_relocatable_code(for_gpu):
            for_gpu.append("-rdc=true")
        for_gpu += self._for_gpu([*inherited, *self._cpu_flags_for_gpu_sources()])
        for_gpu += arch_flags(self._vendor, self._code, is_lto="-dlto" in own)
        return _Flags(host=[*host, *self._binary.flags], gpu=for_gpu, device_link=device_link)

    def _device_link_flags(self, given: Any, compile_flags: list[str]) -> list[str]:
        asked = self._without_archs(self._allowed(given, unlisted=True))
        found = [flag for flag in asked if flag not in ("-dlink", "-dlto")]
        # torch always asks for -dlto, which only LTO code needs and pip's toolkit cannot do.
        has_libraries = any(flag.startswith("-l") for flag in asked)
        if "-dlto" in compile_flags or ("-dlto" in asked and has_libraries):
            found.append("-dlto")
        return found

    def _allowed(self, words: Any, unlisted: bool) -> list[str]:
        kept, dropped = flags.without(words, beyond(self._plan, self._binary, unlisted))
        self._context.notes.left_out.update(dropped)
        return kept

    def _without_archs(self, words: list[str]) -> list[str]:
        kept, dropped = flags.without_gpu_archs(words)
        self._context.notes.left_out.update(dropped)
        return kept

    def _for_gpu(self, for_host: list[str]) -> list[str]:
        if self._vendor == "nvidia":
            return flags.through_nvcc(for_host)
        return for_host

    def _cpu_flags_for_gpu_sources(self) -> list[str]:
        """nvcc's host compiler may be older than the one that the flags were tried on."""
        nvcc, wanted = self._plan.toolchain.nvcc, self._binary.flags
        if self._vendor != "nvidia" or nvcc is None:
            return []  # hipcc's one compiler would apply them to the GPU's code too
        if nvcc.host is None:
            return list(wanted)
        accepted = accepted_flags(nvcc.host.command, wanted)
        if lacking := [flag for flag in wanted if flag not in accepted]:
            self._context.notes.lines.add(
                f"nvcc's host compiler, {nvcc.host}, lacks {' '.join(lacking)}, so the host code"
                " of .cu sources is compiled without those flags"
            )
        return list(accepted)

    def _move_macros_to(self, own: _Flags) -> None:
        """Moves macros into flags, because nvcc would split the host's spelling at a comma."""
        for macro in list(self.extension.define_macros):
            definition = f"{macro[0]}={macro[1]}"
            if set(definition) & set(",\\$`"):
                self.extension.define_macros.remove(macro)
                own.host.append(f"-D{definition}")
                own.gpu.append(flags.nvcc_define(definition))
