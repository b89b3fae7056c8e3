"""What Triton needs at run time: a cache folder, and a C compiler unless that is precompiled."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import TypedDict

from ..process import run


class PythonDescription(TypedDict):
    extension_suffix: str  # such as .cpython-312-x86_64-linux-gnu.so
    include_folder: str  # where Triton looks for Python.h
    triton_folder: str | None
    triton_library_size: int | None  # tells two builds of one version apart


class _OptionalManifestKeys(TypedDict, total=False):
    using_torch_compile: list[str]  # the precompiled functions that do, as MODULE:FUNCTION


class PrecompiledManifest(_OptionalManifestKeys):
    folder: str
    triton_version: str
    python: PythonDescription
    archs: list[str]
    helpers: list[str]  # Triton's compiled C modules, relative to the folder
    archs_without_helpers: list[str]
    # Each list of driver folders that the helpers are stored for. Empty if their key has none.
    libcuda_folders: list[list[str]]
    archs_storing_timings: list[str]  # an autotuner will write its results on the first run


PRECOMPILED_MANIFEST = "hwconfig-precompiled.json"

_PRECOMPILE_AGAIN = "run `hwconfig precompile` again"


def describe_python() -> PythonDescription:
    """The running interpreter, as plain data. Triton is not imported."""
    import importlib.util
    import sysconfig

    # Debian's own scheme names a folder under /usr/local, which Triton passes over too.
    scheme, library = "posix_prefix", "libtriton.so"
    if os.name == "nt":
        scheme, library = "nt", "libtriton.pyd"
    include_folder = sysconfig.get_paths(scheme=scheme)["include"]
    triton_folder = None
    library_size = None
    try:
        spec = importlib.util.find_spec("triton")
        if spec and spec.origin:
            triton_folder = os.path.dirname(os.path.realpath(spec.origin))
            library_size = os.path.getsize(os.path.join(triton_folder, "_C", library))
    except (ImportError, OSError, ValueError):
        pass
    return {
        "extension_suffix": sysconfig.get_config_var("EXT_SUFFIX"),
        "include_folder": include_folder,
        "triton_folder": triton_folder,
        "triton_library_size": library_size,
    }


def triton_faults(
    environ: Mapping[str, str],
    triton_version: str,
    archs: Sequence[str],
    python: PythonDescription | None = None,
) -> list[tuple[str, str]]:
    """What keeps Triton from working here, each as what was found and what to do.

    `archs` are those of the GPUs that it will run on. `python` is what describe_python() gives in
    the interpreter that will run it, if that is not this one.
    """
    python = python or describe_python()
    folder = _triton_cache_folder(environ)
    faults = triton_folder_faults(environ)
    try:
        manifest = read_precompiled_manifest(folder)
    except ValueError as error:
        faults.append((str(error), _PRECOMPILE_AGAIN))
        manifest = None

    def helper_faults() -> list[tuple[str, str]]:
        return c_compiler_faults(environ, python) or _libcuda_faults(environ, archs, python)

    if manifest is not None:
        writable = os.access(folder, os.W_OK)
        mismatches = _precompiled_mismatches(manifest, folder, triton_version, archs, python)
        gaps = _precompiled_helper_gaps(manifest, folder, environ, archs, python)
        if not writable and _any_arch_in(archs, manifest["archs_storing_timings"]):
            found = f"{folder} cannot be written, and an autotuner stores its results there"
            faults.append((found, "make it writable, or precompile with --tune"))
        if mismatches:
            faults += mismatches
        elif not gaps:
            return faults
        elif not writable or helper_faults():
            faults += gaps

    for found, remedy in helper_faults():
        faults.append((found, f"{remedy}, or fill Triton's cache with `hwconfig precompile`"))
    return faults


def torch_compile_warnings(
    environ: Mapping[str, str], python: PythonDescription
) -> list[tuple[str, str]]:
    """Whether torch.compile lacks the compiler that a precompiled cache lets Triton do without.

    This is not among Triton's faults, since the precompiled kernels still run.
    """
    if "1" in (environ.get("TORCHDYNAMO_DISABLE"), environ.get("TORCH_COMPILE_DISABLE")):
        return []
    try:
        manifest = read_precompiled_manifest(_triton_cache_folder(environ))
    except ValueError:
        return []  # triton_faults reports it
    functions = manifest.get("using_torch_compile") if manifest else None
    if not functions:
        return []
    subject = (
        f"torch.compile is used by {', '.join(functions)}, "
        "and Inductor's kernels are not precompiled"
    )
    return [
        (f"{subject}: {found}", f"{remedy}, or set TORCHDYNAMO_DISABLE=1 to run eagerly")
        for found, remedy in c_compiler_faults(environ, python)
    ]


def triton_folder_faults(environ: Mapping[str, str]) -> list[tuple[str, str]]:
    """Those faults that concern only where the cache is. A precompiled one may be read-only."""
    folder = existing = _triton_cache_folder(environ)
    remedy = "set TRITON_CACHE_DIR to a folder that can be written and run from"
    while not os.path.exists(existing):
        if existing == os.path.dirname(existing):  # a drive or a network share
            return [(f"{folder} cannot be written, since there is no {existing}", remedy)]
        existing = os.path.dirname(existing)
    # Triton writes shared objects into its cache, and then loads them from there.
    if hasattr(os, "ST_NOEXEC") and os.statvfs(existing).f_flag & os.ST_NOEXEC:
        return [(f"{folder} is on a noexec mount", remedy)]
    if is_precompiled(environ):
        return []
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK)):
        return [(f"{folder} cannot be written", remedy)]
    return []


def is_precompiled(environ: Mapping[str, str]) -> bool:
    return os.path.exists(os.path.join(_triton_cache_folder(environ), PRECOMPILED_MANIFEST))


def read_precompiled_manifest(folder: str) -> PrecompiledManifest | None:
    """What `hwconfig precompile` left in a folder. Raises ValueError if that is damaged."""
    path = os.path.join(folder, PRECOMPILED_MANIFEST)
    if not os.path.exists(path):
        return None
    shape = {
        "folder": str,
        "triton_version": str,
        "python": dict,
        "archs": list,
        "helpers": list,
        "archs_without_helpers": list,
        "libcuda_folders": list,
        "archs_storing_timings": list,
    }
    try:
        with open(path, encoding="utf-8") as file:
            manifest: PrecompiledManifest = json.load(file)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read ({error})") from None
    for key, kind in shape.items():
        if not isinstance(manifest, dict) or not isinstance(manifest.get(key), kind):
            raise ValueError(f"{path} is damaged: it has no valid {key!r}")
    functions = manifest.get("using_torch_compile", [])
    if not isinstance(functions, list) or not all(isinstance(each, str) for each in functions):
        raise ValueError(f"{path} is damaged: it has no valid 'using_torch_compile'")
    return manifest


def c_compiler_faults(
    environ: Mapping[str, str], python: PythonDescription
) -> list[tuple[str, str]]:
    """What keeps Triton from compiling its C helpers."""
    faults = []
    compiler_fault = _triton_compiler_fault(environ, python["triton_folder"])
    if compiler_fault:
        faults.append(compiler_fault)
    if not os.path.isfile(os.path.join(python["include_folder"], "Python.h")):
        found = f"Triton needs Python.h, which is not in {python['include_folder']}"
        if os.name == "nt":  # the embeddable package leaves them out
            faults.append((found, "use a Python that has its include and libs folders"))
        else:
            faults.append((found, "install Python's headers (python3-dev)"))
    return faults


def libcuda_folders(environ: Mapping[str, str]) -> list[str]:
    """The folders in which Triton finds the CUDA driver, in its order and spelling."""
    if environ.get("TRITON_LIBCUDA_PATH"):
        return [environ["TRITON_LIBCUDA_PATH"]]
    folders = []
    for line in run(["/sbin/ldconfig", "-p"], environ, timeout=30).out.splitlines():
        if "libcuda.so.1" in line:
            folders.append(os.path.dirname(line.split()[-1]))
    if folders:
        return folders
    for folder in environ.get("LD_LIBRARY_PATH", "").split(":"):
        if os.path.exists(os.path.join(folder, "libcuda.so.1")):
            folders.append(folder)
    return folders


def _libcuda_faults(
    environ: Mapping[str, str], archs: Sequence[str], python: PythonDescription
) -> list[tuple[str, str]]:
    """An older Triton links its helpers with -lcuda, and a container may have no libcuda.so."""
    compiler = _triton_compiler(environ)
    is_nvidia = any(arch.startswith("sm_") for arch in archs)
    if os.name == "nt" or not (compiler and is_nvidia and _links_plain_libcuda(python)):
        return []
    folders = libcuda_folders(environ)
    usual = libcuda_folders({**environ, "TRITON_LIBCUDA_PATH": ""})
    drivers = [os.path.join(folder, "libcuda.so.1") for folder in [*folders, *usual]]
    driver = next(filter(os.path.exists, drivers), None)
    if driver is None:  # the machine that has the GPU will bring its own
        return []
    # The linker has folders of its own, and those of LIBRARY_PATH.
    search = [f"-L{folder}" for folder in folders]
    if run([compiler, "-shared", *search, "-lcuda", "-o", os.devnull], environ).code == 0:
        return []
    searched = ", ".join(dict.fromkeys(folders))
    found = f"Triton links with -lcuda, and finds no usable libcuda.so in {searched}"
    return [(found, f"set TRITON_LIBCUDA_PATH to a folder where libcuda.so is a link to {driver}")]


def _links_plain_libcuda(python: PythonDescription) -> bool:
    if not python["triton_folder"]:
        return False
    try:
        with open(os.path.join(python["triton_folder"], "backends/nvidia/driver.py"), "rb") as file:
            return b"libraries = ['cuda']" in file.read()
    except OSError:
        return False


def _triton_cache_folder(environ: Mapping[str, str]) -> str:
    users = environ.get("USERPROFILE" if os.name == "nt" else "HOME")
    home = environ.get("TRITON_HOME") or users or os.path.expanduser("~")
    default = os.path.join(home, ".triton", "cache")
    return os.path.abspath(environ.get("TRITON_CACHE_DIR") or default)


def _triton_compiler(environ: Mapping[str, str]) -> str | None:
    path = environ.get("PATH", os.defpath)
    if "CC" in environ:  # Triton takes the whole value as one program's name
        return shutil.which(environ["CC"], path=path)
    return shutil.which("gcc", path=path) or shutil.which("clang", path=path)


def _triton_compiler_fault(
    environ: Mapping[str, str], triton_folder: str | None
) -> tuple[str, str] | None:
    path = environ.get("PATH", os.defpath)
    compiler = _triton_compiler(environ)
    if "CC" in environ and not compiler:
        found = f"Triton needs a C compiler, and {environ['CC']!r} (from CC) is not a program"
        return found, "set CC to a C compiler"
    if os.name == "nt":  # Triton tells these compilers where the headers are, so none is tried
        own = triton_folder and os.path.isfile(os.path.join(triton_folder, "runtime/tcc/tcc.exe"))
        if compiler or own or shutil.which("cl", path=path):
            return None
        found = "Triton needs a C compiler; it has no tcc.exe, and no cl, gcc or clang is on PATH"
        return found, "install a current triton-windows, which has one"
    if not compiler:
        return "Triton needs a C compiler, and neither gcc nor clang is on PATH", "install gcc"
    # A slim image often has gcc without the C library's headers.
    if run([compiler, "-E", "-x", "c", "-"], environ, text="#include <stdlib.h>\n").code != 0:
        found = f"Triton needs a C compiler, and {compiler} fails on `#include <stdlib.h>`"
        return found, "install gcc and the C library's headers (libc6-dev)"
    return None


def _any_arch_in(archs: Sequence[str], listed: Sequence[str]) -> bool:
    """With no arch known, any that is listed may be the one."""
    if not archs:
        return bool(listed)
    return any(arch in listed for arch in archs)


def _precompiled_mismatches(
    manifest: PrecompiledManifest,
    folder: str,
    triton_version: str,
    archs: Sequence[str],
    python: PythonDescription,
) -> list[tuple[str, str]]:
    """Why Triton would not find what was precompiled."""
    faults = []
    subject = f"Triton's cache {folder} was precompiled"
    # Each kernel's entry lists its files by their absolute paths.
    place = manifest["folder"]
    if not (os.path.exists(place) and os.path.samefile(place, folder)):
        found = f"{subject} at {place}, and is in the wrong place"
        faults.append((found, f"put it at {place}, or {_PRECOMPILE_AGAIN}"))

    built_with = manifest["python"]
    suffix = built_with.get("extension_suffix")
    if suffix != python["extension_suffix"]:
        found = f"{subject} for another Python: {suffix}, and this is {python['extension_suffix']}"
        faults.append((found, _PRECOMPILE_AGAIN))

    version = manifest["triton_version"]
    sizes = {built_with.get("triton_library_size"), python["triton_library_size"]} - {None}
    if version.partition("+")[0] != triton_version.partition("+")[0]:
        found = f"{subject} for another Triton: {version}, and this is {triton_version}"
        faults.append((found, _PRECOMPILE_AGAIN))
    elif len(sizes) > 1 and suffix == python["extension_suffix"]:
        faults.append((f"{subject} for another build of Triton {version}", _PRECOMPILE_AGAIN))

    missing = [arch for arch in archs if arch not in manifest["archs"]]
    if missing:
        found = f"{subject} for another GPU: {', '.join(manifest['archs'])}, not {missing[0]}"
        faults.append((found, f"{_PRECOMPILE_AGAIN}, with --gpu {','.join(missing)}"))
    return faults


def _precompiled_helper_gaps(
    manifest: PrecompiledManifest,
    folder: str,
    environ: Mapping[str, str],
    archs: Sequence[str],
    python: PythonDescription,
) -> list[tuple[str, str]]:
    """Why Triton would compile its C helpers again, although it finds the kernels."""
    subject = f"Triton's cache {folder}"
    if _any_arch_in(archs, manifest["archs_without_helpers"]):
        found = f"{subject} was precompiled without Triton's C helpers"
        return [(found, f"{_PRECOMPILE_AGAIN}, where the HIP runtime is installed")]
    for helper in manifest["helpers"]:
        if not os.path.isfile(os.path.join(folder, helper)):
            return [(f"{subject} has lost {helper}", _PRECOMPILE_AGAIN)]
    if not manifest["libcuda_folders"]:
        return []

    # This Triton's key for its helpers holds its own folder, and the driver's.
    gaps = []
    built_in = manifest["python"].get("triton_folder")
    if python["triton_folder"] not in (None, built_in):
        found = (
            f"{subject} was precompiled with Triton in {built_in}, not {python['triton_folder']}"
        )
        gaps.append((found, f"keep the environment in one place, or {_PRECOMPILE_AGAIN}"))
    driver = libcuda_folders(environ)
    if driver and driver not in manifest["libcuda_folders"]:
        found = f"{subject} was not precompiled for a CUDA driver in {', '.join(driver)}"
        gaps.append((found, f"set TRITON_LIBCUDA_PATH={manifest['libcuda_folders'][0][0]}"))
    return gaps
