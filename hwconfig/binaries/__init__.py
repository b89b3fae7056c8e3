"""What a binary holds and needs, read from its bytes. Verdicts are in verdicts/."""
