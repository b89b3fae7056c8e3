"""The two ways in which the worker stops."""

from __future__ import annotations


class WorkerError(Exception):
    """The first argument says what was found; the others say what to do."""


class NeedsGpu(BaseException):
    """The function asked for something that only a real GPU gives.

    It is no Exception, so that a library cannot catch it and quietly take another path than the one
    that it takes on the GPU.
    """
