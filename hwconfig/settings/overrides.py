"""Parsing the settings into Overrides: the facts that the user states about the target."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ..errors import quoted, suggest
from ..target.archs import parse_cuda
from ..target.model import Gpu, Overrides, Package
from ..target.variants import Variant, all_variants
from ..text import plain, squeeze, unquote, words
from .cpu_setting import parse_cpu, split_edits
from .gpu_setting import parse_inherited, with_gpu
from .profiles import merge, read_profile
from .resolve import edited
from .variables import CHECKS, INHERITED, Setting, Settings


def read_overrides(
    settings: Settings, custom: Mapping[str, Variant], host: str, earlier: Overrides | None = None
) -> Overrides:
    """What the settings state. They outrank an earlier build's. `host` is this CPU's arch."""
    stated = earlier or Overrides()
    if setting := settings.get("target"):
        stated = _with_target(stated, setting, settings)
    if setting := settings.get("cpu"):
        stated = _with_cpu(stated, setting, settings, custom, host)
    if setting := settings.get("gpu"):
        stated = with_gpu(stated, setting)
    if stated.gpu or stated.native_gpu or stated.profile:
        stated = replace(stated, inherited=(), ignored_lists=())
    elif earlier is None:
        stated = _with_inherited_lists(stated, settings)
    if setting := settings.get("cuda_driver"):
        version = parse_cuda(plain(setting.value).lower())
        if version is None:
            raise setting.error("it is not a CUDA version or a driver release")
        stated = replace(stated, cuda_driver=version)
    if setting := settings.get("packages"):
        stated = replace(stated, packages={**stated.packages, **_packages(setting)})
    if setting := settings.get("variants"):
        names = _choose(setting, ["all", *all_variants(custom)], "a variant")
        if "all" in names:
            names = ("all",)
        stated = replace(stated, variants=names)
    if setting := settings.get("allow"):
        stated = replace(stated, allow=frozenset(_choose(setting, list(CHECKS), "a check")))
    return stated


def _with_target(earlier: Overrides, setting: Setting, settings: Settings) -> Overrides:
    """A new target replaces all the hardware that an earlier build was told."""
    stated = Overrides(packages=earlier.packages, variants=earlier.variants, allow=earlier.allow)
    stated = replace(stated, constants=earlier.constants)
    if plain(setting.value).lower() == "portable":
        return replace(stated, portable=True)
    names = [setting.value]
    if not settings.find(setting.value):  # a file's name may have a comma in it
        names = re.split("[,\uff0c\u3001]", unquote(setting.value))
    fleet = {}
    for name in names:
        if unquote(name):
            path = settings.path(setting, name)
            fleet[str(path)] = read_profile(path, setting.source)
    if not fleet:
        raise setting.error("it names no profile")
    return replace(stated, profile=merge(fleet, setting.source), fleet=len(fleet) > 1)


def _with_cpu(
    stated: Overrides,
    setting: Setting,
    settings: Settings,
    custom: Mapping[str, Variant],
    host: str,
) -> Overrides:
    base, edits = split_edits(setting, settings)
    if plain(base).lower() == "native":
        return replace(stated, cpu=None, native_cpu=edits, named_variant=None)
    cpu, variant = parse_cpu(base, setting, settings, custom, host)
    if edits:
        cpu, variant = edited(cpu, edits, str(setting)), None
    return replace(stated, cpu=cpu, native_cpu=None, named_variant=variant)


def _with_inherited_lists(stated: Overrides, settings: Settings) -> Overrides:
    """Each vendor's first usable arch list among other tools' variables, read leniently."""
    lists: dict[str, Gpu] = {}
    ignored = []
    for name in INHERITED:
        setting = settings.get(name)
        vendor = "amd" if name == "PYTORCH_ROCM_ARCH" else "nvidia"
        if setting is None or vendor in lists:
            continue
        # These ask the other tool to look for itself, or to leave the archs alone.
        if plain(setting.value).lower() in ("native", "auto", "off"):
            continue
        gpu = parse_inherited(setting, vendor)
        if gpu:
            lists[vendor] = gpu
        else:
            ignored.append(f"{setting} names no arch that hwconfig knows, so it is ignored")
    return replace(stated, inherited=tuple(lists.values()), ignored_lists=tuple(ignored))


def _packages(setting: Setting) -> dict[str, Package]:
    # packaging is slow to import, and an audit needs none of it.
    from packaging.version import InvalidVersion, Version

    from ..runtime.fit.distributions import import_names

    found = {}
    for item in words(re.sub(r"\s*(=+)\s*", r"\1", plain(setting.value))):
        match = re.fullmatch(r"([+-]?)([A-Za-z_][A-Za-z0-9_.-]*)(?:==(.+))?", item)
        if not match or (match[1] == "-" and match[3]):
            raise setting.error(f"{quoted(item)} is not NAME, NAME==VERSION or -NAME")
        package = Package(True)
        if match[1] == "-":
            package = Package(False, why="HWCONFIG_PACKAGES lists it as absent")
        elif match[3]:
            try:
                package = Package(True, str(Version(match[3])))
            except InvalidVersion:
                raise setting.error(f"{quoted(match[3])} is not a version") from None
        for name in import_names(match[2], {}):
            found[name] = package
    return found


def _choose(setting: Setting, known: list[str], what: str) -> tuple[str, ...]:
    by_key = {squeeze(name): name for name in known}
    items = words(setting.value)
    for item in items or [setting.value]:
        if squeeze(item) not in by_key:
            raise setting.error(
                f"{quoted(item)} is not {what}",
                suggest(item, known),
                f"Choose from {', '.join(known)}.",
            )
    return tuple(dict.fromkeys(by_key[squeeze(item)] for item in items))
