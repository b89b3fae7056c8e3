"""CPU variants. An arch's "ladder" is its variants in order, including the author's own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..data.cpu import CPU_ARCHS, cpu_arch

BASELINE = "baseline"


@dataclass(frozen=True)
class Variant:
    """As an author declares it; in a ladder, `features` and `defines` are cumulative."""

    extends: str | None = None
    features: frozenset[str] = frozenset()
    defines: tuple[str, ...] = ()


def ladder(arch: str, custom: Mapping[str, Variant]) -> dict[str, Variant]:
    """An arch's variants, best first. Each holds every feature that its flags turn on."""
    table = cpu_arch(arch)
    found = {BASELINE: Variant()}
    order = [BASELINE]
    for name, added in table.ladder.items():
        found[name] = Variant(order[0], table.closure([*found[order[0]].features, *added]))
        order.insert(0, name)
    for name, own in custom.items():
        if own.extends in found and own.features <= table.features.keys():
            below = found[own.extends]
            features = table.closure(below.features | own.features)
            found[name] = Variant(own.extends, features, below.defines + own.defines)
            order.insert(order.index(own.extends), name)
    return {name: found[name] for name in order}


def best(variants: Mapping[str, Variant], features: Iterable[str]) -> str | None:
    have = frozenset(features)
    for name, variant in variants.items():
        if variant.features <= have:
            return name
    return None


def all_variants(custom: Mapping[str, Variant]) -> list[str]:
    """The names of the variants of every arch."""
    names: list[str] = []
    for arch in CPU_ARCHS:
        names += ladder(arch, custom)
    return list(dict.fromkeys(names))
