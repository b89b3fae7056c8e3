"""Reads what a binary holds and needs from its bytes. The verdicts are in verdicts/."""
