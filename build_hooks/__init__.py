"""The setuptools backend. Only `backend` is public; the other modules are its private glue.

It imports the library, and the library never imports it.
"""
