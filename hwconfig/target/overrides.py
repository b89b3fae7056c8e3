"""From the overrides' text to the facts that they state."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ..errors import quoted, suggest
from .cpu import parse_cpu, split_edits
from .cpu_edits import edited
from .driver import parse_cuda
from .gpu import parse_gpu
from .model import Gpu, Overrides, Package
from .profile import merge, read_profile
from .settings import CHECKS, INHERITED, Setting, Settings
from .text import plain, squeeze, unquote, words
from .variants import Variant, all_variants


def read_overrides(
    settings: Settings, custom: Mapping[str, Variant], host: str, earlier: Overrides | None = None
) -> Overrides:
    """What the settings state, over what an earlier build was told. `host` is this CPU's arch."""
    stated = earlier or Overrides()
    if setting := settings.get("target"):
        stated = _target(setting, settings, stated)
    if setting := settings.get("cpu"):
        base, edits = split_edits(setting, settings)
        if plain(base).lower() == "native":
            stated = replace(stated, cpu=None, native_cpu=edits, named_variant=None)
        else:
            cpu, variant = parse_cpu(base, setting, settings, custom, host)
            cpu, variant = edited(cpu, edits, str(setting)), None if edits else variant
            stated = replace(stated, cpu=cpu, native_cpu=None, named_variant=variant)
    if setting := settings.get("gpu"):
        native = plain(setting.value).lower() == "native"
        stated = replace(stated, gpu=None if native else parse_gpu(setting), native_gpu=native)
    if stated.gpu or stated.native_gpu or stated.profile:
        stated = replace(stated, inherited=())
    elif earlier is None:
        stated = replace(stated, inherited=_inherited(settings))
    if setting := settings.get("cuda_driver"):
        version = parse_cuda(plain(setting.value).lower())
        if version is None:
            raise setting.error("it is not a CUDA version or a driver release")
        stated = replace(stated, cuda_driver=version)
    if setting := settings.get("packages"):
        stated = replace(stated, packages={**stated.packages, **_packages(setting)})
    if setting := settings.get("variants"):
        names = _choose(setting, ["all", *all_variants(custom)], "a variant")
        stated = replace(stated, variants=("all",) if "all" in names else names)
    if setting := settings.get("allow"):
        stated = replace(stated, allow=frozenset(_choose(setting, list(CHECKS), "a check")))
    return stated


def _target(setting: Setting, settings: Settings, earlier: Overrides) -> Overrides:
    """A new target replaces all the hardware that an earlier build was told."""
    stated = Overrides(packages=earlier.packages, variants=earlier.variants, allow=earlier.allow)
    if plain(setting.value).lower() == "portable":
        return replace(stated, portable=True)
    whole = settings.find(setting.value)
    names = [setting.value] if whole else re.split("[,\uff0c\u3001]", unquote(setting.value))
    paths = [settings.path(setting, name) for name in names if unquote(name)]
    if not paths:
        raise setting.error("it names no profile")
    fleet = {str(path): read_profile(path, setting.source) for path in paths}
    return replace(stated, profile=merge(fleet, setting.source), fleet=len(fleet) > 1)


def _inherited(settings: Settings) -> tuple[Gpu, ...]:
    """The first list that is set for NVIDIA, and the one for AMD."""
    lists: dict[bool, Gpu] = {}
    for name in INHERITED:
        setting, is_amd = settings.get(name), "ROCM" in name
        # These ask the other tool to look for itself, or to leave the archs alone.
        if (
            setting
            and is_amd not in lists
            and plain(setting.value).lower() not in ("native", "off")
        ):
            lists[is_amd] = parse_gpu(setting)
    return tuple(lists.values())


def _packages(setting: Setting) -> dict[str, Package]:
    # packaging is slow to import, and an audit needs none of it.
    from packaging.version import InvalidVersion, Version

    from .packages import import_names

    found = {}
    for item in words(re.sub(r"\s*(=+)\s*", r"\1", plain(setting.value))):
        match = re.fullmatch(r"([+-]?)([A-Za-z_][A-Za-z0-9_.-]*)(?:==(.+))?", item)
        if not match or (match[1] == "-" and match[3]):
            raise setting.error(f"{quoted(item)} is not NAME, NAME==VERSION or -NAME")
        try:
            version = str(Version(match[3])) if match[3] else None
        except InvalidVersion:
            raise setting.error(f"{quoted(match[3])} is not a version") from None
        absent = Package(False, why="HWCONFIG_PACKAGES lists it as absent")
        for name in import_names(match[2], {}):
            found[name] = absent if match[1] == "-" else Package(True, version)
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
