"""CPU names and tuning, from archspec. A probed CPU's features never come from here."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from ..data.cpu import CPU_ARCHS, cpu_arch
from .model import Cpu


@cache
def _models() -> dict[str, Any]:
    import archspec.cpu

    return {
        name: model
        for name, model in archspec.cpu.TARGETS.items()
        if model.family.name in CPU_ARCHS
    }


def cpu_names() -> dict[str, str]:
    """Every name that HWCONFIG_CPU takes, with its arch."""
    names = {name: model.family.name for name, model in _models().items()}
    for arch in CPU_ARCHS.values():
        names.update(dict.fromkeys([arch.name, *arch.aliases, *arch.names], arch.name))
    return names


def named_cpu(name: str, source: str) -> Cpu:
    arch = cpu_arch(cpu_names()[name])
    model_name, *features = arch.names.get(name, [name])
    model = _models().get(model_name)
    features += [*arch.baseline, *(model.features if model else ())]
    if arch.name == "x86_64" and "sse3" in features:
        features[features.index("sse3")] = "pni"
    is_bare_arch = cpu_arch(name).name == arch.name
    return Cpu(arch.name, arch.closure(features), None if is_bare_arch else name, source)


def nearest_name(arch: str, features: frozenset[str], vendor: str, model: str) -> str | None:
    """The newest model that this CPU can stand in for."""
    family = [each for each in _models().values() if each.family.name == arch and each.ancestors]
    if arch == "x86_64":
        fits = _x86_fits([m for m in family if m.vendor in (vendor, "generic")], features)
    elif arch == "aarch64":
        fits = [m for m in family if model and m.cpu_part == model and m.features <= features]
    else:
        words = re.sub(r"[^a-z0-9]", "", model.lower())
        fits = [m for m in family if m.name.removesuffix("le") in words]
    best = max(fits, key=lambda m: (m.vendor != "generic", len(m.ancestors), m.name), default=None)
    return str(best.name) if best else None


def _x86_fits(models: list[Any], features: frozenset[str]) -> list[Any]:
    seen = features | ({"sse3"} if "pni" in features else set())
    fits = [model for model in models if model.features <= seen]
    makers = {model.name for model in fits if model.vendor != "generic"}
    flagged = {"sse3", *cpu_arch("x86_64").features}

    # Virtual machines hide features that we have no flag for, such as waitpkg. A later model of
    # the same line does without those, if features that we have flags for tell it from the rest.
    def fits_otherwise(model: Any) -> bool:
        own, older = model.features & flagged, model.ancestors
        distinct = own.difference(*(each.features for each in older))
        return bool(distinct and own <= seen and makers & {each.name for each in older})

    return [*fits, *filter(fits_otherwise, models)]


def tuning(name: str | None, compiler: str, version: str) -> str | None:
    """What a compiler calls the model in -mtune, which never turns an instruction on."""
    for arch in CPU_ARCHS.values():
        name = arch.names.get(name or "", [name or ""])[0]
    model = _models().get(name or "")
    if model is None or model.vendor == "generic" or not cpu_arch(model.family.name).features:
        return None
    try:
        flags = model.optimization_flags(compiler, version)
    except ValueError:
        return None
    match = re.search(r"-mtune=([\w.-]+)", flags) or re.search(r"-mcpu=([\w.-]+)", flags)
    return match[1] if match and match[1] != "generic" else None
