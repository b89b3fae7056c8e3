"""Tables of what is known about hardware. A new feature, arch or product is one row."""
