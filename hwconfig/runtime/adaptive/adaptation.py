"""How an adaptive package's _hwconfig gets the constants for this machine."""

from __future__ import annotations

import os
import sys

from ..debug import debug
from .cache_reader import cache_folder, read_entry, short_hash
from .machine_key import cache_key, process_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def adapt(namespace: dict[str, Any], build: str, names: tuple[str, ...], finds_gpu: bool) -> None:
    """Update `namespace`, the globals of _hwconfig. On failure, the constants stay as built.

    `build` identifies the build, `names` are the modules that it looks for, and `finds_gpu` says
    whether it leaves the GPU to be found.
    """
    module = namespace.get("__name__", "_hwconfig")
    namespace["_ADAPTED"] = {"math": {"modules": None}}
    try:
        package = [build, _folder_of(namespace)]
        environ = process_environment()
        key = cache_key(package, names, environ)
        folder = cache_folder()
        sections = read_entry(folder, key) if folder else None
        if sections:
            debug(module, f"the cache in {folder} answered")
        else:
            carried = _import_beside(namespace, "_hwadaptive.adaptive.first_import")
            sections = carried.first_import(
                module, environ, finds_gpu, folder, key, lambda: cache_key(package, names, environ)
            )
        namespace.update(sections["constants"], _ADAPTED=sections)
        warnings = sections["warnings"]
    except Exception as error:
        why = repr(error) if sys.hexversion >= 0x030A0000 else "that needs Python 3.10"
        warnings = [f"cannot adapt to this machine ({why}), so its facts stay unknown"]
    for warning in warnings:
        _warn(f"{module}: {warning}")


def _folder_of(namespace: dict[str, Any]) -> str:
    path: str = namespace["__file__"]
    return os.path.dirname(os.path.abspath(path))


def _import_beside(namespace: dict[str, Any], module: str) -> Any:
    """Imports a module from the folder of the file whose globals are `namespace`."""
    package = namespace.get("__package__")
    if package not in sys.modules:  # that file was loaded by its path, without its package
        folder = _folder_of(namespace)
        package = f"_hwconfig_{short_hash(os.fsencode(folder))}"
        sys.modules.setdefault(package, type(sys)(package)).__path__ = [folder]
    __import__(f"{package}.{module}")
    return sys.modules[f"{package}.{module}"]


def _warn(message: str) -> None:
    import warnings

    try:
        warnings.warn(message, RuntimeWarning, stacklevel=5)
    except RuntimeWarning:  # as under -W error, which must not stop the import either
        print(f"RuntimeWarning: {message}", file=sys.stderr)


def adapted(namespace: dict[str, Any], section: str, as_built: Any) -> Any:
    """A section of what _hwconfig decided for this machine; `as_built` if it could not."""
    return getattr(_import_beside(namespace, "_hwconfig"), "_ADAPTED", {}).get(section, as_built)
