"""Replacing an installed package's generated files, and updating its RECORD and bytecode."""

from __future__ import annotations

import contextlib
import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..errors import HwconfigError
from ..probe.build_environment import BuildEnvironment
from ..probe.packages.distributions import Distribution
from ..render.files import cannot_write, record_row, staged_path, write_all
from ..runtime.process import run


def rewrite(
    folder: Path,
    contents: Mapping[Path, bytes],
    distribution: Distribution | None,
    build_env: BuildEnvironment,
) -> list[Path]:
    """Writes the files that differ, in their order, and returns those.

    Each generated module stands alone, so the package imports after any one of these steps.
    """
    changed = {path: data for path, data in contents.items() if not _holds(path, data)}
    files = dict(changed)
    if distribution:
        files.update(_new_listing(distribution, contents))
    # A freeze that was killed may have left these.
    _remove(path for path in map(staged_path, contents) if path.exists())
    if not files:
        return []
    # Bytecode is trusted for any source of the same size and second, so it goes first.
    compiled = [path for path in changed if _bytecode(path)]
    _remove(each for path in compiled for each in _bytecode(path))
    with _listed_meanwhile(distribution, files):
        write_all(files, lock=folder)
    if compiled and (environment := build_env.python_environment(())):
        command = [environment.python, "-I", "-S", "-m", "py_compile", *map(str, compiled)]
        run(command, build_env.environ)
    return list(changed)


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


def _bytecode(path: Path) -> list[Path]:
    if path.suffix != ".py":
        return []
    return list(path.parent.glob(f"__pycache__/{path.stem}.*.pyc"))


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise HwconfigError(
                f"cannot remove {path}: {error.strerror}.",
                "Nothing was changed. Run the command as someone who may write there.",
            ) from None


def _listed_name(distribution: Distribution, path: Path) -> str:
    return Path(os.path.relpath(path, distribution.folder.parent)).as_posix()


def _as_csv(rows: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _new_listing(distribution: Distribution, contents: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """The installer's RECORD with the new hashes, unless it has them or there is none."""
    listing = distribution.folder / "RECORD"
    before = distribution.record_rows()
    rows = dict(before)
    for path, data in contents.items():
        name = _listed_name(distribution, path)
        rows[name] = record_row(name, data)
    for path in (*contents, listing):
        rows.pop(_listed_name(distribution, staged_path(path)), None)
    if not before or rows == before:
        return {}
    return {listing: _as_csv(rows.values())}


@contextlib.contextmanager
def _listed_meanwhile(distribution: Distribution | None, files: Iterable[Path]) -> Iterator[None]:
    """Adds the staged files to RECORD, so that an uninstall removes them if we are killed."""
    if distribution is None:
        yield
        return
    listing = distribution.folder / "RECORD"
    # A RECORD that is linked to an installer's cache must not change in place.
    if listing not in files or _is_linked(listing):
        yield
        return
    old = listing.read_bytes()
    rows = _as_csv([_listed_name(distribution, staged_path(path)), "", ""] for path in files)
    try:
        try:
            with listing.open("ab") as file:
                file.write(rows if old.endswith(b"\n") else b"\n" + rows)
        except OSError as error:
            raise cannot_write(listing, error) from None
        yield
    except HwconfigError:
        with contextlib.suppress(OSError):
            os.truncate(listing, len(old))
        raise


def _is_linked(path: Path) -> bool:
    return path.is_symlink() or path.stat().st_nlink > 1
