"""A wheel that a back end has made, unpacked so that files can be added to it."""

from __future__ import annotations

import csv
import io
import os
import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ..render.files import record_row


@dataclass(frozen=True)
class Wheel:
    name: str  # of its file
    folder: Path
    date: tuple[int, int, int, int, int, int]  # the back end's choice, which may be reproducible

    @classmethod
    def unpack(cls, file: Path, folder: Path) -> Wheel:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                path = archive.extract(member, folder)
                if member.external_attr >> 16 & 0o100:
                    os.chmod(path, 0o755)
            date = max(member.date_time for member in archive.infolist())
        file.unlink()
        return cls(file.name, folder, date)

    @property
    def distribution(self) -> str:
        return re.sub(r"\W", "_", self.name.partition("-")[0])

    @property
    def abi(self) -> str:
        return self.name.split("-")[-2]

    @property
    def platform(self) -> str:
        return self.name.removesuffix(".whl").rpartition("-")[2]

    def files(self) -> dict[str, Path]:
        """The wheel's files by path, without its metadata."""
        return {name: path for name, path in self._all().items() if not _is_metadata(name)}

    def pack(self, destination: Path, platform: str | None) -> str:
        """Returns the file's name. With no `platform`, the tag stays."""
        tag = re.sub(r"[-.]", "_", platform) if platform else self.platform
        name = f"{self.name.rpartition('-')[0]}-{tag}.whl"
        metadata = next(self.folder.glob("*.dist-info"))
        if platform:
            text = (metadata / "WHEEL").read_bytes()
            text = re.sub(rb"(?m)^(Tag: .*-)\w+", rb"\g<1>" + tag.encode(), text)
            (metadata / "WHEEL").write_bytes(text)
        (metadata / "RECORD").unlink(missing_ok=True)

        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")
        packed = self.folder.with_name(name)
        with zipfile.ZipFile(packed, "w") as archive:
            for member, path in sorted(self._all().items(), key=lambda each: _is_metadata(each[0])):
                data = path.read_bytes()
                rows.writerow(record_row(member, data))
                self._add(archive, member, data, is_program=bool(path.stat().st_mode & 0o100))
            rows.writerow([f"{metadata.name}/RECORD", "", ""])
            self._add(archive, f"{metadata.name}/RECORD", record.getvalue().encode(), False)
        destination.mkdir(parents=True, exist_ok=True)
        shutil.move(packed, destination / name)
        return name

    def _all(self) -> dict[str, Path]:
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path for path in paths}

    def _add(self, archive: zipfile.ZipFile, name: str, data: bytes, is_program: bool) -> None:
        member = zipfile.ZipInfo(name, self.date)
        member.external_attr = (0o100755 if is_program else 0o100644) << 16
        archive.writestr(member, data, zipfile.ZIP_DEFLATED)


def _is_metadata(name: str) -> bool:
    return name.partition("/")[0].endswith(".dist-info")
