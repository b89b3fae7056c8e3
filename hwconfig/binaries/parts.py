"""Reads one binary's needs, and groups a package's binaries into the parts that it loads.

A part is one thing that the package loads, and it may have several alternative builds. Files are
builds of one part if their paths differ only in words such as `cpu`, `cuda124` or `avx512`. So are
files that differ only in a number and link to different versions of one library.

Extensions, libraries that link to torch, and the largest file are essential parts. Other parts are
plug-ins. verdicts/judge.py says which faults each kind may have.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from ..data.cpu import cpu_arch
from ..errors import HwconfigError
from ..runtime.fit.elf import Links
from ..runtime.versions import cuda_number
from ..target.model import vendor_of
from ..target.module_needs import FileNeeds, ModuleNeeds, Part
from . import exceptions
from .elf import DYNAMIC_SYMBOLS, Elf
from .gpu_code import GpuCode
from .gpu_module import Unread
from .linking import PackageLibraries, read_links
from .pe import Pe

# The libraries that show whose GPU a binary is for, even if it holds no kernel.
_RUNTIMES = {
    "nvidia": (
        *("libcudart", "libcuda.", "libcublas", "cudart64", "nvcuda.", "cublas"),
        *("libcufft", "libcurand", "libcusolver", "libcusparse.", "libnvrtc"),
    ),
    "amd": ("libamdhip64", "libhipblas", "amdhip64", "hipblas"),
    "intel": ("libsycl", "libze_loader", "sycl", "ze_loader"),
}
_CUDA_RUNTIME = re.compile(r"libcudart[\w.-]*\.so\.(\d\d)\b|cudart64_(1\d)")
TORCH_LIBRARY = re.compile(r"libc10|libtorch|(c10|torch)(_(cpu|cuda|hip|xpu|python))?\.dll")
_LIBRARY_VERSION = re.compile(r"\.so\.|-(?=\d+\.dll)")  # libavcodec.so.61, or avcodec-61.dll

# Files whose paths differ only in these words are alternative builds of the same part.
_BACK_END = re.compile(
    r"cpu|gpu|(cuda|cu|rocm|hip|xpu|sm)\d*[af]?|gfx\w+|(no)?avx\w*|s?sse\d*|amx|fma|vnni|vbmi2?"
    r"|bf16|fp16|spr|neon|sve2?|base(line)?|generic|default|def|fallback|mc3?|v[1-4]|zen\d"
    r"|(sandy|ivy)bridge|haswell|skylakex?|(ice|alder|cannon|cascade|cooper)lake|sapphirerapids"
    r"|piledriver|x86|x64|amd64|aarch64|arm64|mpich|openmpi|vulkan|kompute|opencl|sycl|\d+"
)
_GENERATION = re.compile(r"v?\d")


@dataclass(frozen=True)
class Binary:
    needs: FileNeeds
    size: int = 0
    arch: str | None = None
    machine: int = 0  # ELF's number for the arch
    links: Links = field(default_factory=Links)
    is_extension: bool = False
    is_gpu_code: bool = False  # a loose fatbin, cubin or code object, which its package loads
    windows_arch: str | None = None  # only a PE file has one
    stands_alone: bool = False  # no other file can take its place, whatever their names suggest

    @property
    def name(self) -> str:
        return self.needs.name

    @property
    def needed(self) -> tuple[str, ...]:
        return self.links.needed

    @property
    def soname(self) -> str:
        return self.links.soname

    @property
    def links_torch(self) -> bool:
        return any(map(TORCH_LIBRARY.match, self.needed))


def read_binary(file: Elf | Pe, name: str, gpu_code: GpuCode | None) -> Binary:
    """With no `gpu_code`, what it needs of a GPU is left out."""
    needs = FileNeeds(name, optional=exceptions.is_optional(name))
    if gpu_code:
        needs = _with_gpu_code(needs, gpu_code)
    if isinstance(file, Pe):
        binary = _pe_binary(file, needs)
    elif file.is_gpu_code:
        return Binary(needs, arch=file.arch, machine=file.machine, is_gpu_code=True)
    else:
        is_extension = _is_extension(file, name)
        binary = Binary(needs, file.size, file.arch, file.machine, read_links(file), is_extension)

    links = binary.links
    vendors = set(needs.vendors) | runtime_vendors([*links.needed, links.soname])
    cuda = needs.cuda
    for library in [*links.needed, links.soname]:
        if gpu_code and (runtime := _CUDA_RUNTIME.match(library)):
            cuda = max(cuda or 0, cuda_number(int(runtime[1] or runtime[2])))
    stack = links.executable_stack
    needs = replace(needs, vendors=tuple(sorted(vendors)), cuda=cuda, executable_stack=stack)
    return replace(binary, needs=needs)


def runtime_vendors(libraries: Sequence[str]) -> set[str]:
    return {
        vendor
        for vendor, prefixes in _RUNTIMES.items()
        if any(library.startswith(prefixes) for library in libraries)
    }


def _pe_binary(pe: Pe, needs: FileNeeds) -> Binary:
    # Windows ignores the case of a DLL's name, so the name in lower case serves as a soname.
    soname = PurePosixPath(needs.name).name.lower()
    binary = Binary(
        needs,
        size=pe.size,
        links=Links(soname=soname, needed=pe.needed()),
        is_extension=soname.endswith(".pyd"),
        windows_arch=pe.arch,
    )
    # Any Windows runs x86 code, and packages carry DLLs for several archs. So only an extension
    # for Arm asks for a particular CPU.
    if binary.is_extension and pe.arch == "aarch64":
        return replace(binary, arch=pe.arch, machine=cpu_arch(pe.arch).elf)
    return binary


def unreadable_binary(name: str, error: HwconfigError | OSError) -> Binary:
    """`error` is from a file that was opened with the label "it"."""
    if isinstance(error, OSError):
        return Binary(FileNeeds(name, unreadable=f"it cannot be read: {error.strerror}"))
    return Binary(FileNeeds(name, unreadable=str(error.args[0]).rstrip(".")))


def _with_gpu_code(needs: FileNeeds, found: GpuCode) -> FileNeeds:
    vendors = {vendor_of(code) for code in found.entries}
    compiles = bool(vendors) and exceptions.compiles_at_run_time(needs.name)
    unexamined = ""
    for kind in found.unexamined:
        vendors.add(kind.vendor)
        if kind is Unread.SPIRV:
            compiles = True
        elif kind is not Unread.LTO:
            unexamined = kind.value
    return replace(
        needs,
        vendors=tuple(sorted(vendors)),
        modules={" ".join(code): count for code, count in found.groups.items()},
        ptx_toolkit=found.toolkit,
        cuda=found.cuda,
        names_release=found.names_release,
        compiles=compiles,
        unexamined=unexamined,
        zstd=found.zstd,
        lto=found.lto,
        xnack_only=found.xnack_only,
    )


def is_named_as_extension(name: str) -> bool:
    """For whichever Python. The name is all that is known of a file that cannot be read."""
    suffix = PurePosixPath(name).name.partition(".")[2]
    return "cpython-" in suffix or "abi3" in suffix or name.endswith(".pyd")


def _is_extension(elf: Elf, name: str) -> bool:
    if is_named_as_extension(name):
        return True
    stem, _, suffix = PurePosixPath(name).name.partition(".")
    if suffix != "so" or stem.startswith("lib"):
        return False
    entry_point = f"PyInit_{stem}\0".encode(errors="replace")
    tables = elf.of_kind(DYNAMIC_SYMBOLS)
    return any(entry_point in elf.contents(elf.strings_of(table)) for table in tables)


def linked_files(binaries: Sequence[Binary]) -> dict[str, list[Binary]]:
    """For each file: itself, and then those of the others that loading it brings in."""
    by_name = {binary.name: binary for binary in binaries}
    libraries = PackageLibraries({name: binary.links for name, binary in by_name.items()})
    return {name: [by_name[each] for each in libraries.linked(name)] for name in by_name}


def arrange(binaries: Sequence[Binary], name: str | None, site: str = "") -> ModuleNeeds:
    """Groups binaries into parts.

    `name` is their package's name. With None they are unrelated files, and each is essential.
    `site` is the prefix of their paths that comes before the package's own folders.
    """
    linked = linked_files(binaries)
    libraries: set[str] = set()
    for binary in binaries:
        for library in linked[binary.name][1:]:
            is_cycle = any(each.name == binary.name for each in linked[library.name])
            if not is_cycle:
                libraries.add(library.name)

    # If there is no extension, the largest library is taken to be the package's main file.
    largest = max(binaries, key=lambda binary: binary.size, default=None)
    if largest and not any(binary.is_extension for binary in binaries):
        libraries.discard(largest.name)

    loaded = [each for each in binaries if each.is_extension or each.name not in libraries]

    # A distribution may carry other packages along, as kt-kernel carries sgl_kernel.
    package = (name or "").replace("-", "_").lower()
    tops = {each.name: each.name.removeprefix(site).partition("/")[0].lower() for each in binaries}
    has_own_folder = package in tops.values()
    parts = []
    for group in _group_builds(loaded, linked):
        builds = tuple(tuple(each.name for each in linked[binary.name]) for binary in group)
        essential = name is None or largest in group or _has_extension(group, linked)
        is_own = any(package in tops[binary.name] for binary in group)
        part = Part(
            builds=builds,
            essential=essential and not group[0].is_gpu_code,
            bundled=has_own_folder and not is_own,
        )
        parts.append(part)
    files = tuple(binary.needs for binary in binaries)
    return ModuleNeeds(tuple(parts), files, loose=name is None)


def _group_builds(
    binaries: Sequence[Binary], linked: Mapping[str, list[Binary]]
) -> list[list[Binary]]:
    """Groups the files that are alternative builds of the same part."""
    numbered: dict[str, list[Binary]] = {}
    for binary in binaries:
        if not binary.stands_alone and not binary.needs.unreadable:
            numbered.setdefault(re.sub(r"\d+", "", binary.name), []).append(binary)

    # torchcodec has ops4.so for FFmpeg 4, ops5.so for FFmpeg 5, and so on.
    named_after = {}
    for group in numbered.values():
        if len(group) > 1 and _link_rival_versions(group, linked):
            for binary in group:
                named_after[binary.name] = group[0]

    groups: dict[str, list[Binary]] = {}
    for binary in binaries:
        groups.setdefault(_part_name(named_after.get(binary.name, binary)), []).append(binary)
    return list(groups.values())


def _link_rival_versions(group: list[Binary], linked: Mapping[str, list[Binary]]) -> bool:
    """Whether each of these links a version of some library that none of the others links."""
    versions: dict[str, set[str]] = {}
    for binary in group:
        for each in linked[binary.name]:
            for name in each.needed:
                library, *version = _LIBRARY_VERSION.split(name, maxsplit=1)
                versions.setdefault(library, set()).add("".join(version))
    return any(len(found) >= len(group) for found in versions.values())


def _part_name(binary: Binary) -> str:
    if binary.is_gpu_code:
        return ""  # a package picks among all of these by the GPU that it finds
    # An unreadable file may be the build that is chosen, so no other may hide it.
    if binary.stands_alone or binary.needs.unreadable:
        return binary.name
    words = re.split(r"[/_.-]", binary.name)
    kept = [word for word in words if not _BACK_END.fullmatch(word.lower())]
    if binary.needs.code:
        kept += _generations(binary.name)
    return " ".join(kept)


def _generations(name: str) -> list[str]:
    """Finds numbers that mark different kernels, as in ops_v2, but not versions, as in rocm_6_2."""
    found = []
    follows_back_end = False
    for word in re.split(r"[_-]", PurePosixPath(name).name.partition(".")[0].lower()):
        if _GENERATION.fullmatch(word) and not follows_back_end:
            found.append(word)
        else:
            follows_back_end = bool(_BACK_END.fullmatch(word))
    return found


def _has_extension(group: list[Binary], linked: Mapping[str, list[Binary]]) -> bool:
    """Whether the group has a Python extension module, or a library that torch loads."""
    for binary in group:
        is_torchs_own = any(each.soname in ("libc10.so", "c10.dll") for each in linked[binary.name])
        if binary.is_extension or (binary.links_torch and not is_torchs_own):
            return True
    return False
