"""Importing the modules that an open package carries as text, in one file."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class CarriedModules:
    """`sources` holds each module's text, by its path below `package`."""

    def __init__(self, package: str, sources: dict[str, str]) -> None:
        self._paths = {}
        for path in sources:
            module = path[: -len(".py")].replace("/__init__", "").replace("/", ".")
            self._paths[f"{package}.{module}"] = path
        self._package, self._sources = package, sources

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._paths:
            return None
        from importlib.machinery import ModuleSpec

        origin = f"{self._package}/{self._paths[name]}"  # for tracebacks; there is no such file
        is_package = self._paths[name].endswith("/__init__.py")
        spec = ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self.get_source(module.__name__)
        exec(compile(source, str(module.__file__), "exec"), vars(module))

    def get_source(self, name: str) -> str:
        return self._sources[self._paths[name]]
