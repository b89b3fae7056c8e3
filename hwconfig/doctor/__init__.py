"""Implements `hwconfig doctor`, which says whether a whole environment will run on a target."""
