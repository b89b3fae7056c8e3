# Written by `hwconfig init`.
# ruff: noqa

from typing import Any, TypedDict

class CudaError(RuntimeError):
    code: int

# A fact that the driver does not give is None, which `Any` allows without a check at each use.
class _DeviceInfo(TypedDict):
    name: str | Any
    arch: str
    compute_capability: tuple[int, int] | Any
    sm_count: int | Any
    shared_memory_per_block_optin: int | Any
    oversized_shared_memory_per_block: int | Any
    l2_cache_bytes: int | Any
    memory: int | Any
    warp_size: int | Any

class _DeviceConstants:
    SM_ARCH: int | None
    GPU_FEATURES: frozenset[str]
    TORCH_GPU_USABLE: bool | None
    TRITON_USABLE: bool | None
    TRITON_EXPERIMENTAL_HOST_TMA: bool | None
    TRITON_TENSOR_DESCRIPTOR_HOST_TMA: bool | None
    TRITON_TMA: bool | None
    TRITON_STABLE_TMA_API: bool | None
    TRITON_TMA_DEVICE: bool | None
    TRITON_DATACENTER_BLACKWELL_TMA: bool | None
    TRITON_CACHE_KEY: str | None
    DISPATCH: dict[str, tuple[str, ...]]

def check(strict: bool = False) -> list[str]: ...
def constants_for(device: object) -> _DeviceConstants: ...
def device_count() -> int: ...
def device_info(ordinal: object = 0) -> _DeviceInfo: ...
def ensure_current_context(stream: object = None, device: object = None) -> None: ...
def library_path(name: str) -> str: ...
