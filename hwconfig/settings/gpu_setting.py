"""Parsing the GPUs named by HWCONFIG_GPU, or by another tool's list such as CUDAARCHS.

In HWCONFIG_GPU, an entry that is not understood is an error. In another tool's list it is dropped
with a note, because that list was not written for hwconfig.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from ..data.gpu import ARCH_LISTS
from ..data.product_families import BRAND_VENDORS
from ..data.vendors import VENDORS
from ..errors import HwconfigError, point_at, quoted, suggest
from ..target import archs
from ..target.model import Device, Gpu, Overrides, vendor_gpu, vendor_of
from ..text import plain
from .products import find_product, is_rival_brand, same_model
from .variables import Setting

_SOURCE = "HWCONFIG_GPU"
_STANDS_ALONE = ("native", "none", *VENDORS)
_LONGEST_NAME = 12  # in words
_FIND_THE_ARCH = (
    "For a product that hwconfig does not know, give its arch, which"
    " `nvidia-smi --query-gpu=compute_cap --format=csv` or `rocminfo` prints."
)


@dataclass(frozen=True)
class _BadEntry:
    word: str
    position: int
    problem: str = ""  # empty for a word that we simply do not know


@dataclass
class _Entries:
    """What a list holds."""

    code: list[str] = field(default_factory=list)
    products: list[Device] = field(default_factory=list)
    bad: list[_BadEntry] = field(default_factory=list)


def with_gpu(stated: Overrides, setting: Setting, source: str = _SOURCE) -> Overrides:
    """`stated`, with the GPU that a value of HWCONFIG_GPU names."""
    if plain(setting.value).lower() == "native":
        return replace(stated, gpu=None, native_gpu=True)
    return replace(stated, gpu=parse_gpu(setting, source), native_gpu=False)


def parse_gpu(setting: Setting, source: str = _SOURCE) -> Gpu:
    """Every entry must be understood. `source` is what the constants will name as their source."""
    text = plain(setting.value)
    if text.lower() == "none":
        return Gpu(False, source=source, why=f"{source} is none")
    if text.lower() in VENDORS:
        return vendor_gpu(text.lower(), source)
    entries = _read_entries(text, bare_has_ptx=False)
    if entries.bad:
        raise _error(setting, text, entries.bad)
    code = entries.code
    if code:
        code = code + [archs.native_code(device.arch) for device in entries.products]
    vendors = {vendor_of(each) for each in code}
    vendors.update(vendor_of(device.arch) for device in entries.products)
    if not vendors:
        raise setting.error("it names no GPU")
    if len(vendors) > 1:
        raise setting.error("it mixes NVIDIA and AMD GPUs", "Build once for each vendor.")
    gpu = _gpu_of(code, entries.products, source)
    modes = re.findall(r"(gfx\w+)(?::sramecc[+-])?:xnack([+-])", text.lower())
    xnack = {arch: (arch, "-") not in modes for arch, _ in modes}
    return replace(gpu, loose=text.lower() in ("all", "all-major"), xnack=xnack)


def parse_inherited(setting: Setting, vendor: str) -> Gpu | None:
    """Another tool's list for `vendor`, without unknown entries; None if no entry is left."""
    entries = _read_entries(plain(setting.value), bare_has_ptx=setting.name == "CUDAARCHS")
    code = entries.code + [archs.native_code(device.arch) for device in entries.products]
    kept = [each for each in code if vendor_of(each) == vendor]
    if not kept and vendor == "nvidia":
        kept = code  # torch for ROCm calls its GPUs "cuda", so people put them in CUDA's list
    if not kept:
        return None
    products = [each for each in entries.products if vendor_of(each.arch) == vendor_of(kept[0])]
    dropped = [entry.word for entry in entries.bad]
    dropped += sorted(set(code) - set(kept))
    notes: tuple[str, ...] = ()
    if dropped:
        notes = (
            f"{quoted(' '.join(dropped))} in {setting.name} is not understood, and is left out",
        )
    return replace(_gpu_of(kept, products, setting.name), loose=True, notes=notes)


def _gpu_of(code: list[str], products: list[Device], source: str) -> Gpu:
    listed: set[str] = set()
    for each in set(code):
        listed.update(archs.archs_of(each))
    listed.difference_update(device.arch for device in products)
    devices = archs.devices_in_order([*products, *map(archs.device_for, listed)])
    gpu = Gpu(True, vendor_of(devices[0].arch), devices, source)
    if code:
        return replace(gpu, code=archs.in_order(code), code_source=source)
    return gpu


def _read_entries(text: str, bare_has_ptx: bool) -> _Entries:
    # The words of a product's name are parted by spaces, as entries may be. "8.6 +PTX" is one word.
    words = list(re.finditer(r"[^\s,;\[\]]+(?:\s{1,9}\+ptx\b)?", text, re.IGNORECASE))
    # Most lists hold only archs, and those need not wait for the table of names.
    has_names = any(not _code_of(word[0], bare_has_ptx) for word in words)
    entries = _Entries()
    numbers = []
    at = 0
    while at < len(words):
        word = words[at]
        product, length = None, 0
        if has_names:
            product, length = _product_at(text, words[at : at + _LONGEST_NAME])
        if product:
            entries.products.append(product)
            at += length
            continue
        at += 1
        if word[0].lower() in BRAND_VENDORS and at < len(words):  # "AMD gfx942"
            if _is_unknown_model(word[0].lower(), text, words[at : at + _LONGEST_NAME]):
                entries.bad.append(_BadEntry(f"{word[0]} {words[at][0]}", word.start()))
                at += 1
            continue
        code = _code_of(word[0], bare_has_ptx)
        if not code:
            entries.bad.append(_BadEntry(word[0], word.start(), _problem(word[0])))
        elif has_names and word[0].isdecimal():
            numbers.append((word, code))
        else:
            entries.code += code
    for word, code in numbers:
        if entries.products and _may_be_count_or_size(text, word, code[0]):
            problem = (
                f"beside a product, {word[0]} may be a count or a size: leave it out, or write"
                f" the arch as {code[0]}"
            )
            entries.bad.append(_BadEntry(word[0], word.start(), problem))
        else:
            entries.code += code
    return entries


def _product_at(text: str, words: list[re.Match[str]]) -> tuple[Device | None, int]:
    """The product with the longest name that the words start with, and how many words that is."""
    for length in range(len(words), 0, -1):
        product = find_product(text[words[0].start() : words[length - 1].end()])
        if product:
            return product, length
    return None, 0


def _is_unknown_model(brand: str, text: str, words: list[re.Match[str]]) -> bool:
    """Whether the words after a brand only look like an entry: `AMD A10`, or `GeForce 940`."""
    product, _ = _product_at(text, words)
    if product:
        return is_rival_brand(brand, product.arch)
    if not re.fullmatch("[0-9]{3}[af]?", words[0][0].lower()):
        return False
    return archs.arch_of(f"sm_{words[0][0].lower()}") not in archs.known_archs()


def _may_be_count_or_size(text: str, number: re.Match[str], code: str) -> bool:
    """`H100 8` is eight cards, and `A100 80` is one with 80 GB."""
    if int(number[0]) < 20 or code not in archs.known_archs():
        return True
    before = text[max(0, number.start() - 9) : number.start()].rstrip()
    return int(number[0]) in (72, 80) and not before.endswith((",", ";"))


def _code_of(word: str, bare_has_ptx: bool) -> list[str] | None:
    try:
        return archs.parse_code("".join(word.split()), bare_has_ptx)
    except ValueError:
        return None


def _problem(word: str) -> str:
    try:
        archs.parse_code("".join(word.split()))
    except ValueError as error:
        return str(error)
    if word.lower() in _STANDS_ALONE:
        return f"{word} cannot be part of a list"
    return ""


def _error(setting: Setting, text: str, bad: list[_BadEntry]) -> HwconfigError:
    first = bad[0]
    spot = point_at(text, first.position)
    if first.problem:
        return setting.error(first.problem, *spot)
    name = first.word
    for entry in bad[1:_LONGEST_NAME]:
        if entry.position == first.position + len(name) + 1 and text[entry.position - 1] == " ":
            name += f" {entry.word}"
    return setting.error(f"{quoted(name)} is not a GPU arch or product", *spot, _hint(name))


def _hint(word: str) -> str:
    """Never suggests a name with other digits: A10 and A100 are of different archs."""
    if re.fullmatch("rtx.?[3-6]000", word.lower()):
        return f"Several cards have that name: write Quadro {word} or {word} Ada, or give its arch."
    if any(character.isdigit() for character in word):
        return suggest(word, same_model(word)) or _FIND_THE_ARCH
    return suggest(word, [*_STANDS_ALONE, *ARCH_LISTS], cutoff=0.75) or _FIND_THE_ARCH
