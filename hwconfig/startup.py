"""For a process that is ours alone: the command, or a call of the build backend."""

import atexit
import gc
import sys


def tune_interpreter() -> None:
    # Nearly all that we make lives until exit, and looking for garbage would take a tenth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Templates compile in a thread while the probes run. After each of its system calls, a probe
    # would wait 5 ms for that thread, and so start only when it had finished.
    sys.setswitchinterval(1e-4)
