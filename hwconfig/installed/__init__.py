"""A package that is already built: finding it, checking it and freezing it again."""
