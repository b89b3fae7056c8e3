"""The types of the data that the run-time code takes. At run time they are dicts and tuples.

Long lists of names are one string with spaces, which keeps the generated files short.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

#: A rule, reduced to questions about a Machine: its kind, then its arguments. See conditions.py.
Condition = tuple[Any, ...]


class LoaderData(TypedDict):
    project: str
    # Each variant, best first: its name, its file and the CPU features that it needs.
    binaries: tuple[tuple[str, str, str], ...]
    cpu_check: str  # the file of _hwcpu
    # For each value of HWCONFIG_FORCE_VARIANT, the variants to try. Empty if it is not read.
    forced: dict[str, str]
    code: tuple[str, ...]  # its GPU code
    torch: str | None  # the version that it was built against
    torch_range: str | None


class OpChoices(TypedDict):
    # Those that hold, best first, each with the packages that were still to come at build time.
    candidates: tuple[tuple[str, tuple[str, ...]], ...]
    reasons: tuple[str, ...]  # why the others do not hold
    module: bool  # the op is a whole module


class DispatchData(TypedDict):
    project: str
    open: bool
    tables: tuple[dict[str, OpChoices], ...]  # the first is for the whole target
    archs: dict[str, int]  # each arch's table
    no_gpu: int


class DeviceData(TypedDict):
    vendor: str | None
    gpus: tuple[dict[str, Any], ...]
    # The GPU-dependent constants: for the whole target, and how each arch, or "cpu", differs.
    constants: dict[str, Any]
    differences: dict[str, dict[str, Any]]


class GpuNeeds(TypedDict):
    present: bool | None
    vendor: str | None
    archs: tuple[str, ...]
    description: str
    code: tuple[str, ...]  # all that was compiled, or would have been
    toolkit: int | None
    matters: bool  # the GPU can be a problem, so even a check that is not strict asks for it
    detectable: bool  # false for a vendor whose GPUs no probe can find


class ExtensionNeeds(TypedDict):
    loader: LoaderData  # its files are relative to the package's folder
    module: str  # the loader's own file; empty for a library
    when: Condition | None
    gpu_optional: bool
    left_out: dict[str, str]  # by arch: sources that are meant for it, and were not compiled for it
    has_fallback: bool  # the package passes over it where its GPU code cannot run


class PackageNeeds(TypedDict):
    present: bool | None
    version: str | None
    left_out: bool  # the build was told to do without it


class Assumption(TypedDict):
    """Something that the frozen package takes to be true of any machine that it runs on."""

    subject: str
    value: str
    condition: Condition
    on_gpu: bool


class Needs(TypedDict):
    """All that a package needs of a machine."""

    project: str
    cpu_arch: tuple[str, ...]  # its name and aliases; empty if any will do
    cpu_features: str  # those that the rest mentions, and that /proc/cpuinfo can list
    gpu: GpuNeeds
    extensions: dict[str, ExtensionNeeds]
    skipped: dict[str, str]  # why each other extension was not built
    packages: dict[str, PackageNeeds]
    uses_torch: bool
    usable_torch: dict[str, Any] | None  # the torch for which TORCH_GPU_USABLE was frozen as true
    torch_abi: bool | None
    uses_triton: bool
    triton_digest: str
    requires: Assumption | None
    assumptions: tuple[Assumption, ...]
    named: dict[str, Condition]  # the author's constants that conditions refer to
    tabulated: str  # the archs for which conditions have an answer
    files: dict[str, str]  # relative to the package's folder, each with its code's digest or ""


class MachineGpu(TypedDict):
    present: bool | None
    vendor: str | None
    devices: list[dict[str, Any]]
    why: str
    probed: bool  # false if it was stated, or not looked for


class Machine(TypedDict):
    """What is known of a machine. None is unknown."""

    cpu_arch: str
    cpu_features: dict[str, bool]  # one that is not listed is unknown
    gpu: MachineGpu
    gpu_machines: tuple[tuple[str, ...], ...]  # the archs of each machine; a fleet has several
    cuda_driver: int | None
    hip_driver: int | None
    packages: dict[str, tuple[bool | None, str | None]]  # whether it is there, and its version
    torch: dict[str, Any] | None  # as read_torch_files gives it
    triton_digest: str


class Place(TypedDict):
    """Where a package is installed."""

    folder: str  # its own
    environ: Mapping[str, str]
    torch_folder: str | None
    python: str | None  # the interpreter, if it is not the running one
