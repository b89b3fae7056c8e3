"""Lists and opens the binaries in a wheel, a folder or a single file."""

from __future__ import annotations

import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from ..binaries.formats import MACH_O_MAGICS, format_name, has_reader, without_reader
from ..errors import HwconfigError
from ..project import layout
from ..runtime.fit.elf import ELF_MAGIC
from ..text import MAX_FILE_BYTES, read_text
from ..verdicts.cpu_code import Loader

if TYPE_CHECKING:
    from ..binaries.parts import Binary as ReadBinary
    from ..plan.model import Binary, Build

MAX_MEMBER_BYTES = 16 * 2**30
MAX_RATIO = 500  # real libraries deflate by less than 50 to 1

# What zipfile raises for a damaged archive.
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
_BINARY = re.compile(r"\.(so(\.\d+)*|dll|pyd|dylib|a|fatbin|ptx|cubin|hsaco|DLL|PYD)$")


class Promise(NamedTuple):
    """What the loader of an extension that hwconfig built checks."""

    binary: Binary
    self_dispatch: bool
    built_with: frozenset[str]  # the files that the build wrote, which leaves out package data
    build: Build

    def applied_to(self, binary: ReadBinary) -> ReadBinary:
        """An extension with `sources` leaves out some archs of some modules on purpose."""
        needs = binary.needs
        if self.build.sources and needs.modules:
            needs = replace(needs, modules={" ".join(needs.code): sum(needs.modules.values())})
        return replace(binary, needs=needs, stands_alone=True)


@dataclass(frozen=True)
class Member:
    name: str
    file: BinaryIO | None  # open until the next member is asked for
    unreadable: str = ""  # why there is no file
    record: str | None = None  # the name of the RECORD that lists it
    promise: Promise | None = None
    is_alone: bool = False  # the user named it, so damage to it is bad input
    other_format: bool = False  # it is unreadable, and not damaged


def members(path: Path) -> Iterator[Member]:
    try:
        if path.is_dir():
            yield from _in_folder(path)
            return
        with path.open("rb") as file:
            start = file.read(4)
            if has_reader(start):
                yield Member(path.name, file, is_alone=True)
            elif start.startswith(b"PK"):
                yield from _in_archive(file, path)
            elif known := format_name(start):
                raise HwconfigError(
                    f"{path} is {known}, which cannot be read.",
                    "Only ELF files, PE files and fatbins are read.",
                )
            else:
                raise HwconfigError(
                    f"{path} is not an ELF file, a DLL, a wheel or a folder.",
                    "If it should be one, it is truncated or corrupt.",
                )
    except OSError as error:
        raise HwconfigError(f"cannot read {error.filename or path}: {error.strerror}.") from None


def read_promises(record_name: str, text: str, within: Path) -> dict[str, Promise]:
    """Returns what the loaders check, keyed by the path of each variant's file."""
    # This is slow to import, and most binaries come with no record.
    from ..plan.record import parse_record

    record = parse_record(text, f"{record_name} in {within}")
    if record.compiled is None:
        return {}
    root = layout.root_of(PurePosixPath(record_name).parent, record.spec.package)
    written = frozenset((root / file).as_posix() for file in record.files)
    promises = {}
    for name, build in record.compiled.extensions.items():
        options = record.spec.extensions.get(name)
        self_dispatch = options is not None and options.self_dispatch
        for binary in build.binaries:
            file = record.binaries.get(name, {}).get(binary.variant, "")
            path = root.joinpath(*name.split(".")[:-1], file).as_posix()
            promises[path] = Promise(binary, self_dispatch, written, build)
    return promises


def loaders_of(promises: Mapping[str, Promise]) -> dict[str, Loader]:
    return {
        path: Loader(frozenset(each.binary.features), each.self_dispatch, may_open=each.built_with)
        for path, each in promises.items()
    }


def _in_folder(folder: Path) -> Iterator[Member]:
    base = folder.absolute().parent
    paths = {}
    for parent, _, names in os.walk(folder.absolute()):
        for path in (Path(parent, name) for name in names):
            if os.path.isfile(path):
                paths[path.relative_to(base).as_posix()] = path

    promises: dict[str, Promise] = {}
    records: dict[str, str] = {}
    for name, path in paths.items():
        try:
            if path.name == layout.RECORD:
                promises |= read_promises(name, read_text(path, str(path)), base)
            elif name.endswith(".dist-info/RECORD"):
                records |= dict.fromkeys(_installed_with(name, path), name)
        except HwconfigError as error:
            yield Member(name, None, unreadable=str(error.args[0]).rstrip("."))

    seen = set()
    for name, path in sorted(paths.items()):
        real_path = path.resolve()
        if real_path not in seen:
            seen.add(real_path)
            member = Member(name, None, record=records.get(name), promise=promises.get(name))
            yield from _opened(member, path)


def _installed_with(record_name: str, path: Path) -> list[str]:
    from .files import recorded_binaries

    site = PurePosixPath(record_name).parent.parent
    names = recorded_binaries(read_text(path, str(path), errors="replace"))
    return [(site / name).as_posix() for name in names]


def _opened(member: Member, path: Path) -> Iterator[Member]:
    """The member with its file, if it is a binary."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
            if not _is_binary(member.name, start):
                return
            if has_reader(start):
                yield replace(member, file=file)
            else:
                yield _unread(member, start)
    except OSError as error:
        if _BINARY.search(member.name):
            yield replace(member, unreadable=f"it cannot be read: {error.strerror}")


def _unread(member: Member, start: bytes) -> Member:
    needs = without_reader(member.name, start)
    return replace(member, unreadable=needs.unreadable, other_format=needs.other_format)


def _is_binary(name: str, start: bytes) -> bool:
    """A PE file's magic is only two letters, so its name must agree."""
    if start == ELF_MAGIC or _BINARY.search(name):
        return True
    if start in MACH_O_MAGICS:
        return not name.endswith(".class")
    return has_reader(start) and name.lower().endswith(".exe")


def _in_archive(file: BinaryIO, path: Path) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [each for each in archive.infolist() if each.file_size]
            _check_sizes(entries, path)
            promises: dict[str, Promise] = {}
            record = None
            for entry in entries:
                name = entry.filename
                if name.endswith(f"/{layout.RECORD}") and entry.file_size <= MAX_FILE_BYTES:
                    promises |= read_promises(name, archive.read(entry).decode(), path)
                elif name.endswith(".dist-info/RECORD"):
                    record = name
            for entry in entries:
                name = entry.filename
                member = Member(name, None, record=record, promise=promises.get(name))
                yield from _extracted(member, archive, entry)
    except ZIP_ERRORS as error:
        raise HwconfigError(
            f"cannot read {path} as a zip archive: {str(error) or type(error).__name__}.",
            "It may be truncated or corrupt: download or build it again.",
        ) from None


def _extracted(
    member: Member, archive: zipfile.ZipFile, entry: zipfile.ZipInfo
) -> Iterator[Member]:
    """Copies a binary to an unnamed temporary file, never to the path in the archive."""
    with archive.open(entry) as packed:
        start = packed.read(4)
        if not _is_binary(member.name, start):
            return
        if has_reader(start):
            with tempfile.TemporaryFile() as copy:
                copy.write(start)
                shutil.copyfileobj(packed, copy, 2**20)
                copy.flush()
                yield replace(member, file=cast(BinaryIO, copy))
        else:
            yield _unread(member, start)


def _check_sizes(entries: list[zipfile.ZipInfo], path: Path) -> None:
    for entry in entries:
        # zipfile bounds its memory only for deflate.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("a member is neither stored nor deflated, as those of a wheel are")
    sizes = [entry.file_size for entry in entries]
    most = max(MAX_RATIO * path.stat().st_size, 2**26)
    if max(sizes, default=0) > MAX_MEMBER_BYTES or sum(sizes) > most:
        raise HwconfigError(
            f"{path} would unpack to {sum(sizes)} bytes, which is past the limits: {MAX_RATIO}"
            f" times its size, and {MAX_MEMBER_BYTES // 2**30} GiB for one file.",
            "If you trust it, unpack it and audit the folder.",
        )
