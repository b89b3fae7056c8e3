"""What the command and its worker send each other, as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..runtime.fit.triton_cache import PythonDescription


@dataclass(frozen=True)
class WorkerRequest:
    """One call of the function, for one model of GPU."""

    module: str
    function: str
    cache: str
    jobs: int
    tune: bool  # call it on the real GPU, rather than on a stand-in
    keep_going: bool  # give stand-in values where it reads a tensor
    arch: str
    #: What the target says of the GPU and its driver; None where it is not known.
    gpu: dict[str, str | int | None]
    #: An empty folder at the front of LD_LIBRARY_PATH, for the stand-in for libcuda.
    driver_folder: str = ""


@dataclass
class Kernel:
    """The variants of one Triton function: one for each config, dtype and specialization."""

    compiled: int = 0
    cached: int = 0  # they were in the folder already
    rejected: int = 0  # autotune configs that do not compile, which the autotuner passes over


@dataclass
class Report:
    error: list[str] = field(default_factory=list)  # what went wrong, then what to do
    triton_version: str = ""
    python: PythonDescription | None = None
    kernels: dict[str, Kernel] = field(default_factory=dict)
    helper_count: int = 0
    helper_files: list[str] = field(default_factory=list)
    libcuda_folders: list[list[str]] = field(default_factory=list)
    stores_timings: bool = False  # an autotuner will write to the folder when it first runs
    torch_compiled: list[str] = field(default_factory=list)  # what it ran through torch.compile
    tuned_on: str | None = None
    tuned_count: int = 0
    notes: list[str] = field(default_factory=list)


class WorkerError(Exception):
    """Stops the worker. Its arguments become the report's `error`."""
