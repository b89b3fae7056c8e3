"""Collects the kernels that a function would launch, with every config of each autotuner.

No config is timed. So if the function passes an autotuner's `best_config` to another kernel, that
kernel is collected only for the first config.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from .gpu import NeedsGpu

_real_compile = triton.compiler.compile


@dataclass(eq=False)
class Variant:
    """One call of triton.compile that is deferred. It stands in for the compiled kernel."""

    source: Any
    target: Any
    options: Any
    observers: list[Callable[[Any], None]]  # each is given the arguments of every launch
    environ: dict[str, str]  # some variables are part of Triton's key, and libraries set them

    function = None
    packed_metadata = None

    def compile(self) -> Any:
        if self.environ != os.environ:
            os.environ.clear()
            os.environ.update(self.environ)
        return _real_compile(self.source, target=self.target, options=self.options)

    def run(self, *args: Any, **kwargs: Any) -> None:
        for observer in self.observers:
            observer(args)

    def launch_metadata(self, *args: Any, **kwargs: Any) -> None:
        pass

    _init_handles = launch_metadata

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return self.run

    def __getattr__(self, name: str) -> Any:
        if name in ("n_regs", "n_spills", "n_max_threads"):
            raise NeedsGpu(f"it reads a loaded kernel's {name}")
        if name in ("asm", "hash", "kernel", "metadata", "metadata_group", "name", "src"):
            return getattr(_real_compile(self.source, self.target, self.options), name)
        raise AttributeError(name)


@dataclass
class Launches:
    variants: list[Variant] = field(default_factory=list)
    #: For each call of an autotuner, the variants that it chooses from.
    choices: list[list[Variant]] = field(default_factory=list)
    stores_timings: bool = False
    observers: list[Callable[[Any], None]] = field(default_factory=list)


def kernel_name(source: Any) -> str:
    """`source` is what triton.compile takes: a function with its signature, or a file of IR."""
    if hasattr(source, "fn"):
        return f"{source.fn.__module__}.{source.name}"
    return str(getattr(source, "path", source))


def collect_launches() -> Launches:
    """Patches Triton, so that a launch is recorded in the result and nothing runs."""
    launches = Launches()

    def defer(src: Any, target: Any = None, options: Any = None, **_: Any) -> Variant:
        if hasattr(src, "hash"):
            src.hash()  # Triton notes the values of a kernel's globals when it first hashes it
        variant = Variant(
            source=src,
            target=target,
            options=options,
            observers=launches.observers,
            environ=dict(os.environ),
        )
        launches.variants.append(variant)
        return variant

    triton.compile = triton.compiler.compile = defer
    _replace_autotuning(launches)
    return launches


class _WouldTime(BaseException):
    """Raised when an autotuner that overrides `run` is about to time a config."""


def _replace_autotuning(launches: Launches) -> None:
    """No timing is ever made up, since an autotuner might store it and choose by it later."""

    def run_every_config(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = list(tuner.configs)
        if len(configs) > 1:
            configs = list(tuner.prune_configs(kwargs))
            if tuner.cache_results and not any(config.pre_hook for config in configs):
                launches.stores_timings = True
        # A subclass may have put a config of its own choice there.
        if isinstance(tuner.cache, dict):
            configs += [config for config in tuner.cache.values() if config not in configs]
        variants = []
        for config in configs:
            if config.pre_hook:
                config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
            variants.append(tuner.fn.run(*args, **kwargs, **config.all_kwargs()))
        launches.choices.append(variants)
        tuner.best_config = configs[0]
        tuner.nargs = None
        return variants[0]

    def refuse_to_time(*args: Any, **kwargs: Any) -> None:
        raise _WouldTime

    def guard_subclass(subclass: Any, /, **kwargs: Any) -> None:
        own_run = subclass.run

        @functools.wraps(own_run)
        def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return own_run(tuner, *args, **kwargs)
            except _WouldTime:
                return run_every_config(tuner, *args, **kwargs)

        subclass.run = run

    Autotuner.run = run_every_config
    Autotuner._bench = refuse_to_time
    Autotuner.do_bench = refuse_to_time
    Autotuner.__init_subclass__ = classmethod(guard_subclass)
