"""Filling Triton's cache for a target, with no GPU."""
