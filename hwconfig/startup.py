"""For a process that is ours alone: the command, or a call of the build backend."""

import gc


def collect_less_often() -> None:
    """Nearly all that we make lives until exit, and looking for garbage took a tenth of a run."""
    gc.set_threshold(100_000)
