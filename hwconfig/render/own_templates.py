"""Rendering an author's own templates."""

from __future__ import annotations

import ast
from typing import Any

import jinja2

from ..errors import HwconfigError
from ..project.spec import Template
from . import quoting


def render_own(source: Template, constants: dict[str, Any]) -> str:
    """An author's template comes back from an installed record too, so it runs in a sandbox."""
    from jinja2.sandbox import SandboxedEnvironment  # most projects have no template

    # Sets have no order of their own, and the output must not depend on the hash seed.
    def ordered(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: ordered(item) for key, item in value.items()}
        return _SortedSet(value) if isinstance(value, frozenset) else value

    what = f"the template {source.source}"
    try:
        environment = quoting.strict(SandboxedEnvironment())
        text = environment.from_string(source.text).render(ordered(constants))
    except jinja2.TemplateSyntaxError as error:
        raise HwconfigError(f"{what} is not valid at line {error.lineno}: {error}") from None
    except Exception as error:  # whatever the author's expressions raise
        hint = "A template sees the constants of _hwconfig.py, some of which may be None."
        raise HwconfigError(f"cannot render {what}: {error}.", hint) from None
    try:
        if source.output.endswith(".py"):
            ast.parse(text)
    except (SyntaxError, ValueError) as error:
        hint = "Quote values with the py filter: {{ GPU_VENDOR | py }}."
        raise HwconfigError(f"{what} does not give valid Python: {error}.", hint) from None
    return text


class _SortedSet(frozenset[str]):
    def __iter__(self) -> Any:
        return iter(sorted(super().__iter__()))

    def __repr__(self) -> str:
        return quoting.python(frozenset(self))
