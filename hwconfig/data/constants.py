"""The built-in constants, in the order in which _hwconfig.py lists them."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Measure(str, Enum):
    """How a rule reads what follows a comparison's operator. MEASURED_TERMS has the values."""

    VERSION = "version"
    MAJOR_MINOR = "major.minor"  # a version, of which the rest is left out
    SM = "sm"  # an NVIDIA arch
    CUDA = "cuda"
    HIP = "hip"
    BYTES = "bytes"
    COUNT = "count"
    NUMBER = "number"  # of an author's constant
    TEXT = "text"  # of an author's constant
    NAME = "name"  # a glob for a GPU's name
    ANY = "any"  # of a probe, whose value decides


class Constant(NamedTuple):
    type: str  # for the .pyi stub
    doc: str  # its comment
    source: str | None = None  # the entry of SOURCES that its facts come from
    gpu: bool = False  # it depends on the GPU
    by_arch: bool = False  # it has an entry in BY_ARCH
    cpu: bool = False  # it depends on the CPU
    result: bool = False  # it is worked out from the rules, so no rule can use it


# fmt: off
CONSTANTS = {
    "CPU_ARCH": Constant(type="str | None", source="cpu", doc="The CPU's architecture. None in a wheel that is tagged any."),
    "CPU_NAME": Constant(type="str | None", source="cpu", cpu=True, doc="The nearest known model, used for tuning only."),
    "CPU_FEATURES": Constant(type="frozenset[str]", source="cpu", cpu=True, doc="What every core has, in Linux's spellings."),
    "CPU_VARIANT": Constant(type="str", source="cpu", cpu=True, doc="The best variant that the target runs."),
    "CPU_VARIANTS": Constant(type="tuple[str, ...]", source="cpu", result=True, doc="The variants to build, best first."),
    "HAS_GPU": Constant(type="bool | None", source="gpu", gpu=True, doc="False for none, None for unknown."),
    "GPU_VENDOR": Constant(type="str | None", source="gpu", gpu=True, doc="Who makes the GPU."),
    "TORCH_DEVICE": Constant(type="str | None", source="gpu", gpu=True, doc="torch's device type for it."),
    "GPU_ARCHS": Constant(type="tuple[str, ...]", source="gpu", gpu=True, doc="The hardware archs, ascending."),
    "SM_ARCH": Constant(type="int | None", source="gpu", gpu=True, by_arch=True, doc="The lowest NVIDIA arch."),
    "GPU_TARGETS": Constant(type="tuple[str, ...]", source="gpu", result=True, doc="The GPU code to compile."),
    "GPU_FEATURES": Constant(type="frozenset[str]", source="gpu", gpu=True, by_arch=True, doc="What every arch is known to have."),
    "GPUS": Constant(type="tuple[dict[str, Any], ...]", source="gpu", gpu=True, doc="One entry for each model of GPU, not for each device."),
    "CUDA_DRIVER_VERSION": Constant(type="int | None", source="driver", gpu=True, doc="As cuDriverGetVersion gives it."),
    "HIP_DRIVER_VERSION": Constant(type="int | None", source="driver", gpu=True, doc="As hipDriverGetVersion gives it."),
    "PACKAGES": Constant(type="dict[str, str | None]", source="packages", doc="The version of each detected package that is present, by import name."),
    "TORCH_VERSION": Constant(type="str | None", source="packages", doc="torch's version."),
    "TORCH_CUDA": Constant(type="str | None", source="packages", doc="The CUDA that torch was built for."),
    "TORCH_HIP": Constant(type="str | None", source="packages", doc="The HIP that torch was built for."),
    "TORCH_CXX11_ABI": Constant(type="bool | None", source="packages", doc="Whether torch uses libstdc++'s C++11 ABI."),
    "TORCH_GPU_USABLE": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="torch is installed, there is a GPU, and nothing shows that torch cannot use it."),
    "TRITON_VERSION": Constant(type="str | None", source="packages", doc="Triton's version."),
    "TRITON_VERSION_INFO": Constant(type="tuple[int, int] | None", source="packages", doc="Its major and minor."),
    "TRITON_USABLE": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="Triton can compile for the GPU."),
    "TRITON_EXPERIMENTAL_HOST_TMA": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="TMA through create_1d_tma_descriptor and create_2d_tma_descriptor."),
    "TRITON_TENSOR_DESCRIPTOR_HOST_TMA": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="TMA through TensorDescriptor."),
    "TRITON_TMA": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="Either form of TMA from the host."),
    "TRITON_STABLE_TMA_API": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="TMA through tl.make_tensor_descriptor."),
    "TRITON_TMA_DEVICE": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="Either form of TMA from a kernel."),
    "TRITON_DATACENTER_BLACKWELL_TMA": Constant(type="bool | None", source="packages", gpu=True, by_arch=True, doc="Host and device TMA on a GPU of major 10."),
    "TRITON_CACHE_KEY": Constant(type="str | None", source="packages", gpu=True, by_arch=True, doc="Changes with Triton's files, back end, arch and ptxas."),
    "CFLAGS": Constant(type="tuple[str, ...]", source="cpu", result=True, doc="Flags for the C and C++ compiler."),
    "NVCC_FLAGS": Constant(type="tuple[str, ...]", source="gpu", result=True, doc="Flags for nvcc."),
    "HIPCC_FLAGS": Constant(type="tuple[str, ...]", source="gpu", result=True, doc="Flags for hipcc."),
    "NVCC_VERSION": Constant(type="int | None", doc="The nvcc that built the package: 12080 is 12.8."),
    "HIPCC_VERSION": Constant(type="int | None", doc="The hipcc that built the package: 60200000 is 6.2."),
    "DISPATCH": Constant(type="dict[str, tuple[str, ...]]", result=True, doc="For each op, the candidates that hold, best first."),
    "BY_ARCH": Constant(type="dict[str, dict[str, Any]]", source="gpu", result=True, doc="The GPU-dependent constants, for each arch targeted or compiled."),
    "SOURCES": Constant(type="dict[str, str]", result=True, doc="Where each group of facts came from."),
    "WHY": Constant(type="dict[str, str]", result=True, doc="Why a constant is not true, a case was passed over, an extension was skipped or an op has no candidate."),
    "NOTES": Constant(type="tuple[str, ...]", result=True, doc="Warnings from the build."),
    "FORMAT": Constant(type="int", result=True, doc="The version of this file's layout."),
    "FINGERPRINT": Constant(type="str", result=True, doc="Changes exactly when a fact that matters to the build does."),
}
