"""Interpreter settings that make a short run faster."""

import atexit
import contextlib
import gc
import sys
from collections.abc import Iterator


def tune_interpreter() -> None:
    """Tunes the interpreter for good. Only the command, whose process is ours alone, may do so."""
    _tune()
    atexit.register(gc.freeze)  # spares the last search for garbage


@contextlib.contextmanager
def tuned_interpreter() -> Iterator[None]:
    """Tunes the interpreter for one hook call, and gives the caller its own settings back."""
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    tune_interpreter()  # what it does at exit stays, and saves a quarter of a pure Python build
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)


def _tune() -> None:
    # Nearly all that we make lives until exit, and looking for garbage would take a tenth of a run.
    gc.set_threshold(100_000)
    # Templates compile in a thread while the probes run. After each of its system calls, a probe
    # would wait 5 ms for that thread, and so start only when it had finished.
    sys.setswitchinterval(1e-4)
