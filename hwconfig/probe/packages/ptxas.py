"""Finds which ptxas Triton uses for each arch, and which archs that ptxas supports."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...runtime.fit.triton_files import find_ptxas, ptxas_variable
from ...runtime.process import Child
from ...runtime.versions import cuda_number

# Triton's get_ptxas(arch) chooses by `arch >= 100`, or from 3.9 on by `arch < 90`.
_CHOICE = re.compile(r"^def get_ptxas\(.*\n((?:[ \t].*\n|\n)+)", re.MULTILINE)
_THRESHOLD = re.compile(r"\barch (?:>=|<) ([0-9]+)")


@dataclass(frozen=True)
class _Ptxas:
    archs: frozenset[int]
    cuda: int | None


class PtxasProbe:
    """Starts a Triton's ptxas programs at once, so that other work can go on while they run."""

    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        # Before it had knobs.py, Triton looked for this variable under a name with a hyphen.
        if not (folder / "knobs.py").exists():
            variable = ptxas_variable("ptxas-blackwell")
            chosen = environ.get(variable.replace("_BLACKWELL", "-BLACKWELL"), "")
            environ = {**environ, variable: chosen}
        self._folder, self._environ = folder, environ
        self._threshold = _second_ptxas_from(folder)
        names = ["ptxas"]
        if self._threshold is not None and find_ptxas(folder, "ptxas-blackwell", environ):
            names.append("ptxas-blackwell")
        self._paths = {name: find_ptxas(folder, name, environ) for name in names}
        self._started = {name: _start(path, environ) for name, path in self._paths.items()}

    def archs(self) -> dict[str, int | None] | None:
        """Each arch that this Triton can assemble, with the CUDA version of the ptxas that it uses.

        None if a ptxas could not be asked.
        """
        answers = [self._answer(name) for name in self._started]
        first, second = answers[0], answers[-1]
        if first is None or second is None:
            return None
        found = {}
        for number in sorted(first.archs | second.archs):
            picked = first
            if self._threshold is not None and number >= self._threshold:
                picked = second
            if number in picked.archs:
                found[f"sm_{number}"] = picked.cuda
        return found

    def _answer(self, name: str) -> _Ptxas | None:
        """Like Triton, falls back on the bundled ptxas if the one named in a variable fails."""
        if answer := _read(self._started[name]):
            return answer
        own = find_ptxas(self._folder, name, {})
        return None if own == self._paths[name] else _read(_start(own, self._environ))


def _second_ptxas_from(folder: Path) -> int | None:
    """The lowest arch that gets ptxas-blackwell; None for a Triton that has only one ptxas."""
    try:
        source = (folder / "backends/nvidia/compiler.py").read_text("utf-8", errors="replace")
    except OSError:
        source = ""
    choice = _CHOICE.search(re.sub(r"#.*", "", source))  # triton-windows comments the choice out
    if choice and "blackwell" not in choice[1]:
        return None
    if choice and (threshold := _THRESHOLD.search(choice[1])):
        return int(threshold[1])
    if find_ptxas(folder, "ptxas-blackwell", {}):
        return 100
    return None


def _start(path: str | None, environ: Mapping[str, str]) -> list[Child]:
    return [Child([path, option], environ) for option in ("--help", "--version") if path]


def _read(children: list[Child]) -> _Ptxas | None:
    text = "".join(child.result().out for child in children)
    listed = re.findall(r"'sm_([0-9]+)'", text)
    if not listed:
        return None
    cuda = None
    if release := re.search(r"release ([0-9]+)\.([0-9]+)", text):
        cuda = cuda_number(int(release[1]), int(release[2]))
    return _Ptxas(frozenset(map(int, listed)), cuda)
