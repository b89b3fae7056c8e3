"""The setuptools backend. It imports the library; the library never imports it."""
