"""The PyInstaller hook for every package that hwconfig built.

PyInstaller runs a hook only for the module that it is named after. So this hook is named after a
module that every program has, and it examines all the others.
"""

from hwconfig.pyinstaller.collect import hook

__all__ = ["hook"]
