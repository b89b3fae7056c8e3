"""Choosing what to import: an extension's variant, or an op's implementation."""
