"""The parts of Triton's API that constants depend on."""

from __future__ import annotations

from typing import NamedTuple


class TritonApi(NamedTuple):
    """It is present when its module, below `triton`, has all of the names."""

    module: str
    names: tuple[str, ...]


# fmt: off
TRITON_APIS = {
    "experimental_descriptor": TritonApi(module="tools.experimental_descriptor", names=("create_1d_tma_descriptor", "create_2d_tma_descriptor")),
    "tensor_descriptor": TritonApi(module="tools.tensor_descriptor", names=("TensorDescriptor",)),
    "make_tensor_descriptor": TritonApi(module="language", names=("make_tensor_descriptor",)),
    "experimental_tensormap": TritonApi(module="language.extra.cuda", names=("experimental_device_tensormap_create1d", "experimental_device_tensormap_create2d")),
}
