"""Naming hwconfig in a pyproject.toml."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from pathlib import Path

from ..data.backends import OUR_BACKEND, SETUPTOOLS
from ..errors import HwconfigError, quoted
from ..installed.package import origin_of
from ..probe.packages.distributions import Distribution
from ..project.options import ORIGIN
from ..project.requirements import conflict_with_ours, has_audit_extra, is_hwconfig, is_named
from ..project.toml_edit import TomlEditor, UnusualFormError
from ..runtime.loader.rebuild import requirement_url

# uv's own defaults, which any list replaces.
_UV_CACHE_KEYS = [
    {"file": "pyproject.toml"},
    {"file": "setup.py"},
    {"file": "setup.cfg"},
    {"dir": "src"},
]
_ENVIRONMENT_KEY = {"dir": ".venv"}


def other_backend(editor: TomlEditor) -> str | None:
    """The back end that the project names, unless that is setuptools' or ours."""
    backend = editor.table("build-system").get("build-backend")
    return None if backend in (None, OUR_BACKEND, *SETUPTOOLS) else str(backend)


def check_build_system(editor: TomlEditor) -> None:
    """Raise if hwconfig cannot build this project."""
    system = editor.table("build-system")
    if other_backend(editor) and system.get("backend-path"):
        raise HwconfigError(
            f"the project builds with {other_backend(editor)}, which lies in its own tree"
            f" (backend-path in {ORIGIN}).",
            f"Make that file call {OUR_BACKEND} where it now calls another back end,",
            "and name that other one in tool.hwconfig.backend, unless it is setuptools.",
        )
    conflict = conflict_with_ours(system.get("requires", ()))
    if conflict:
        theirs, ours = conflict
        raise HwconfigError(
            f"build-system.requires ({ORIGIN}) has {quoted(theirs)}, and hwconfig needs {ours}.",
            "Loosen that requirement, then run this again.",
        )


def edit(editor: TomlEditor, project: Path, package: str | None, url: str | None) -> None:
    """`package` is None where [tool.hwconfig] needs no such key."""
    requirement, backend = None, other_backend(editor)
    is_ours = editor.table("project").get("name") == "hwconfig"
    if not is_ours and not any(map(is_hwconfig, editor.table("build-system").get("requires", ()))):
        requirement = f"hwconfig @ {url or _own_url()}"
        if url and (":" not in url or not is_named(requirement)):
            raise HwconfigError(
                f"{quoted(url)} (from --from) is not a URL.",
                "Give one such as git+https://HOST/hwconfig.git or file:///path/to/hwconfig.",
            )
    try:
        editor.set("build-system", "build-backend", OUR_BACKEND)
        if backend:
            editor.set("tool.hwconfig", "backend", backend)
        if requirement:
            editor.prepend("build-system", "requires", requirement)
        if _uses_uv(editor, project) and "backend" not in editor.table("tool.hwconfig"):
            _rebuild_for_new_environments(editor)
        if package:
            editor.set("tool.hwconfig", "package", package)
    except UnusualFormError:
        raise HwconfigError(
            f"cannot edit {ORIGIN} safely, since its tables are written in an unusual form.",
            f'Set build-backend = "{OUR_BACKEND}", add "{requirement or "hwconfig"}" to requires,',
            "add a [tool.hwconfig] table, then run this again.",
        ) from None


def require_decoder(editor: TomlEditor) -> None:
    """Add the `audit` extra to the requirement on hwconfig, for the cpu-leak check."""
    for line in editor.table("build-system").get("requires", ()):
        if is_hwconfig(line) and not has_audit_extra(line):
            name, rest = re.split(r"(?i)(?<=hwconfig)", line, maxsplit=1)
            if rest.lstrip().startswith("["):
                extended = name + rest.replace("[", "[audit,", 1)
            else:
                extended = f"{name}[audit]{rest}"
            with contextlib.suppress(UnusualFormError):  # then each build gives a warning
                editor.replace_item("build-system", "requires", line, extended)


def _uses_uv(editor: TomlEditor, project: Path) -> bool:
    # uv sets UV for what it runs, as in `uvx hwconfig init`.
    return (project / "uv.lock").exists() or "uv" in editor.table("tool") or "UV" in os.environ


def _rebuild_for_new_environments(editor: TomlEditor) -> None:
    """After `git clean -xdf`, uv would reuse its editable wheel, whose generated files are gone."""
    with contextlib.suppress(UnusualFormError):  # then the import error names the remedy
        keys = editor.table("tool.uv").get("cache-keys")
        if keys is None:
            editor.set("tool.uv", "cache-keys", [*_UV_CACHE_KEYS, _ENVIRONMENT_KEY])
        elif isinstance(keys, list) and _ENVIRONMENT_KEY not in keys:
            editor.prepend("tool.uv", "cache-keys", _ENVIRONMENT_KEY)


def _own_url() -> str:
    """The name hwconfig is not ours on PyPI, so a project must name it by URL."""
    for folder in map(Path, sys.path):
        for path in sorted(folder.glob("hwconfig-*.dist-info")):
            if url := requirement_url(origin_of(Distribution.at(path))):
                return url
    checkout = Path(__file__).absolute().parents[2]
    if (checkout / "build_hooks").is_dir():
        return checkout.as_uri()
    raise HwconfigError(
        "cannot tell where this hwconfig was installed from, and the project must name it by URL.",
        "Give that with --from, such as --from git+https://HOST/hwconfig.git",
    )
