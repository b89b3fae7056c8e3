"""The Spec, and reading a project into one."""
