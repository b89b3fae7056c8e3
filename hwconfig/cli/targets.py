"""hwconfig targets"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from ..data.cpu import CPU_ARCHS
from ..data.gpu import ARCH_LISTS
from ..data.vendors import VENDORS
from ..target import archs
from ..target.cpu_names import cpu_names
from ..target.gpu import products
from ..target.variants import ladder
from . import output


def run(options: Namespace) -> int:
    names = cpu_names()
    cpus = {arch: [name for name in names if names[name] == arch] for arch in CPU_ARCHS}
    variants = {arch: list(ladder(arch, {})) for arch in CPU_ARCHS}
    features = {arch: archs.features_of(arch) for arch in archs.known_archs()}
    lists, vendors = ARCH_LISTS, VENDORS
    if options.json:
        output.print_json(
            {
                "cpus": cpus,
                "variants": variants,
                "gpu_archs": features,
                "gpu_lists": lists,
                "gpu_products": {name: asdict(device) for name, device in products().items()},
                "vendors": {name: row.device for name, row in vendors.items()},
            }
        )
        return 0
    output.heading("CPU names (--cpu)", first=True)
    output.table((arch, " ".join(each)) for arch, each in cpus.items())
    output.heading("CPU variants, best first (--cpu, --variants)")
    output.table((arch, " ".join(each)) for arch, each in variants.items() if len(each) > 1)
    output.heading("NVIDIA archs, their features and their products (--gpu)")
    by_arch: dict[str, list[str]] = {arch: [] for arch in features}
    for name, device in products().items():
        by_arch.setdefault(device.arch, []).append(name)
    output.table((a, output.describe(features[a]), " ".join(by_arch.pop(a))) for a in features)
    output.heading("AMD products (--gpu also takes any gfx arch)")
    output.table((arch, " ".join(each)) for arch, each in by_arch.items())
    output.heading("Lists (--gpu)")
    output.table(lists.items())
    output.heading("Vendors and their torch devices (--gpu)")
    output.table((name, row.device) for name, row in vendors.items())
    return 0
