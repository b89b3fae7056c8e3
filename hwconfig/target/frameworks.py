"""What is known of the installed torch and Triton. Profiles and records store it."""

from __future__ import annotations

from dataclasses import dataclass, field

from .codec import ADDED, LOCAL


@dataclass(frozen=True)
class Torch:
    version: str
    cuda: str | None = None
    hip: str | None = None
    xpu: bool = False
    cxx11_abi: bool | None = None
    cxx_standard: int | None = None
    folder: str = field(default="", compare=False, metadata=LOCAL)
    # What its own GPU code was built for, such as sm_90, compute_120 or gfx942; None: not known.
    # It is not compared, so that a torch equals itself as an older profile or record has it.
    archs: tuple[str, ...] | None = field(default=None, compare=False, metadata=ADDED)
    # Its kernels come in one amd-torch-device-* wheel for each arch; `archs` has those installed.
    device_wheels: bool = field(default=False, compare=False, metadata=ADDED)


@dataclass(frozen=True)
class Triton:
    version: str
    backends: frozenset[str] = frozenset()
    apis: frozenset[str] = frozenset()  # keys of TRITON_APIS
    # For each libdevice module, which of MATH_FALLBACKS it has. That list grows, so this is not
    # compared; the digest covers it.
    math: dict[str, frozenset[str]] = field(default_factory=dict, compare=False)
    archs: frozenset[str] | None = None  # what its ptxas knows; None: it could not be asked
    digest: str = ""
    # For each arch, the CUDA version (such as 13040) of the ptxas that Triton picks for it. It is
    # not compared: older profiles and records lack it, and the digest covers it.
    ptxas_cuda: dict[str, int] = field(default_factory=dict, compare=False, metadata=ADDED)
