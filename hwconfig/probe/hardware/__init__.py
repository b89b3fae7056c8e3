"""This machine's CPU, GPUs and drivers."""
