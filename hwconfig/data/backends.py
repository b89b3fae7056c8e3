"""Facts about PEP 517 back ends."""

OUR_BACKEND = "hwconfig.build_hooks.backend"
SETUPTOOLS = ("setuptools.build_meta", "setuptools.build_meta:__legacy__")

#: The back ends whose compilers hwconfig can steer, with the tool that each runs.
BUILD_TOOLS = {"scikit_build_core.build": "CMake", "mesonpy": "Meson"}
