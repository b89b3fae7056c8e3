"""Adaptive packages, which work out their constants on the user's machine at first import.

Such a package carries first_import.py and every module that it imports, in _hwadaptive/. The
copies are unchanged, so that a reviewer can compare them with this release of hwconfig. Only the
cache's reader is inlined into _hwconfig.py, because each further module would slow every import.
"""
