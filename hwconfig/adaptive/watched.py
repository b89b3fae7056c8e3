"""The files that a first import reads its answer from. A change in one makes the answer stale.

The cache's key holds only what is cheap to see before anything is probed, such as the boot and
the variables. These files are known only after probing, so each entry lists them, with a stamp.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from ..probe.packages.distributions import distributions, owner
from ..probe.packages.environment import Environment
from ..runtime.fit.distributions import any_module_file
from ..runtime.fit.torch_files import TORCH_FILES
from ..runtime.fit.triton_files import PTXAS_NAMES, files_of_triton, find_ptxas


def package_files(
    environment: Environment, examined: Collection[str], environ: Mapping[str, str]
) -> list[str]:
    """`examined` are the modules whose binaries are read."""
    known = list(distributions(environment))
    paths: list[str | Path] = []
    for name, module in environment.modules.items():
        if provider := owner(name, module, known):
            is_egg = provider.folder.suffix == ".egg-info"
            paths.append(provider.folder / ("PKG-INFO" if is_egg else "METADATA"))
        for place in module.places:
            if name == "torch":
                paths += [place / file for file in TORCH_FILES]
            elif name == "triton":
                paths += [path for _, path in files_of_triton(place)]
                paths += filter(None, (find_ptxas(place, each, environ) for each in PTXAS_NAMES))
            elif name in examined:
                paths += [place, *_binaries(place), *_folders(environ, "LD_LIBRARY_PATH")]
            if provider and not module.regular:  # a bare folder counts while it holds a module
                proof = any_module_file([place])
                paths += [proof] if proof else [folder for folder, _, _ in os.walk(place)]
    return list(dict.fromkeys(map(os.path.abspath, paths)))


def _binaries(place: Path) -> list[Path]:
    from ..audit.files import binaries_under  # it ships only with a project that needs it

    return list(binaries_under([place]).values())


def command_folders(environ: Mapping[str, str]) -> list[str]:
    """Where a vendor's management command may yet be installed."""
    return _folders(environ, "PATH")


def search_folders(environ: Mapping[str, str]) -> list[str]:
    """Where a program or a library that a probe looks for may yet be installed."""
    return [*_folders(environ, "PATH"), *_folders(environ, "LD_LIBRARY_PATH")]


def _folders(environ: Mapping[str, str], variable: str) -> list[str]:
    return [each for each in environ.get(variable, "").split(os.pathsep) if os.path.isabs(each)]
