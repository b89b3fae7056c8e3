"""Type stubs for the generated modules. They depend on no machine, so they can be committed."""

from __future__ import annotations

from ..data.constants import CONSTANTS
from ..plan.math import wants_all_math
from ..project import layout
from ..project.spec import Spec
from .templates import template


def stubs(spec: Spec) -> dict[str, str]:
    modules = [layout.CONSTANTS, layout.RUNTIME]
    if spec.dispatch:
        modules.append(layout.DISPATCH)
    if spec.math:
        modules.append(layout.MATH)
    context = {
        "spec": spec,
        "constants": _device_constants(spec),
        "everything": wants_all_math(spec),
    }
    return {f"{module}i": template(f"{module}i", **context) for module in modules}


def _device_constants(spec: Spec) -> dict[str, str]:
    """The type of each attribute of what constants_for() gives."""
    names = [name for name, row in CONSTANTS.items() if row.by_arch]
    names += [*spec.own_constants, "DISPATCH"]
    types = {}
    for name in names:
        types[name] = spec.type_of(name) if name in spec.own_constants else CONSTANTS[name].type
    return types
