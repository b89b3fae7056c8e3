"""Reading the constants, beside the run-time probes that they replace. What is missing is left out."""

import importlib.util
import statistics

from common import SCRATCH, python, startup_share

import hwconfig

PROBES = {
    "torch has_triton()": ("torch", "from torch.utils._triton import has_triton as f", "f()"),
    "torch has_triton_tma()": (
        "torch",
        "from torch.utils._triton import has_triton_tma as f",
        "f()",
    ),
    "cuda-bindings": (
        "cuda",
        "from cuda.bindings import driver as d",
        "d.cuInit(0); d.cuDeviceGetAttribute(d.CUdevice_attribute(75), 0)",
    ),
    "archspec": ("archspec", "import archspec.cpu", "archspec.cpu.host()"),
    "py-cpuinfo": ("cpuinfo", "import cpuinfo", "cpuinfo.get_cpu_info()"),
}
TIMED = """
from time import perf_counter as now
start = now()
{}
loaded = now()
try:
    {}
except RuntimeError:  # no driver
    print("failed", end=" ")
print(loaded - start, now() - loaded)
"""

hwconfig.configure().write(SCRATCH / "site/demo")
(SCRATCH / "site/demo/__init__.py").write_text("")
empty, times = startup_share(SCRATCH / "site", constants="demo._hwconfig")
print(f"{'':24}{'import':>12}{'call':>12}")
print(
    f"{'_hwconfig':24}{times['constants'] * 1e3:9.2f} ms{'':12}  {times['constants'] / empty:.1%} of an empty Python's {empty * 1e3:.1f} ms"
)
for name, (module, load, call) in PROBES.items():
    if importlib.util.find_spec(module):
        runs = [python(TIMED.format(load, call)).split() for _ in range(4)][1:]
        loading, calling = (
            statistics.median(float(each[n]) for each in runs) * 1e3 for n in (-2, -1)
        )
        print(
            f"{name:24}{loading:9.0f} ms{calling:9.0f} ms  {'(the call failed)' * ('failed' in runs[0])}"
        )
