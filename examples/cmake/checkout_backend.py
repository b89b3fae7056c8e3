"""Builds this example with the hwconfig of the checkout. Your own project needs no such file."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from hwconfig.build_hooks.backend import *  # noqa: F403
