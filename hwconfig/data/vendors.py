"""The vendors of GPUs and other accelerators, in the order in which their commands are tried."""

from __future__ import annotations

from typing import NamedTuple


class Vendor(NamedTuple):
    device: str  # torch's device type
    math: tuple[str, ...]  # folders of triton.language.extra for its libdevice, best first
    command: tuple[str, ...] = ()  # succeeds only where the hardware is present
    backends: tuple[str, ...] = ()  # Triton's names for it, besides its own and those in `math`


# fmt: off
VENDORS = {
    "nvidia": Vendor(device="cuda", math=("cuda",)),
    "amd": Vendor(device="cuda", math=("hip",)),
    "intel": Vendor(device="xpu", math=("intel",), backends=("xpu",)),
    "apple": Vendor(device="mps", math=(), backends=("cpu",)),  # on a Mac, Triton runs on the CPU
    "hygon": Vendor(device="cuda", command=("hy-smi",), math=("hip",), backends=("amd", "hcu")),
    "iluvatar": Vendor(device="cuda", command=("ixsmi",), math=("corex", "cuda")),
    "metax": Vendor(device="cuda", command=("mx-smi",), math=("cuda",), backends=("maca",)),
    "thead": Vendor(device="cuda", command=("ppu-smi",), math=("cuda",), backends=("ppu", "nvidia")),
    "kunlunxin": Vendor(device="cuda", command=("xpu-smi",), math=("xpu",)),
    "ascend": Vendor(device="npu", command=("npu-smi", "info"), math=("cann", "ascend"), backends=("huawei",)),
    "cambricon": Vendor(device="mlu", command=("cnmon",), math=("mlu",)),
    "mthreads": Vendor(device="musa", command=("mthreads-gmi",), math=("musa",), backends=("mtgpu",)),
    "enflame": Vendor(device="gcu", math=("gcu",)),
    "sunrise": Vendor(device="ptpu", command=("pt_smi",), math=("ptpu",)),
    "tsingmicro": Vendor(device="txda", command=("tsm_smi",), math=("txda",)),
    "aipu": Vendor(device="aipu", command=("aipu",), math=("aipu",)),
    "spacemit": Vendor(device="cpu", command=("spacemit-tcm-smi",), math=("cpu",)),
    "arm": Vendor(device="cpu", math=("cpu",)),
}
