"""Installed packages and their versions, keyed by import name."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from ..target.model import Package, Packages
from ..target.packages import import_names
from .environment import Environment, Module
from .torch import read_torch
from .triton import read_triton


@dataclass(frozen=True)
class Distribution:
    name: str
    folder: Path  # its .dist-info or .egg-info

    @classmethod
    def at(cls, folder: Path) -> Distribution:
        return cls(canonicalize_name(folder.stem.partition("-")[0]), folder)

    def read(self, name: str) -> str:
        try:
            return (self.folder / name).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    @cached_property
    def version(self) -> str | None:
        if self.folder.suffix == ".dist-info" and "-" in self.folder.stem:
            return self.folder.stem.rpartition("-")[2]
        lines = (self.read("METADATA") or self.read("PKG-INFO")).splitlines()
        return next((x[8:].strip() for x in lines if x.startswith("Version:")), None)

    @cached_property
    def _record(self) -> str:
        return self.read("RECORD")

    def hashes(self) -> dict[str, str]:
        return {row[0]: row[1] for row in csv.reader(self._record.splitlines()) if row[1:]}

    def provides(self, name: str) -> bool:
        # torch's RECORD has 12,000 lines, so the usual case is looked for first.
        return f"\n{name}/" in self._record or name in self.top_level()

    def top_level(self) -> set[str]:
        record = self._record
        names = set(re.findall(r"\n([^/.,\n]+)", f"\n{record}"))
        if not record or any(name.startswith("__editable__") for name in names):
            names.update(self.read("top_level.txt").split())
        if ".pth," in record:
            names.update(import_names(self.name, {}))
        return {name for name in names if name.isidentifier() and not name.startswith("__")}


def distributions(environment: Environment) -> Iterator[Distribution]:
    for folder in environment.path:
        yield from map(Distribution.at, sorted(folder.glob("*.*-info")))


def owner(name: str, module: Module, known: list[Distribution]) -> Distribution | None:
    """The distribution that installed a module. The likely ones are read first."""
    homes = {place.parent for place in module.places}

    def unlikely(each: Distribution) -> tuple[bool, bool]:
        return each.folder.parent not in homes, name.lower() not in import_names(each.name, {})

    return next((each for each in sorted(known, key=unlikely) if each.provides(name)), None)


def probe_packages(
    environment: Environment, environ: Mapping[str, str], source: str, everything: bool = False
) -> Packages:
    """The modules that the environment was asked for; with `everything`, all others too."""
    known = list(distributions(environment))
    installed = {each.name: each.version or "" for each in reversed(known)}
    found = Packages({}, source=source, installed=dict(sorted(installed.items())))
    for name, module in environment.modules.items():
        provider = owner(name, module, known)
        if not module.regular and not (provider and _holds_code(module)):
            continue
        version = provider.version if provider else None
        if name == "torch" and (torch := read_torch(module.places[0])):
            found, version = replace(found, torch=torch), torch.version
        if name == "triton":
            hashes = provider.hashes() if provider else {}
            entry_points = "\n".join(each.read("entry_points.txt") for each in known)
            triton = read_triton(module.places[0], version, hashes, entry_points, environ)
            found, version = replace(found, triton=triton), triton.version if triton else version
        found.by_name[name] = Package(True, version, "", provider.name if provider else None)
    for each in known if everything else ():
        for name in sorted(each.top_level() - environment.modules.keys()):
            found.by_name.setdefault(name, Package(True, each.version, "", each.name))
    return found


def _holds_code(module: Module) -> bool:
    files = (name for place in module.places for _, _, names in os.walk(place) for name in names)
    return any(name.endswith((".py", ".so", ".pyd")) or ".so." in name for name in files)
