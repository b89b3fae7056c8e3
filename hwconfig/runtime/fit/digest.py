"""Whether an installed binary is the one that was verified, and the one that gets imported."""

from __future__ import annotations

import os

from .elf import ElfFile, section_places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# auditwheel, patchelf, strip and conda rewrite names, paths and tables, but none of these.
_DIGESTED_SECTIONS = (".note.gnu.build-id", ".text", ".nv_fatbin", ".hip_fatbin")


def code_digest(path: str | os.PathLike[str]) -> str:
    """A checksum of a binary's code. It finds accidents, not forgeries.

    It is empty for what is not a whole ELF file. Raises OSError if the file cannot be read.
    """
    import zlib

    checksum = 0
    total = 0
    with open(path, "rb") as file:
        try:
            elf = ElfFile(file)
            # Stored digests leave out the sections of a file with too many for its header to count.
            sections = section_places(elf) if elf.section_table[2] else {}
            for name in _DIGESTED_SECTIONS:
                offset, size = sections.get(name, (0, 0))
                total += size
                for done in range(0, size, 2**20):
                    piece = elf.read(offset + done, min(2**20, size - done))
                    checksum = zlib.crc32(piece, checksum)
        except ValueError:
            return ""
    return f"{total:x}-{checksum:08x}"


def shadowing_files(loader_path: str | os.PathLike[str], suffixes: Sequence[str] = ()) -> list[str]:
    """The files that Python would import in a loader's place.

    `suffixes` are those of extension modules, if not this interpreter's.
    """
    from importlib.machinery import EXTENSION_SUFFIXES

    suffixes = suffixes or EXTENSION_SUFFIXES
    stem = os.path.splitext(loader_path)[0]
    candidates = [os.path.join(stem, "__init__" + each) for each in [*suffixes, ".py", ".pyc"]]
    candidates += [stem + each for each in suffixes]
    return [each for each in candidates if os.path.isfile(each)]
