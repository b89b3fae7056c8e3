"""The language of rules: syntax, names, versions and three-valued truth."""
