"""The packages of a Python environment, read from their files."""
