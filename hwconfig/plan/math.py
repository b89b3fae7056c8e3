"""Where each function of _hwmath.py comes from."""

from __future__ import annotations

from dataclasses import dataclass

from ..data.math import MATH_FUNCTIONS
from ..data.vendors import VENDORS
from ..project.spec import Spec
from ..target.model import Target


@dataclass(frozen=True)
class Math:
    names: tuple[str, ...]
    modules: tuple[str, ...]  # the vendor's libdevice: the first of these that imports
    native: tuple[str, ...] | None  # the names that it has; None if that is found out at import
    fallbacks: frozenset[str]  # those to define, with the ones that they call


def plan_math(target: Target, spec: Spec) -> Math | None:
    """With no vendor to go by, every function is a fallback: those run on any back end."""
    if not spec.math:
        return None
    vendor, triton = target.gpu.vendor, target.packages.triton
    folders = VENDORS[vendor].math if vendor else ()
    modules = [f"triton.language.extra.{folder}.libdevice" for folder in folders]
    modules += ["triton.language.math"] if vendor == "nvidia" else []  # Triton 2
    native: tuple[str, ...] | None = None if modules else ()
    if triton:
        modules = [module for module in modules if module in triton.math][:1]
        native = tuple(name for name in spec.math if modules and name in triton.math[modules[0]])
    fallbacks, queue = set(), [name for name in spec.math if name not in (native or ())]
    while queue:
        fallbacks.add(queue[0])
        queue = [*queue[1:], *MATH_FUNCTIONS[queue[0]]]
    return Math(spec.math, tuple(modules), native, frozenset(fallbacks))
