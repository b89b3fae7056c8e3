"""Wraps setuptools' compiler, so that hwconfig sees every command that it runs."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hwconfig.builder import compiler_flags as flags
from hwconfig.builder.context import BuildContext
from hwconfig.builder.stamps import run_unless_current
from hwconfig.plan.model import Binary
from hwconfig.project.spec import GPU_SOURCES

from .cpu_guard import CpuGuard, retarget
from .distribution import Mixin
from .gpu_sources import GpuCompiler
from .source_archs import SourceArchs

# The parameters of a compiler's `compile`, after the sources.
_PARAMETERS = (
    "output_dir",
    "macros",
    "include_dirs",
    "debug",
    "extra_preargs",
    "extra_postargs",
    "depends",
)


@dataclass(frozen=True)
class Compilation:
    """How one binary's sources are compiled."""

    guard: CpuGuard
    gpu: GpuCompiler | None = None
    cxx_flags: tuple[str, ...] = ()  # for C++ sources only
    heavy: bool = False  # its C++ takes as much memory as nvcc


class _Hooks(Mixin):
    """A mixin for the compiler's own class."""

    hwconfig_context: BuildContext
    hwconfig_binary: Binary
    hwconfig_compilation: Compilation | None = None

    def call(self, command: Sequence[Any], **options: Any) -> None:
        self._hwconfig_run(command, functools.partial(super().call, **options))

    def spawn(self, command: Sequence[Any], **options: Any) -> None:
        if hasattr(super(), "call"):  # in newer setuptools, spawn only leads there
            super().spawn(command, **options)
        else:
            self._hwconfig_run(command, functools.partial(super().spawn, **options))

    def _hwconfig_run(self, command: Sequence[Any], run: Any) -> None:
        context = self.hwconfig_context
        words = list(map(os.fsdecode, command))
        context.notes.left_out.update(flags.without(words, flags.is_native)[1])
        words = flags.replace_native(words, self.hwconfig_binary)
        for place, word in enumerate(words):
            if word.startswith("-I"):
                words[place] = "-I" + context.folders.stable(word[2:])
            elif words[place - 1] == "-isystem" or word.endswith(".c"):
                words[place] = context.folders.stable(word)
        how = self.hwconfig_compilation
        if how and how.gpu and "-shared" in words:
            words = how.gpu.link_command(words)
        run_unless_current(words, context.folders, run)

    def compile(self, sources: Sequence[str], *arguments: Any, **options: Any) -> list[str]:
        if self.hwconfig_compilation is None:
            return list(super().compile(sources, *arguments, **options))
        options.update(zip(_PARAMETERS, arguments, strict=False))
        guard = self.hwconfig_compilation.guard
        return guard.compile(self, self._hwconfig_compile, sources, **options)

    def _hwconfig_compile(self, sources: Sequence[str], **options: Any) -> list[str]:
        """Compiles the sources in parallel, each with the compiler for its language."""
        how, jobs = self.hwconfig_compilation, self.hwconfig_context.jobs
        assert how is not None
        if not getattr(self, "initialized", True):  # MSVC finds its tools on first use
            self.initialize()
        gpu = how.gpu
        if gpu and self.compiler_type == "msvc":
            gpu = replace(gpu, msvc=self.cc, debug=bool(options.get("debug")))
        # pybind11's old idiom passes an object with __str__.
        options["include_dirs"] = list(map(str, options.get("include_dirs") or ()))
        on_host = super().compile

        def compile_one(source: str) -> str:
            suffix = Path(source).suffix
            with jobs.slot(heavy=suffix in GPU_SOURCES or (how.heavy and suffix != ".c")):
                if gpu and suffix in GPU_SOURCES:
                    return self._hwconfig_on_gpu(gpu, source, options)
                arguments = options.get("extra_postargs") or []
                if how.cxx_flags and self.detect_language([source]) == "c++":
                    arguments = [*how.cxx_flags, *arguments]
                return str(on_host([source], **{**options, "extra_postargs": arguments})[0])

        objects = jobs.map(compile_one, sources)
        if gpu:
            return gpu.link_device_code(dict(zip(sources, objects, strict=True)))
        return objects

    def _hwconfig_on_gpu(self, gpu: GpuCompiler, source: str, options: dict[str, Any]) -> str:
        relative = Path(source).relative_to(Path(source).anchor)
        parts = [part.replace("..", "__") for part in relative.parts]
        output = Path(options.get("output_dir") or "", *parts[:-1], parts[-1] + self.obj_extension)
        output.parent.mkdir(parents=True, exist_ok=True)
        command = gpu.compile_command(
            source,
            output,
            macros=[*self.macros, *(options.get("macros") or ())],
            include_dirs=[*options["include_dirs"], *self.include_dirs],
        )
        self._hwconfig_run(command, gpu.run)
        return str(output)


def adopt(compiler: Any, context: BuildContext) -> None:
    """Adapts a compiler to the target in place, because the project may already refer to it."""
    if isinstance(compiler, _Hooks):
        return
    retarget(compiler, context)
    own = type(compiler)
    # setuptools would make every later compiler of this class, if the class had a compiler_type.
    vars(compiler).setdefault("compiler_type", own.compiler_type)
    compiler.__class__ = type(own.__name__, (_Hooks, own), {"compiler_type": None})
    compiler.hwconfig_context = context
    compiler.hwconfig_binary = context.common


def is_patched(compiler: Any) -> bool:
    """Whether the compiler's methods were replaced, as torch's BuildExtension does for nvcc."""
    return bool(getattr(compiler, "__dict__", {}).keys() & {"compile", "_compile"})


def private_copy(compiler: Any, compilation: Compilation) -> Any:
    """Copies the compiler for one binary, so that a project's changes affect no other binary."""
    result = copy_with_lists(compiler)
    result.hwconfig_binary = compilation.guard.binary
    result.hwconfig_compilation = compilation
    return result


def copy_with_lists(original: Any) -> Any:
    result = copy.copy(original)
    for name, value in vars(original).items():
        if isinstance(value, list):
            setattr(result, name, list(value))
    return result


@contextlib.contextmanager
def guarded(compiler: Any, guard: CpuGuard, archs: SourceArchs | None = None) -> Iterator[None]:
    """Guards a patched compiler in place. A copy's patches would still call the original."""
    inner = compiler.compile
    run = archs.in_groups(inner) if archs else inner

    def compile_guarded(sources: Sequence[str], *arguments: Any, **options: Any) -> list[str]:
        options.update(zip(_PARAMETERS, arguments, strict=False))
        return guard.compile(compiler, run, sources, **options)

    compiler.compile = compile_guarded
    try:
        yield
    finally:
        if compiler.compile is compile_guarded:
            compiler.compile = inner
