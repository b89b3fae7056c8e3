"""A digest of the files that decide what Triton compiles."""

from __future__ import annotations

import os
from collections.abc import Mapping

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
    for parent, folders, names in os.walk(os.path.join(site, package)):
        folders[:] = sorted(set(folders) - {"__pycache__", "include"})
        prefix = os.path.relpath(parent, site).replace(os.sep, "/")
        for name in sorted(names):
            try:
                with open(os.path.join(parent, name), "rb", buffering=0) as file:
                    size = os.fstat(file.fileno()).st_size
                    if size < _TRITON_LARGE_FILE:
                        content = file.read()
                    else:
                        content = hashes.get(f"{prefix}/{name}", "").encode()
            except OSError:
                continue
            digest.update(f"{prefix}/{name}\0{size}\0".encode(errors="replace"))
            digest.update(content)
    return digest.hexdigest()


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
