"""build_ext: each extension once for each of its variants, with only that variant's flags."""

from __future__ import annotations

import copy
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from setuptools.command.build_ext import build_ext

from hwconfig.errors import HwconfigError
from hwconfig.plan.model import Binary
from hwconfig.probe import resources
from hwconfig.project.spec import GPU_SOURCES

from .configure import configure, retarget
from .cpu_check import cpu_check_job
from .jobs import Jobs
from .project import full_name
from .state import BuildState
from .torch import uses_torchs_command

if TYPE_CHECKING:
    _Base = Any
else:
    _Base = object

_PLAIN_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".S", *GPU_SOURCES}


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
            cpu_check = pool.submit(cpu_check_job(self.distribution, state, self.jobs))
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

    def build_extensions(self) -> None:
        retarget(self.compiler, self.hwconfig)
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
            configured = configure(command, name, extension, binary)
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


def _is_generated(extension: Any) -> bool:
    """Cython and SWIG write files beside their sources."""
    return any(Path(source).suffix not in _PLAIN_SOURCES for source in extension.sources)
