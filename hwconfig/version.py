"""hwconfig's version. A checkout and a bundled copy have no metadata that would say it."""

VERSION = "0.2.0"
