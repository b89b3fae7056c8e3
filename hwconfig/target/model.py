"""The values that describe a machine. Profiles and records store them field by field."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ..data.cpu import cpu_arch
from ..data.vendors import VENDORS
from ..errors import quoted
from .codec import ADDED, LOCAL, with_tuples
from .frameworks import Torch, Triton
from .module_needs import ModuleNeeds

_ARCH = re.compile(r"sm_[1-9][0-9]{1,2}|gfx[0-9]{1,2}[0-9a-f]{2}")
_CODE = re.compile(
    r"(sm|compute)_[1-9][0-9]{1,2}[af]?|gfx[0-9]{1,2}([0-9a-f]{2}|(-[0-9])?-generic)"
)
_WORD = re.compile(r"[a-z0-9_.+-]+")


def _require(pattern: re.Pattern[str], value: str, what: str) -> None:
    """These values reach command lines, so a stored file must not put other text in them."""
    if not pattern.fullmatch(value):
        raise ValueError(f"{quoted(value)} is not {what}.")


@dataclass(frozen=True)
class Cpu:
    arch: str
    features: frozenset[str] | None = None  # None: unknown
    name: str | None = None
    source: str = ""
    members: tuple[frozenset[str], ...] = ()  # of a fleet: each kind of machine's own features

    def __post_init__(self) -> None:
        _require(_WORD, self.arch, "a CPU arch such as x86_64")
        for feature in sorted(self.features or ()):
            _require(_WORD, feature, "a CPU feature in lower case, such as avx2")
        # A virtual machine may list sve2 and hide sve. Wherever the list came from, no code can
        # use such a feature, so no rule may see it.
        table = cpu_arch(self.arch)
        if self.features is not None:
            object.__setattr__(self, "features", table.consistent(self.features))
        object.__setattr__(self, "members", tuple(map(table.consistent, self.members)))


@dataclass(frozen=True)
class Device:
    """One model of GPU. What is not known is None."""

    arch: str
    name: str | None = None
    sm_count: int | None = None
    shared_memory_per_block_optin: int | None = None
    oversized_shared_memory_per_block: int | None = None
    l2_cache_bytes: int | None = None
    memory: int | None = field(default=None, metadata=ADDED)  # in bytes
    warp_size: int | None = field(default=None, metadata=ADDED)

    def __post_init__(self) -> None:
        _require(_ARCH, self.arch, "a GPU arch such as sm_90 or gfx942")


@dataclass(frozen=True)
class Gpu:
    present: bool | None  # None: unknown
    vendor: str | None = None
    devices: tuple[Device, ...] = ()
    source: str = ""
    why: str = ""  # the reason, where none is present or it is unknown
    code: tuple[str, ...] = ()  # code that a list asked for; devices get their own besides
    code_source: str = ""
    loose: bool = False  # code that nvcc cannot build may be dropped
    notes: tuple[str, ...] = ()
    # Those of the notes that mean "this will not run here as built".
    warnings: tuple[str, ...] = field(default=(), metadata=ADDED)
    # From profiles, if a machine has several archs: the archs of each kind of machine.
    members: tuple[tuple[str, ...], ...] = field(default=(), metadata=ADDED)
    # Unknown only since a mask, or a container, keeps every device from this process.
    masked: bool = field(default=False, metadata=LOCAL)
    # By arch, where a setting says so: whether an AMD GPU has XNACK on.
    xnack: dict[str, bool] = field(default_factory=dict, compare=False, metadata=LOCAL)

    def __post_init__(self) -> None:
        for code in self.code:
            _require(_CODE, code, "GPU code such as sm_90a or compute_90")
        if self.vendor is not None and self.vendor not in VENDORS:
            raise ValueError(f"{quoted(self.vendor)} is not one of {', '.join(VENDORS)}.")
        if self.present and self.vendor is None:
            raise ValueError("a GPU is present, but has no vendor.")
        for device in self.devices:
            if not self.present or self.vendor != vendor_of(device.arch):
                raise ValueError(f"{device.arch} is listed, but no GPU of its vendor is present.")

    @property
    def archs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(device.arch for device in self.devices))


def vendor_of(arch: str) -> str:
    if arch.startswith("gfx"):
        return "amd"
    return "nvidia"


def vendor_gpu(vendor: str, source: str) -> Gpu:
    """A GPU of which only the vendor is known."""
    if VENDORS[vendor].device == "cpu":
        return Gpu(False, vendor, source=source, why=f"{vendor}'s back end runs on the CPU")
    return Gpu(True, vendor, source=source)


def without_apple_gpu(gpu: Gpu, why: str = "Apple's GPU runs no CUDA or HIP code") -> Gpu:
    """A Mac as a machine with no GPU. Any other GPU stays as it is."""
    if gpu.vendor != "apple":
        return gpu
    return Gpu(False, source=gpu.source, why=why, notes=gpu.notes)


@dataclass(frozen=True)
class Driver:
    cuda: int | None = None  # as cuDriverGetVersion gives it: 12080 is 12.8
    hip: int | None = None  # as hipDriverGetVersion gives it
    source: str = ""


@dataclass(frozen=True)
class Package:
    present: bool | None  # None: unknown
    version: str | None = None
    why: str = ""
    distribution: str | None = None
    pending: bool = False  # it counts as present only because the project depends on it
    # What is installed now, where only the rest of the installer's command may change that.
    as_found: Package | None = field(default=None, compare=False, metadata=LOCAL)


@dataclass(frozen=True)
class Packages:
    by_name: dict[str, Package] = field(default_factory=dict)
    torch: Torch | None = None
    triton: Triton | None = None
    source: str = ""
    installed: dict[str, str] = field(default_factory=dict)  # in a profile: every distribution
    modules: dict[str, ModuleNeeds] = field(default_factory=dict, metadata=ADDED)  # for `runs.*`
    # What would hold if the installer's command did nothing else.
    as_found: Packages | None = field(default=None, compare=False, metadata=LOCAL)


@dataclass(frozen=True)
class Profile:
    """A machine, or a fleet of them, as `hwconfig probe` saw it."""

    cpu: Cpu
    gpu: Gpu
    driver: Driver = Driver()
    packages: Packages | None = None


@dataclass(frozen=True)
class Answer:
    """What a `has.` term or a probe gave, or what a user set."""

    value: Any = None
    error: str = field(default="", metadata=ADDED)  # it was asked, and this went wrong
    unasked: str = field(default="", metadata=ADDED)  # why it was not asked

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", with_tuples(self.value))

    @property
    def is_known(self) -> bool:
        return not (self.error or self.unasked)


@dataclass(frozen=True)
class Overrides:
    """The facts that the user's settings state, with the files that they name already read."""

    portable: bool = False
    profile: Profile | None = None
    cpu: Cpu | None = None
    native_cpu: tuple[str, ...] | None = None  # `native`, with its +feature and -feature items
    gpu: Gpu | None = None
    native_gpu: bool = False
    inherited: tuple[Gpu, ...] = ()
    cuda_driver: int | None = None
    packages: dict[str, Package] = field(default_factory=dict)
    variants: tuple[str, ...] = ()
    named_variant: str | None = None  # the CPU was given as this variant
    allow: frozenset[str] = frozenset()
    fleet: bool = field(default=False, metadata=ADDED)  # the profile was merged from several
    # A note for each inherited list of which nothing was understood.
    ignored_lists: tuple[str, ...] = field(default=(), metadata=ADDED)
    constants: dict[str, Answer] = field(default_factory=dict, metadata=ADDED)  # HWCONFIG_SET


@dataclass(frozen=True)
class Target:
    cpu: Cpu
    gpu: Gpu
    driver: Driver = Driver()
    packages: Packages = field(default_factory=Packages)
    stated: Overrides = field(default_factory=Overrides)
    probed: frozenset[str] = frozenset()  # "cpu", "gpu": taken from the machine, unasked
    # By the `has.` term, or by the name of the probe's constant.
    answers: dict[str, Answer] = field(default_factory=dict, metadata=ADDED)
    # Why the target is not the machine that resolved it; empty if it is.
    elsewhere: str = field(default="", compare=False, metadata=LOCAL)

    @property
    def gpu_is_listed(self) -> bool:
        """Whether an arch list is all that is known of the GPU."""
        return bool(self.gpu.code) and "gpu" not in self.probed

    def gpu_machines(self, scope: tuple[str, ...] | None = None) -> tuple[tuple[str, ...], ...]:
        """The target's archs, or those in `scope`, grouped by the machine that has them.

        A list of archs does not say which share a machine, so each may be alone in one.
        """
        archs = self.gpu.archs if scope is None else scope
        members = (self.gpu.archs,) if "gpu" in self.probed else self.gpu.members
        machines = [tuple(arch for arch in member if arch in archs) for member in members]
        machines += [(arch,) for arch in archs if not any(arch in each for each in members)]
        return tuple(filter(None, machines))
