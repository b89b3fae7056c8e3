"""Code that hwconfig both runs itself and copies into the generated modules.

These modules use only the standard library, import it inside their functions, and do not import
each other. All is copied from a module's first definition on.
"""
