"""The machine that a build is for, as a value, and its stored form."""
