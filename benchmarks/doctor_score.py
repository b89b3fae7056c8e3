"""Scores hwconfig doctor against what happens when packages are really imported and called.

It needs Python 3.11 on x86-64 Linux, qemu-x86_64, strip, and py-rattler for the conda cases. Each
case in doctor_cases.py makes an environment. If all of its packages work, they are tried again
under `qemu-x86_64 -cpu Nehalem`, and compared with `doctor --cpu nehalem`.

A false failure is a failing row for a package that worked, or in an environment that worked. A
false pass is a broken environment in which doctor fails nothing, or only packages that worked.
`unknown` counts as a pass. A case that lacks a system library is broken only where that is absent.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import venv
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from common import ROOT, SCRATCH, run
from doctor_cases import CASES, CHANGED, KINDS, PACKAGES, SMALL
from packaging.utils import canonicalize_name

PYTHON = "{}.{}".format(*sys.version_info)
SITE = f"lib/python{PYTHON}/site-packages"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
TIMEOUT = 900  # torch takes minutes to import under qemu
# For each CPU: what runs Python on it, and what tells doctor about it.
CPUS = {
    "native": ([], []),
    "nehalem": (["qemu-x86_64", "-cpu", "Nehalem"], ["--cpu", "nehalem"]),
}
MODES = {"doctor": [], "doctor --run": ["--run"]}
making = threading.Lock()  # environments share the cache


def name_of(requirement):
    return requirement.partition("=")[0]


def pinned(requirement):
    return requirement if "=" in requirement else f"{requirement}=={PACKAGES[requirement].version}"


def with_dependencies(requirements):
    """Pins by name. One that is asked for outranks a dependency's."""
    pins = {}
    for name in map(name_of, requirements):
        if name in PACKAGES:
            pins |= with_dependencies(PACKAGES[name].needs.split())
    return pins | {name_of(each): pinned(each) for each in requirements}


def link(source, destination):
    Path(destination).unlink(missing_ok=True)
    try:
        os.link(source, destination)
    except OSError:  # another file system
        shutil.copy2(source, destination)


def replace(path, content):
    path.unlink()  # it is a hard link into the cache
    path.write_bytes(content)


def cached(cache, install, *arguments):
    """A prefix in the cache, which is installed on first use."""
    prefix = cache / "".join(arguments)
    if not prefix.exists():
        partial = cache / f"{prefix.name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        install(partial, *arguments)
        partial.rename(prefix)
    return prefix


def install_wheel(prefix, pin, *options):
    # pip takes another platform's wheel only with --target.
    place = ["--target", prefix / SITE] if options else ["--prefix", prefix]
    only_this = ["--no-deps", "--ignore-installed", "--only-binary=:all:"]
    run(*PIP, "install", *only_this, *place, *options, pin)


def install_conda(prefix, *specs):
    import rattler  # only the conda cases need it

    async def install():
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=prefix.parent / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=prefix.parent / "packages", show_progress=False
        )

    asyncio.run(install())


class Environment:
    """A case's folder. The public methods are the steps that the table of cases uses."""

    def __init__(self, steps, cache):
        self.cache = cache
        self.prefix = Path(tempfile.mkdtemp(dir=SCRATCH))
        self.site = self.prefix / SITE
        self.python = self.prefix / "bin/python"
        self.variables = {}
        self.packages = set()  # those that the user asked for
        if not steps.startswith("conda "):
            venv.create(self.prefix, symlinks=True)
        for step in steps.split(";"):
            method, *arguments = step.split()
            getattr(self, method)(*arguments)

    def pip(self, *requirements):
        """Installs over whatever is there, without checking that the versions agree."""
        for pin in with_dependencies(requirements).values():
            self._add(self._wheel(pin))
        self.packages.update(map(name_of, requirements))

    def foreign(self, name, option):
        """Installs a package's wheel for another platform, as a copy from there would."""
        for each, pin in with_dependencies([name]).items():
            self._add(self._wheel(pin, option) if each == name else self._wheel(pin))
        self.packages.add(name)

    def uninstall(self, name):
        run(*PIP, "--python", self.python, "uninstall", "--yes", name)
        self.packages.discard(name)

    def egg(self):
        """Lays the only distribution out as easy_install does."""
        (info,) = self.site.glob("*.dist-info")
        contents = list(self.site.iterdir())
        egg = self.site / f"{info.stem}-py{PYTHON}-linux-x86_64.egg"
        egg.mkdir()
        for path in contents:
            path.rename(egg / ("EGG-INFO" if path == info else path.name))
        (egg / "EGG-INFO/METADATA").rename(egg / "EGG-INFO/PKG-INFO")
        (egg / "EGG-INFO/RECORD").unlink()
        (self.site / "easy-install.pth").write_text(f"./{egg.name}\n")

    def conda(self, *specs):
        self._add(self._conda(f"python={PYTHON}", *specs))
        self.packages.update(PACKAGES.keys() & map(name_of, specs))

    def conda_remove(self, name):
        """As `conda remove --force`, which leaves what depends on the package."""
        (record,) = self.prefix.glob(f"conda-meta/{name}-[0-9]*.json")
        for file in json.loads(record.read_text())["files"]:
            (self.prefix / file).unlink()
        record.unlink()

    def library_path(self, spec, library):
        """Puts a conda package's library on LD_LIBRARY_PATH."""
        folder = self.prefix / "libraries"
        folder.mkdir()
        shutil.copy(self._conda(spec) / "lib" / library, folder)
        self.variables["LD_LIBRARY_PATH"] = str(folder)

    def conda_library(self, spec, library):
        """Replaces a library of the prefix with that of another conda package."""
        content = (self._conda(spec) / "lib" / library).read_bytes()
        replace((self.prefix / "lib" / library).resolve(strict=True), content)

    def python_path(self, pin):
        self.variables["PYTHONPATH"] = str(self._wheel(pin) / SITE)

    def delete(self, pattern):
        for path in self._matches(pattern):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def truncate(self, pattern):
        for path in self._matches(pattern):
            replace(path, path.read_bytes()[: path.stat().st_size // 2])

    def lfs_pointer(self, pattern):
        for path in self._matches(pattern):
            replace(path, f"oid sha256:{'0' * 64}\nsize {path.stat().st_size}\n".encode())

    def strip(self, pattern):
        for path in self._matches(pattern):
            replace(path, path.read_bytes())
            run("strip", path)

    def _matches(self, pattern):
        return list(self.site.glob(pattern)) or sys.exit(f"No file matches {pattern}.")

    def _add(self, folder):
        shutil.copytree(folder, self.prefix, symlinks=True, copy_function=link, dirs_exist_ok=True)

    def _wheel(self, pin, *options):
        return cached(self.cache / f"python{PYTHON}", install_wheel, pin, *options)

    def _conda(self, *specs):
        return cached(self.cache / "conda-forge", install_conda, *specs)


class Failure(NamedTuple):
    stage: str  # "import" or "call"
    error: str


class Trial(NamedTuple):
    """One environment on one CPU."""

    case: str
    cpu: str
    truth: dict  # for each package, its Failure or None
    rows: dict  # for each mode, doctor's rows

    @property
    def failures(self):
        return {name: failure for name, failure in self.truth.items() if failure}

    def failed_rows(self, mode):
        return [row for row in self.rows[mode] if row["verdict"] == "fails"]

    def false_failures(self, mode):
        """In a broken environment, doctor may blame any package that was not seen to work."""
        working = {"hwconfig", *self.truth} - self.failures.keys()
        return [
            row
            for row in self.failed_rows(mode)
            if not self.failures or canonicalize_name(row["name"]) in working
        ]

    def is_false_pass(self, mode):
        return bool(self.failures) and self.failed_rows(mode) == self.false_failures(mode)


def execute(command, variables, cwd):
    # OPENBLAS_CORETYPE would make NumPy use this machine's kernels on the emulated CPU.
    dropped = ("PYTHONPATH", "OPENBLAS_CORETYPE")
    env = {name: value for name, value in os.environ.items() if name not in dropped} | variables
    return subprocess.run(
        command, env=env, cwd=cwd, capture_output=True, text=True, errors="replace", timeout=TIMEOUT
    )


def try_package(environment, name, emulator):
    package = PACKAGES[name]
    code = f"{package.imports}\nprint('imported', flush=True)\n{package.call}"
    command = [*emulator, environment.python, "-c", code]
    result = execute(command, environment.variables, environment.prefix)
    if result.returncode == 0:
        return None
    stage = "call" if "imported" in result.stdout.splitlines() else "import"
    if result.returncode < 0:
        return Failure(stage, signal.Signals(-result.returncode).name)
    lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
    error = next(
        (line for line in reversed(lines) if re.search("(Error|Exception|NotFound): .", line)),
        lines[-1],
    )
    return Failure(stage, error.replace(f"{environment.site}/", ""))


def doctor(checkout, *options, variables=None):
    # The checkout is found as the working folder, so that no path leaks into the environment.
    command = [sys.executable, "-m", "hwconfig", "doctor", *options]
    return execute(command, variables or {}, checkout)


def doctor_rows(checkout, environment, options):
    options = ["--json", "--python", environment.prefix, *options]
    result = doctor(checkout, *options, variables=environment.variables)
    if not result.stdout:  # a crash, which counts as a false failure
        return [{"name": "hwconfig", "verdict": "fails", "reason": result.stderr[-500:]}]
    return json.loads(result.stdout)["packages"]


def try_case(case, cache, checkout, modes):
    with making:
        environment = Environment(CASES[case], cache)
    trials = []
    for cpu, (emulator, target) in CPUS.items():
        names = sorted(environment.packages)
        truth = {name: try_package(environment, name, emulator) for name in names}
        rows = {mode: doctor_rows(checkout, environment, target + MODES[mode]) for mode in modes}
        trials.append(Trial(case, cpu, truth, rows))
        if trials[-1].failures:  # an older CPU would only count the same breakage twice
            break
    shutil.rmtree(environment.prefix)
    return trials


def describe(trial):
    failures = [f"{name}: {each.stage}: {each.error}" for name, each in trial.failures.items()]
    return f"{trial.case} ({trial.cpu}): {'; '.join(failures) or 'works'}"


def print_score(mode, trials):
    print(f"\n{mode}")
    for trial in trials:
        for row in trial.false_failures(mode):
            print(f"  false failure: {trial.case} ({trial.cpu}): {row['name']}: {row['reason']}")
    for trial in trials:
        if trial.is_false_pass(mode):
            print(f"  false pass: {describe(trial)}")
            for row in trial.rows[mode]:
                if row["verdict"] == "unknown":
                    print(f"    {row['name']} is unknown: {row['reason']}")
    for cpu in CPUS:
        tried = [each for each in trials if each.cpu == cpu]
        broken = [each for each in tried if each.failures]
        missed = [each for each in broken if each.is_false_pass(mode)]
        at_import = sum(any(f.stage == "import" for f in each.failures.values()) for each in missed)
        wrong = sum(bool(each.false_failures(mode)) for each in tried)
        print(
            f"  {cpu}: {len(tried)} environments, {len(broken)} broken; false failures: {wrong}; "
            f"false passes: {len(missed)}, of which an import reveals {at_import}"
        )


def main():
    groups = {name: [name] for name in CASES} | KINDS | {"small": SMALL}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, kinds of case, or `small` (default: all)")
    parser.add_argument("--checkout", type=Path, default=ROOT, help="the hwconfig to score")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/doctor-score")
    parser.add_argument("--fetch", action="store_true", help="only fill the cache")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases to try at once")
    options = parser.parse_args()
    if unknown := set(options.names) - groups.keys():
        parser.error(f"there is no case {min(unknown)}. Choose from {', '.join(groups)}.")
    if not (options.checkout / "hwconfig/__main__.py").exists():
        parser.error(f"{options.checkout} is not a checkout of hwconfig.")
    cases = list(dict.fromkeys(case for name in options.names or CASES for case in groups[name]))
    cache = options.cache.resolve()
    del os.environ["PYTHONPYCACHEPREFIX"]  # each wheel's bytecode is kept with it in the cache

    if options.fetch:
        for case in cases:
            shutil.rmtree(Environment(CASES[case], cache).prefix)
        return

    start = time.perf_counter()
    modes = [
        mode
        for mode, flags in MODES.items()
        if all(flag in doctor(options.checkout, "--help").stdout for flag in flags)
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(try_case, case, cache, options.checkout, modes) for case in cases]
        for job in as_completed(jobs):
            print(*map(describe, job.result()), sep="\n", flush=True)
    trials = [trial for job in jobs for trial in job.result()]
    for mode in MODES:
        if mode in modes:
            print_score(mode, trials)
        else:
            print(f"\n{mode} was not scored: this checkout does not have that option.")

    packages = {name for each in trials for name in each.truth}
    broken = {each.case for each in trials if each.failures}
    kinds = [kind for kind, members in CHANGED.items() if broken & members.keys()]
    seconds = time.perf_counter() - start
    print(f"\n{len(packages)} packages, {len(kinds)} kinds of breakage, {seconds:.0f} s")


if __name__ == "__main__":
    main()
