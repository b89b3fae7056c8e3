"""How an open package's _hwconfig gets the constants for this machine."""

from __future__ import annotations

import os
import sys

from ..debug import debug
from .cache_reader import cache_folder, read_entry, short_hash
from .machine_key import machine_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def adapt(namespace: dict[str, Any], build: str, names: tuple[str, ...]) -> None:
    """Update `namespace`, the globals of _hwconfig. Trouble leaves the open constants unknown.

    `build` identifies the build, and `names` are the modules that it looks for.
    """
    module = namespace.get("__name__", "_hwconfig")
    namespace["_ADAPTED"] = {"math": {"modules": None}}
    try:
        package_folder = os.path.dirname(os.path.abspath(namespace["__file__"]))
        user = os.geteuid() if os.name == "posix" else None
        key = short_hash(ascii([build, package_folder, user, machine_key(names)]).encode())
        folder = cache_folder()
        sections = read_entry(folder, key) if folder else None
        trouble = ""
        if sections:
            debug(module, f"the cache in {folder} answered")
        else:
            name = _beside(namespace["__package__"], "_hwadaptive.adaptive.first_import")
            __import__(name)
            sections, trouble = sys.modules[name].first_import(module, package_folder, folder, key)
        namespace.update(sections["constants"], _ADAPTED=sections)
    except Exception as error:
        why = repr(error) if sys.hexversion >= 0x030A0000 else "that needs Python 3.10"
        trouble = f"cannot adapt to this machine ({why}), so what is open stays unknown"
    if trouble:
        _warn(f"{module}: {trouble}")


def _beside(package: str, module: str) -> str:
    return f"{package}.{module}" if package else module


def _warn(message: str) -> None:
    import warnings

    try:
        warnings.warn(message, RuntimeWarning, stacklevel=5)
    except RuntimeWarning:  # as under -W error, which must not stop the import either
        print(f"RuntimeWarning: {message}", file=sys.stderr)


def adapted(package: str | None, section: str, as_built: Any) -> Any:
    """A section of what _hwconfig decided for this machine; `as_built` if it could not."""
    if package is None:  # the file was run by its path
        return as_built
    name = _beside(package, "_hwconfig")
    __import__(name)
    return getattr(sys.modules[name], "_ADAPTED", {}).get(section, as_built)
