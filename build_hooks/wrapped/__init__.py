"""Runs any other PEP 517 back end, and then finishes its wheel."""
