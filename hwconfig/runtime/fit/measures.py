"""What a rule's terms measure on a machine. The planner and the fit check both ask this module."""

from __future__ import annotations

from ..gpu.coverage import covers
from ..versions import compare, cuda_release, hip_release, release_of, torch_fits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from ..schema import Machine

    #: True, false or unknown, and the reason.
    Answer = tuple[bool | None, str]
    #: One of the machine's GPUs; None for a machine that lists none.
    Gpu = dict[str, Any] | None
    #: An operator, a release, and whether `.*` follows it.
    Bound = tuple[str, tuple[int, ...], bool]
    #: A row of MEASURED_TERMS.
    Row = tuple[str, str, str, str, str]

# For each term: its source, its key there, its unit (none if it takes no comparison), the vendor
# whose GPUs have it (none if any has), and what messages call it. The sources are one GPU
# ("device"), the machine while it has such a GPU ("gpu") or whether it has one or not ("machine"),
# a package's metadata, torch's files, and the build itself.
MEASURED_TERMS = {
    "gpu.sm": ("device", "arch", "sm", "nvidia", "the GPU"),
    "gpu.smem": ("device", "shared_memory_per_block_optin", "bytes", "", "{arch}'s shared memory"),
    "gpu.memory": ("device", "memory", "bytes", "", "{arch}'s memory"),
    "gpu.sm_count": ("device", "sm_count", "count", "", "{arch}'s number of multiprocessors"),
    "gpu.warp_size": ("device", "warp_size", "count", "", "{arch}'s warp size"),
    "gpu.driver": ("gpu", "cuda_driver", "cuda", "nvidia", "the CUDA driver"),
    "SM_ARCH": ("device", "arch", "sm", "nvidia", "the GPU"),
    "CUDA_DRIVER_VERSION": ("machine", "cuda_driver", "cuda", "nvidia", "the CUDA driver"),
    "HIP_DRIVER_VERSION": ("machine", "hip_driver", "hip", "amd", "the HIP driver"),
    "TORCH_VERSION": ("package", "torch", "version", "", "torch"),
    "TORCH_CUDA": ("torch", "cuda", "version", "", "torch's CUDA"),
    "TORCH_HIP": ("torch", "hip", "version", "", "torch's HIP"),
    "TORCH_CXX11_ABI": ("torch", "cxx11_abi", "", "", "torch's use of the C++11 ABI"),
    "TRITON_VERSION": ("package", "triton", "version", "", "Triton"),
    "TRITON_VERSION_INFO": ("package", "triton", "major.minor", "", "Triton"),
    "NVCC_VERSION": ("build", "toolkit", "cuda", "", "nvcc"),
    "HIPCC_VERSION": ("build", "hip_toolkit", "hip", "", "hipcc"),
}


def package_row(name: str) -> Row:
    """The row for a detected package's version."""
    return "package", name, "version", "", name


def has_vendor(machine: Machine, *vendors: str) -> Answer:
    """Whether the machine has a GPU of one of these vendors, or with none named, of any."""
    gpu = machine["gpu"]
    if gpu["vendor"] in vendors or gpu["present"]:
        return gpu["vendor"] in vendors or not vendors, f"the GPU is {gpu['vendor']}'s"
    return gpu["present"], gpu["why"]


def read_measure(row: Row, machine: Machine, gpu: Gpu) -> tuple[bool | None, Any, str]:
    """Whether there is such a thing here, its value if that is known, and the reason."""
    source, key, _, vendor, noun = row
    if source == "torch" and machine["torch"]:
        value = machine["torch"][key]
        return value is not None, value, f"{noun} is {value}"
    if source in ("package", "torch"):
        exists, version = machine["packages"][key if source == "package" else source]
        value, reason = version if source == "package" else None, "it is not installed"
    else:
        exists, reason = has_vendor(machine, *vendor.split())
        value = dict(gpu or {} if source == "device" else machine).get(key)
        if source != "machine" and not exists:
            value = None
    noun = noun.format(arch=gpu["arch"] if gpu else "the GPU")
    if value is not None:
        return True, value, f"{noun} is {value}"
    return exists, None, reason if exists is False else f"{noun} is not known"


def measure_holds(row: Row, machine: Machine, gpu: Gpu, bounds: Sequence[Bound]) -> Answer:
    """With no bounds, a term asks only whether there is such a thing."""
    exists, value, reason = read_measure(row, machine, gpu)
    if value is None:
        return False if exists is False else None, reason
    if not bounds:
        return bool(value), reason
    return meets(value, row[2], bounds), reason


def meets(value: Any, unit: str, bounds: Iterable[Bound]) -> bool | None:
    """None if the value is text that is not a version."""
    found = as_release(value, unit)
    if found is None:
        return None
    for operator, wanted, wildcard in bounds:
        # HIP's third part is a build number: 6.2.41134 is HIP 6.2.
        compared = found[:2] if unit == "hip" and len(wanted) < 3 else found
        if not compare(compared, operator, wanted, wildcard):
            return False
    return True


def as_release(value: Any, unit: str) -> tuple[int, ...] | None:
    """A value in the form that is compared, such as (9, 0) for sm_90 or 90."""
    if unit == "sm":
        return divmod(int(str(value).rpartition("_")[2]), 10)
    if unit == "cuda":
        return cuda_release(value)
    if unit == "hip":
        return hip_release(value)
    if unit in ("version", "major.minor"):
        release = release_of(value)
        return (*release, 0)[:2] if release and unit == "major.minor" else release
    return (value,)


def extension_obstacle(
    extension: Mapping[str, Any], optional: bool, toolkit: int | None, machine: Machine, gpu: Gpu
) -> Answer | None:
    """What keeps a built extension from working here, or may; None if nothing does.

    `extension` is as its loader has it, and `optional` is about its GPU code.
    """
    has_code = gpu_code_works(extension["code"], optional, toolkit, machine, gpu)
    if gpu and not has_code:
        return False, f"its code ({', '.join(extension['code'])}) does not run on {gpu['arch']}"
    if all(lacking_features(machine, features) for _, _, features in extension["binaries"]):
        return False, "the CPU runs none of its variants"
    if not torch_works(extension, machine):
        accepted = extension["torch_range"] or extension["torch"]
        found = machine["packages"]["torch"][1] or "not installed"
        return False, f"it was built for torch {accepted}, and this is {found}"
    return None if has_code else (has_code, has_vendor(machine)[1])


def lacking_features(machine: Machine, features: str) -> list[str]:
    """Which of these space-separated features the CPU is known to lack."""
    return [name for name in features.split() if machine["cpu_features"].get(name) is False]


def gpu_code_works(
    code: Sequence[str], optional: bool, toolkit: int | None, machine: Machine, gpu: Gpu
) -> bool | None:
    """Whether an extension has the GPU code that it needs here.

    Optional code is needed only on a GPU of its own vendor.
    """
    if not code:
        return True
    own_vendor, _ = has_vendor(machine, "amd" if code[0].startswith("gfx") else "nvidia")
    if gpu and covers(code, gpu["arch"], toolkit, machine["cuda_driver"]):
        return True
    if own_vendor is False:
        return optional
    return False if gpu else None


def torch_works(extension: Mapping[str, Any], machine: Machine) -> bool:
    """False if the machine's torch is known not to load an extension, or to be absent."""
    built_for = extension["torch"]
    present, version = machine["packages"]["torch"]
    if built_for is None or version is None:
        return built_for is None or present is not False
    # A version that was only stated may lack its local tag, or its last zero.
    if machine["torch"] is None and "+" not in version and _same_release(built_for, version):
        return True
    return torch_fits(built_for, version, extension["torch_range"], bool(extension["code"]))


def _same_release(left: str, right: str) -> bool:
    return compare(release_of(left) or (), "==", release_of(right) or ())
