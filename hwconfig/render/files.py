"""Writing a set of files so that a failure leaves none of them half written."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from ..errors import HwconfigError
from ..locks import locked


def write_all(files: Mapping[Path, bytes], lock: Path | None = None) -> None:
    """Stage every file beside its place, then rename them into place, in the order given.

    Renaming also breaks hard links, so a file that an installer linked from its cache stays as it
    is there. Staged names are fixed, so a run that was killed is cleaned up by the next. Writers
    take turns at `lock`, by default the last file's folder.
    """
    if not files:
        return
    path = list(files)[-1]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(lock or path.parent), contextlib.ExitStack() as stack:
            for path, data in files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir():
                    problem = f"cannot write {path}: it is a folder."
                    raise HwconfigError(problem, "Nothing was changed.")
                stack.callback(_discard, staged_path(path))
                _stage(staged_path(path), data, like=path)
            for path in files:
                os.replace(staged_path(path), path)
    except OSError as error:
        raise cannot_write(path, error) from None


def cannot_write(path: Path, error: OSError) -> HwconfigError:
    return HwconfigError(
        f"cannot write {path}: {error.strerror}.",
        "Check the folder's permissions and free space, then run the command again.",
    )


def staged_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.hwconfig-new")


def record_row(name: str, data: bytes) -> list[str]:
    """A file's row in a distribution's RECORD."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return [name, f"sha256={digest}", str(len(data))]


def _stage(temporary: Path, data: bytes, like: Path) -> None:
    with temporary.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    with contextlib.suppress(FileNotFoundError):
        temporary.chmod(stat.S_IMODE(like.stat().st_mode))


def _discard(temporary: Path) -> None:
    with contextlib.suppress(OSError):
        temporary.unlink()
