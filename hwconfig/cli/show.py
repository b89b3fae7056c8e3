"""hwconfig show"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..installed.package import Installed, locate
from ..pipeline import Session
from . import output
from .parser import overrides

_GROUPS = {
    "CPU": ("CPU_",),
    "GPU": ("HAS_GPU", "GPU", "TORCH_DEVICE", "SM_ARCH", "CUDA_", "HIP_"),
    "Packages": ("PACKAGES", "HAS_", "TORCH_", "TRITON_"),
    "Flags": ("CFLAGS", "NVCC_FLAGS", "HIPCC_FLAGS"),
}


def open_package(options: Namespace) -> tuple[Installed, Session]:
    session = replace(Session.open(overrides(options)), after_install=True)
    return locate(options.package, session), session


def run(options: Namespace) -> int:
    package, _ = open_package(options)
    constants, spec = package.constants, package.record.spec
    if options.json:
        output.print_json(constants)
        return 0
    builtin = {**package.plan.constants, **constants}
    output.heading(
        f"{spec.package or package.name}, fingerprint {package.record.fingerprint}", first=True
    )
    left = [name for name in constants if name not in spec.constants]
    sources = builtin["SOURCES"] if "SOURCES" in left else {}
    for title, prefixes in _GROUPS.items():
        names = [name for name in left if name.startswith(prefixes)]
        left = [name for name in left if name not in names]
        source = sources.get(title.lower())
        output.heading(f"{title} ({source})" if source else title)
        output.table(row for name in names for row in _rows(name, constants[name]))
    if spec.constants:
        output.heading("The project's own")
        output.table(
            (name, output.truth(constants.get(name)), rule) for name, rule in spec.constants.items()
        )
    if spec.extensions:
        output.heading("Extensions")
        output.table((name, describe_build(package, name)) for name in spec.extensions)
    if spec.dispatch and "DISPATCH" in left:
        output.heading("Dispatch")
        output.table(
            (op, ", then ".join(uses) or "no candidate")
            for op, uses in constants["DISPATCH"].items()
        )
    if "NOTES" in left and constants["NOTES"]:
        output.heading("Notes")
        output.table([(note, "yellow")] for note in constants["NOTES"])
    return 0


def _rows(name: str, value: Any) -> Iterator[tuple[str, output.Cell]]:
    if name == "GPUS" and value:
        for index, gpu in enumerate(value):
            facts = {k: v for k, v in gpu.items() if v is not None and k != "compute_capability"}
            yield "" if index else name, output.describe(facts)
    else:
        yield name, output.truth(value)


def describe_build(package: Installed, name: str) -> str:
    build = package.plan.compiled.extensions[name]
    if not build.binaries:
        return f"skipped: {build.why}"
    parts = (
        [binary.variant for binary in build.binaries],
        build.code,
        [f"torch {build.torch}"] * bool(build.torch),
    )
    return "built for " + "; ".join(", ".join(part) for part in parts if part)
