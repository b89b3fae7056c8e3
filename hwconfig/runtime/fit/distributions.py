"""Installed distributions, and which of them provides a module."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...data.distributions import IMPORT_NAMES


def normalize_name(distribution: str) -> str:
    """A distribution's name as indexes compare it (PEP 503)."""
    return re.sub(r"[-_.]+", "-", distribution).lower()


def import_names(distribution: str, extra: Mapping[str, Sequence[str]]) -> list[str]:
    """The modules that a distribution is expected to provide. `extra` adds to our table."""
    name = normalize_name(distribution)
    return list(extra.get(name) or IMPORT_NAMES.get(name) or [name.replace("-", "_")])


@dataclass(frozen=True)
class Distribution:
    name: str
    folder: Path  # its .dist-info or .egg-info, or an egg's EGG-INFO

    @classmethod
    def at(cls, folder: Path) -> Distribution:
        named = folder.parent if folder.name == "EGG-INFO" else folder
        return cls(normalize_name(named.stem.partition("-")[0]), folder)

    def egg_contents(self) -> list[Path]:
        """An egg is a folder of its own, and needs no list of its files. Empty for any other."""
        return sorted(self.folder.parent.glob("*")) if self.folder.name == "EGG-INFO" else []

    def read(self, name: str, size: int = -1) -> str:
        try:
            with open(self.folder / name, "rb") as file:
                return file.read(size).decode(errors="replace").replace("\r\n", "\n")
        except OSError:
            return ""

    @cached_property
    def version(self) -> str | None:
        start = self.read("METADATA", 4096) or self.read("PKG-INFO")
        match = re.search(r"^Version:[ \t]*(\S+)", start, re.MULTILINE)
        if match:
            return match[1]
        if self.folder.suffix == ".dist-info" and "-" in self.folder.stem:
            return self.folder.stem.rpartition("-")[2]
        return None

    @cached_property
    def record(self) -> str:
        """RECORD, with a line break before every path."""
        return "\n" + self.read("RECORD")

    @property
    def installer(self) -> str:
        return self.read("INSTALLER").strip()

    def record_rows(self) -> dict[str, list[str]]:
        """By path. A whole row holds the path, the hash and the size."""
        import csv

        return {row[0]: row for row in csv.reader(self.read("RECORD").splitlines()) if row}

    def hashes(self) -> dict[str, str]:
        return {path: row[1] for path, row in self.record_rows().items() if len(row) > 1}

    def sizes(self) -> dict[str, int]:
        """A damaged line is passed over."""
        rows = re.findall(r"^(.+),[^,\n]*,([0-9]+)$", self.record, re.MULTILINE)
        return {path.strip('"'): int(size) for path, size in rows}

    def changed(self, names: Iterable[str]) -> set[str]:
        """Those of these files that are missing, or of another size than RECORD says."""
        sizes = self.sizes()
        paths = {name: self.folder.parent / name for name in names}
        return {
            name
            for name, path in paths.items()
            if not os.path.isfile(path) or sizes.get(name) not in (None, path.stat().st_size)
        }

    def lists(self, prefix: str) -> bool:
        """Whether RECORD has a path that starts so. A search is much faster than parsing it."""
        return f"\n{prefix}" in self.record

    def provides(self, name: str) -> bool:
        path = name.replace(".", "/")
        if self.lists(f"{path}/"):
            return True
        if "." in name:
            return self.lists(f"{path}.")
        return name in self.top_level()

    def top_level(self) -> set[str]:
        names = set(re.findall(r"\n([^/.,\n]+)", self.record))
        if not names or self.lists("__editable__"):
            names.update(self.read("top_level.txt").split())
            names.update(path.name.partition(".")[0] for path in self.egg_contents())
        if ".pth," in self.record:
            names.update(import_names(self.name, {}))
        return {name for name in names if name.isidentifier() and not name.startswith("__")}


def distributions_in(folders: Iterable[str | Path]) -> Iterator[Distribution]:
    for folder in folders:
        pattern = "EGG-INFO" if str(folder).endswith(".egg") else "*.*-info"
        # Unlike pathlib's, this glob passes over a folder that may not be entered, as imports do.
        for info in sorted(glob.glob(os.path.join(glob.escape(str(folder)), pattern))):
            yield Distribution.at(Path(info))


def owner_of(name: str, places: Iterable[Path], known: list[Distribution]) -> Distribution | None:
    """The distribution that installed a module. `places` are the module's folders, or its file."""
    top, depth = name.partition(".")[0], name.count(".")
    homes = {place.parents[depth] for place in places if depth < len(place.parents)}

    def unlikely(distribution: Distribution) -> tuple[bool, bool]:
        elsewhere = distribution.folder.parent not in homes
        return elsewhere, top.lower() not in import_names(distribution.name, {})

    candidates = sorted(known, key=unlikely)
    # An editable install lists none of its modules, so only its top-level name can be matched.
    for wanted in dict.fromkeys([name, top]):
        for distribution in candidates:
            if distribution.provides(wanted):
                return distribution
    return None


def is_installed(places: Iterable[Path], regular: bool, owner: Distribution | None) -> bool:
    """An uninstall can leave a bare folder behind, which Python would import all the same."""
    if regular or owner is None:
        return regular
    return any_module_file(places) is not None


def any_module_file(places: Iterable[Path]) -> str | None:
    for place in places:
        for folder, _, files in os.walk(place):
            for file in files:
                if file.endswith((".py", ".so", ".pyd")) or ".so." in file:
                    return os.path.join(folder, file)
    return None
