"""Running another program."""

from ..runtime.process import Result, run

__all__ = ["Result", "run"]
