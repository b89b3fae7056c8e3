"""Implements `hwconfig audit`, and reads the binaries of an installed environment."""
