"""Making a package's files and its final plan, from the finished binaries."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from .. import render
from ..binaries.formats import is_for_system
from ..errors import HwconfigError
from ..plan import plan_constants
from ..plan.model import Build, Plan
from ..project.layout import in_package
from .finished import Finished, Verified, has_binaries


@dataclass(frozen=True)
class Assembled:
    plan: Plan  # for what was really compiled
    files: dict[str, bytes]  # by path below the site folder, in the order to write them
    binaries: frozenset[str]  # those of the files that are binaries
    warnings: tuple[str, ...]  # about the binaries and the author's templates


def assemble(
    plan: Plan, finished: Finished, editable: bool = False, locate: Callable[[str], Path] = Path
) -> Assembled:
    """Raises if a check fails. `locate` says where a path below the site folder will lie."""
    verified = Verified(builds=plan.compiled.extensions)
    if has_binaries(finished):
        from .verify import verify  # a pure Python project need not import the readers

        verified = verify(plan, finished)
    has_native_data = any(
        _is_native(file) for path, file in finished.others.items() if path in verified.digests
    )
    final = _final_plan(plan, verified.builds, [*finished.notes, *verified.notes], has_native_data)

    files = dict(verified.files)
    for name, binaries in verified.names.items():
        if not plan.spec.extensions[name].library:
            path = f"{name.replace('.', '/')}.py"
            cpu_check = _relative(verified.cpu_check, path, locate)
            files[path] = render.loader(final, name, binaries, cpu_check).encode()

    package = plan.spec.package
    rendered = [in_package(package, template.output) for template in plan.spec.templates]
    texts = render.package_files(
        final,
        binaries=verified.names,
        files=tuple(sorted([*files, *rendered])),
        editable=editable,
        verified=verified.digests,
    )
    for name, text in texts.items():
        files[in_package(package, name)] = text.encode()
    warnings = (*verified.warnings, *render.template_warnings(final))
    return Assembled(final, files, frozenset(verified.files), warnings)


def _final_plan(
    first: Plan, builds: dict[str, Build], notes: list[str], has_native_data: bool
) -> Plan:
    all_notes = (*first.compiled.notes, *sorted(set(notes)))
    compiled = replace(
        first.compiled, extensions=builds, notes=all_notes, other_binaries=has_native_data
    )
    final = first
    if compiled != first.compiled:
        final = plan_constants(first.target, first.spec, first.toolchain, compiled)
    if final.stops:  # such as `requires`, if it names an extension that failed to compile
        raise HwconfigError(*final.stops[0].args)
    return final


def _is_native(binary: Path) -> bool:
    """Whether this system could load a binary. Only such binaries affect the wheel's tag."""
    with binary.open("rb") as file:
        return is_for_system(file.read(4), sys.platform)


def _relative(path: str | None, user: str, locate: Callable[[str], Path]) -> str:
    if path is None:
        return ""
    return Path(os.path.relpath(locate(path), locate(user).parent)).as_posix()
