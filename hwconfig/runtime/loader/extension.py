"""Loading the best variant of an extension that is safe on this machine.

Each import of an extension reads this code, so it is kept small.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ..debug import debug
from ..schema import LoaderData
from ..versions import torch_fits


class Loadable(LoaderData):
    runtime: str  # the name of the package's _hwruntime, which knows how to rebuild it


def load_extension(
    namespace: dict[str, Any],
    extension: Loadable,
    prepare: Callable[[str, Loadable], None] | None = None,
) -> None:
    """Put the compiled module in the place of the Python one whose globals are `namespace`.

    `prepare` is check_torch, which only the loader of a torch extension carries.
    """
    name = namespace["__name__"]
    folder = os.path.dirname(os.path.abspath(namespace["__file__"]))
    if "__hwconfig_variant__" in namespace:
        _undo_reload(namespace, extension, folder)
        return
    # An import statement takes whatever is left in sys.modules. Someone who runs the module by
    # hand, as LazyLoader does, keeps the object that they made.
    importing = getattr(namespace["__spec__"], "_initializing", False)
    # Meanwhile, other threads must wait on the import lock, and not take the Python module.
    stand_in = sys.modules.pop(name, None)
    try:
        if prepare:
            prepare(name, extension)
        # Importing torch may import its plug-ins, and so this very module.
        module = sys.modules.get(name) or _load_best(name, extension, folder)
    finally:
        if not importing:
            sys.modules.pop(name, None)
            if stand_in is not None:
                sys.modules[name] = stand_in
    namespace["__getattr__"] = module.__getattribute__
    for key, value in vars(module).items():
        if key != "__spec__":
            namespace[key] = value


def find_library(name: str, extension: Loadable, folder: str) -> str:
    """The path of the best variant that is safe here. Nothing of it is loaded."""
    check_torch(name, extension)
    _add_cuda_dll_folders(extension)
    reasons: list[str] = []
    for variant, path in _safe_variants(name, extension, folder, reasons):
        if os.path.exists(path):
            debug(name, f"chose {variant}")
            return path
        _pass_over(name, reasons, _missing(variant, path))
    raise _none_loads(name, extension, reasons)


def load_cpu_check(path: str) -> ModuleType:
    """The small compiled module whose missing() asks the CPU and the OS."""
    from _frozen_importlib import module_from_spec

    if path.endswith(".ctypes.so"):  # its wheel is for any Python
        import ctypes

        try:
            ask = ctypes.CDLL(path).hwconfig_missing
        except OSError as error:
            raise ImportError(error) from None
        ask.restype = ctypes.c_char_p
        module = type(sys)("_hwcpu")
        vars(module)["missing"] = lambda features: ask(features.encode()).decode()
        return module
    spec = _binary_spec("_hwcpu", path)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _binary_spec(name: str, path: str) -> Any:
    # The import system's own modules are already loaded; importlib.util would cost milliseconds.
    from _frozen_importlib import ModuleSpec
    from _frozen_importlib_external import ExtensionFileLoader

    spec = ModuleSpec(name, ExtensionFileLoader(name, path), origin=path)
    spec.has_location = True
    return spec


def check_torch(name: str, extension: Loadable) -> None:
    built_for, accepted = extension["torch"], extension["torch_range"]
    if built_for is None:
        return
    __import__("torch")  # this also loads the libraries that the binary links to
    found = str(sys.modules["torch"].__version__)
    if not torch_fits(built_for, found, accepted, bool(extension["code"])):
        problem = f"{name} was built for torch {accepted or built_for}, and this is torch {found}."
        raise _import_error(name, extension, [problem])


def _add_cuda_dll_folders(extension: Loadable) -> None:
    """On Windows, Python does not look on PATH for the DLLs that a binary needs."""
    if sys.platform != "win32" or not extension["code"]:
        return
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    for entry in sys.path:  # NVIDIA's pip packages
        packages = os.path.join(str(entry), "nvidia")
        if entry and os.path.isdir(packages):
            toolkits += [os.path.join(packages, each) for each in os.listdir(packages)]
    for toolkit in filter(None, toolkits):
        for below in ("bin", "bin/x64", "bin/x86_64"):
            folder = os.path.abspath(os.path.join(toolkit, below))
            if os.path.isdir(folder):
                os.add_dll_directory(folder)


def _load_best(name: str, extension: Loadable, folder: str) -> ModuleType:
    _add_cuda_dll_folders(extension)
    reasons: list[str] = []
    cause = None
    for variant, path in _safe_variants(name, extension, folder, reasons):
        try:
            module = _import_binary(name, path)
        except Exception as error:
            sys.modules.pop(name, None)
            cause = error
            failure = f"{variant} failed to load: {error}"
            _pass_over(name, reasons, failure if os.path.exists(path) else _missing(variant, path))
        else:
            vars(module)["__hwconfig_variant__"] = variant
            debug(name, f"loaded {variant}")
            return module
    raise _none_loads(name, extension, reasons) from cause


def _import_binary(name: str, path: str) -> ModuleType:
    from _frozen_importlib import module_from_spec

    spec = _binary_spec(name, path)
    spec._initializing = True  # makes another thread's import wait until the module is whole
    try:
        module = sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(module)
    finally:
        spec._initializing = False
    return sys.modules.get(name, module)


def _undo_reload(namespace: dict[str, Any], extension: Loadable, folder: str) -> None:
    """Reloading a compiled module changes nothing, but importlib has pointed it at this file."""
    for variant, file, _ in extension["binaries"]:
        if variant == namespace["__hwconfig_variant__"]:
            spec = _binary_spec(namespace["__name__"], os.path.join(folder, file))
            namespace.update(__spec__=spec, __loader__=spec.loader, __file__=spec.origin)
    namespace.pop("__cached__", None)


def _forced_variant(extension: Loadable) -> str:
    if not extension["forced"]:
        return ""
    return os.environ.get("HWCONFIG_FORCE_VARIANT", "").strip("\"' ").lower()


def _safe_variants(
    name: str, extension: Loadable, folder: str, reasons: list[str]
) -> Iterator[tuple[str, str]]:
    """Each variant that this CPU runs, best first, with its path. `reasons` gets the others."""
    forced = _forced_variant(extension)
    if forced:
        debug(name, f"HWCONFIG_FORCE_VARIANT asks for {forced}")
    if forced and forced not in extension["forced"]:
        built = ", ".join(variant for variant, _, _ in extension["binaries"])
        problem = f"{name} has no variant {forced!r} (from HWCONFIG_FORCE_VARIANT); it has {built}."
        raise _import_error(name, extension, [problem])
    cpu = None
    # Asking is slow in a virtual machine, and the best variant's answer mostly covers the others.
    asked, answers = "", []
    for variant, file, features in extension["binaries"]:
        if forced and variant not in extension["forced"][forced].split():
            continue
        missing = ""
        if features:
            if not f"{asked} ".startswith(f"{features} "):
                cpu = cpu or load_cpu_check(os.path.join(folder, extension["cpu_check"]))
                asked, answers = features, cpu.missing(features).split(", ")
            needed = f" {features} "
            missing = ", ".join([each for each in answers if f" {each.split(' ')[0]} " in needed])
        if missing:
            _pass_over(name, reasons, f"{variant} needs what this machine lacks: {missing}")
        else:
            yield variant, os.path.normpath(os.path.join(folder, file))


def _missing(variant: str, path: str) -> str:
    return f"{variant} is missing: there is no {path}"


def _pass_over(name: str, reasons: list[str], reason: str) -> None:
    debug(name, reason)
    reasons.append(reason)


def _none_loads(name: str, extension: Loadable, reasons: list[str]) -> ImportError:
    lines = [f"{name} cannot be loaded on this machine.", *reasons]
    forced = _forced_variant(extension)
    if forced:
        lines[0] = f"{name} cannot load {forced} (from HWCONFIG_FORCE_VARIANT)."
    # The dynamic linker says what is wrong only in words.
    if any("not found (required by" in reason for reason in reasons):
        lines.append(
            "The library that was found first is too old. Upgrade it (a conda environment has its"
            " own libstdc++), or put a newer one first on LD_LIBRARY_PATH."
        )
    elif any("cannot open shared object file" in reason for reason in reasons):
        lines.append("Install the library that is missing, or add its folder to LD_LIBRARY_PATH.")
    elif any("DLL load failed" in reason for reason in reasons):
        lines.append(
            "A DLL may be missing. Set CUDA_PATH for CUDA's, or pass its folder to"
            " os.add_dll_directory(); PATH is not searched."
        )
    return _import_error(name, extension, lines)


def _import_error(name: str, extension: Loadable, lines: list[str]) -> ImportError:
    if getattr(sys, "frozen", False):  # hwconfig's hook tells PyInstaller of the binaries
        remedy = (
            "If a file is missing, install hwconfig beside PyInstaller and bundle the app again."
        )
    else:
        try:
            runtime = __import__(extension["runtime"], fromlist=["rebuild_command"])
            remedy = f"Rebuild it on this machine: {runtime.rebuild_command(extension['project'])}"
        except Exception:  # the package's own import may fail, for want of this very extension
            remedy = f"Rebuild {extension['project']} on this machine."
    return ImportError("\n  ".join([*lines, remedy]), name=name)
