"""From a Plan to the text of the generated files."""

from .build_files import build_files, cpu_check_source
from .package import all_files, loader, package_files, unfrozen_files, warm_up
from .stubs import stubs
from .templates import template

__all__ = [
    "all_files",
    "build_files",
    "cpu_check_source",
    "loader",
    "package_files",
    "stubs",
    "template",
    "unfrozen_files",
    "warm_up",
]
