"""From a Plan to the text of the generated files."""

from .exports import build_files, cpu_check_source
from .package import (
    all_files,
    loader,
    package_files,
    stubs,
    template_warnings,
    unfrozen_files,
    warm_up,
)

__all__ = [
    "all_files",
    "build_files",
    "cpu_check_source",
    "loader",
    "package_files",
    "stubs",
    "template_warnings",
    "unfrozen_files",
    "warm_up",
]
