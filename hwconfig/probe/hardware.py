"""The hardware that a command with no project is about."""

from __future__ import annotations

from ..target.model import Overrides, Target
from ..target.overrides import read_overrides
from ..target.resolve import resolve
from ..target.settings import Settings
from .machine import Host


def hardware_target(settings: Settings, host: Host, look_for_gpu: bool = True) -> Target:
    """For `audit`, `doctor` and `precompile`. A GPU that cannot be seen is unknown.

    An image's arch list says nothing of its hardware, so it is not read.
    """
    overrides = read_overrides(settings, {}, host.arch, earlier=Overrides())
    return resolve(overrides, host, look_for_gpu, tolerant=True)
