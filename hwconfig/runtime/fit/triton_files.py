"""A digest of the files that decide what Triton compiles."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from ..process import run
from .distributions import distributions_in

# Triton holds hundreds of megabytes, so a file of this size counts by its hash in RECORD.
_TRITON_LARGE_FILE = 2**20
PTXAS_NAMES = ("ptxas", "ptxas-blackwell")


def triton_digest(folder: str | os.PathLike[str], environ: Mapping[str, str]) -> str:
    """It covers the triton package in `folder`, and any ptxas that `environ` puts in its place."""
    import hashlib

    site, package = os.path.split(os.path.abspath(folder))
    digest = hashlib.sha256()
    for name in PTXAS_NAMES:
        path = find_ptxas(folder, name, environ)
        if path and path not in _own_ptxas(folder, name):
            digest.update(run([path, "--version"], environ, timeout=30).out.encode())

    hashes = _recorded_hashes(site, package)
    for name, path in files_of_triton(folder):
        try:
            with open(path, "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                is_small = size < _TRITON_LARGE_FILE
                content = file.read() if is_small else hashes.get(name, "").encode()
        except OSError:
            continue
        digest.update(f"{name}\0{size}\0".encode(errors="replace"))
        digest.update(content)
    return digest.hexdigest()


def files_of_triton(folder: str | os.PathLike[str]) -> Iterator[tuple[str, str]]:
    """The files that the digest covers, in order: each one's name as in RECORD, and its path."""
    top = os.path.abspath(folder)
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {"__pycache__", "include"})
        prefix = os.path.relpath(parent, os.path.dirname(top)).replace(os.sep, "/")
        for name in sorted(names):
            yield f"{prefix}/{name}", os.path.join(parent, name)


def find_ptxas(folder: str | os.PathLike[str], name: str, environ: Mapping[str, str]) -> str | None:
    """The file that Triton runs for one of PTXAS_NAMES."""
    chosen = environ.get(ptxas_variable(name), "")
    for path in (chosen, *_own_ptxas(folder, name)):
        if os.path.isfile(path):
            return os.path.abspath(path)
    return None


def ptxas_variable(name: str) -> str:
    """Triton names the variable after the file, so on Windows it is TRITON_PTXAS.EXE_PATH."""
    return f"TRITON_{_program_file(name).upper().replace('-', '_')}_PATH"


def _program_file(name: str) -> str:
    return f"{name}.exe" if os.name == "nt" else name


def _own_ptxas(folder: str | os.PathLike[str], name: str) -> list[str]:
    places = ("backends/nvidia/bin", "third_party/cuda/bin")  # the second is Triton 2's
    return [os.path.abspath(os.path.join(folder, place, _program_file(name))) for place in places]


def _recorded_hashes(site: str, package: str) -> dict[str, str]:
    """From the RECORD that lists the package. Forks install it under names of their own."""
    known = list(distributions_in([site]))
    for distribution in sorted(known, key=lambda each: "triton" not in each.name):
        if distribution.lists(f"{package}/"):
            return distribution.hashes()
    return {}
