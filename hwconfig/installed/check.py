"""Holding a package's frozen facts against this machine, or against a stated target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..pipeline import (
    runtime_target,
)
from ..probe.build_environment import BuildEnvironment
from ..probe.triton import cache_fault
from ..project import layout
from ..target.model import Overrides
from .findings import FREEZE, REBUILD, Finding, compare
from .package import Installed
from .remedies import freeze_command, rebuild_command


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    unchecked: list[str]


def check(package: Installed, build_env: BuildEnvironment) -> Verdict:
    frozen = package.plan
    # An image's arch list says nothing of its hardware. A package that the build was told to
    # leave out stays left out.
    left_out = {k: v for k, v in frozen.target.stated.packages.items() if not v.present}
    found = runtime_target(build_env, frozen.spec, Overrides(packages=left_out), tolerant=True)

    unchecked = []
    if found.cpu.features is None and found.cpu.arch == frozen.target.cpu.arch:
        unchecked.append(f"the CPU: {found.cpu.source}")
    asked = "gpu" in found.probed
    if found.gpu.present is None and not (asked and frozen.target.gpu.present):
        unchecked.append(f"the GPU: {found.gpu.why}")
        found = replace(found, gpu=frozen.target.gpu)
    if found.gpu.vendor == "nvidia" and found.driver.cuda is None:
        unchecked.append("the driver: state it with --cuda-driver")
    if any(each.present is None for each in found.packages.by_name.values()):
        unchecked.append(f"the packages: {found.packages.source}")

    findings = [*_intact(package), *compare(frozen, found)]
    if "cpu" in found.probed and found.packages.triton and (why := cache_fault(build_env.environ)):
        usable = frozen.constants["TRITON_USABLE"] is not False or bool(frozen.math)
        cure = "set TRITON_CACHE_DIR to a folder that allows both"
        findings.append(Finding(usable, "Triton's cache", "can be written and run from", why, cure))
    return Verdict(with_commands(findings, package, build_env), unchecked)


def with_commands(
    findings: Iterable[Finding], package: Installed, build_env: BuildEnvironment
) -> list[Finding]:
    commands = {
        FREEZE: freeze_command(package, build_env.settings),
        REBUILD: rebuild_command(package, build_env.settings),
    }
    return [replace(each, cure=commands.get(each.cure, each.cure)) for each in findings]


def _intact(package: Installed) -> Iterator[Finding]:
    record = package.record
    if str(package.constants.get("FINGERPRINT")) != record.fingerprint:
        why = "it differs from the record, as after a freeze that was cut short"
        yield Finding(True, layout.CONSTANTS, record.fingerprint, why, FREEZE)
    if package.folder and not record.editable:
        root = layout.root_of(package.folder.absolute(), record.spec.package)
        for file in record.files:
            if not (root / file).exists():
                yield Finding(True, file, "installed", "missing", REBUILD)
