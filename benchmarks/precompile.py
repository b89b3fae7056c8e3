"""First calls of Triton ops: cold, precompiled, and precompiled with --tune.

Needs an NVIDIA GPU, torch, Triton and nvcc; `liger` needs liger-kernel, and `gla` fla-core.
Imports and the CUDA context are not counted in a first call. They are in precompile's own time.
"""

import json
import os
import statistics
import sys
import time

from common import ROOT, SCRATCH, build, copy_example, run, run_parts

WORKLOADS = ROOT / "benchmarks/precompile_workloads.py"


def measure(name, *site):
    path = [ROOT, *site, *filter(None, [os.environ.get("PYTHONPATH")])]
    shared = {"PYTHONPATH": os.pathsep.join(map(str, path)), "HWCONFIG_DISABLE": "fastops._cuda"}

    def first_call(cache, **variables):
        command = [sys.executable, WORKLOADS, name, SCRATCH / "results.pt"]
        output = run(*command, TRITON_CACHE_DIR=SCRATCH / name / cache, **shared, **variables)
        return json.loads(output.splitlines()[-1])

    def precompile(*options):
        start = time.perf_counter()
        command = [sys.executable, "-m", "hwconfig", "precompile", f"{WORKLOADS.stem}:{name}"]
        cache = SCRATCH / name / "precompiled"
        run(*command, "--cache", cache, *options, cwd=WORKLOADS.parent, **shared)
        return time.perf_counter() - start

    cold = first_call("ordinary")
    second = statistics.median(first_call("ordinary")["seconds"] for _ in range(3))
    print(f"{name}: {cold['misses']} kernels, on {len(os.sched_getaffinity(0))} cores")
    print(f"  cold                    {cold['seconds']:7.2f} s")
    print(f"  a second ordinary run   {second:7.2f} s")
    compiling = precompile()
    print(
        f"  precompile itself       {compiling:7.2f} s  {compiling / cold['seconds']:.2f} of cold"
    )

    untuned = first_call("precompiled", CC="/bin/false")["seconds"]
    print(f"  precompiled             {untuned:7.2f} s  {untuned / second:.2f} of a second run")
    # That run may have stored timings, and the tuned figure must rest on those of --tune.
    for stored in (SCRATCH / name).glob("precompiled/*/*.autotune.json"):
        stored.unlink()
    tuning = precompile("--tune")
    variables = {"CC": "/bin/false", "TRITON_CACHE_AUTOTUNING": 1}
    tuned = statistics.median(first_call("precompiled", **variables)["seconds"] for _ in range(3))
    print(f"  precompiled with --tune {tuned:7.2f} s  {tuned / second:.2f} of a second run")
    print(f"  adding --tune took      {tuning:7.2f} s")


def fastops():
    measure("fastops", build(copy_example("fastops")))


def liger():
    measure("liger")


def gla():
    measure("gla")


if __name__ == "__main__":
    run_parts(fastops, liger, gla)
