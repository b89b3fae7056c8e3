"""What a rule's terms measure on a machine. The planner and the fit check both ask this module."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ..gpu.coverage import covers
from ..schema import Machine
from ..versions import compare, cuda_release, hip_release, release_of, torch_fits

#: True, false or unknown, and the reason.
Answer = tuple[bool | None, str]
#: One of the machine's GPUs; None for a machine that lists none.
OneGpu = dict[str, Any] | None
#: An operator, a release or a name's pattern, and whether `.*` follows it.
Bound = tuple[str, tuple[Any, ...], bool]
#: A row of MEASURED_TERMS.
Row = tuple[str, str, str, str, str]

TRUTH_WORDS = {True: "true", False: "false", None: "unknown"}

# A condition carries its row, so a package does not carry the table.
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
    "gpu.name": ("device", "name", "name", "", "{arch}'s name"),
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

# What a driver puts before a name that starts so. The first that fits counts.
_BRANDS = {
    "nvidia|tesla|quadro|geforce|grid|orin|xavier|amd": "",
    "[gr]tx [0-9]0[5-9]0": "nvidia geforce ",
    "t4|[kmpv][0-9]": "tesla ",
    "mi[0-9]": "amd instinct ",
    "rx ": "amd radeon ",
    "": "nvidia ",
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


def read_measure(row: Row, machine: Machine, gpu: OneGpu) -> tuple[Any, bool, str]:
    """A value or None; whether there is known to be no such thing here; and the reason."""
    source, key, _, vendor, noun = row
    value: Any = None
    reason = "it is not installed"
    if source == "package":
        exists, value = machine["packages"][key]
    elif source == "torch" and machine["torch"]:
        value, reason = machine["torch"][key], f"{noun} is None"
        exists = value is not None
    elif source == "torch":
        exists, _ = machine["packages"]["torch"]
    else:
        exists, reason = has_vendor(machine, *vendor.split())
        if exists or source == "machine":
            value = (gpu or {}).get(key) if source == "device" else machine.get(key)
    if value is None and exists is False:
        return None, True, reason
    noun = noun.format(arch=gpu["arch"] if gpu else "the GPU")
    return value, False, f"{noun} is {'not known' if value is None else value}"


def measure_holds(row: Row, machine: Machine, gpu: OneGpu, bounds: Sequence[Bound]) -> Answer:
    """With no bounds, a term asks only whether there is such a thing."""
    value, is_absent, reason = read_measure(row, machine, gpu)
    if value is None:
        return False if is_absent else None, reason
    return meets(value, row[2], bounds) if bounds else bool(value), reason


def meets(value: Any, unit: str, bounds: Iterable[Bound]) -> bool | None:
    """None if the value is text that is not a version, or a name that is too short to tell."""
    if unit == "name":
        matches = [(sign, is_named(value, wanted[0])) for sign, wanted, _ in bounds]
        if any(match == (sign == "!=") for sign, match in matches):
            return False
        return None if any(match is None for _, match in matches) else True
    found = as_release(value, unit)
    if found is None:
        return None
    for operator, wanted, wildcard in bounds:
        # HIP's third part is a build number: 6.2.41134 is HIP 6.2.
        compared = found[:2] if unit == "hip" and len(wanted) < 3 else found
        if not compare(compared, operator, wanted, wildcard):
            return False
    return True


def is_named(name: str, pattern: str) -> bool | None:
    """Whether a GPU's name fits a glob. Letter case does not count, and a dash is a space.

    A stated product, such as H100, lacks the brand that its driver puts first. It may also lack
    what follows, so a pattern that says more about that same model gives None.
    """
    import re
    from fnmatch import fnmatchcase

    name = name.lower().replace("-", " ")
    pattern = re.sub(r"-(?![^[]*])", " ", pattern.lower())  # except in a range, as in [0-9]
    brand = next(brand for start, brand in _BRANDS.items() if re.match(start, name))
    if fnmatchcase(brand + name, pattern):
        return True
    models = re.findall(r"\w*[0-9]\w*", name)[:1]
    return None if brand and set(models) & set(re.findall(r"\w+", pattern)) else False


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


def gpu_code_works(
    code: Sequence[str], optional: bool, toolkit: int | None, machine: Machine, gpu: OneGpu
) -> Answer:
    """Whether an extension has the GPU code that it needs. Optional code serves only its vendor."""
    if not code or (gpu and covers(code, gpu["arch"], toolkit, machine["cuda_driver"])):
        return True, "it is built"
    own_vendor, reason = has_vendor(machine, "amd" if code[0].startswith("gfx") else "nvidia")
    if optional and own_vendor is False:
        return True, "it is built"
    if gpu:
        return False, f"its code ({', '.join(code)}) does not run on {gpu['arch']}"
    return False if own_vendor is False else None, reason


def lacks_sources(pattern: str, arch: str) -> str:
    """For a GPU that runs an extension's other code, but not the sources that are meant for it."""
    return f"{pattern} is meant for {arch}, and was not compiled for it"


def torch_works(
    built_for: str | None, accepted: str | None, code: Sequence[str], machine: Machine
) -> bool:
    """False if torch is absent, or is known not to load an extension that was built for it."""
    present, version = machine["packages"]["torch"]
    if built_for is None or version is None:
        return built_for is None or present is not False
    # A version that was only stated may lack its local tag, or its last zero.
    is_same = compare(release_of(built_for) or (), "==", release_of(version) or ())
    if is_same and machine["torch"] is None and "+" not in version:
        return True
    return torch_fits(built_for, version, accepted, bool(code))
