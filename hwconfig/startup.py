"""Interpreter settings that make a short run faster."""

import atexit
import contextlib
import gc
import sys
from collections.abc import Iterator


def tune_interpreter() -> None:
    """Tunes the interpreter for good, which suits a process that is ours alone."""
    # Nearly all that we make lives until exit, and looking for garbage would take a tenth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # spares the last search, which is a quarter of a pure Python build
    # Templates compile in a thread while the probes run. After each of its system calls, a probe
    # would wait 5 ms for that thread, and so start only when it had finished.
    sys.setswitchinterval(1e-4)


@contextlib.contextmanager
def tuned_interpreter() -> Iterator[None]:
    """Tunes the interpreter for one hook call. Afterwards only the step at exit remains."""
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    tune_interpreter()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
