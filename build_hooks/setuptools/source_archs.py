"""An extension's `sources`: which files are compiled, and for which archs."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwconfig.builder.compiler_flags import without_gpu_archs
from hwconfig.plan.model import Build
from hwconfig.project.spec import GPU_SOURCES, Extension
from hwconfig.target import archs


def arch_flags(vendor: str | None, code: Sequence[str], is_lto: bool) -> list[str]:
    """The flags that choose what a source is compiled into."""
    if vendor == "amd":
        return list(archs.offload_archs(code))
    if is_lto:  # machine code is then made by the device link
        return [flag.replace("code=sm_", "code=lto_") for flag in archs.gencode(code)]
    return list(archs.gencode(code))


@dataclass(frozen=True)
class SourceArchs:
    options: Extension
    build: Build
    vendor: str | None

    def compiled(self, sources: Sequence[Any]) -> list[Any]:
        kept = (None, *self.build.sources)
        return [each for each in sources if self.options.pattern_of(os.fspath(each)) in kept]

    def flags_for(self, source: str, flags: Sequence[str]) -> list[str]:
        """The extension's flags for nvcc or hipcc, with this source's own archs."""
        code = self._own_code(source)
        if code is None:
            return list(flags)
        is_lto = any("code=lto_" in flag for flag in flags)
        return [*without_gpu_archs(flags)[0], *arch_flags(self.vendor, code, is_lto)]

    def in_groups(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a patched compiler's `compile`, which takes one set of flags for all sources."""

        def compile_groups(sources: Sequence[str], **options: Any) -> list[str]:
            given = options.get("extra_postargs")
            groups: dict[tuple[str, ...] | None, list[str]] = {}
            for source in sources:
                groups.setdefault(self._own_code(source), []).append(source)
            if not isinstance(given, Mapping) or groups.keys() <= {None}:
                return list(run(sources, **options))

            objects: list[str] = []
            for_gpu: list[str] = []
            # The last call makes the device link, so it must be one that has GPU sources.
            ordered = sorted(groups.values(), key=lambda group: any(map(_is_for_gpu, group)))
            for group in ordered:
                arguments = {key: list(words) for key, words in given.items()}
                arguments["nvcc"] = self.flags_for(group[0], given["nvcc"])
                if group is not ordered[-1]:
                    arguments.pop("nvcc_dlink", None)
                elif "nvcc_dlink" in arguments:
                    arguments["nvcc_dlink"] += for_gpu
                made = run(group, **{**options, "extra_postargs": arguments})
                objects += made
                pairs = zip(group, made, strict=False)
                for_gpu += [path for source, path in pairs if _is_for_gpu(source)]
            return objects

        return compile_groups

    def _own_code(self, source: str) -> tuple[str, ...] | None:
        """None for a source that gets all of the extension's archs, or is not for a GPU."""
        pattern = self.options.pattern_of(os.fspath(source))
        return self.build.sources.get(pattern) if pattern and _is_for_gpu(source) else None


def _is_for_gpu(source: str) -> bool:
    return Path(source).suffix in GPU_SOURCES
