"""CPU names and tuning, from archspec. A probed CPU's features never come from here."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.cpu_models import (
    ARM_CRYPTO,
    CHIPS_WITH_CRYPTO,
    MORE_MODELS,
    OMITTED_FEATURES,
    OPTIONAL_CRYPTO,
    OTHER_NAMES,
    CpuModel,
)
from ..target.model import Cpu
from ..text import squeeze

# Words that clouds and QEMU put before a model, as in `AMD Milan` and `EPYC-Rome`.
_MAKERS = "intel|xeon|amd|epyc|aws|nvidia|ampere"


@cache
def _models() -> dict[str, Any]:
    import archspec.cpu

    models = {}
    for name, model in archspec.cpu.TARGETS.items():
        if model.family.name in CPU_ARCHS:
            models[name] = model
    return models


def cpu_names() -> dict[str, str]:
    """The name of every model and arch, with its arch."""
    names = {name: model.family.name for name, model in _models().items()}
    for name, row in MORE_MODELS.items():
        names[name] = names[row.base]
    for arch in CPU_ARCHS.values():
        names.update(dict.fromkeys([arch.name, *arch.aliases], arch.name))
    return names


def find_name(typed: str) -> str | None:
    """Our spelling of a name in `cpu_names()` or `OTHER_NAMES`, however it was typed."""
    wanted = squeeze(typed)
    return _exact_name(wanted) or _exact_name(re.sub(f"^(?:{_MAKERS})+", "", wanted))


def _exact_name(wanted: str) -> str | None:
    for name in (*cpu_names(), *OTHER_NAMES):
        if squeeze(name) == wanted:
            return name
    return None


def named_cpu(known_as: str, source: str) -> Cpu:
    """The CPU for a name that `find_name` gave."""
    name = OTHER_NAMES.get(known_as, known_as)
    arch = cpu_arch(cpu_names()[name])
    row = MORE_MODELS.get(name, CpuModel(base=name))
    features = {*arch.baseline, *row.features.split()}
    if row.base in _models():
        features |= _features_of(_models()[row.base])
    if name.startswith(OPTIONAL_CRYPTO) and known_as not in CHIPS_WITH_CRYPTO:
        features.difference_update(ARM_CRYPTO.split())
    if cpu_arch(name).name == arch.name:  # an arch, and no model
        return Cpu(arch.name, arch.closure(features), source=source)
    return Cpu(arch.name, arch.closure(features), name, source)


def _features_of(model: Any) -> set[str]:
    features = {*model.features, *OMITTED_FEATURES.get(model.name, "").split()}
    for older in model.ancestors:
        # Not from a level of the arch: Apple's M4 descends from armv9.2a, and has no SVE.
        if older.vendor != "generic":
            features.update(OMITTED_FEATURES.get(older.name, "").split())
    if "sse3" in features:
        features.remove("sse3")
        features.add("pni")
    return features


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
    if not fits:
        return None
    best = max(fits, key=lambda m: (m.vendor != "generic", len(m.ancestors), m.name))
    for name, row in MORE_MODELS.items():
        if row.recognised and row.base == best.name and features.issuperset(row.features.split()):
            return name
    return str(best.name)


def _x86_fits(models: list[Any], features: frozenset[str]) -> list[Any]:
    seen = set(features)
    if "pni" in seen:
        seen.add("sse3")
    fits = [model for model in models if model.features <= seen]
    makers_models = {model.name for model in fits if model.vendor != "generic"}
    flagged = {"sse3", *cpu_arch("x86_64").features}
    # Virtual machines hide features that we have no flag for, such as waitpkg. A later model of
    # the same line does without those, if features that we have flags for tell it from the rest.
    for model in models:
        own = model.features & flagged
        distinct = own.difference(*(older.features for older in model.ancestors))
        same_line = any(older.name in makers_models for older in model.ancestors)
        if distinct and same_line and own <= seen:
            fits.append(model)
    return fits


def tuning(name: str | None, compiler: str, version: str) -> str | None:
    """What a compiler calls the model in -mtune, which never turns an instruction on."""
    if name is None:
        return None
    if name in MORE_MODELS:
        name = MORE_MODELS[name].base
    model = _models().get(name)
    if model is None or model.vendor == "generic" or not cpu_arch(model.family.name).features:
        return None
    try:
        flags = model.optimization_flags(compiler, version)
    except ValueError:
        return None
    match = re.search(r"-mtune=([\w.-]+)", flags) or re.search(r"-mcpu=([\w.-]+)", flags)
    if not match or match[1] == "generic":
        return None
    return match[1]
