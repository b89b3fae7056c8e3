"""What verifying the finished binaries adds to a build of every variant of the example."""

import statistics
import tempfile

from common import BACKEND, ROOT, SCRATCH, copy_example, python

# Assembling is verifying and rendering, so the time spent rendering is taken off.
BUILD = f"""
import sys, time
start, spent = time.perf_counter(), 0.0
import {BACKEND} as backend
from hwconfig import render
from hwconfig.builder import package_build as place

def count(module, name, sign):
    original = getattr(module, name)
    def timed(*arguments, **keywords):
        global spent
        began = time.perf_counter()
        result = original(*arguments, **keywords)
        if assembling:
            spent += sign * (time.perf_counter() - began)
        return result
    setattr(module, name, timed)

def assemble(*arguments, original=place.assemble, **keywords):
    global assembling
    assembling = bool(arguments[1].extensions)  # the first call only drafts the files
    return original(*arguments, **keywords)

assembling, place.assemble = False, assemble
count(place, "assemble", 1)
count(render, "loader", -1)
count(render, "package_files", -1)
backend.build_wheel(sys.argv[1])
print("\\n", spent, time.perf_counter() - start)
"""


def measure():
    settings = {"HWCONFIG_TARGET": "portable", "HWCONFIG_GPU": "none", "PYTHONPATH": ROOT}
    output = python(BUILD, tempfile.mkdtemp(dir=SCRATCH), cwd=copy_example("fastops"), **settings)
    verifying, total = map(float, output.split()[-2:])
    return verifying, total - verifying


measure()  # this compiles the bytecode
verifying, rest = map(statistics.median, zip(*(measure() for _ in range(5)), strict=True))
print(f"verifying: {verifying * 1000:.0f} ms on a build of {rest:.2f} s, or {verifying / rest:.1%}")
