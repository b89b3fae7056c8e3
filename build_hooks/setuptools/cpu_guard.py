"""Removes compiler flags that ask for CPU features which no loader checks.

What happens to a flag depends on where it comes from:
- The environment or Python's own settings: it is removed.
- A declared extension's extra_compile_args: it is removed. With `self_dispatch`, it is put back if
  the sources do not compile without it.
- The project's own steps, for a whole extension: it is removed, and put back if the sources do not
  compile without it.
- The flags for a single file: it stays, because code that dispatches by itself is built that way.

The cpu-leak check then judges the code that the remaining flags produce.
"""

from __future__ import annotations

import logging
import os
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from setuptools.errors import CompileError

from hwconfig.builder import compiler_flags as flags
from hwconfig.builder.context import BuildContext
from hwconfig.plan.model import Binary
from hwconfig.target.variants import BASELINE

_log = logging.getLogger(__name__)

COMPILE_LINES = ("compiler_so", "compiler_so_cxx")
_LINK_LINES = ("linker_so", "linker_so_cxx")

#: The keys of an extra_compile_args dict that are not for the host compiler.
GPU_KEYS = ("nvcc", "hipcc", "nvcc_dlink")


def host_flags(arguments: Sequence[str] | Mapping[str, Sequence[str]]) -> list[str]:
    """extra_compile_args may be a dict by compiler, as torch has made usual."""
    if not isinstance(arguments, Mapping):
        return list(arguments)
    return [flag for key, words in arguments.items() if key not in GPU_KEYS for flag in words]


def retarget(compiler: Any, context: BuildContext) -> None:
    """Removes CPU flags from a compiler's settings, and the builder's Python if cross-compiling."""
    unwanted = flags.beyond(context.plan, Binary(BASELINE), unlisted=True)
    for line in (*COMPILE_LINES, *_LINK_LINES):
        if words := getattr(compiler, line, None):
            kept, _ = flags.without(words, unwanted)
            if line in COMPILE_LINES:
                kept += context.python_headers
            setattr(compiler, line, kept)
    if context.python_headers:
        own = {sysconfig.get_path("include"), sysconfig.get_path("platinclude")}
        own |= {os.path.join(sys.exec_prefix, "include"), sysconfig.get_config_var("LIBDIR")}
        compiler.include_dirs = [each for each in compiler.include_dirs if each not in own]
        compiler.library_dirs = [each for each in compiler.library_dirs if each not in own]


@dataclass(frozen=True)
class CpuGuard:
    """Wraps a compiler's `compile` while one binary is built."""

    context: BuildContext
    extension: Any
    binary: Binary
    native: Binary  # what -march=native stands for, if the sources do not compile without it
    withheld: tuple[str, ...] = ()  # what was taken out of the declared extra_compile_args
    self_dispatch: bool = False

    def compile(
        self, compiler: Any, run: Callable[..., Any], sources: Sequence[str], **options: Any
    ) -> list[str]:
        if not self._is_whole_extension(sources):
            self.context.notes.left_out.update(self.withheld)
            return list(run(sources, **options))
        try:
            return self._compile_whole(compiler, run, sources, options)
        except CompileError as error:
            if not self.withheld or self.self_dispatch:
                raise
            # An optional extension may fail with this type of error, and with no other.
            raise CompileError(f"{error}\n{self._explain_failure()}") from error

    def _explain_failure(self) -> str:
        return (
            f"hwconfig: {self.extension.name} failed to compile for {self.binary.variant}, with"
            f" {' '.join(self.withheld)} left out of its extra_compile_args.\n"
            "  If the sources need that, list the `variants` that have it, or state a CPU that"
            " does in HWCONFIG_CPU.\n"
            "  If your code asks the CPU before it uses this extension, give it"
            " self_dispatch = true."
        )

    def _compile_whole(
        self,
        compiler: Any,
        run: Callable[..., Any],
        sources: Sequence[str],
        options: Mapping[str, Any],
    ) -> list[str]:
        restored = []
        if self.self_dispatch:
            restored = [flag for flag in self.withheld if not flags.is_native(flag)]
        unwanted = flags.beyond(self.context.plan, self.binary, unlisted=True)
        left_out: set[str] = set()

        def leave_out(words: Sequence[str]) -> list[str]:
            kept, dropped = flags.without(words, unwanted)
            left_out.update(dropped)
            return kept

        try:
            objects = self._attempt(compiler, run, sources, options, leave_out)
        except (CompileError, RuntimeError):  # the latter is torch's
            needed = {flag for flag in left_out if not flags.is_native(flag)}
            if not needed and not restored and (not left_out or self.native == self.binary):
                raise
        else:
            self.context.notes.left_out.update(left_out, self.withheld)
            return objects
        self.context.notes.left_out.update(set(self.withheld).difference(restored))
        if restored:
            options = {**options, "extra_postargs": _extended(options["extra_postargs"], restored)}
        listed = " ".join(sorted(left_out.union(restored)))
        _log.warning("compiling %s again, with %s", self.extension.name, listed)
        objects = self._attempt(
            compiler, run, sources, options, lambda words: flags.replace_native(words, self.native)
        )
        self.context.notes.lines.add(f"{self.extension.name} does not compile without {listed}")
        return objects

    def _is_whole_extension(self, sources: Sequence[str]) -> bool:
        listed = map(os.fspath, self.extension.sources)
        own = {each for each in listed if not each.endswith((".i", ".pyx"))}
        return bool(self.extension.sources) and own <= set(map(os.fspath, sources))

    def _attempt(
        self,
        compiler: Any,
        run: Callable[..., Any],
        sources: Sequence[str],
        options: Mapping[str, Any],
        change: Callable[[Sequence[str]], list[str]],
    ) -> list[str]:
        given = options.get("extra_postargs") or []
        arguments: object
        if isinstance(given, Mapping):
            arguments = {key: change(words) for key, words in given.items()}
        elif set(self.binary.flags) <= set(given):
            arguments = change(given)
        else:  # it has no loader, or a step of the project's has replaced our flags
            arguments = [*self.binary.flags, *change(given)]
        lines = {line: getattr(compiler, line) for line in COMPILE_LINES if hasattr(compiler, line)}
        try:
            for line, words in lines.items():
                setattr(compiler, line, change(words))
            return list(run(sources, **{**options, "extra_postargs": arguments}))
        finally:
            for line, words in lines.items():
                setattr(compiler, line, words)


def _extended(arguments: Any, for_host: Sequence[str]) -> Any:
    """extra_compile_args, as a list or a dict by compiler, with more flags for the host."""
    if not isinstance(arguments, Mapping):
        return [*arguments, *for_host]
    extended = dict(arguments)
    for key in arguments.keys() - set(GPU_KEYS):
        extended[key] = [*arguments[key], *for_host]
    return extended
