"""Importing an adaptive package, cached and for the first time, beside torch's own probes."""

import importlib.util
import os
import statistics
import tempfile

from common import SCRATCH, build, copy_example, python, startup_share

TIMED = "import time; start = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
PROBES = {
    "torch has_triton()": "from torch.utils._triton import has_triton; has_triton()",
    "torch get_device_capability()": "import torch; torch.cuda.is_available() and torch.cuda.get_device_capability()",
}


def wheel_size(site):
    return next(site.parent.glob("*.whl")).stat().st_size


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
empty, times = startup_share(site, cached="minimal._hwconfig")
print(
    f"cached import: {times['cached'] * 1e3:.2f} ms, {times['cached'] / empty:.1%} of an empty Python's {empty * 1e3:.1f} ms"
)

contenders = {"first import": "import minimal._hwconfig"}
if importlib.util.find_spec("torch"):
    contenders.update(PROBES)
samples = {name: [] for name in contenders}
path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
for _ in range(5):  # the first round writes the bytecode
    for name, code in contenders.items():
        fresh = tempfile.mkdtemp(dir=SCRATCH)
        samples[name].append(
            float(python(TIMED.format(code), PYTHONPATH=path, HWCONFIG_CACHE_DIR=fresh))
        )
seconds = {name: statistics.median(each[1:]) for name, each in samples.items()}
for name, each in seconds.items():
    print(
        f"{name}: {each:.3f} s; the first import takes {seconds['first import'] / each:.2f} of that"
    )
