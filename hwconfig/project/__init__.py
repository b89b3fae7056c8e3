"""Reading a project's options and declarations into a Spec."""
