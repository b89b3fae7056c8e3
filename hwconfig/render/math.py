"""The text of _hwmath.py and of its stub."""

from __future__ import annotations

from dataclasses import replace

from ..data.math import MATH_FALLBACKS
from ..plan.math import wants_all_math
from ..plan.model import Plan
from ..project import layout
from ..project.spec import Spec
from .templates import template


def math_module(plan: Plan, is_open: bool = False) -> str:
    """An open package learns its libdevice at import, so it carries every fallback of its names."""
    math = plan.math
    if math is None:
        raise ValueError("this project asks for no Triton math")
    if is_open:
        math = replace(math, fallbacks=tuple(name for name in math.names if name in MATH_FALLBACKS))
    return template(layout.MATH, math=math, is_open=is_open)


def math_stub(spec: Spec) -> str:
    return template(f"{layout.MATH}i", spec=spec, everything=wants_all_math(spec))
