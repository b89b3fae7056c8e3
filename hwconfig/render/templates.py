"""Our own Jinja templates."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.constants import CONSTANTS
from ..version import VERSION
from . import quoting
from .inline import inline

if TYPE_CHECKING:
    import jinja2

_LIBRARY = Path(__file__).parent.parent


@cache
def _environment() -> jinja2.Environment:
    import jinja2  # here, so that warm_up does this too while the probes run

    # In a checkout, the templates lie beside the library and not in it.
    loader = jinja2.FileSystemLoader([_LIBRARY / "templates", _LIBRARY.parent / "templates"])
    environment = jinja2.Environment(loader=loader, trim_blocks=True, lstrip_blocks=True)
    environment.globals.update(inline=inline, known=CONSTANTS, version=VERSION)
    return quoting.strict(environment)


def template(name: str, /, **context: Any) -> str:
    return compiled_template(name).render(context)


def compiled_template(name: str) -> jinja2.Template:
    return _environment().get_template(f"{name}.j2")
