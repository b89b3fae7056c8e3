"""hwconfig targets"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from ..data.cpu import CPU_ARCHS
from ..data.cpu_models import OTHER_NAMES
from ..data.gpu import AMD_ARCHS, ARCH_LISTS
from ..data.vendors import VENDORS
from ..runtime.gpu.coverage import AMD_GENERIC_TARGETS
from ..settings.cpu_names import cpu_names
from ..settings.products import products
from ..target import archs
from ..target.variants import ladder
from . import output


def run(options: Namespace) -> int:
    if options.json:
        _print_json()
    else:
        _print_text()
    return 0


def _cpus_by_arch() -> dict[str, list[str]]:
    cpus: dict[str, list[str]] = {arch: [] for arch in CPU_ARCHS}
    for name, arch in cpu_names().items():
        cpus[arch].append(name)
    return cpus


def _print_json() -> None:
    output.print_json(
        {
            "cpus": _cpus_by_arch(),
            "cpu_aliases": OTHER_NAMES,
            "variants": {arch: list(ladder(arch, {})) for arch in CPU_ARCHS},
            "gpu_archs": {arch: archs.features_of(arch) for arch in archs.known_archs()},
            "amd_archs": {arch: row.features for arch, row in AMD_ARCHS.items()},
            "amd_generic_targets": AMD_GENERIC_TARGETS,
            "gpu_lists": ARCH_LISTS,
            "gpu_products": {name: asdict(device) for name, device in products().items()},
            "vendors": {name: row.device for name, row in VENDORS.items()},
        }
    )


def _print_text() -> None:
    output.heading("CPU names (--cpu)", first=True)
    output.table((arch, " ".join(names)) for arch, names in _cpus_by_arch().items())
    output.heading("Other names for those CPUs")
    output.table([("", " ".join(f"{other}={name}" for other, name in OTHER_NAMES.items()))])

    output.heading("CPU variants, best first (--cpu, --variants)")
    with_variants = [arch for arch, row in CPU_ARCHS.items() if row.ladder]
    output.table((arch, " ".join(ladder(arch, {}))) for arch in with_variants)

    output.heading("NVIDIA archs, their features, and products whose sizes are known (--gpu)")
    rows = []
    for arch in archs.known_archs("nvidia"):
        rows.append((arch, output.describe(archs.features_of(arch)), _products_of(arch)))
    output.table(rows)
    output.heading("AMD archs, their features, and products whose sizes are known (--gpu)")
    rows = []
    for arch, row in AMD_ARCHS.items():
        rows.append((arch, output.describe(frozenset(row.features)), _products_of(arch)))
    output.table(rows)
    print("\n--gpu also takes other products by name, such as 'Tesla P100' or 'RX 9070 XT'.")

    output.heading("Lists, and AMD's generic targets (--gpu)")
    output.table([*ARCH_LISTS.items(), *AMD_GENERIC_TARGETS.items()])
    output.heading("Vendors and their torch devices (--gpu)")
    output.table((name, row.device) for name, row in VENDORS.items())


def _products_of(arch: str) -> str:
    return " ".join(name for name, device in products().items() if device.arch == arch)
