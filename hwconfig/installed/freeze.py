"""Rendering a package's Python files again in place, with no compiler and no sources."""

from __future__ import annotations

import base64
import contextlib
import csv
import hashlib
import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .. import render
from ..errors import HwconfigError
from ..pipeline import (
    accepted,
    runtime_target,
)
from ..plan import plan_build, plan_constants
from ..plan.model import Plan
from ..probe.build_environment import BuildEnvironment
from ..probe.packages import Distribution
from ..probe.process import run
from ..project import layout
from ..project.options import ORIGIN
from ..project.pyproject import project_above, read_spec
from ..render.files import write_all
from ..target.model import Overrides
from ..target.toolchain import Toolchain
from .check import with_commands
from .findings import REBUILD, Finding, compiled_code
from .package import Installed


@dataclass(frozen=True)
class Frozen:
    plan: Plan
    written: list[Path]
    rebuild: list[Finding]  # what freezing could not mend


def freeze(package: Installed, build_env: BuildEnvironment, reset: bool) -> Frozen:
    record, folder = package.record, package.folder
    if folder is None:
        raise HwconfigError(f"cannot freeze inside the wheel {package.name}.", "Install it first.")
    project = project_above(folder) if record.editable else None
    spec = read_spec(project, record.spec) if project else record.spec
    earlier = record.target.stated if record.target and not reset else Overrides()
    target = runtime_target(build_env, spec, earlier, tolerant=False)

    toolchain, built = record.toolchain, record.compiled if spec.extensions else None
    before = record.target.cpu if record.target else target.cpu
    if before.arch != target.cpu.arch and built:
        raise HwconfigError(
            f"{package.name} is compiled for {before.arch}, and the target is {target.cpu.arch}.",
            "Freezing cannot change that: build it for the target.",
        )
    if (
        toolchain.cc
        and not built
        and (before.arch, before.name) != (target.cpu.arch, target.cpu.name)
    ):
        toolchain = Toolchain(
            replace(toolchain.cc, tune=None) if before.arch == target.cpu.arch else None
        )
    if built:
        result = accepted(plan_constants(target, spec, toolchain, built))
    else:
        result = accepted(plan_build(target, spec, toolchain))

    outputs = [layout.in_package(spec.package, each.output) for each in spec.templates]
    gone = {each.output for each in record.spec.templates} | set(layout.GENERATED)
    stale = [layout.in_package(spec.package, name) for name in gone]
    files = tuple(sorted({*record.files} - {*stale} | {*outputs}))
    texts = render.package_files(result, record.binaries, files, record.editable)
    for name in sorted(texts.keys() - gone):
        if (folder / name).exists():
            raise HwconfigError(f"{folder / name} is in the way of a generated file.", "Move it.")
    contents = {folder / name: text.encode() for name, text in texts.items()}
    written = _replace(contents, None if record.editable else package.distribution, build_env)
    for path in (folder / name for name in gone - texts.keys()):
        if record.editable and path.exists() and path.name not in layout.ALWAYS_WRITTEN:
            path.unlink()

    findings = list(compiled_code(result, target))
    for name, now in spec.extensions.items():
        was = record.spec.extensions[name]
        if (was.variants, was.torch) != (now.variants, now.torch):
            findings.append(
                Finding(True, name, "its earlier options", f"{ORIGIN} has others", REBUILD)
            )
    return Frozen(result, written, with_commands(findings, package, build_env))


def _replace(
    contents: Mapping[Path, bytes], distribution: Distribution | None, build_env: BuildEnvironment
) -> list[Path]:
    """Each generated module stands alone, so the package imports after any one of these steps."""
    changed = {path: data for path, data in contents.items() if not _holds(path, data)}
    *modules, (record, data) = contents.items()
    listing = _listing(distribution, contents) if distribution else {}
    listing = {path: text for path, text in listing.items() if not _holds(path, text)}
    if not changed and not listing:
        return []
    # Bytecode is trusted for any source of the same size and second, so it goes first.
    cached = {
        p: list(p.parent.glob(f"__pycache__/{p.stem}.*.pyc")) for p in changed if p.suffix == ".py"
    }
    _remove(each for found in cached.values() for each in found)
    # The record goes last: until then, `check` sees that there is work to do.
    write_all({**{p: d for p, d in modules if p in changed}, **listing, record: data})
    compiled = [str(path) for path, found in cached.items() if found]
    if compiled and (environment := build_env.python_environment(())):
        run([environment.python, "-I", "-S", "-m", "py_compile", *compiled], build_env.environ)
    return list(changed)


def _holds(path: Path, data: bytes) -> bool:
    with contextlib.suppress(OSError):
        return path.read_bytes() == data
    return False


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise HwconfigError(
                f"cannot remove {path}: {error.strerror}.",
                "Nothing was changed. Run the command as someone who may write there.",
            ) from None


def _listing(distribution: Distribution, contents: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """The installer's RECORD, with the new hashes."""
    text = distribution.read("RECORD")
    rows = {row[0]: row for row in csv.reader(text.splitlines()) if row}
    before = dict(rows)
    for path, data in contents.items():
        name = Path(os.path.relpath(path, distribution.folder.parent)).as_posix()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows[name] = [name, f"sha256={digest}", str(len(data))]
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(rows.values())
    return (
        {distribution.folder / "RECORD": output.getvalue().encode()}
        if text and rows != before
        else {}
    )
