"""What an installed module's binaries need, as a value that a record can store."""

from __future__ import annotations

from dataclasses import dataclass, field

from .codec import ADDED

#: The vendor of a machine that is known to have no GPU. None stands for one that is not known.
NO_GPU = "none"


@dataclass(frozen=True)
class FileNeeds:
    name: str  # its path among the installed packages
    vendors: tuple[str, ...] = ()  # whose GPUs it is built for
    # How many of its source files were built for each list of code, such as "sm_80 compute_80".
    modules: dict[str, int] = field(default_factory=dict)
    ptx_toolkit: int | None = None  # the oldest CUDA that wrote any of its PTX
    cuda: int | None = None  # the CUDA that built it, or the first of its major version
    compiles: bool = False  # it makes GPU code at run time
    unexamined: str = ""  # GPU code that it holds, and whose archs cannot be listed
    links_driver: bool = False  # it does not load without NVIDIA's driver
    optional: bool = False  # its package is known to work without it
    fault: str = ""  # why it loads on no machine with this environment
    cure: str = ""  # the remedy for the fault
    unreadable: str = ""  # why nothing is known of it
    names_release: bool = field(default=False, metadata=ADDED)  # a cubin told its CUDA's minor
    executable_stack: bool = field(default=False, metadata=ADDED)  # a library that asks for one
    other_format: bool = field(default=False, metadata=ADDED)  # it is unreadable, and not damaged
    doubt: str = field(default="", metadata=ADDED)  # why it may not load; `cure` is the remedy
    zstd: tuple[str, ...] = field(default=(), metadata=ADDED)  # machine code packed with zstd
    lto: tuple[str, ...] = field(default=(), metadata=ADDED)  # its LTO code, such as lto_90
    xnack_only: tuple[str, ...] = field(default=(), metadata=ADDED)  # archs with only xnack+ code

    @property
    def code(self) -> list[str]:
        return list(dict.fromkeys(" ".join(self.modules).split()))


@dataclass(frozen=True)
class Part:
    """Something that a package loads. It runs if one of its builds does."""

    # For each back end, the file that is loaded, and then the package's libraries that it links.
    builds: tuple[tuple[str, ...], ...]
    essential: bool = False  # false for what may be a plug-in
    bundled: bool = False  # it belongs to another package that the distribution carries along


@dataclass(frozen=True)
class ModuleNeeds:
    parts: tuple[Part, ...] = ()
    files: tuple[FileNeeds, ...] = ()  # one that needs nothing may be left out
    loose: bool = field(default=False, metadata=ADDED)  # the files belong to no package
