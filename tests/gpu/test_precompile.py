"""Precompiled with the GPU hidden, then run on a real NVIDIA GPU with no working C compiler."""

import importlib.util
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, build, evaluate, example, run

WORKLOADS = ROOT / "benchmarks/precompile_workloads.py"

pytestmark = pytest.mark.usefixtures("real_gpu")


@pytest.mark.parametrize(
    ("name", "package"), [("gla", "fla"), ("fastops", None), ("liger", "liger_kernel")]
)
def test_every_kernel_is_a_hit_and_the_results_are_a_cold_runs(
    tmp_path, cli, real_machine, name, package
):
    path = [ROOT, *filter(None, [real_machine.get("PYTHONPATH")])]
    if package is None:
        path.append(build(example("fastops", tmp_path / "fastops")).site)
    elif not importlib.util.find_spec(package):
        pytest.skip(f"this interpreter lacks {package}")
    env = {"PYTHONPATH": os.pathsep.join(map(str, path)), "HWCONFIG_DISABLE": "fastops._cuda"}

    def call(label, variables):
        result = run(sys.executable, WORKLOADS, name, f"{label}.pt", env={**env, **variables})
        return json.loads(result.stdout.splitlines()[-1])

    cli("probe", "-o", "gpu.json")
    with ThreadPoolExecutor() as pool:
        cold_run = pool.submit(call, "cold", {"TRITON_CACHE_DIR": tmp_path / "cold"})
        report = run(
            *(sys.executable, "-m", "hwconfig", "precompile", f"{WORKLOADS.stem}:{name}"),
            *("--cache", tmp_path / "cache", "--target", tmp_path / "gpu.json"),
            env={**env, "CUDA_VISIBLE_DEVICES": ""},
            cwd=WORKLOADS.parent,
        )
        print(report.stdout, report.stderr)
        assert not list(tmp_path.glob("cache/*/*.autotune.json"))
        variables = dict(re.findall(r"^  (TRITON_\w+)=(.*)$", report.stdout, re.MULTILINE))
        warm = call("warm", {**variables, "CC": "/bin/false"})
        cold = cold_run.result()
    print(name, "cold", cold, "precompiled", warm)
    assert (warm["hits"], warm["misses"]) == (cold["hits"] + cold["misses"], 0)
    assert warm["hits"] > 0

    setup = """
        import torch
        pairs = [(a.double(), b.double()) for a, b in zip(torch.load(cold), torch.load(warm))]
    """
    setup = (
        f"        cold, warm = {str(tmp_path / 'cold.pt')!r}, {str(tmp_path / 'warm.pt')!r}{setup}"
    )
    errors = evaluate([], "[((a - b).norm() / a.norm()).item() for a, b in pairs]", setup)
    print(name, "relative differences", errors)
    # Each run's autotuner may choose another config, which adds in another order.
    assert max(errors) <= (1e-3 if name == "gla" else 0)
