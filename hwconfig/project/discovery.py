"""A project's packages and their folders, as setuptools finds them, with no setup.py run."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..data.backends import SETUPTOOLS
from ..runtime.fit.distributions import normalize_name
from . import layout
from .setup_script import SetupScript


@dataclass(frozen=True)
class Discovered:
    packages: tuple[str, ...]
    package_dir: Mapping[str, str]
    certain: bool = True  # false where only running setup.py could tell

    def folder_of(self, package: str) -> Path:
        """Relative to the project."""
        marker = layout.in_package(package, "__init__.py")
        return layout.source_path(self.package_dir, marker).parent


def discover(project: Path, document: Mapping[str, Any]) -> Discovered:
    # Importing setuptools would take longer than another back end's whole build.
    backend = document.get("tool", {}).get("hwconfig", {}).get("backend", SETUPTOOLS[0])
    if backend not in SETUPTOOLS and (usual := _in_usual_place(project, document)):
        return usual
    options = document.get("tool", {}).get("setuptools", {})
    script = SetupScript(project)
    package_dir = options.get("package-dir") or _folders(script.literal("package_dir"))
    packages = options.get("packages", _names(script.literal("packages")))
    if isinstance(packages, list):
        found = Discovered(tuple(packages), package_dir)
    elif isinstance(packages, dict):
        return _find(project, packages.get("find", {}), dict(package_dir))
    else:
        found = _automatic(project, dict(package_dir))

    if package_dir or (found.packages and _has_last_word(project, document)):
        return found

    if packages is None and not any((project / "src").rglob("__init__.py")):
        found = _find(project, {"namespaces": False}, {})  # src/, if any, holds C sources
    if found.package_dir or _has_regular_package(project, found):  # the src or the flat layout
        return replace(found, certain=not script.sets("package_dir"))
    searched = _search(project)
    if isinstance(packages, list):
        return replace(searched, packages=found.packages)
    if searched.packages:
        return searched
    return replace(_automatic(project, {}), certain=False)


def _in_usual_place(project: Path, document: Mapping[str, Any]) -> Discovered | None:
    """The package that is named after the project, where every back end looks first."""
    name = normalize_name(document.get("project", {}).get("name", "")).replace("-", "_")
    for package_dir in ({"": "src"}, {}):
        found = Discovered((name,), package_dir)
        if name and (project / found.folder_of(name) / "__init__.py").is_file():
            return found
    return None


def _has_last_word(project: Path, document: Mapping[str, Any]) -> bool:
    """Whether pyproject.toml alone decides the layout, and by setuptools' rules."""
    if (project / "setup.py").exists() or (project / "setup.cfg").exists():
        return False
    backend = document.get("build-system", {}).get("build-backend", "setuptools")
    backend = document.get("tool", {}).get("hwconfig", {}).get("backend", backend)
    return backend.partition(".")[0] in ("setuptools", "hwconfig")


def _has_regular_package(project: Path, found: Discovered) -> bool:
    for name in found.packages:
        is_candidate = "." not in name and name not in layout.SIDE_FOLDERS
        if is_candidate and (project / found.folder_of(name) / "__init__.py").exists():
            return True
    return False


def _find(project: Path, find: Mapping[str, Any], package_dir: dict[str, str]) -> Discovered:
    # setuptools is slow to import, and most commands never get here.
    from setuptools.config.expand import find_packages

    known = {key: find[key] for key in ("where", "include", "exclude", "namespaces") if key in find}
    packages = find_packages(root_dir=project, fill_package_dir=package_dir, **known)
    return Discovered(tuple(packages), package_dir)


def _automatic(project: Path, package_dir: dict[str, str]) -> Discovered:
    from setuptools.discovery import ConfigDiscovery
    from setuptools.errors import PackageDiscoveryError

    # A real Distribution would run every installed plugin of setuptools.
    distribution: Any = SimpleNamespace(
        src_root=project, package_dir=package_dir, packages=None, py_modules=None, ext_modules=None
    )
    # With several top-level packages it refuses to choose, but has listed them.
    with contextlib.suppress(PackageDiscoveryError):
        ConfigDiscovery(distribution)(name=False)
    return Discovered(tuple(distribution.packages or ()), distribution.package_dir)


def _search(project: Path) -> Discovered:
    """The shallowest packages, where a setup.py or another backend knows their folders."""
    package_dir: dict[str, str] = {}
    for pattern in ("*/*/__init__.py", "*/*/*/__init__.py"):
        for marker in sorted(project.glob(pattern)):
            folder = marker.parent.relative_to(project)
            hidden = any(part.startswith(".") for part in folder.parts)
            if not hidden and layout.SIDE_FOLDERS.isdisjoint(folder.parts):
                package_dir.setdefault(folder.name, folder.as_posix())
        if package_dir:
            break
    return Discovered(tuple(package_dir), package_dir, certain=False)


def _folders(literal: Any) -> dict[str, str]:
    if not isinstance(literal, dict):
        return {}
    return {str(package): str(folder) for package, folder in literal.items()}


def _names(literal: Any) -> list[str] | None:
    if not isinstance(literal, list | tuple):
        return None
    return [str(name) for name in literal]
