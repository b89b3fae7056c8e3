"""What an adaptive package does when its cache has no answer. This runs in the user's process.

The import may happen in `atexit`, under gevent or where no thread can start, so this code starts
no thread of its own. The driver is asked in a child process, so that the importer can still fork.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

from ..probe.hardware.nvidia import CudaProbe
from ..runtime.adaptive.cache_reader import Sections, read_entry
from ..runtime.debug import debug
from . import cache_writer


def first_import(
    module: str,
    environ: Mapping[str, str],
    finds_gpu: bool,
    folder: str | None,
    key: str,
    key_now: Callable[[], str],
) -> Sections:
    """What holds on this machine. `folder` is the cache, and `key_now` works out `key` again."""

    def ask() -> tuple[bytes, str]:
        # The driver is slow, so it starts before the planner is even imported.
        cuda_probe = None
        if finds_gpu and not environ.get("HWCONFIG_ASSUME_GPU"):
            with contextlib.suppress(Exception):  # it is tried again, and reported, when needed
                cuda_probe = CudaProbe(environ)
        from .answer import find_answer

        answer = find_answer(environ, cuda_probe)
        return cache_writer.encode(answer.sections), answer.doubt

    if folder is None or not cache_writer.prepare_folder(folder):
        debug(module, "there is no usable cache folder, so this machine is asked each time")
        return Sections(ask()[0])
    with cache_writer.take_turn(folder, key) as turn:
        sections = turn.handed_over or read_entry(folder, key)
        if sections:
            debug(module, f"the cache in {folder} answered")
            return sections
        debug(module, f"the cache in {folder} had no entry, so this machine is asked")
        body, doubt = ask()
        if key_now() != key:
            doubt = "the machine changed while it was asked"
        try:
            if doubt:
                debug(module, f"the answer is not cached, since {doubt}")
                turn.hand_over(body)
            else:
                cache_writer.write_entry(folder, key, body)
        except OSError as error:
            debug(module, f"the answer could not be cached: {error}")
        return Sections(body)
