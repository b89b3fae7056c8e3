"""Where each function of _hwmath.py comes from."""

from __future__ import annotations

from dataclasses import dataclass

from ..data.triton import MATH_FALLBACKS, MATH_FUNCTIONS
from ..data.vendors import VENDORS
from ..project.spec import Spec
from ..target.model import Target


@dataclass(frozen=True)
class Math:
    listed: tuple[str, ...]  # the names in __all__
    everything: bool  # whether it also offers every name that is not listed
    names: tuple[str, ...]  # the functions to define
    # The vendor's libdevice is the first of these that imports. None: the GPU is unknown, so the
    # back end that compiles a kernel decides.
    modules: tuple[str, ...] | None
    fallbacks: tuple[str, ...]  # the names that may need theirs

    @property
    def definitions(self) -> list[str]:
        """What the module copies from runtime/math/fallbacks.py."""
        return ["_MathLibrary", *(f"_fallback_{name}" for name in self.fallbacks)]


def plan_math(target: Target, spec: Spec) -> Math | None:
    if not spec.math:
        return None
    everything = wants_all_math(spec)
    names = spec.math
    if everything:
        names = tuple(sorted({*spec.math, *MATH_FALLBACKS}))
    modules = _libdevice_modules(target)
    native: frozenset[str] = frozenset()
    triton = target.packages.triton
    if triton and modules:
        modules = tuple(module for module in modules if module in triton.math)[:1]
        if modules:
            native = triton.math[modules[0]]
    fallbacks = tuple(name for name in names if name in MATH_FALLBACKS and name not in native)
    return Math(
        listed=spec.math, everything=everything, names=names, modules=modules, fallbacks=fallbacks
    )


def wants_all_math(spec: Spec) -> bool:
    """`math = true` is stored as a list, and stands for every function that there is."""
    return set(spec.math).issuperset(MATH_FUNCTIONS)


def _libdevice_modules(target: Target) -> tuple[str, ...] | None:
    gpu = target.gpu
    if gpu.vendor is None:
        return None if gpu.present is None else ()
    modules = [f"triton.language.extra.{folder}.libdevice" for folder in VENDORS[gpu.vendor].math]
    if gpu.vendor == "nvidia":
        modules.append("triton.language.math")  # Triton 2's
    return tuple(modules)
