"""Runs the steps of hwconfig.builder inside setuptools' commands."""
