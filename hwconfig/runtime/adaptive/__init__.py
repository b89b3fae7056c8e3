"""What an adaptive package runs at every import."""
