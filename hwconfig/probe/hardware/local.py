"""Probes this machine for hwconfig itself, and for commands that have no project."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from ...settings.cpu_names import nearest_name
from ...settings.overrides import read_overrides
from ...settings.resolve import resolve
from ...settings.variables import Settings
from ...target.model import Overrides, Target
from .host import Host


def local_host(
    environ: Mapping[str, str],
    root: Path | None = None,
    has_rocm_torch: Callable[[], bool] | None = None,
) -> Host:
    """A Host that can name its CPU. That needs archspec, which generated packages do not carry."""
    return Host(environ, root, name_cpu=nearest_name, has_rocm_torch=has_rocm_torch)


def hardware_target(settings: Settings, host: Host, look_for_gpu: bool = True) -> Target:
    """For `audit`, `doctor` and `precompile`. A GPU that cannot be seen is unknown.

    An image's arch list says nothing of its hardware, so it is not read.
    """
    overrides = read_overrides(settings, {}, host.arch, earlier=Overrides())
    return resolve(overrides, host, look_for_gpu, tolerant=True)
