"""The example's speed, its loader's cost, and what building costs."""

import os
import shutil
import statistics
import sysconfig
import tempfile
from pathlib import Path

from common import (
    ROOT,
    SCRATCH,
    build,
    copy_example,
    medians,
    python,
    run,
    run_parts,
    startup_share,
)

SPEED = """
import importlib.util, os, sys, time
modules = []
for path in sys.argv[1:]:
    spec = importlib.util.spec_from_file_location("_cpu", path)
    modules.append(importlib.util.module_from_spec(spec))
    spec.loader.exec_module(modules[-1])
import fastops  # its loader asks for AMX, on behalf of the others too
modules.insert(0, fastops._cpu)
size = 512
a, b, best = os.urandom(size * size), os.urandom(size * size), [9e9] * len(modules)
assert len({bytes(module.matmul(a, b, size, size, size)) for module in modules}) == 1
for _ in range(20):
    for index, module in enumerate(modules):
        for _ in range(10):  # in bursts: the call after another build's finds the hardware cold
            start = time.perf_counter()
            module.matmul(a, b, size, size, size)
            best[index] = min(best[index], time.perf_counter() - start)
print(fastops._cpu.__hwconfig_variant__, *(2 * size**3 / each / 1e9 for each in best))
"""
# For builds without the hook: the same macros, from the compiler's own.
HEADER = """
#define HWCONFIG_CPU_AMX_INT8 __AMX_INT8__
#define HWCONFIG_CPU_AVX512_VNNI __AVX512VNNI__
#define HWCONFIG_CPU_AVX2 __AVX2__
#define HWCONFIG_CPU_ASIMDDP __ARM_FEATURE_DOTPROD
"""


def by_hand(*flags):
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    (folder / "hwconfig.h").write_text(HEADER)
    sources = sorted((ROOT / "examples/fastops/csrc").glob("*.c"))
    usual = [*sysconfig.get_config_var("CFLAGS").split(), f"-I{sysconfig.get_path('include')}"]
    run(
        "gcc", *usual, *flags, "-shared", "-fPIC", f"-I{folder}", *sources, "-o", folder / "_cpu.so"
    )
    return folder / "_cpu.so"


def speed():
    site = build(copy_example("fastops"), HWCONFIG_GPU="none")
    binaries = by_hand("-march=native"), by_hand()
    runs = [python(SPEED, *binaries, PYTHONPATH=site).split() for _ in range(5)]
    ours, native, default = (statistics.median(float(each[n]) for each in runs) for n in (1, 2, 3))
    print(f"int8 product, 512 cubed: {ours:.0f} GOP/s as {runs[0][0]}")
    print(f"  {ours / native:.2f} of -march=native, {ours / default:.1f} times the default flags")


def loader():
    site = build(copy_example("fastops"), HWCONFIG_GPU="none", HWCONFIG_VARIANTS="all")
    (site / "fastops/__init__.py").write_text("")
    loaded = python("import fastops._cpu as m; print(m.__file__)", PYTHONPATH=site).strip()
    shutil.copy(loaded, shutil.copytree(site / "fastops", site / "bare") / "_cpu.so")
    empty, times = startup_share(site, guarded="fastops._cpu", bare="bare._cpu")
    added = times["guarded"] - times["bare"]
    print(
        f"the loader adds {added * 1e3:.2f} ms, {added / empty:.1%} of an empty Python's {empty * 1e3:.1f} ms"
    )


def cores():
    project, available = copy_example("fastops"), sorted(os.sched_getaffinity(0))

    def on(count):
        prefix = ["taskset", "-c", ",".join(map(str, available[:count]))]
        return lambda: build(project, prefix, HWCONFIG_GPU="none", HWCONFIG_VARIANTS="all")

    times = medians(5, one=on(1), two=on(2))
    print(
        f"a wheel with all variants: {times['one']:.2f} s on one core, {times['two']:.2f} s on two"
    )
    print(f"  {times['one'] / times['two']:.2f} times faster")


def cuda():
    # The example's kernel with no torch around it, for one arch and for those of torch's wheels.
    project = copy_example("container")
    for name in ("rmsnorm.cu", "rmsnorm.h"):
        shutil.copy(ROOT / "examples/fastops/csrc" / name, project / "csrc")
    text = (project / "pyproject.toml").read_text()
    (project / "pyproject.toml").write_text(text.replace('.cu"]', '.cu", "csrc/rmsnorm.cu"]'))
    lists, sites = ("h200", "7.5 8.0 8.6 9.0 10.0 12.0+PTX"), {}
    builds = {a: lambda a=a: sites.update({a: build(project, HWCONFIG_GPU=a)}) for a in lists}
    for archs, seconds in medians(3, **builds).items():
        binary = next(sites[archs].glob("saxpy/_cuda.*.so"))
        sections = (line.split() for line in run("size", "-A", binary).splitlines())
        fatbin = next(int(words[1]) for words in sections if words[:1] == [".nv_fatbin"])
        print(f"CUDA for {archs}: {seconds:.1f} s, {binary.stat().st_size // 1000} kB")
        print(f"  of which GPU code: {fatbin // 1000} kB")


run_parts(speed, loader, cores, cuda)
