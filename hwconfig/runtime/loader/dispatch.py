"""Binding each op to the best of its candidates that imports."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..debug import debug
from ..schema import DispatchData, OpChoices
from .rebuild import rebuild_command


class Dispatcher:
    """Makes `namespace`, the globals of _hwdispatch, hold the ops for the whole target."""

    def __init__(self, namespace: dict[str, Any], data: DispatchData) -> None:
        self._name = namespace["__name__"]
        self._package = namespace["__package__"]
        self._data = data
        self._warned: set[str] = set()
        # Each set of ops is a module, made in advance, since torch.compile can trace those.
        self._sets = [type(sys)(self._name) for _ in data["tables"]]
        for ops, table in zip(self._sets, data["tables"]):
            self._offer(vars(ops), table)
        self._offer(namespace, data["tables"][0])
        namespace["for_arch"] = self.for_arch
        if "for_device" not in data["tables"][0]:  # an op may have that name
            namespace["for_device"] = self.for_device

    def for_arch(self, arch: str) -> Any:
        """The ops for one GPU arch, such as "sm_90", which may do better than those for all."""
        if arch not in self._data["archs"]:
            known = ", ".join(key for key in self._data["archs"] if " " not in key) or "no GPU arch"
            raise ValueError(
                f"{self._package} has ops for {known}, and not for {arch!r}."
                f" Run: {rebuild_command(self._data['project'])}"
            )
        return self._sets[self._data["archs"][arch]]

    def for_device(self, device: Any) -> Any:
        """The ops for a torch.device or an ordinal. A CPU device gets those for no GPU."""
        from . import _hwruntime  # type: ignore[attr-defined]

        arch = _hwruntime._key_of(device)
        if arch == "cpu":
            return self._sets[self._data["no_gpu"]]
        if arch is None or not self._data["archs"]:
            return self._sets[0]
        return self.for_arch(arch)

    def _offer(self, namespace: dict[str, Any], table: dict[str, OpChoices]) -> None:
        """An op is bound when it is first looked up, and is a plain attribute from then on."""

        def look_up(op: str) -> Any:
            if op not in table:
                raise AttributeError(f"module {self._name!r} has no attribute {op!r}")
            return namespace.setdefault(op, self._bind(op, table[op]))

        namespace["__getattr__"] = look_up
        namespace["__dir__"] = lambda: list(namespace.get("__all__", table))

    def _bind(self, op: str, choices: OpChoices) -> Any:
        disabled = os.environ.get("HWCONFIG_DISABLE", "").strip("\"'").replace(",", " ").split()
        passed_over = []
        cause = None
        for use, awaited in choices["candidates"]:
            module = use.partition(":")[0]
            if any(_is_within(module, name) for name in disabled):
                passed_over.append(f"{use}: HWCONFIG_DISABLE names it")
            else:
                try:
                    found = _import_candidate(use)
                except Exception as error:
                    cause = error
                    passed_over.append(f"{use}: {type(error).__name__}: {error}")
                    if not _lacks_awaited_package(error, awaited):
                        self._warn_once(use, f"{self._name}.{op} passes over {passed_over[-1]}")
                else:
                    debug(self._name, f"{op} is {use}")
                    return found
            debug(self._name, f"{op} passes over {passed_over[-1]}")
        reasons = [*passed_over, *choices["reasons"]]
        return _unavailable(self._no_implementation(op, reasons), cause, choices["module"])

    def _no_implementation(self, op: str, reasons: list[str]) -> str:
        remedy = "If a package is missing, install it"
        if not self._data["open"]:
            remedy += f", then run: {rebuild_command(self._data['project'])}"
            remedy += f" (or: hwconfig freeze {self._package})"
        return "\n  ".join([f"{op} has no implementation here.", *reasons, remedy])

    def _warn_once(self, use: str, message: str) -> None:
        if use not in self._warned:
            import warnings

            self._warned.add(use)
            warnings.warn(message, RuntimeWarning, stacklevel=4)


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def _import_candidate(use: str) -> Any:
    """What `module:function` names, or `module` alone."""
    module, _, path = use.partition(":")
    __import__(module)
    found = sys.modules[module]
    for name in filter(None, path.split(".")):
        found = getattr(found, name)
    return found


def _lacks_awaited_package(error: Exception, awaited: tuple[str, ...]) -> bool:
    """Whether all that is missing is a package that might or might not have been installed."""
    if not isinstance(error, ModuleNotFoundError) or error.name is None:
        return False
    return any(_is_within(name, error.name) for name in awaited)


def _unavailable(message: str, cause: Exception | None, is_module: bool) -> Any:
    """Stands in for an op with no candidate. It can be imported, and raises when it is used."""

    def function(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(message) from cause

    def look_up(name: str) -> Any:
        if name.startswith("_"):  # tools such as inspect ask for these, and expect no other error
            raise AttributeError(name)
        raise NotImplementedError(message) from cause

    if not is_module:
        return function
    module = type(sys)("unavailable")
    vars(module)["__getattr__"] = look_up
    return module
