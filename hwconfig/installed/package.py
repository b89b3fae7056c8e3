"""Finding a frozen package and reading it, without importing it."""

from __future__ import annotations

import ast
import json
import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from ..adaptive.opening import open_plan
from ..audit.sources import ZIP_ERRORS
from ..errors import HwconfigError, quoted
from ..pipeline import plan_for_import
from ..plan import plan_constants
from ..plan.model import Plan
from ..plan.record import Record, parse_record
from ..probe.build_environment import BuildEnvironment
from ..probe.packages.distributions import Distribution, distributions
from ..project import layout
from ..text import MAX_FILE_BYTES, read_text

DEFAULT = "hwconfig"


@dataclass(frozen=True)
class Installed:
    name: str  # as the user gave it
    folder: Path | None  # None for a wheel
    record: Record
    source: str  # the text of _hwconfig.py
    distribution: Distribution | None = None
    build_env: BuildEnvironment | None = None  # where an adaptive package would be imported

    @cached_property
    def written_plan(self) -> Plan:
        """The plan in the package's files. What an adaptive import decides is unknown here."""
        record = self.record
        if record.target is None or record.compiled is None:
            raise HwconfigError(
                f"{self.name} is not frozen: {record.unfrozen}", "Run: hwconfig freeze"
            )
        plan = plan_constants(record.target, record.spec, record.toolchain, record.compiled)
        return open_plan(plan) if record.open else plan

    @cached_property
    def written_constants(self) -> dict[str, Any]:
        """What _hwconfig.py holds, which a later hwconfig might decide otherwise."""
        _ = self.written_plan  # an unfrozen package says why it has none
        constants = {}
        try:
            for statement in ast.parse(self.source).body:
                if isinstance(statement, ast.Assign):
                    constants[ast.unparse(statement.targets[0])] = _literal(statement.value)
        except (SyntaxError, ValueError, TypeError) as error:
            raise HwconfigError(
                f"{layout.CONSTANTS} of {self.name} has been edited: {error}.",
                f"Run: hwconfig freeze {self.name}",
            ) from None
        return constants

    @property
    def adapts_here(self) -> bool:
        return self.record.open and self.build_env is not None

    @cached_property
    def plan(self) -> Plan:
        """What an import on this machine gives."""
        if self.record.open and self.build_env and self.folder:
            return plan_for_import(self.build_env, self.record, self.folder)
        return self.written_plan

    @property
    def constants(self) -> dict[str, Any]:
        return self.plan.constants if self.adapts_here else self.written_constants

    @property
    def origin(self) -> dict[str, Any]:
        if self.folder is None:
            return {"url": Path(self.name).absolute().as_uri()}
        return origin_of(self.distribution)


def origin_of(distribution: Distribution | None) -> dict[str, Any]:
    """Where a distribution was installed from, if that was not an index (PEP 610)."""
    if distribution is None:
        return {}
    try:
        return dict(json.loads(distribution.read("direct_url.json")))
    except (ValueError, TypeError):
        return {}


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "frozenset":
        return frozenset(*map(ast.literal_eval, node.args))
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {ast.literal_eval(key): _literal(value) for key, value in pairs if key}
    return ast.literal_eval(node)


def locate(name: str, build_env: BuildEnvironment) -> Installed:
    """`name` is an import name, a distribution's name, a package's folder or a wheel."""
    path = Path(name)
    if path.suffix == ".whl":
        return in_wheel(name, path)
    parts = name.replace("-", "_").split(".")
    environment = None
    if all(map(str.isidentifier, parts)):
        environment = build_env.python_environment(parts[:1])
    known: list[Distribution] = []
    folders: list[Path] = []
    if environment:
        known = list(distributions(environment))
        if module := environment.modules.get(parts[0]):
            folders = [place.joinpath(*parts[1:]) for place in module.places]
    is_found = any((each / layout.RECORD).is_file() for each in folders)
    for distribution in [] if is_found else known:  # which spares reading every RECORD
        # An editable install may keep the generated files apart from the package.
        holds_it = f"/{'/'.join(parts)}/{layout.RECORD}," in distribution.record
        if holds_it or distribution.name == canonicalize_name(name):
            folders += _folders_with_records(distribution)
    if name == DEFAULT and not build_env.settings.get("python"):
        folders.append(Path(__file__).parent.parent)  # the hwconfig that is running
    folder = next((f for f in [*folders, path] if (f / layout.RECORD).is_file()), None)
    if folder is None and folders:
        raise HwconfigError(
            f"{name} (at {folders[0]}) has no {layout.RECORD}: hwconfig did not build it.",
            "Install it from a source that uses hwconfig's backend.",
        )
    if folder is None:
        where = f" for {environment.python}" if environment else ""
        raise HwconfigError(
            f"{quoted(name)} is not installed{where}, and is not a folder with a {layout.RECORD}.",
            "Give an import name, a folder or a wheel. --python names another environment.",
        )
    return replace(in_folder(name, folder, known), build_env=build_env)


def _folders_with_records(distribution: Distribution) -> list[Path]:
    site = distribution.folder.parent
    records = [path for path in distribution.hashes() if path.endswith(f"/{layout.RECORD}")]
    return [(site / path).parent for path in records]


def read_record(name: str, folder: Path) -> Record:
    path = folder / layout.RECORD
    return parse_record(read_text(path, str(path)), f"of {name}")


def in_folder(name: str, folder: Path, known: list[Distribution]) -> Installed:
    record = read_record(name, folder)
    if record.editable:  # a strict editable install links to the source tree
        folder = (folder / layout.RECORD).resolve().parent
    constants = folder / layout.CONSTANTS
    source = read_text(constants, str(constants)) if constants.exists() else ""
    root = layout.root_of(folder.absolute(), record.spec.package)
    wanted = canonicalize_name(record.spec.name or "")
    candidates = [Distribution.at(path) for path in sorted(root.glob("*.dist-info"))]
    candidates += [each for each in known if record.editable or each.folder.parent == root.parent]
    owner = None
    for candidate in candidates:
        if candidate.name == wanted and candidate.folder.suffix == ".dist-info":
            owner = candidate
            break
    return Installed(name=name, folder=folder, record=record, source=source, distribution=owner)


def in_wheel(name: str, path: Path) -> Installed:
    try:
        with zipfile.ZipFile(path) as wheel:
            found = [each for each in wheel.namelist() if each.endswith(f"/{layout.RECORD}")]
            if not found:
                raise HwconfigError(f"{name} holds no {layout.RECORD}: hwconfig did not build it.")
            record = _read_member(wheel, found[0])
            source = _read_member(wheel, found[0].removesuffix(layout.RECORD) + layout.CONSTANTS)
    except (*ZIP_ERRORS, KeyError) as error:
        raise HwconfigError(f"cannot read the wheel {name}: {error}.") from None
    return Installed(
        name=name, folder=None, record=parse_record(record, f"in {name}"), source=source
    )


def _read_member(wheel: zipfile.ZipFile, member: str) -> str:
    with wheel.open(member) as file:
        return file.read(MAX_FILE_BYTES).decode()
