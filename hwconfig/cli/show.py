"""hwconfig show"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from . import output
from .shared import describe_build, open_package, source_of

_HEADINGS = {"cpu": "CPU", "gpu": "GPU", "driver": "GPU", "packages": "Packages"}


def run(options: Namespace) -> int:
    package, _ = open_package(options)
    constants, spec = package.constants, package.record.spec
    if options.json:
        output.print_json(constants)
        return 0
    output.heading(
        f"{spec.package or package.name}, fingerprint {constants.get('FINGERPRINT')}", first=True
    )
    if package.adapts_here:
        print(
            "This package is adaptive. These are the values that an import gives on this machine."
        )
    elif package.record.open:
        print("This package is adaptive. The unknown values below are decided at first import.")
    builtin = [name for name in constants if name not in spec.own_constants]
    sources = constants["SOURCES"] if "SOURCES" in builtin else {}
    for title in ("CPU", "GPU", "Packages", "Flags"):
        rows: list[tuple[str, output.Cell]] = []
        for name in builtin:
            if _heading(name) == title:
                rows += _rows(name, constants[name])
        source = sources.get(title.lower())
        output.heading(f"{title} ({source})" if source else title)
        output.table(rows)
    if spec.own_constants:
        output.heading("The project's own")
        output.table(
            (name, _own_value(constants.get(name)), rule)
            for name, rule in spec.own_constants.items()
        )
    if spec.extensions:
        output.heading("Extensions")
        output.table((name, describe_build(package, name)) for name in spec.extensions)
    if spec.dispatch and "DISPATCH" in builtin:
        output.heading("Dispatch")
        output.table(
            (op, ", then ".join(uses) or "no candidate")
            for op, uses in constants["DISPATCH"].items()
        )
    if "NOTES" in builtin and constants["NOTES"]:
        output.heading("Notes")
        output.table([(note, "yellow")] for note in constants["NOTES"])
    return 0


def _heading(name: str) -> str | None:
    if name == "BY_ARCH":  # too long for a table; `explain` and --json have it
        return None
    if name.endswith("FLAGS") or name in ("NVCC_VERSION", "HIPCC_VERSION"):
        return "Flags"
    return _HEADINGS.get(source_of(name) or "")


def _rows(name: str, value: Any) -> Iterator[tuple[str, output.Cell]]:
    if name == "GPUS" and value:
        for index, gpu in enumerate(value):
            facts = {k: v for k, v in gpu.items() if v is not None and k != "compute_capability"}
            label = name if index == 0 else ""
            yield label, output.describe(facts)
    else:
        yield name, output.truth(value)


def _own_value(value: Any) -> output.Cell:
    if value is None or isinstance(value, bool):
        return output.truth(value)
    return repr(value)
