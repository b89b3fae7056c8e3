"""Importing an adaptive package, cached and for the first time, beside other ways to ask.

The package is timed alone, and with this interpreter's packages on its path, since it also reads
torch and Triton if they are there. With Triton, it is also timed with ten has. terms and two probes.
"""

import importlib.util
import os
import statistics
import sys
import tempfile
from pathlib import Path

from common import SCRATCH, build, copy_example, run, startup_share

TIMED = "import time; start = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
CU_INIT = "import ctypes\ntry: ctypes.CDLL('libcuda.so.1').cuInit(0)\nexcept OSError: pass"
BARE = "a bare child that calls cuInit"
PROBES = {
    "torch has_triton()": "from torch.utils._triton import has_triton; has_triton()",
    "torch get_device_capability()": "import torch; torch.cuda.is_available() and torch.cuda.get_device_capability()",
}
ATTRIBUTES = "gather join split sort flip histogram cumsum dot_scaled make_tensor_descriptor absent"
OWN_PROBES = """
import ctypes.util, shutil
def cudnn(): return ctypes.util.find_library("cudnn")
def nvcc(): return shutil.which("nvcc")
"""


def with_questions(project):
    rows = [f'HAS_{name.upper()} = "has.triton.language.{name}"' for name in ATTRIBUTES.split()]
    rows += [
        f'{name.upper()} = {{ probe = "minimal._probes:{name}" }}' for name in ("cudnn", "nvcc")
    ]
    (project / "minimal/_probes.py").write_text(OWN_PROBES)
    heading, options = "[tool.hwconfig.constants]", project / "pyproject.toml"
    options.write_text(options.read_text().replace(heading, "\n".join([heading, *rows])))
    return build(project, HWCONFIG_TARGET="portable")


def wheel_size(site):
    return next(site.parent.glob("*.whl")).stat().st_size


def first_import(path, others):
    child = f"os.spawnv(os.P_WAIT, sys.executable, [sys.executable, '-I', '-S', '-c', {CU_INIT!r}])"
    contenders = {"first import": "import minimal._hwconfig", BARE: f"import os, sys; {child}"}
    samples = {name: [] for name in {**contenders, **others}}
    for turn in range(10):  # the first round writes the bytecode
        for name, code in {**contenders, **(others if turn < 4 else {})}.items():
            fresh = tempfile.mkdtemp(dir=SCRATCH)
            command = [sys.executable, "-S", "-c", f"import os\n{TIMED.format(code)}"]
            output = run(*command, PYTHONPATH=path, HWCONFIG_CACHE_DIR=fresh)
            samples[name].append(float(output))
    return {name: statistics.median(each[1:]) for name, each in samples.items()}


project = copy_example("minimal")
(project / "minimal/__init__.py").write_text("")
plain = build(project, HWCONFIG_TARGET="portable")
options = project / "pyproject.toml"
options.write_text(
    options.read_text().replace("[tool.hwconfig]", "[tool.hwconfig]\nadaptive = true")
)
site = build(project, HWCONFIG_TARGET="portable")
print(f"the wheel grows by {(wheel_size(site) - wheel_size(plain)) / 1e3:.0f} kB")

os.environ["HWCONFIG_CACHE_DIR"] = str(SCRATCH / "cache")
specs = filter(None, map(importlib.util.find_spec, ["torch", "triton"]))
folders = dict.fromkeys(str(Path(spec.origin).parents[1]) for spec in specs)
settings = {"alone": (str(site), {})}
if folders:
    probes = PROBES if importlib.util.find_spec("torch") else {}
    settings["with torch or Triton"] = (os.pathsep.join([str(site), *folders]), probes)
if importlib.util.find_spec("triton"):
    path = os.pathsep.join([str(with_questions(project)), *folders])
    settings["with those, ten has. terms and two probes"] = (path, {})
for setting, (path, probes) in settings.items():
    print(setting)
    empty, times = startup_share(path, cached="minimal._hwconfig")
    print(
        f"  cached import: {times['cached'] * 1e3:.2f} ms, {times['cached'] / empty:.1%} of an empty Python's {empty * 1e3:.1f} ms"
    )
    seconds = first_import(path, probes)
    first = seconds.pop("first import")
    print(f"  first import: {first:.3f} s, {first - seconds[BARE]:.3f} s more than {BARE}")
    for name, each in seconds.items():
        print(f"  {name}: {each:.3f} s; the first import takes {first / each:.2f} of that")
