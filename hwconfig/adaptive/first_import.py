"""What an open package does when its cache has no answer. This runs in the user's process."""

from __future__ import annotations

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..plan.model import Plan
from ..plan.record import Record
from ..plan.runtime_data import device_data, dispatch_data, plan_devices
from ..probe.hardware.host import Host
from ..probe.packages.distributions import installed_packages
from ..probe.packages.environment import current
from ..project import layout
from ..runtime.adaptive.cache_reader import Sections, read_entry
from ..runtime.debug import debug
from ..settings.resolve import resolve
from ..target import codec
from ..target.model import Target
from ..target.packages import Seen, settle, with_packages
from . import cache_writer
from .modules import with_module_needs
from .replan import lasting_overrides, plan_here


def first_import(
    module: str, package_folder: str, folder: str | None, key: str
) -> tuple[Sections, str]:
    """What holds on this machine, and a warning if there was trouble. `folder` is the cache."""
    if folder is None or not cache_writer.prepare_folder(folder):
        debug(module, "there is no usable cache folder, so this machine is asked each time")
        body, trouble = _ask_the_machine(module, package_folder)
        return Sections(body), trouble
    with cache_writer.one_at_a_time(folder, key):
        sections = read_entry(folder, key)
        if sections:
            debug(module, f"the cache in {folder} answered")
            return sections, ""
        debug(module, f"the cache in {folder} had no entry, so this machine is asked")
        body, trouble = _ask_the_machine(module, package_folder)
        if not trouble:
            try:
                cache_writer.write_entry(folder, key, body)
            except OSError as error:
                debug(module, f"the result could not be cached: {error}")
        return Sections(body), trouble


def _ask_the_machine(module: str, package_folder: str) -> tuple[bytes, str]:
    path = Path(package_folder, layout.RECORD)
    loader: Any = sys.modules[module].__loader__  # it can also read from a zip file
    text = loader.get_data(str(path)).decode()
    record = codec.loads(Record, text, str(path), "Reinstall the package.", strict=False)
    target = _this_machine(record)
    plan = plan_here(record, target)
    trouble = ""
    if plan.target.gpu.present is None and "gpu" in target.probed:
        trouble = f"the GPU constants are None, since {target.gpu.why}"
    return cache_writer.encode(_sections(plan)), trouble


def _this_machine(record: Record) -> Target:
    spec = record.spec
    stated = lasting_overrides(record)
    environ = dict(os.environ)
    environ.pop("_PYTHON_HOST_PLATFORM", None)  # it is left from a build
    with ThreadPoolExecutor(1) as pool:  # the driver is slow to answer, in its child process
        hardware = pool.submit(resolve, stated, Host(environ), spec.gpu, tolerant=True)
        if stated.profile and stated.profile.packages:
            packages = settle(spec.detect, stated.profile.packages, Seen.TOP_LEVEL, stated.packages)
        else:
            environment = current(spec.detect)
            source = "the environment of the first import"
            packages = installed_packages(spec, environment, environ, stated.packages, source)
            packages = with_module_needs(packages, spec, environment, environ)
    return with_packages(hardware.result(), packages)


def _sections(plan: Plan) -> dict[str, Any]:
    constants = dict(plan.constants)
    if "CPU_NAME" not in plan.spec.constants and "cpu" in plan.target.probed:
        constants["WHY"].pop("CPU_NAME", None)
    devices = plan_devices(plan)
    return {
        "constants": constants,
        "dispatch": dispatch_data(plan, devices, is_open=True),
        "devices": device_data(plan, devices),
        "math": {"modules": plan.math.modules if plan.math else None},
    }
