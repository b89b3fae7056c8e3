"""What conda's records say of a distribution, whose compiled code often lies outside its folder."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...runtime.fit.distributions import Distribution, normalize_name

_LIBRARY = re.compile(r"lib/[^/]+\.so(\.[0-9]+)*|Library/(bin|lib)/[^/]+\.dll")
_METADATA_FOLDER = re.compile(r".*?\.(dist|egg)-info(?=/|$)")


@dataclass(frozen=True)
class CondaPackage:
    name: str
    build: str
    channel: str
    depends: tuple[str, ...]  # match specs, such as "libxgboost >=2.0.3"
    files: tuple[str, ...] = field(repr=False)  # relative to the prefix


@dataclass(frozen=True)
class CondaInstall:
    """The conda packages that make up one distribution."""

    prefix: Path
    packages: tuple[CondaPackage, ...]  # its owner, and then those that hold its own library
    missing: tuple[str, ...]  # the match specs of those of the latter that are not installed

    def libraries(self) -> list[Path]:
        """Their shared libraries in the prefix's common folder, each under one name."""
        files = [file for each in self.packages for file in each.files if _LIBRARY.fullmatch(file)]
        return [self.prefix / file for file in files if not (self.prefix / file).is_symlink()]

    def owns(self, paths: Iterable[Path]) -> bool:
        """Whether conda installed these files. Its records remain after pip replaces a package."""
        known = {self.prefix / file for each in self.packages for file in each.files}
        return not any(path not in known and os.path.isfile(path) for path in paths)


def conda_installs(distributions: Iterable[Distribution]) -> dict[Distribution, CondaInstall]:
    by_folder = {each.folder: each for each in distributions}
    prefixes = filter(None, map(_prefix_of, {folder.parent for folder in by_folder}))
    found = {}
    for prefix in sorted(set(prefixes)):
        packages = {each.name: each for each in _read_packages(prefix)}
        for package in packages.values():
            matches = (_METADATA_FOLDER.match(file) for file in package.files if "-info" in file)
            for folder in {prefix / match[0] for match in matches if match} & by_folder.keys():
                specs = _own_libraries(package, by_folder[folder])
                libraries = [packages[name] for name in specs if name in packages]
                missing = [spec for name, spec in specs.items() if name not in packages]
                install = CondaInstall(prefix, (package, *libraries), tuple(missing))
                found[by_folder[folder]] = install
    return found


def _prefix_of(site: Path) -> Path | None:
    return next((each for each in site.parents[:3] if (each / "conda-meta").is_dir()), None)


def _read_packages(prefix: Path) -> Iterator[CondaPackage]:
    for path in sorted(prefix.glob("conda-meta/*.json")):
        try:
            record = json.loads(path.read_bytes())
            yield CondaPackage(
                name=str(record["name"]),
                build=str(record.get("build", "")),
                channel=str(record.get("channel", "")),
                depends=tuple(map(str, record.get("depends", ()))),
                files=tuple(str(file).replace("\\", "/") for file in record.get("files", ())),
            )
        except (OSError, ValueError, KeyError, TypeError):
            # The package is installed all the same. Its record is NAME-VERSION-BUILD.json.
            yield CondaPackage(path.name.rsplit("-", 2)[0], "", "", (), ())


def _own_libraries(package: CondaPackage, distribution: Distribution) -> dict[str, str]:
    """By name, the dependencies named after it: libxgboost for py-xgboost, libarrow for pyarrow."""
    names = {normalize_name(package.name), distribution.name}
    names |= {re.sub("^py(thon)?-?", "", name) for name in names}
    stems = tuple(f"lib{name}-" for name in names if name)
    specs = {re.split(r"[ <>=!~\[]", spec)[0]: spec for spec in package.depends}
    return {
        name: spec for name, spec in specs.items() if f"{normalize_name(name)}-".startswith(stems)
    }
