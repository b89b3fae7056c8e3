"""The fit check's misfits as the commands report them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from ..data.cpu import cpu_arch
from ..plan.needs import machine_gpu
from ..runtime.fit.misfit import FREEZE, PROBLEM, REBUILD, Misfit
from ..runtime.schema import Machine, Needs
from ..settings.variables import Settings
from ..target.model import Target
from .package import Installed
from .remedies import freeze_command, rebuild_command


@dataclass(frozen=True)
class Finding:
    """Its fields are the keys of `check --json`."""

    problem: bool  # false: the package works, and could do better
    subject: str
    frozen: str
    found: str
    cure: str


def as_findings(misfits: Iterable[Misfit], package: Installed, settings: Settings) -> list[Finding]:
    """Problems first, with the commands spelled out."""
    commands = {FREEZE: freeze_command, REBUILD: rebuild_command}
    findings = []
    for each in misfits:
        command = commands.get(each.remedy)
        findings.append(
            Finding(
                problem=each.severity == PROBLEM,
                subject=each.subject,
                frozen=each.frozen,
                found=each.found,
                cure=command(package, settings) if command else each.remedy,
            )
        )
    return sorted(findings, key=lambda finding: not finding.problem)


def as_machine(target: Target, needs: Needs) -> Machine:
    """A target, in the form that the fit check takes."""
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
