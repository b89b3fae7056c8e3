"""The Jinja templates. They lay out what the Plan decided, and decide nothing."""
