"""GPU products, by the names that nvidia-smi, Kubernetes labels and cloud consoles give them."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from functools import cache, lru_cache

from ..data.gpu import AMD_ARCHS
from ..data.product_families import BRAND_VENDORS, BRANDS, DETAILS, FAMILIES, FILLER, GENERATIONS
from ..data.products import PRODUCTS, Product
from ..target.archs import device_for
from ..target.model import Device, vendor_of
from ..text import squeeze

_LONGEST_NAME = 120  # in characters
_TRADE_MARKS = r"\(tm\)|\(r\)|\u00ae|(?<=radeon)tm|(?<=instinct)tm|(?<=rtx)tm"
# What surrounds a name in `nvidia-smi -L`, and in a scheduler's `gpu:a100:4` or `A100:8`.
_WRAPPING = r"^gpu(?: [0-9]+)?:|\(uuid: [^)]*\)$|:[0-9]{1,2}$"


@cache
def products() -> dict[str, Device]:
    """Every name of a product whose sizes we know, with the facts on which its parts agree."""
    parts: dict[str, list[Device]] = {}
    for name, row in PRODUCTS.items():
        for each in (name.lower().replace(" ", "-"), *row.also):
            parts.setdefault(each, []).append(_device(name, row))
    return {name: _shared_by(devices, name) for name, devices in parts.items()}


def _device(name: str, row: Product) -> Device:
    return replace(
        device_for(row.arch),
        name=name,
        sm_count=row.sm_count,
        shared_memory_per_block_optin=row.smem,
        l2_cache_bytes=row.l2,
        memory=row.memory,
    )


def _shared_by(parts: list[Device], name: str) -> Device:
    facts = asdict(parts[0])
    for part in parts[1:]:
        for key, value in asdict(part).items():
            if facts[key] != value:
                facts[key] = None
    # "v100" is a family too, though the table has only one of its parts.
    if squeeze(facts["name"] or "") != squeeze(name):
        facts["name"] = name.upper()
    return Device(**facts)


@cache
def _by_squeezed_name() -> dict[str, Device]:
    return {squeeze(name): device for name, device in products().items()}


def _optional_spaces(pattern: str) -> str:
    return pattern.replace(" ", " ?")


@cache
def _name_pattern() -> re.Pattern[str]:
    models = "|".join(f"(?P<{arch}>{pattern})" for arch, pattern in FAMILIES.items())
    # A detail that starts with a digit needs its space, or `a100` would run into `80gb`.
    return re.compile(
        f"(?:(?:{_optional_spaces(BRANDS)}) ?){{0,5}}(?:{_optional_spaces(models)})"
        f"(?P<details>(?:(?: |(?![0-9]))(?:{_optional_spaces(f'{FILLER}|{DETAILS}')})){{0,8}})"
    )


@lru_cache(maxsize=256)
def find_product(typed: str) -> Device | None:
    """The device that a name stands for. Unless it is a part in our table, it has no sizes."""
    if len(typed) > _LONGEST_NAME:
        return None
    if squeeze(typed) in _by_squeezed_name():
        return _by_squeezed_name()[squeeze(typed)]
    name = re.sub(f"{_TRADE_MARKS}|{_WRAPPING}", "", typed.lower())
    name = re.sub(r"[\s_()/-]+", " ", name).strip()
    device = _match(name) or _match_without_generation(name)
    if device is None or any(is_rival_brand(word, device.arch) for word in name.split()):
        return None
    return device


def is_rival_brand(word: str, arch: str) -> bool:
    return word in BRAND_VENDORS and BRAND_VENDORS[word] != vendor_of(arch)


def _match_without_generation(name: str) -> Device | None:
    for generation, members in GENERATIONS.items():
        rest, count = re.subn(rf"\b{generation}\b", "", name, count=1)
        if count:
            device = _match(" ".join(rest.split()))
            if device and device.arch in members.split():
                return device
    return None


def _match(name: str) -> Device | None:
    match = _name_pattern().fullmatch(name)
    if not match:
        return None
    arch = next(arch for arch in FAMILIES if match[arch])
    details = re.sub(rf"\b(?:{_optional_spaces(FILLER)})\b", "", match["details"])
    part = " ".join((match[arch] + details).split())
    if squeeze(part) in _by_squeezed_name():
        return _by_squeezed_name()[squeeze(part)]
    device = replace(device_for(arch), name=part.upper())
    if arch in AMD_ARCHS:
        return replace(device, shared_memory_per_block_optin=AMD_ARCHS[arch].smem)
    return device


def same_model(typed: str) -> list[str]:
    """The names that a mistyped one may stand for. Another model may be of another arch."""
    model = re.match(r"[a-z]+[0-9]+", squeeze(typed))
    if not model:
        return []
    pattern = re.compile(f"{model[0]}(?![0-9])")
    return [name for name in products() if pattern.match(squeeze(name))]
