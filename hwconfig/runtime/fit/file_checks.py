"""The part of the fit check that looks at files: the package's own, and what they need."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..schema import Machine, Needs, Place
from .conditions import Conditions
from .digest import code_digest, shadowing_files
from .finding import PROBLEM, REBUILD, Finding, Topic, Verdict, mismatch
from .libraries import link_problems
from .torch_files import torch_library_folders
from .triton_cache import PythonDescription, triton_faults


def file_findings(needs: Needs, machine: Machine, place: Place) -> Iterator[Finding]:
    """Each file is there, each binary is the one that was verified, and no loader is hidden."""
    folder = place["folder"]
    for file, digest in needs["files"].items():
        path = os.path.normpath(os.path.join(folder, file))
        if not os.path.isfile(path):
            found = "missing"
        elif digest and code_digest(path) != digest:
            found = "not the binary that the build verified"
        else:
            continue
        message = f"{path} is {found}."
        yield mismatch(
            PROBLEM, message, subject=path, frozen="installed", found=found, remedy=REBUILD
        )
    for name, extension in needs["extensions"].items():
        if not extension["module"]:
            continue
        for path in shadowing_files(os.path.normpath(os.path.join(folder, extension["module"]))):
            found = f"Python imports {path} in its place, and nothing checks the CPU for that"
            yield mismatch(
                PROBLEM,
                f"The loader of {name} is hidden: {found}.",
                subject=name,
                frozen="it has a loader",
                found=found,
                remedy=f"delete {path}",
            )


def library_findings(needs: Needs, machine: Machine, place: Place) -> Iterator[Finding]:
    """Why the dynamic linker would fail, for the variants that a loader would try."""
    conditions = Conditions(needs, machine)
    folder, torch_folder = place["folder"], place["torch_folder"]
    for name, extension in needs["extensions"].items():
        loader = extension["loader"]
        also_search = []
        if loader["torch"] and torch_folder is None:
            continue  # all of torch is missing, which is said once
        if torch_folder:  # importing torch loads its libraries
            also_search = torch_library_folders(torch_folder)
        problems = []
        for _, file, features in loader["binaries"]:
            path = os.path.normpath(os.path.join(folder, file))
            if os.path.isfile(path) and not conditions.lacking(features):
                problems = link_problems(path, place["environ"], also_search, place["python"])
                if not problems:
                    break
        for found, remedy, _ in problems:
            yield mismatch(
                PROBLEM,
                f"{name} cannot be loaded: {found}.",
                subject=name,
                frozen="its libraries can be found",
                found=found,
                remedy=remedy,
            )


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
