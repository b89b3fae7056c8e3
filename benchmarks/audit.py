"""hwconfig audit beside objdump -d:  python audit.py X86_LIBRARY [CUDA_LIBRARY]"""

import os
import subprocess
import sys

from common import ROOT, medians, peak_megabytes, run

AUDIT = [sys.executable, "-m", "hwconfig", "audit", "--cpu", "graniterapids"]

x86, *cuda = sys.argv[1:]
times = medians(
    7,
    audit=lambda: run(*AUDIT, "--only", "cpu", "--allow", "rtm,xop,fma4", x86, PYTHONPATH=ROOT),
    objdump=lambda: subprocess.run(["objdump", "-d", x86], stdout=subprocess.DEVNULL, check=True),
)
print(
    f"{os.path.getsize(x86) / 1e6:.0f} MB: audit {times['audit']:.2f} s, objdump -d {times['objdump']:.2f} s"
)
print(f"  {times['objdump'] / times['audit']:.1f} times faster")
for library in cuda:
    command = [*AUDIT, "--only", "gpu", "--gpu", "h200", library]
    seconds = medians(5, audit=lambda: run(*command, PYTHONPATH=ROOT))["audit"]  # noqa: B023
    memory = peak_megabytes(*command, PYTHONPATH=ROOT)
    print(f"GPU code of {os.path.getsize(library) / 1e6:.0f} MB: {seconds:.2f} s, {memory:.0f} MB")
