"""What a binary really needs, read from its bytes."""
