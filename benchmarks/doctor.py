"""hwconfig doctor on a whole environment:  python doctor.py ENVIRONMENT [DOCTOR'S OPTIONS]"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from common import ROOT, medians

COMMAND = [sys.executable, "-m", "hwconfig", "doctor", "--python", *sys.argv[1:]]
ENVIRON = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), os.getenv("PYTHONPATH", "")])}


def start():
    return subprocess.Popen(COMMAND, env=ENVIRON, stdout=subprocess.DEVNULL)


def kilobytes_of_tree(pid):
    """A process with its children. Each counts its own share of the pages that they share."""
    total = 0
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            if line.startswith("Pss:"):
                total += int(line.split()[1])
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            total += kilobytes_of_tree(child)
    return total


def peak_megabytes():
    process = start()
    peak = 0
    while process.poll() is None:
        peak = max(peak, kilobytes_of_tree(process.pid))
        time.sleep(0.01)
    return peak / 1024


status = start().wait()  # this also brings the files into the page cache
seconds = medians(5, doctor=lambda: start().wait())["doctor"]
print(f"exit status {status}: {seconds:.2f} s, {peak_megabytes():.0f} MB over all its processes")
