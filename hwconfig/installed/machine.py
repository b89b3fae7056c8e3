"""A Target, in the form that the fit check takes."""

from __future__ import annotations

from ..data.cpu import cpu_arch
from ..plan.facts import machine_of
from ..runtime.schema import Machine, Needs
from ..target.model import Target


def as_machine(target: Target, needs: Needs) -> Machine:
    """Of the CPU's features, it gives those that the package asks about and a probe can see."""
    machine = machine_of(target)
    if target.cpu.features is not None:
        names = needs["cpu_features"].split()
        if target.stated.cpu:  # a probe cannot see these, but a model's name tells
            names += cpu_arch(target.cpu.arch).unlisted
        machine["cpu_features"] = {name: name in target.cpu.features for name in names}
    return machine
