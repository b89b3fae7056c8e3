"""The part of the fit check that looks at what Triton needs at run time."""

from __future__ import annotations

from .finding import PROBLEM, Finding, Topic, Verdict, mismatch
from .triton_cache import triton_faults

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..schema import Machine, Needs, Place
    from .triton_cache import PythonDescription


def triton_findings(
    needs: Needs, machine: Machine, place: Place, python: PythonDescription | None = None
) -> Iterator[Finding]:
    """`python` describes the interpreter, if it is not the running one."""
    version = machine["packages"]["triton"][1]
    if version is None or not needs["uses_triton"] or not machine["gpu"]["present"]:
        return
    archs = sorted({device["arch"] for device in machine["gpu"]["devices"]})
    for found, remedy in triton_faults(place["environ"], version, archs, python):
        yield triton_finding(PROBLEM, found, remedy)


def triton_finding(kind: tuple[Verdict, Topic], found: str, remedy: str) -> Finding:
    return mismatch(
        kind,
        f"Triton cannot work here: {found}.",
        subject="Triton's cache",
        frozen="it can be written and run from, or holds all that is needed",
        found=found,
        remedy=remedy,
    )
