"""Prepares the cache folder, and writes the manifest that says what it was compiled for."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import HwconfigError
from ..render.files import write_all
from ..runtime.fit.triton_cache import PRECOMPILED_MANIFEST, read_precompiled_manifest
from .messages import Report

if TYPE_CHECKING:
    from ..runtime.fit.triton_cache import PrecompiledManifest


def prepare_folder(folder: Path) -> None:
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not existing.is_dir():
        raise HwconfigError(f"cannot use {folder} (from --cache): {existing} is not a folder.")
    if not os.access(existing, os.W_OK):
        raise HwconfigError(f"cannot use {folder} (from --cache): {existing} cannot be written.")
    _adopt_moved_entries(folder)


def _adopt_moved_entries(folder: Path) -> None:
    """Repairs a moved or copied cache, whose entries still list their old absolute paths."""
    rewritten = {}
    for group in folder.glob("*/__grp__*.json"):
        try:
            paths = json.loads(group.read_bytes())["child_paths"]
            here = {name: str(group.parent / name) for name in paths}
        except (OSError, ValueError, KeyError, TypeError):
            paths, here = None, {}  # with no files listed, Triton compiles the kernel again
        if not all(map(os.path.exists, here.values())):
            here = {}
        if here != paths:
            rewritten[group] = json.dumps({"child_paths": here}).encode()
    write_all(rewritten)


def write_manifest(
    folder: Path, function: str, reports: Sequence[tuple[str, Report]]
) -> PrecompiledManifest:
    """`reports` holds each arch's reports in order. Archs from earlier runs are kept."""
    manifest = _starting_manifest(folder, reports[0][1])
    archs = set(manifest["archs"])
    helpers = {each for each in manifest["helpers"] if (folder / each).is_file()}
    without_helpers = set(manifest["archs_without_helpers"])
    storing_timings = set(manifest["archs_storing_timings"])
    for arch, report in reports:
        archs.add(arch)
        helpers.update(report.helper_files)
        if report.helper_files:
            without_helpers.discard(arch)
        else:
            without_helpers.add(arch)
        if report.tuned_on:
            storing_timings.discard(arch)
        elif report.stores_timings:
            storing_timings.add(arch)
        for driver in report.libcuda_folders:
            if driver not in manifest["libcuda_folders"]:
                manifest["libcuda_folders"].append(driver)
    manifest["archs"] = sorted(archs)
    manifest["helpers"] = sorted(helpers)
    manifest["archs_without_helpers"] = sorted(without_helpers)
    manifest["archs_storing_timings"] = sorted(storing_timings)
    using_torch_compile = set(manifest.pop("using_torch_compile", [])) - {function}
    if any(report.torch_compiled for _, report in reports):
        using_torch_compile.add(function)
    if using_torch_compile:
        manifest["using_torch_compile"] = sorted(using_torch_compile)
    write_all({folder / PRECOMPILED_MANIFEST: (json.dumps(manifest, indent=2) + "\n").encode()})
    return manifest


def _starting_manifest(folder: Path, report: Report) -> PrecompiledManifest:
    assert report.python is not None
    with contextlib.suppress(ValueError):
        earlier = read_precompiled_manifest(str(folder))
        if (
            earlier
            and earlier["triton_version"] == report.triton_version
            and earlier["python"] == report.python
        ):
            earlier["folder"] = str(folder)
            return earlier
    return {
        "folder": str(folder),
        "triton_version": report.triton_version,
        "python": report.python,
        "archs": [],
        "helpers": [],
        "archs_without_helpers": [],
        "libcuda_folders": [],
        "archs_storing_timings": [],
    }
