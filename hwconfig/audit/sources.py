"""The binaries in a wheel, a folder or a single file."""

from __future__ import annotations

import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, cast

from ..errors import HwconfigError
from ..project import layout
from ..target.text import MAX_FILE_BYTES, read_text
from .elf import MAGIC

if TYPE_CHECKING:
    from ..plan.model import Binary

MAX_MEMBER_BYTES = 16 * 2**30
MAX_RATIO = 500  # real libraries deflate by less than 50 to 1

# What zipfile raises for a damaged archive.
ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError),
    *(OSError, OverflowError, RuntimeError, ValueError),
)
_BINARY = re.compile(r"\.(so(\.\d+)*|dll|pyd|dylib|a|fatbin|ptx)$")


@dataclass(frozen=True)
class Member:
    name: str
    file: BinaryIO | None  # None for a binary of a kind that cannot be examined
    promise: Binary | None = None  # for a variant of one of our builds: what its loader checks
    siblings: tuple[Binary, ...] = ()  # all the variants of that extension


def members(path: Path) -> Iterator[Member]:
    try:
        if path.is_dir():
            yield from _in_folder(path)
            return
        with path.open("rb") as file:
            start = file.read(4)
            if start == MAGIC:
                yield Member(path.name, file)
            elif start.startswith(b"PK"):
                yield from _in_archive(file, path)
            else:
                raise HwconfigError(
                    f"{path} is not an ELF file, a wheel or a folder.",
                    "If it should be one, it is truncated or corrupt.",
                )
    except OSError as error:
        raise HwconfigError(f"cannot read {error.filename or path}: {error.strerror}.") from None


def _variants(texts: Mapping[str, str], within: Path) -> dict[str, Member]:
    """Each variant's file by its path, given the text of each record by its own."""
    found = {}
    for where, text in texts.items():
        from ..plan.record import (
            parse_record,  # slow to import, and most binaries come with no record
        )

        record = parse_record(text, f"{where} in {within}")
        root = layout.root_of(PurePosixPath(where).parent, record.spec.package)
        for name, build in record.compiled.extensions.items() if record.compiled else ():
            for binary in build.binaries:
                file = record.binaries.get(name, {}).get(binary.variant, "")
                path = root.joinpath(*name.split(".")[:-1], file).as_posix()
                found[path] = Member(path, None, binary, build.binaries)
    return found


def _member(name: str, file: BinaryIO, variants: Mapping[str, Member]) -> Member:
    return replace(variants[name], file=file) if name in variants else Member(name, file)


def _in_folder(folder: Path) -> Iterator[Member]:
    paths = sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    base = folder.absolute().parent
    named = {p.absolute().relative_to(base).as_posix(): p for p in paths if p.is_file()}
    records = {name: read_text(p, str(p)) for name, p in named.items() if p.name == layout.RECORD}
    variants, seen = _variants(records, base), set()
    for name, path in named.items():
        if path.resolve() not in seen:
            seen.add(path.resolve())
            with path.open("rb") as file:
                if file.read(4) == MAGIC:
                    yield _member(name, file, variants)
                elif _BINARY.search(name):
                    yield Member(name, None)


def _in_archive(file: BinaryIO, path: Path) -> Iterator[Member]:
    """A member is copied to a nameless temporary file, and never to the path that it gives."""
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [each for each in archive.infolist() if each.file_size]
            _check_sizes(entries, path)
            records = {
                each.filename: archive.read(each).decode()
                for each in entries
                if each.filename.endswith(f"/{layout.RECORD}") and each.file_size <= MAX_FILE_BYTES
            }
            variants = _variants(records, path)
            for entry in entries:
                with archive.open(entry) as member:
                    if member.read(4) == MAGIC:
                        with tempfile.TemporaryFile() as copy:
                            copy.write(MAGIC)
                            while piece := member.read(2**20):
                                copy.write(piece)
                            yield _member(entry.filename, cast(BinaryIO, copy), variants)
                    elif _BINARY.search(entry.filename):
                        yield Member(entry.filename, None)
    except ZIP_ERRORS as error:
        raise HwconfigError(
            f"cannot read {path} as a zip archive: {error or type(error).__name__}.",
            "It may be truncated or corrupt: download or build it again.",
        ) from None


def _check_sizes(entries: list[zipfile.ZipInfo], path: Path) -> None:
    for entry in entries:
        # zipfile bounds its memory only for deflate.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("a member is neither stored nor deflated, as those of a wheel are")
    total, largest = (
        sum(e.file_size for e in entries),
        max((e.file_size for e in entries), default=0),
    )
    if largest > MAX_MEMBER_BYTES or total > max(MAX_RATIO * path.stat().st_size, 2**26):
        raise HwconfigError(
            f"{path} would unpack to {total} bytes, which is past the limits: {MAX_RATIO} times its"
            f" size, and {MAX_MEMBER_BYTES // 2**30} GiB for one file.",
            "If you trust it, unpack it and audit the folder.",
        )
