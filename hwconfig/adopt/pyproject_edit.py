"""Naming hwconfig in a pyproject.toml, keeping its comments and its order."""

from __future__ import annotations

import copy
import json
import re
import sys
from pathlib import Path
from typing import Any

from ..errors import HwconfigError
from ..installed.package import origin_of
from ..probe.packages import Distribution
from ..project import layout
from ..project.options import ORIGIN
from ..project.toml import tomllib
from ..runtime.origin import requirement_url

BACKEND = "hwconfig.build_hooks.backend"

_SETUPTOOLS = ("setuptools.build_meta", "setuptools.build_meta:__legacy__")
_HEADER = re.compile(r"^[ \t]*\[[ \t]*[\"']?build-system[\"']?[ \t]*\].*\n", re.MULTILINE)


def edit(
    text: str, document: dict[str, Any], project: Path, package: str | None, url: str | None
) -> tuple[str, dict[str, Any]]:
    """Edits the text, to keep its comments, then checks that it means what it should."""
    wanted = copy.deepcopy(document)
    system = wanted.setdefault("build-system", {})
    backend = system.get("build-backend")
    if backend not in (None, BACKEND, *_SETUPTOOLS):
        raise HwconfigError(
            f"the project builds with {backend} (from {ORIGIN}), and hwconfig's backend"
            " wraps only setuptools.",
            "Call `hwconfig render` or hwconfig.configure() from that backend.",
        )
    text += "\n" if text and not text.endswith("\n") else ""
    if "build-system" not in document:
        text += ("\n" if text else "") + "[build-system]\n"
    if backend != BACKEND:
        system["build-backend"] = BACKEND
        line = f'build-backend = "{BACKEND}"'
        text = _in_system(text, r"build-backend[\"']?\s*=\s*[\"'][^\"'\n]*[\"']", line, line)
    named = any(re.match(r"hwconfig\b(?![-_.])", each) for each in system.get("requires", ()))
    if not named and document.get("project", {}).get("name") != "hwconfig":
        requirement = f"hwconfig @ {url or _own_url()}"
        system["requires"] = [requirement, *system.get("requires", ())]
        item = json.dumps(requirement, ensure_ascii=False)
        text = _in_system(text, r"requires[\"']?\s*=\s*\[", None, f"requires = [{item}]", item)
    options = wanted.setdefault("tool", {}).get("hwconfig")
    if options is None or (package and "package" not in options):
        packages = [package] if package else layout.find_packages(project, document)
        chosen = layout.choose_package(package, packages, document.get("project", {}).get("name"))
        wanted["tool"]["hwconfig"] = {**(options or {}), "package": chosen}
        line = f"[tool.hwconfig]\npackage = {json.dumps(chosen)}"
        text = (
            text.replace("[tool.hwconfig]", line)
            if "[tool.hwconfig]" in text
            else f"{text}\n{line}\n"
        )
    try:
        if tomllib.loads(text) == wanted:
            return text, wanted
    except tomllib.TOMLDecodeError:
        pass
    raise HwconfigError(
        f"cannot edit {ORIGIN} safely, since its tables are written in an unusual form.",
        f'Set build-backend = "{BACKEND}" and requires = {json.dumps(system.get("requires"))},',
        "add a [tool.hwconfig] table, then run this again.",
    )


def _in_system(text: str, key: str, replacement: str | None, line: str, item: str = "") -> str:
    """In [build-system]: replaces the key, puts an item first in its list, or adds a line."""
    header = _HEADER.search(text)
    if header is None:
        return text
    following = re.search(r"^[ \t]*\[[^\n,]*\][ \t]*(#.*)?$", text[header.end() :], re.MULTILINE)
    end = header.end() + following.start() if following else len(text)
    match = re.compile(rf"^[ \t]*([\"']?{key})", re.MULTILINE).search(text, header.end(), end)
    if match is None:
        return f"{text[: header.end()]}{line}\n{text[header.end() :]}"
    if replacement:
        return text[: match.start(1)] + replacement + text[match.end() :]
    rest = text[match.end() :]
    if broken := re.match(r"([ \t]*(?:#.*)?\n)([ \t]*)", rest):
        return (
            f"{text[: match.end()]}{broken[1]}{broken[2] or '  '}{item},\n{rest[broken.end(1) :]}"
        )
    return f"{text[: match.end()]}{item}{'' if rest.lstrip().startswith(']') else ', '}{rest}"


def _own_url() -> str:
    """The name hwconfig is not ours on PyPI, so a project must name it by URL."""
    for folder in map(Path, sys.path):
        for path in sorted(folder.glob("hwconfig-*.dist-info")):
            if url := requirement_url(origin_of(Distribution.at(path))):
                return url
    checkout = Path(__file__).absolute().parent.parent
    if (checkout / "build_hooks").is_dir():
        return checkout.as_uri()
    raise HwconfigError(
        "cannot tell where this hwconfig was installed from, and the project must name it by URL.",
        "Give that with --from, such as --from git+https://HOST/hwconfig.git",
    )
