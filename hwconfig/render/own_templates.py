"""Rendering an author's own templates."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Any

from ..errors import HwconfigError
from ..project.spec import Template
from . import quoting

READ_IT_AT_RUN_TIME = (
    "A template is rendered at build time. Import that from _hwconfig at run time instead."
)


def render_own(source: Template, constants: dict[str, Any], open_constants: Collection[str]) -> str:
    """An author's template comes back from an installed record too, so it runs in a sandbox."""
    from jinja2 import TemplateSyntaxError  # most projects have no template
    from jinja2.sandbox import SandboxedEnvironment

    # Sets have no order of their own, and the output must not depend on the hash seed.
    def ordered(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: ordered(item) for key, item in value.items()}
        return _SortedSet(value) if isinstance(value, frozenset) else value

    what = f"the template {source.source}"
    try:
        environment = quoting.strict(SandboxedEnvironment())
        text = environment.from_string(source.text).render(ordered(constants))
    except TemplateSyntaxError as error:
        raise HwconfigError(f"{what} is not valid at line {error.lineno}: {error}") from None
    except Exception as error:  # whatever the author's expressions raise
        hint = "A template sees the constants of _hwconfig.py, some of which may be None."
        raise HwconfigError(f"cannot render {what}: {error}.", hint) from None
    read = names_read(source, open_constants)
    if read:
        raise HwconfigError(
            f"{what} reads {', '.join(read)}, which this package decides only at import.",
            READ_IT_AT_RUN_TIME,
        )
    try:
        if source.output.endswith(".py"):
            ast.parse(text)
    except (SyntaxError, ValueError) as error:
        hint = "Quote values with the py filter: {{ GPU_VENDOR | py }}."
        raise HwconfigError(f"{what} does not give valid Python: {error}.", hint) from None
    return text


def names_read(source: Template, names: Collection[str]) -> list[str]:
    """Those of `names` that a valid template reads."""
    from jinja2 import Environment
    from jinja2.meta import find_undeclared_variables

    parsed = quoting.strict(Environment()).parse(source.text)
    return sorted(find_undeclared_variables(parsed).intersection(names))


class _SortedSet(frozenset[str]):
    def __iter__(self) -> Any:
        return iter(sorted(super().__iter__()))

    def __repr__(self) -> str:
        return quoting.python(frozenset(self))
