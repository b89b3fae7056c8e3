"""A Target, in the form that the fit check takes."""

from __future__ import annotations

from dataclasses import asdict

from ..data.cpu import cpu_arch
from ..plan.needs import machine_gpu
from ..runtime.schema import Machine, Needs
from ..target.model import Target


def as_machine(target: Target, needs: Needs) -> Machine:
    features, packages = target.cpu.features, target.packages
    known_features = {}
    if features is not None:
        names = needs["cpu_features"].split()
        if target.stated.cpu:  # a probe cannot see these, but a model's name tells
            names += cpu_arch(target.cpu.arch).unlisted
        known_features = {name: name in features for name in names}
    return {
        "cpu_arch": target.cpu.arch,
        "cpu_features": known_features,
        "gpu": machine_gpu(target.gpu, probed="gpu" in target.probed),
        "cuda_driver": target.driver.cuda,
        "hip_driver": target.driver.hip,
        "packages": {name: (each.present, each.version) for name, each in packages.by_name.items()},
        "torch": asdict(packages.torch) if packages.torch else None,
        "triton_digest": packages.triton.digest if packages.triton else "",
    }
