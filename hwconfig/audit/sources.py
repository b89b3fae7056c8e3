"""The binaries in a wheel, a folder or a single file."""

from __future__ import annotations

import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from .. import layout
from ..errors import HwconfigError
from ..plan.model import Binary
from ..record import Record, parse_record
from ..text import MAX_FILE_BYTES, read_text
from .elf import MAGIC

MAX_MEMBER_BYTES = 16 * 2**30
MAX_RATIO = 500  # real libraries deflate by less than 50 to 1

# What zipfile raises for a damaged archive.
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError),
    *(OSError, OverflowError, RuntimeError, ValueError),
)
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_OTHER = re.compile(r"\.(dll|pyd|dylib|a|fatbin|ptx)$")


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


def _promises(records: dict[str, Record]) -> dict[str, tuple[Binary, tuple[Binary, ...]]]:
    """The path of each variant's file, given each record by its own path."""
    found = {}
    for where, record in records.items():
        depth = (record.spec.package or "").count(".") + 1
        root = PurePosixPath(where).parents[min(depth, len(PurePosixPath(where).parents) - 1)]
        for name, files in record.binaries.items():
            build = record.compiled.extensions.get(name) if record.compiled else None
            for binary in build.binaries if build else ():
                path = root.joinpath(*name.split(".")[:-1], files.get(binary.variant, ""))
                found[path.as_posix()] = binary, build.binaries if build else ()
    return found


def _member(
    name: str, file: BinaryIO, promises: dict[str, tuple[Binary, tuple[Binary, ...]]]
) -> Member:
    return Member(name, file, *promises.get(name, ()))


def _in_folder(folder: Path) -> Iterator[Member]:
    paths = sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    base = folder.absolute().parent
    named = {p.absolute().relative_to(base).as_posix(): p for p in paths if p.is_file()}
    records = {
        name: parse_record(read_text(path, str(path)), str(path))
        for name, path in named.items()
        if path.name == layout.RECORD
    }
    promises, seen = _promises(records), set()
    for name, path in named.items():
        if path.resolve() not in seen:
            seen.add(path.resolve())
            with path.open("rb") as file:
                if file.read(4) == MAGIC:
                    yield _member(name, file, promises)
                elif _LIBRARY.search(name) or _OTHER.search(name):
                    yield Member(name, None)


def _in_archive(file: BinaryIO, path: Path) -> Iterator[Member]:
    """A member is copied to a nameless temporary file, and never to the path that it gives."""
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [each for each in archive.infolist() if each.file_size]
            _check_sizes(entries, path)
            records = {
                each.filename: parse_record(
                    archive.read(each).decode(), f"{each.filename} in {path}"
                )
                for each in entries
                if each.filename.endswith(f"/{layout.RECORD}") and each.file_size <= MAX_FILE_BYTES
            }
            promises = _promises(records)
            for entry in entries:
                with archive.open(entry) as member:
                    if member.read(4) == MAGIC:
                        with tempfile.TemporaryFile() as copy:
                            copy.write(MAGIC)
                            while piece := member.read(2**20):
                                copy.write(piece)
                            yield _member(entry.filename, cast(BinaryIO, copy), promises)
                    elif _LIBRARY.search(entry.filename) or _OTHER.search(entry.filename):
                        yield Member(entry.filename, None)
    except _ZIP_ERRORS as error:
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
