"""A GPU as HWCONFIG_GPU or an inherited arch list states it."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from ..data.gpu import ARCH_LISTS
from ..data.products import PRODUCTS
from ..data.vendors import VENDORS
from ..errors import point_at, quoted, suggest
from . import archs
from .model import Device, Gpu, vendor_gpu, vendor_of
from .settings import INHERITED, Setting
from .text import plain, squeeze

_BRANDS = frozenset({"nvidia", "geforce", "tesla", "amd", "instinct"})
_LONGEST_NAME = 5  # in words


@cache
def products() -> dict[str, Device]:
    """Every name for a product, with the facts on which all parts of that name agree."""
    parts: dict[str, list[dict[str, Any]]] = {}
    for name, row in PRODUCTS.items():
        facts = {
            "name": name,
            "arch": row.arch,
            "sm_count": row.sm_count,
            "shared_memory_per_block_optin": row.smem,
            "l2_cache_bytes": row.l2,
        }
        for each in (name.lower().replace(" ", "-"), *row.also):
            parts.setdefault(each, []).append(facts)
    devices = {}
    for name, (first, *others) in parts.items():
        agreed = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
        # "a100" is a family too, though the table has only one of its parts.
        if others or squeeze(first["name"]) != squeeze(name):
            agreed["name"] = name.upper()
        devices[name] = Device(**agreed)
    return devices


def parse_gpu(setting: Setting) -> Gpu:
    text = plain(setting.value)
    inherited = setting.name in INHERITED
    source = setting.name if inherited else "HWCONFIG_GPU"
    if not inherited and text.lower() == "none":
        return Gpu(False, source=source, why="HWCONFIG_GPU is none")
    if not inherited and text.lower() in VENDORS:
        return vendor_gpu(text.lower(), source)

    code, devices = _entries(setting, text)
    listed = {arch for each in code for arch in archs.archs_of(each)} - {
        device.arch for device in devices
    }
    code += [archs.native_code(device.arch) for device in devices if code]
    devices += map(archs.device_for, listed)
    vendors = {vendor_of(device.arch) for device in devices}
    if len(vendors) != 1:
        problem = "it mixes NVIDIA and AMD GPUs" if vendors else "it names no GPU"
        raise setting.error(problem, "Build once for each vendor." if vendors else "")
    return Gpu(
        True,
        vendors.pop(),
        archs.devices_in_order(devices),
        source,
        code=archs.in_order(code),
        code_source=source if code else "",
        loose=inherited or text.lower() in ("all", "all-major"),
    )


def _entries(setting: Setting, text: str) -> tuple[list[str], list[Device]]:
    tokens = list(re.finditer(r"[^\s,;\[\]]+", text))
    by_name = {squeeze(name): device for name, device in products().items()}
    code: list[str] = []
    devices: list[Device] = []
    at = 0
    while at < len(tokens):
        # A product's name may have spaces in it, so the longest run of words wins.
        for count in range(min(_LONGEST_NAME, len(tokens) - at), 0, -1):
            name = squeeze(text[tokens[at].start() : tokens[at + count - 1].end()])
            if name in by_name:
                devices.append(by_name[name])
                at += count
                break
        else:
            token, at = tokens[at], at + 1
            if token[0].lower() == "+ptx" and at > 1:  # "8.6 +PTX"
                code += _code(setting, text, tokens[at - 2][0] + token[0], token.start())
            elif token[0].lower() not in _BRANDS or at == len(tokens):
                code += _code(setting, text, token[0], token.start())
    return code, devices


def _code(setting: Setting, text: str, word: str, position: int) -> list[str]:
    spot = point_at(text, position)
    try:
        code = archs.parse_code(word, bare_has_ptx=setting.name == "CUDAARCHS")
    except ValueError as error:
        raise setting.error(str(error), *spot) from None
    if code is not None:
        return code
    alone = ["native", "none", *VENDORS]
    if word.lower() in alone:
        raise setting.error(f"{word} cannot be part of a list", *spot)
    hint = suggest(word, [*alone, *products(), *ARCH_LISTS])
    raise setting.error(f"{quoted(word)} is not a GPU arch or product", *spot, hint)
