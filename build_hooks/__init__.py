"""hwconfig's build backend. Only the module `backend` is public.

This package imports the library, and the library never imports this package.
"""
