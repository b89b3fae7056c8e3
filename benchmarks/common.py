"""Timing things side by side, and building the examples."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BACKEND = "hwconfig.build_hooks.backend"

_scratch = tempfile.TemporaryDirectory(prefix="hwconfig-benchmark-")
SCRATCH = Path(_scratch.name)

# Installed code has its bytecode compiled, so everything here runs with a warm cache of its own.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONPYCACHEPREFIX"] = str(SCRATCH / "bytecode")
os.environ.pop("TORCH_CUDA_ARCH_LIST", None)
sys.path.insert(0, str(ROOT))


def run(*command, cwd=None, **variables):
    env = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    result = subprocess.run(
        list(map(str, command)), env=env, cwd=cwd, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stdout[-2000:] + result.stderr[-4000:])
    return result.stdout


def python(code, *arguments, **options):
    return run(sys.executable, "-c", code, *arguments, **options)


def run_parts(*parts):
    """Runs those that the command line names, or all."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def medians(rounds, warm=True, **functions):
    """Each function's median seconds. They take turns, so that drift hits all alike."""
    times = {name: [] for name in functions}
    for _ in range(rounds + warm):
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[warm:]) for name, each in times.items()}


def peak_megabytes(*command, **options):
    """The largest resident size of a command, or of any of its children."""
    code = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
    return float(python(code, *command, **options))


def copy_example(name):
    ignore = shutil.ignore_patterns("*.egg-info", "build", "_hw*", "*.so", "_cpu.py", "_cuda.py")
    return shutil.copytree(
        ROOT / "examples" / name, Path(tempfile.mkdtemp(dir=SCRATCH), name), ignore=ignore
    )


def build_command(out, backend=BACKEND):
    return [sys.executable, "-c", f"import {backend} as b; b.build_wheel({str(out)!r})"]


def build(project, prefix=(), checkout=ROOT, **variables):
    """Builds a wheel and gives the folder that it is unpacked in."""
    out = Path(tempfile.mkdtemp(dir=SCRATCH))
    run(*prefix, *build_command(out), cwd=project, PYTHONPATH=checkout, **variables)
    with zipfile.ZipFile(next(out.glob("*.whl"))) as wheel:
        wheel.extractall(out / "site")
    return out / "site"


def startup_share(site, rounds=60, **modules):
    """An empty Python's start-up, and the time that importing each module takes within it.

    The interpreter is that of a new environment, so no .pth file pads the start-up. Each module's
    package is imported beforehand, and is not counted.
    """
    environment = Path(tempfile.mkdtemp(dir=SCRATCH))
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    interpreter, samples = environment / "bin/python", {name: [] for name in modules}
    empty = []
    for _ in range(rounds):
        empty.append(medians(1, empty=lambda: run(interpreter, "-c", "pass"))["empty"])
        for name, module in modules.items():
            code = (
                f"import time, {module.partition('.')[0]}; t = time.perf_counter(); import {module}"
            )
            output = run(
                interpreter, "-c", f"{code}; print(time.perf_counter() - t)", PYTHONPATH=site
            )
            samples[name].append(float(output))
    seconds = {name: statistics.median(each) for name, each in samples.items()}
    return statistics.median(empty), seconds
