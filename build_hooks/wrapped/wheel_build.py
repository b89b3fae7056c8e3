"""Running the back end once for each variant, and making one wheel of the results."""

from __future__ import annotations

import os
import shlex
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from hwconfig.builder.context import BuildContext
from hwconfig.builder.finished import Finished
from hwconfig.builder.package_build import PackageBuild
from hwconfig.builder.project_folder import restored_environment
from hwconfig.builder.wheels import Wheel
from hwconfig.errors import HwconfigError
from hwconfig.plan.defines import plan_defines
from hwconfig.plan.model import Binary, Plan
from hwconfig.project import layout
from hwconfig.project.spec import Spec
from hwconfig.runtime.loader import editable
from hwconfig.settings.variables import variable

from .other_backend import OtherBackend

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .build_tools import Settings


def build_wheel(build: PackageBuild, backend: OtherBackend, config: Settings, to: Path) -> str:
    runs = _Runs(build, backend, config, editable=False)
    if runs.context:
        from .merge import merge_variants  # pure Python need not import the readers

        wheel, finished = merge_variants(build, runs.context, runs.run)
    else:
        wheel, finished = runs.run("build_wheel", None), Finished()
    _check_package(build.spec, wheel)
    build.place(replace(finished, others=wheel.files()), wheel.folder)
    return wheel.pack(to, _platform(build, wheel, runs.context))


def build_editable(build: PackageBuild, backend: OtherBackend, config: Settings, to: Path) -> str:
    """The generated files go into a folder of their own, and not among the sources.

    There is one build and no loader, so that the back end's own rebuilds still work.
    """
    runs = _Runs(build, backend, config, editable=True)
    if runs.context:
        from .merge import one_variant

        wheel, finished = one_variant(build, runs.context, runs.run)
    else:
        wheel, finished = runs.run("build_editable", None), Finished()
    module = f"_{wheel.distribution}_hwconfig"
    placed = build.place(finished, wheel.folder / module)
    (wheel.folder / module / "__init__.py").write_bytes(Path(editable.__file__).read_bytes())
    # It runs after the back end's own .pth file, so that our finder is asked first.
    line = f"import {module}; {module}.install({editable.modules_among(placed)!a})\n"
    (wheel.folder / f"zz{module}.pth").write_text(line, encoding="ascii")
    return wheel.pack(to, _platform(build, wheel, runs.context))


class _Runs:
    """The calls of the back end for one wheel. Making it prepares the build."""

    def __init__(
        self, build: PackageBuild, backend: OtherBackend, config: Settings, editable: bool
    ) -> None:
        self._build = build
        self._backend = backend
        self._config = dict(config)
        self._count = 0
        self._tool = self._place = None
        wanted = build.wanted
        if not (wanted or build.spec.defines):
            self.context = build.prepare(())
            return

        from .build_tools import build_tool
        from .workplace import Workplace

        self._tool = build_tool(backend.name)
        if wanted and sys.platform == "win32":
            raise HwconfigError(
                f"cannot build {wanted[0]}: on Windows, hwconfig steers only setuptools' compiler.",
                "Build on Linux, or remove tool.hwconfig.extensions.",
            )
        kept_in = _take_folder(self._config, self._tool.folder_keys) if wanted else ""
        # Whatever torch the build can import is the one that CMake or Meson will find.
        linked_to_torch = [name for name in wanted if build.spec.extensions[name].torch]
        self.context = build.prepare(wanted, linked_to_torch, kept_in)
        if self.context:
            if editable and not self.context.folders.is_kept:
                raise HwconfigError(
                    f"an editable install with {backend.name} needs a build folder that is kept.",
                    f"Unset {variable('build_dir')}, or point it at a folder that is free.",
                )
            self._place = Workplace(self.context, editable)

    def run(self, hook: str, binary: Binary | None) -> Wheel:
        self._count += 1
        folder = self._build.scratch / f"run{self._count}"
        folder.mkdir()
        config, what = self._config, ""
        with restored_environment():
            if self._tool:
                config = self._tool.with_defines(config, plan_defines(self._build.plan, binary))
            if self._tool and self._place and self.context and binary:
                what = f", for the {binary.variant} variant"
                flags = " ".join(binary.flags)
                print(f"hwconfig: building the {binary.variant} variant: {flags}", flush=True)
                self._place.set_up(binary)
                config = self._tool.steered(config, self.context, self._place)
                _export_flags(self._build.plan, binary)
            name = self._backend.call(hook, str(folder), config=config, what=what)
        wheel = Wheel.unpack(folder / name, folder / "unpacked")
        if self._place and binary:
            if wheel.platform == "any" and not self._place.has_compiled():
                raise HwconfigError(
                    f"{self._backend.name} made a pure Python wheel, and tool.hwconfig.extensions"
                    " lists binaries.",
                    "If compiling failed and the project fell back on Python, the cause is above.",
                )
            self._place.check_commands(binary)
        _rename_for_target(wheel)
        return wheel


def _take_folder(config: Settings, keys: tuple[str, ...]) -> str:
    """Removes the build folders that the user named, and returns the last."""
    named = [""]
    for key in keys:
        given = config.pop(key, [])
        named += [given] if isinstance(given, str) else given
    return named[-1].partition("{")[0]  # the rest is for the back end to fill in, as {wheel_tag} is


def _export_flags(plan: Plan, binary: Binary) -> None:
    """Exports flags for compiles that bypass the launcher: try_compile and ExternalProject."""
    for name in ("CFLAGS", "CXXFLAGS"):
        os.environ[name] = f"{os.environ.get(name, '')} {shlex.join(binary.flags)}".strip()
    if plan.toolchain.nvcc:  # the one from NVIDIA's pip package looks in a folder that it lacks
        folders = [os.environ.get("LIBRARY_PATH"), plan.toolchain.nvcc.libraries]
        os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    os.environ.setdefault("CCACHE_NOHASHDIR", "1")


def _rename_for_target(wheel: Wheel) -> None:
    """When cross-compiling, CMake and Meson name modules for the Python that runs the build."""
    own, target = sysconfig.get_config_var("EXT_SUFFIX"), os.environ.get("SETUPTOOLS_EXT_SUFFIX")
    for file in wheel.files().values() if target else ():
        if file.name.endswith(own):
            file.rename(file.with_name(f"{file.name.removesuffix(own)}{target}"))


def _check_package(spec: Spec, wheel: Wheel) -> None:
    if not (wheel.folder / layout.in_package(spec.package, "")).is_dir():
        found = sorted({path.partition("/")[0] for path in wheel.files()})
        raise HwconfigError(
            f"the wheel that {spec.backend} made has no package {spec.package}; it has"
            f" {', '.join(found) or 'no files'}.",
            'Name the package that receives the constants, with [tool.hwconfig] package = "...".',
        )


def _platform(build: PackageBuild, wheel: Wheel, context: BuildContext | None) -> str | None:
    """Returns the wheel's platform, or None to keep the back end's own tag."""
    arch = build.plan.target.cpu.arch
    is_cross = arch != build.project.build_env.host.arch
    if wheel.platform == "any" and context:  # the back end takes the binaries for data
        return build.platform_tag() or sysconfig.get_platform()
    if wheel.platform == "any" or (is_cross and context):
        return build.platform_tag()
    if is_cross and not build.project.build_env.host.cross_arch:
        raise HwconfigError(
            f"the target is {arch}, and {build.spec.backend} built for {wheel.platform}.",
            "With scikit-build-core or meson-python, list a binary in tool.hwconfig.extensions.",
            "Otherwise build on a machine of that arch.",
        )
    return None
