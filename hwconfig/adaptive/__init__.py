"""Packages that freeze themselves at first import. They carry first_import.py and all it uses."""
