"""Decides whether binaries run on a target, for builds, `audit`, `doctor` and `runs.` terms."""
