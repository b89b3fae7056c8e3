"""build_ext and build_clib. Each extension is built once for each variant, with its flags alone."""

from __future__ import annotations

import copy
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.extension import Library

from hwconfig import render
from hwconfig.builder import outputs
from hwconfig.builder.compiler_flags import baseline
from hwconfig.builder.context import BuildContext
from hwconfig.builder.cpu_check import OLDEST_STABLE_ABI
from hwconfig.builder.finished import BuiltVariant, Finished, may_need_cpu_check
from hwconfig.errors import HwconfigError
from hwconfig.plan.model import Binary
from hwconfig.project import layout
from hwconfig.project.spec import GPU_SOURCES

from .compiler import Compilation, adopt, copy_with_lists, guarded, is_patched, private_copy
from .configure import Configurator
from .cpu_guard import COMPILE_LINES, CpuGuard
from .distribution import Mixin, extend, full_name
from .gpu_sources import drop_other_vendors
from .torch_extensions import prepare_torchs_command, uses_torchs_command

_PLAIN_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".S", *GPU_SOURCES}


def extend_compiling_commands(distribution: Any, context: BuildContext) -> None:
    """After build_ext has run, its results are in `distribution.hwconfig_finished`."""
    for extension in distribution.ext_modules:
        name = full_name(distribution, extension)
        if name in context.plan.spec.extensions:
            drop_other_vendors(extension, context.gpu_vendor(name))
    extend(distribution, "build_clib", BuildStaticLibraries, hwconfig_context=context)
    extend(distribution, "build_ext", BuildExtensions, hwconfig_context=context)


class BuildStaticLibraries(Mixin):
    """A mixin for the project's build_clib. Any variant may link to what it builds."""

    hwconfig_context: BuildContext

    def build_libraries(self, libraries: list[tuple[str, dict[str, Any]]]) -> None:
        context = self.hwconfig_context
        adopt(self.compiler, context)
        for line in COMPILE_LINES:
            if words := getattr(self.compiler, line, None):
                setattr(self.compiler, line, [*words, *context.common.flags])
        self.build_temp = str(context.folders.objects / "static")
        # setuptools would keep an object that is newer than its source, even if a header changed.
        always_newer = {"": [str(context.folders.scratch)]}
        super().build_libraries(
            [(name, {**options, "obj_deps": always_newer}) for name, options in libraries]
        )


class BuildExtensions(Mixin):
    """A mixin for the project's build_ext, whose own steps still run."""

    hwconfig_context: BuildContext
    parallel: int | None

    def run(self) -> None:
        context = self.hwconfig_context
        self.force = True
        if context.folders.is_kept:
            self.build_temp = str(context.folders.objects / "common")
        # With -g, ccache would count the source folder, which is random when pip unpacks an sdist.
        os.environ.setdefault("CCACHE_NOHASHDIR", "1")
        if uses_torchs_command(type(self)):
            prepare_torchs_command(context.plan, context.jobs)
        self._hwconfig_chose_parallel = self.parallel is None and self._are_independent()
        if self._hwconfig_chose_parallel:
            self.parallel = context.jobs.total
        self._hwconfig_built: dict[str, dict[str, BuiltVariant]] = {}
        self._hwconfig_declared = list(self.extensions)
        for extension in self._with_loaders().values():
            extension.hwconfig_outputs = self._offer_outputs(extension)

        with ThreadPoolExecutor(1) as pool:
            cpu_check = pool.submit(_cpu_check_job(self.distribution, context))
            # the project's steps may change directory, which would affect every thread
            if self._own_classes():
                cpu_check.result()
            super().run()
        self.distribution.hwconfig_finished = Finished(
            extensions=self._collect(),
            cpu_check=cpu_check.result(),
            torch=context.torch.version if context.torch else None,
            torch_users=context.torch_users,
            native_target=self._native_target(),
        )

    def build_extensions(self) -> None:
        self._adopt_compilers()
        super().build_extensions()
        # setuptools, and the project's later steps, look for each binary in the usual place.
        for extension in self._with_loaders().values():
            best = Path(next(iter(extension.hwconfig_outputs.values())))
            if best.is_file():
                usual = Path(self.get_ext_fullpath(extension.name))
                usual.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(best, usual)

    def _build_extensions_parallel(self) -> None:
        if self._hwconfig_chose_parallel and is_patched(self.compiler):
            self._build_extensions_serial()
        else:
            super()._build_extensions_parallel()

    def build_extension(self, extension: Any) -> None:
        context, name = self.hwconfig_context, full_name(self.distribution, extension)
        self._adopt_compilers()
        if name not in context.plan.spec.extensions:
            self._build_without_loader(name, extension)
            return
        binaries = context.plan.compiled.extensions[name].binaries

        def build(binary: Binary) -> BuiltVariant:
            return self._build_variant(name, extension, binary, is_best=binary is binaries[0])

        if self._has_own_steps() or is_patched(self.compiler) or _is_generated(extension):
            built = list(map(build, binaries))
        else:
            built = context.jobs.map(build, binaries)
        variants = [binary.variant for binary in binaries]
        self._hwconfig_built[name] = dict(zip(variants, built, strict=True))

    def get_export_symbols(self, extension: Any) -> list[str]:
        name = full_name(self.distribution, extension)
        options = self.hwconfig_context.plan.spec.extensions.get(name)
        if options and options.library:  # Windows' linker would insist on a PyInit function
            return list(extension.export_symbols)
        return list(super().get_export_symbols(extension))

    def get_output_mapping(self) -> dict[str, str]:
        mapping = super().get_output_mapping()
        return {output: source for output, source in mapping.items() if os.path.exists(source)}

    def get_outputs(self) -> list[str]:
        if self.inplace:
            return list(self.get_output_mapping())
        return list(filter(os.path.exists, super().get_outputs()))

    # Building

    def _adopt_compilers(self) -> None:
        """Adapts the compilers to the target. A project that overrides `run` may have made none."""
        for compiler in (self.compiler, getattr(self, "shlib_compiler", None)):
            if hasattr(compiler, "compile"):
                adopt(compiler, self.hwconfig_context)

    def _build_variant(
        self, name: str, declared: Any, binary: Binary, is_best: bool
    ) -> BuiltVariant:
        """Builds the best variant where setuptools expects it, and the others elsewhere."""
        context = self.hwconfig_context
        command = copy.copy(self)
        # Variants share their sources, and would overwrite each other's objects.
        command.build_temp = str(context.folders.objects / f"{name}.{binary.variant}")
        if not is_best:
            command.build_lib = str(context.folders.scratch / "variants" / name / binary.variant)
            command.inplace = False
        path = Path(command.get_ext_fullpath(declared.name)).absolute()
        before = self._snapshot(path.parent)

        configurator = Configurator(context, name, declared, binary)
        build = super(BuildExtensions, command).build_extension
        if is_patched(self.compiler):
            is_torchs = uses_torchs_command(type(self))
            configurator.for_patched_compiler(
                is_torchs=is_torchs, can_device_link=is_torchs and self.use_ninja
            )
            with guarded(self.compiler, configurator.guard, configurator.sources):
                build(configurator.extension)
        else:
            is_msvc = getattr(self.compiler, "compiler_type", None) == "msvc"
            compilation = configurator.for_our_compiler(is_msvc)
            if hasattr(self.compiler, "compile"):
                command.compiler = private_copy(self.compiler, compilation)
            build(configurator.extension)
        return outputs.with_helpers(path, before, self._snapshot(path.parent), self._file_names())

    def _build_without_loader(self, name: str, declared: Any) -> None:
        """Builds an extension for the baseline, because no loader will check the CPU for it."""
        context = self.hwconfig_context
        command, extension = copy.copy(self), copy_with_lists(declared)
        command.build_temp = str(context.folders.objects / name)
        guard = CpuGuard(
            context, extension, binary=baseline(context.plan), native=context.plan.compiled.plain
        )
        build = super(BuildExtensions, command).build_extension
        attribute = "shlib_compiler" if isinstance(declared, Library) else "compiler"
        compiler = getattr(self, attribute)
        if is_patched(compiler):
            with guarded(compiler, guard):
                build(extension)
            return
        if hasattr(compiler, "compile"):
            setattr(command, attribute, private_copy(compiler, Compilation(guard)))
        build(extension)

    def _own_classes(self) -> list[type]:
        after_ours = type(self).__mro__[type(self).__mro__.index(BuildExtensions) + 1 :]
        return [each for each in after_ours if each not in build_ext.__mro__]

    def _has_own_steps(self) -> bool:
        """A project's own build steps may rely on running one at a time."""
        return any("build_extension" in vars(each) for each in self._own_classes())

    def _are_independent(self) -> bool:
        if self._has_own_steps() or getattr(self, "shlibs", None):
            return False
        return not any(each.extra_objects or _is_generated(each) for each in self.extensions)

    # Collecting

    def _with_loaders(self) -> dict[str, Any]:
        named = {full_name(self.distribution, each): each for each in self._hwconfig_declared}
        planned = self.hwconfig_context.plan.spec.extensions
        return {name: extension for name, extension in named.items() if name in planned}

    def _file_name(self, extension: Any) -> str:
        """Its path below build_lib."""
        return str(self.get_ext_filename(self.get_ext_fullname(extension.name)))

    def _file_names(self) -> set[str]:
        return {os.path.basename(self._file_name(each)) for each in self._hwconfig_declared}

    def _snapshot(self, folder: Path) -> outputs.Snapshot:
        if not self._own_classes():  # setuptools alone leaves no other library
            return {}
        return outputs.snapshot(folder, skipped=self.hwconfig_context.folders.objects.parent)

    def _native_target(self) -> str | None:
        if not self._own_classes():  # setuptools alone runs no CMake
            return None
        return outputs.find_native_target(
            [self.hwconfig_context.folders.objects, Path(self.build_temp)]
        )

    def _offer_outputs(self, extension: Any) -> dict[str, str]:
        """Names a path for each variant, for a project that builds all of them in one step."""
        context, name = self.hwconfig_context, full_name(self.distribution, extension)
        paths = {}
        for binary in context.plan.compiled.extensions[name].binaries:
            path = context.folders.scratch / "outputs" / binary.variant / self._file_name(extension)
            path.parent.mkdir(parents=True, exist_ok=True)
            paths[binary.variant] = str(path)
        return paths

    def _collect(self) -> dict[str, dict[str, BuiltVariant]]:
        """Takes the binaries from where they were built, by us or by the project's own steps."""
        context = self.hwconfig_context
        collected: dict[str, dict[str, BuiltVariant]] = {}
        taken: list[Path] = []
        for name, extension in self._with_loaders().items():
            found = self._find(name, extension)
            missing = [variant for variant in extension.hwconfig_outputs if variant not in found]
            if not missing:
                staged = context.folders.scratch / "staged" / name
                collected[name] = {
                    variant: outputs.copy_to(staged / variant, built)
                    for variant, built in found.items()
                }
            elif extension.optional:
                collected[name] = {}
            elif found or (len(missing) > 1 and name not in self._hwconfig_built):
                raise HwconfigError(
                    f"the project's build_ext left no binary of {name} for {', '.join(missing)}.",
                    "Do the work in build_extension(self, ext), which is called for each variant,",
                    "or leave each variant's binary at ext.hwconfig_outputs[variant].",
                )
            else:
                context.notes.lines.add(
                    f"{name} was not built where setuptools expects it, so it has no loader"
                )
            taken.append(Path(self.get_ext_fullpath(extension.name)))
            taken.append(Path(self.build_lib, self._file_name(extension)))
            for built in found.values():
                taken += built.helpers.values()
        for path in taken:
            path.unlink(missing_ok=True)
        return collected

    def _find(self, name: str, extension: Any) -> dict[str, BuiltVariant]:
        built = self._hwconfig_built.get(name, {})
        found = {}
        for place, (variant, offered) in enumerate(extension.hwconfig_outputs.items()):
            path = Path(offered)
            if path.is_file():
                after = self._snapshot(path.parent)
                found[variant] = outputs.with_helpers(path, {}, after, self._file_names())
                continue
            candidate = built.get(variant)
            if place == 0:  # an in-place build has copied it since, and later steps may change it
                usual = Path(self.get_ext_fullpath(extension.name)).absolute()
                candidate = BuiltVariant(usual, candidate.helpers if candidate else {})
            if candidate and candidate.path.is_file():
                found[variant] = candidate
        return found


def _is_generated(extension: Any) -> bool:
    """Cython and SWIG write files beside their sources."""
    return any(Path(source).suffix not in _PLAIN_SOURCES for source in extension.sources)


def _cpu_check_job(distribution: Any, context: BuildContext) -> Callable[[], Path | None]:
    """Returns a job that builds _hwcpu, through which loaders ask the CPU what it has.

    The job may run in a thread. It uses setuptools' own build_ext, and not the project's.
    """
    if not may_need_cpu_check(context.plan):
        return lambda: None

    class Command(build_ext):
        def build_extensions(self) -> None:
            adopt(self.compiler, context)
            with context.jobs.slot(heavy=False):
                super().build_extensions()

    alone = copy.copy(distribution)
    alone.libraries = None
    alone.ext_package = None
    stable_abi = any(each.py_limited_api for each in distribution.ext_modules)
    alone.ext_modules = [_cpu_check_extension(context, stable_abi)]
    command = Command(alone)
    command.build_lib = str(context.folders.scratch / "cpu_check")
    command.build_temp = str(context.folders.objects / "cpu_check")
    command.ensure_finalized()  # this reaches into other commands, so it is not left to the thread

    def job() -> Path:
        command.run()
        return Path(command.get_ext_fullpath(layout.CPU_CHECK))

    return job


def _cpu_check_extension(context: BuildContext, stable_abi: bool) -> Extension:
    source = context.folders.generated / f"{layout.CPU_CHECK}.c"
    source.write_text(render.cpu_check_source(context.plan), encoding="utf-8")
    extension = Extension(layout.CPU_CHECK, [str(source)], py_limited_api=stable_abi)
    if stable_abi:
        extension.define_macros.append(("Py_LIMITED_API", OLDEST_STABLE_ABI))
    if gnu_flags := baseline(context.plan).flags:
        extension.extra_compile_args += [*gnu_flags, "-g0"]
    return extension
