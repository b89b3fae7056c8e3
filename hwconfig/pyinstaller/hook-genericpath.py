"""A hook is named after one module, and ours must serve packages of any name.

So it is named after a module that every program has, and looks through all the others.
"""

from hwconfig.pyinstaller.collect import hook

__all__ = ["hook"]
