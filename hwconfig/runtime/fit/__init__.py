"""The fit check: whether this machine has what a built package needs."""
