"""Code that hwconfig both runs itself and copies into the generated `_hwruntime.py`.

These modules use only the standard library, import it inside their functions, and do not import
each other. What follows a module's `from __future__` line is copied.
"""
