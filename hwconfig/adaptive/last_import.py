"""What an adaptive package's last import found, for the commands that import nothing."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ..project.spec import Spec
from ..runtime.adaptive.cache_reader import cache_folder, file_stamp, read_entry, stamp_of_all
from ..runtime.adaptive.machine_key import boot_key
from ..target.model import Answer


def answers_of_last_import(spec: Spec, package: Path) -> dict[str, Answer]:
    """The answers of its `has.` terms and probes, from the newest entry that is not stale."""
    unasked = Answer(unasked="only an import works this out, and the cache has no answer yet")
    answers = dict.fromkeys([*spec.probes, *(f"has.{each}" for each in spec.attributes)], unasked)
    folder = cache_folder()
    if folder is None:
        return answers
    with contextlib.suppress(OSError):  # another process may prune the cache meanwhile
        entries = Path(folder).glob(f"{boot_key()}-*.json")
        for entry in sorted(entries, key=lambda each: -each.stat().st_mtime):
            sections = read_entry(folder, entry.stem)
            stored = sections.get("answers") if sections else None
            if not stored:
                continue
            asked_in, found, sites, stamp = stored
            if file_stamp(asked_in) == file_stamp(str(package)) and stamp_of_all(sites) == stamp:
                return answers | {key: Answer(**each) for key, each in found.items()}
    return answers
