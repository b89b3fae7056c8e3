# The types of the constants, the same on every machine. Written by `hwconfig init`.
# ruff: noqa

from typing import Any

CPU_ARCH: str | None
CPU_NAME: str | None
CPU_FEATURES: frozenset[str]
CPU_VARIANT: str
CPU_VARIANTS: tuple[str, ...]
HAS_GPU: bool | None
GPU_VENDOR: str | None
TORCH_DEVICE: str | None
GPU_ARCHS: tuple[str, ...]
SM_ARCH: int | None
GPU_TARGETS: tuple[str, ...]
GPU_FEATURES: frozenset[str]
GPUS: tuple[dict[str, Any], ...]
CUDA_DRIVER_VERSION: int | None
HIP_DRIVER_VERSION: int | None
PACKAGES: dict[str, str | None]
TORCH_VERSION: str | None
TORCH_CUDA: str | None
TORCH_HIP: str | None
TORCH_CXX11_ABI: bool | None
TORCH_GPU_USABLE: bool | None
TRITON_VERSION: str | None
TRITON_VERSION_INFO: tuple[int, int] | None
TRITON_USABLE: bool | None
TRITON_EXPERIMENTAL_HOST_TMA: bool | None
TRITON_TENSOR_DESCRIPTOR_HOST_TMA: bool | None
TRITON_TMA: bool | None
TRITON_STABLE_TMA_API: bool | None
TRITON_TMA_DEVICE: bool | None
TRITON_DATACENTER_BLACKWELL_TMA: bool | None
TRITON_CACHE_KEY: str | None
CFLAGS: tuple[str, ...]
NVCC_FLAGS: tuple[str, ...]
HIPCC_FLAGS: tuple[str, ...]
NVCC_VERSION: int | None
HIPCC_VERSION: int | None
DISPATCH: dict[str, tuple[str, ...]]
BY_ARCH: dict[str, dict[str, Any]]
SOURCES: dict[str, str]
WHY: dict[str, str]
NOTES: tuple[str, ...]
FORMAT: int
FINGERPRINT: str
HAS_TORCH: bool | None
HAS_TRITON: bool | None
HAS_FLASHINFER: bool | None
HAS_SGL_KERNEL: bool | None
HAS_TRITON_KERNELS: bool | None
HAS_FLASH_ATTN: bool | None
