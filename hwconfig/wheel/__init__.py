"""Verify and assemble: a plan and binaries in, a package's files out. It knows no setuptools."""
