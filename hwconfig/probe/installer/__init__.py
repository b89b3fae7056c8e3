"""Which installer runs this build, where it installs, and what else it will install."""
