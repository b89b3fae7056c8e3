"""One wheel for every machine, and no code that asks what the machine is."""

from . import _hwdispatch
from ._hwconfig import THREADS


def total(values):
    """The sum of a float32 buffer, such as array("f")."""
    return _hwdispatch.total(values, THREADS)


def compact(tensor):
    """A torch tensor in the best 16-bit type that the GPU has in hardware."""
    return _hwdispatch.compact(tensor)
