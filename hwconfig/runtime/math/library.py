"""Choosing between a vendor's math function and our fallback."""

from __future__ import annotations

import triton
import triton.language as tl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any


class _MathLibrary:
    """The libdevice of the GPU's vendor: the first of `modules` that imports.

    `modules` is None where the GPU is unknown. The choice then waits until a kernel compiles.
    """

    def __init__(self, modules: Sequence[str] | None) -> None:
        self._waits = modules is None
        if modules is None:
            self._libraries = _import_libdevices(_installed_libdevices())
        else:
            self._libraries = _import_libdevices(modules)[:1]

    def function(self, name: str, fallback: Any = None) -> Any:
        if not self._has(name):
            if fallback is None:
                return _chosen_by_compiler(name, None)
            return fallback
        if not self._waits:
            return getattr(self._libraries[0], name)
        if type(fallback).__name__ == "InterpretedFunction":  # the interpreter runs no libdevice
            return fallback
        return _chosen_by_compiler(name, fallback)

    def prefer_native(self, function: Any) -> Any:
        """Put above @triton.jit: gives the vendor's function of that name, where there is one."""
        return self.function(function.__name__, function)

    def unlisted(self, name: str) -> Any:
        if name.startswith("_") or not self._has(name):
            raise AttributeError(
                f"{__name__} has no {name}: this GPU's libdevice lacks it, and it has no fallback."
            )
        return self.function(name)

    def _has(self, name: str) -> bool:
        return any(callable(getattr(library, name, None)) for library in self._libraries)


def _installed_libdevices() -> list[str]:
    import pkgutil

    folders = getattr(getattr(tl, "extra", None), "__path__", [])
    found = pkgutil.iter_modules(folders)
    return [f"triton.language.extra.{each.name}.libdevice" for each in found if each.ispkg]


def _import_libdevices(names: Sequence[str]) -> list[ModuleType]:
    from importlib import import_module

    libraries = []
    for name in names:
        try:
            libraries.append(import_module(name))
        except ImportError:
            continue
    return libraries


def _compiler_libdevice(builder: Any) -> Any:
    """The libdevice of the back end that is compiling, or None."""
    library = getattr(builder, "module_map", {}).get("triton.language.extra.libdevice")
    if library is not None:
        return library
    # Triton before 3.2 has no such map.
    backend = getattr(getattr(builder, "options", None), "backend_name", None)
    found = _import_libdevices([f"triton.language.extra.{backend}.libdevice"])
    return found[0] if found else None


def _chosen_by_compiler(name: str, fallback: Any) -> Any:
    """A Triton builtin. It runs while a kernel compiles, so it leaves no code of its own."""

    def call(
        *args: Any,
        _semantic: Any = None,
        _builder: Any = None,
        _generator: Any = None,
        **named: Any,
    ) -> Any:
        library = _compiler_libdevice(getattr(_generator, "builder", None))
        chosen = getattr(library, name, fallback)
        if chosen is None:
            place = getattr(library, "__name__", "Triton's interpreter or this back end")
            raise NotImplementedError(
                f"{name} is not available: {place} lacks it, and {__name__} has no fallback. "
                "Write one with @triton.jit, under @prefer_native."
            )
        if isinstance(chosen, triton.JITFunction):
            return _generator.call_JitFunction(chosen, list(args), named)
        if _semantic is None:  # before Triton 3.4
            return chosen(*args, _builder=_builder, **named)
        return chosen(*args, _semantic=_semantic, **named)

    call.__name__ = call.__qualname__ = name
    if not hasattr(tl, "tuple"):  # before 3.3, Triton knows a builtin by its module's name
        call.__module__ = tl.__name__
    # The last two put the fallback's source into the cache key of each kernel that calls this.
    vars(call).update(__triton_builtin__=True, __triton_aggregate__=True, hash_attrs=[fallback])
    return call
