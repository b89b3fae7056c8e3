"""Asking NVIDIA's and AMD's drivers, and deciding which code runs on which GPU."""
