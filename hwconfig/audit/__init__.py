"""The `audit` command's work, and reading the binaries of an installed environment."""
