"""What the hook adds to a pure project's build, what the GPU probe costs, and how fleets scale."""

import json
import os
import sys
import tracemalloc

from common import (
    ROOT,
    SCRATCH,
    build,
    build_command,
    copy_example,
    medians,
    peak_megabytes,
    run,
    run_parts,
)

import hwconfig
from hwconfig.probe.hardware.nvidia import CudaProbe


def builds():
    project = copy_example("minimal")
    ours, plain = (
        build_command(SCRATCH / "a"),
        build_command(SCRATCH / "b", "setuptools.build_meta"),
    )
    options = {"cwd": project, "PYTHONPATH": ROOT}
    times = medians(15, ours=lambda: run(*ours, **options), plain=lambda: run(*plain, **options))
    print(
        f"wheel build: {times['plain']:.3f} s with setuptools alone, {times['ours']:.3f} s with the hook"
    )
    print(
        f"  added: {times['ours'] - times['plain']:.3f} s; peak memory {peak_megabytes(*ours, **options):.0f} MB"
    )


def freeze():
    package = build(copy_example("fastops"), HWCONFIG_GPU="none") / "fastops"
    command = [sys.executable, "-m", "hwconfig", "freeze", package, "--packages"]
    times = medians(
        9, **{v: lambda v=v: run(*command, f"flashinfer=={v}", PYTHONPATH=ROOT) for v in "12"}
    )
    print(f"hwconfig freeze: {times['1']:.3f} s")


def probe():
    if CudaProbe(os.environ).report().get("devices"):
        bare = [
            sys.executable,
            "-I",
            "-S",
            "-c",
            "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)",
        ]
        times = medians(9, probe=lambda: CudaProbe(os.environ).report(), bare=lambda: run(*bare))
        print(
            f"GPU probe: {times['probe']:.3f} s, {times['probe'] / times['bare']:.2f} times a bare cuInit"
        )
        print(f"  peak memory of a bare cuInit: {peak_megabytes(*bare):.0f} MB")


def fleets():
    profile, paths = json.loads((ROOT / "examples/container/h200.json").read_text()), []
    for number in range(4000):  # no two alike
        paths.append(SCRATCH / f"{number}.json")
        features = [*profile["cpu"]["features"], f"flag{number}"]
        paths[-1].write_text(
            json.dumps({**profile, "cpu": {**profile["cpu"], "features": features}})
        )
    sizes = {
        size: lambda size=size: hwconfig.configure(target=paths[:size]) for size in (1000, 4000)
    }
    times = medians(3, **{str(size): function for size, function in sizes.items()})
    for size, function in sizes.items():
        tracemalloc.start()
        function()
        print(
            f"a fleet of {size}: {times[str(size)]:.2f} s, {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB"
        )
        tracemalloc.stop()


run_parts(builds, freeze, probe, fleets)
