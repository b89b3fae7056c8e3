"""The compilers that a build may use."""
