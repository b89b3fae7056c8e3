"""Writing a set of files so that a failure leaves none of them half written."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from ..errors import HwconfigError


def write_all(files: Mapping[Path, bytes]) -> None:
    """Stage every file beside its place, then rename them into place, in the order given.

    Renaming also breaks hard links, so a file that an installer linked from its cache stays as it
    is there. Staged names are fixed, so a run that was killed is cleaned up by the next.
    """
    staged: dict[Path, Path] = {}
    path = Path()
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                raise HwconfigError(f"cannot write {path}: it is a folder.", "Nothing was changed.")
            staged[path] = path.with_name(f".{path.name}.hwconfig-new")
            _stage(staged[path], data, like=path)
        for path, temporary in staged.items():
            os.replace(temporary, path)
    except OSError as error:
        raise HwconfigError(
            f"cannot write {path}: {error.strerror}.",
            "Check the folder's permissions and free space, then run the command again.",
        ) from None
    finally:
        for temporary in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()


def _stage(temporary: Path, data: bytes, like: Path) -> None:
    with temporary.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    with contextlib.suppress(FileNotFoundError):
        temporary.chmod(stat.S_IMODE(like.stat().st_mode))
