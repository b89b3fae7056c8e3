"""Hardware knowledge, as tables with a typed row for each kind. A new fact is one row."""
