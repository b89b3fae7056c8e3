"""From a plan and finished binaries to a package's files. Nothing here knows setuptools."""
