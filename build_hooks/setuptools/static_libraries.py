"""build_clib: a static library is built once, and may be linked into any of the binaries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .compiler import adopt
from .cpu_guard import COMPILE_LINES
from .state import BuildContext

if TYPE_CHECKING:
    _Base = Any
else:
    _Base = object


class BuildStaticLibraries(_Base):  # type: ignore[misc]
    """Goes in front of the project's own build_clib."""

    hwconfig_context: BuildContext

    def build_libraries(self, libraries: list[tuple[str, dict[str, Any]]]) -> None:
        context = self.hwconfig_context
        adopt(self.compiler, context)
        for line in COMPILE_LINES:
            if words := getattr(self.compiler, line, None):
                setattr(self.compiler, line, [*words, *context.common.flags])
        self.build_temp = str(context.folders.objects / "static")
        # setuptools would keep an object that is newer than its source, whatever its headers did.
        always_newer = {"": [str(context.folders.scratch)]}
        super().build_libraries(
            [(name, {**options, "obj_deps": always_newer}) for name, options in libraries]
        )
