"""What is read from a binary: its links, its symbols, its instructions and its GPU code."""

import subprocess

import pytest
from binaries import ASKS, bundle, compressed, library, section
from support import extra, need, need_x86, run, write

from hwconfig.binaries.elf import open_elf
from hwconfig.binaries.gpu_code import read_gpu_code
from hwconfig.binaries.gpu_module import Unread
from hwconfig.binaries.linking import read_links, read_symbols
from hwconfig.binaries.x86 import read_usage


@pytest.fixture(scope="module", autouse=True)
def _needs():
    need_x86()
    need("gcc")


def read(reader, path):
    with open_elf(path, path.name) as elf:
        return reader(elf)


def test_links_and_symbols(tmp_path):
    source = "void wanted(void), maybe(void) __attribute__((weak)); void offered(void) { wanted(); maybe(); }"
    flags = "-Wl,-soname,libk.so.1,-rpath,$ORIGIN/a:/b,--enable-new-dtags,--no-as-needed"
    path = library(tmp_path / "lib.so", source, flags, "-lm", "-s")
    links = read(read_links, path)
    assert (links.needed, links.soname) == (("libm.so.6", "libc.so.6"), "libk.so.1")
    assert (links.rpath, links.runpath) == ("", "$ORIGIN/a:/b")
    symbols = read(read_symbols, path)
    assert (symbols.defined, symbols.undefined) == ({"offered"}, {"wanted"})


def test_questions_to_the_cpu_are_seen_even_when_stripped(tmp_path):
    usage = read(read_usage, library(tmp_path / "b.so", ASKS))
    assert usage.cpu_model
    assert "__cpu_indicator_init" in usage.cpuid.values()
    assert read(read_usage, library(tmp_path / "c.so", ASKS, "-s")).cpuid


def test_instruction_sets_outside_our_table_are_reported_and_hints_are_not(tmp_path):
    source = 'void rare(void) { __asm__("femms; rdfsbase %rax"); } void hints(void) { __asm__("endbr64; cldemote (%rax); tzcnt %eax, %eax"); }'
    usage = read(read_usage, library(tmp_path / "a.so", source))
    assert usage.functions == {"3dnow": ["rare"], "fsgsbase": ["rare"]}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_amd_bundles_are_read_one_after_another(tmp_path, version):
    first = compressed(bundle("gfx90a:xnack+"), version).ljust(4096, b"\0")
    second = compressed(bundle("gfx12-generic", "amdgcnspirv", "gfx99-generic"), version)
    found = read(read_gpu_code, library(tmp_path / "a.so", section(".hip_fatbin", first + second)))
    assert found.code == ("gfx90a", "gfx1200", "gfx1201")
    assert found.unexamined == (Unread.SPIRV, Unread.AMD_UNKNOWN)


def test_a_zstd_bundle_is_read_or_is_said_to_be_unexamined(tmp_path, monkeypatch):
    need("zstd")
    data = bundle("gfx942") + bytes(2**20)
    packed = subprocess.run(
        ["zstd", "--long=27"], input=data, capture_output=True, check=True
    ).stdout
    path = library(tmp_path / "a.so", section(".hip_fatbin", compressed(data, 2, packed)))
    assert read(read_gpu_code, path).code == ("gfx942",)
    monkeypatch.setattr("hwconfig.binaries.zstd._library", lambda: None)
    found = read(read_gpu_code, path)
    assert (found.code, found.unexamined) == ((), (Unread.AMD_COMPRESSED,))


def test_loose_cubins_of_two_toolkits_are_read_and_one_that_serves_is_enough(tmp_path, nvcc, cli):
    ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n"
    source = write(tmp_path, {"k.ptx": ptx, "cubins/README": ""}) / "k.ptx"
    older = extra("triton-3.3.1") / "triton/backends/nvidia/bin/ptxas"
    for ptxas, code, version in [
        (older, "sm_80", 12040),
        (older, "sm_90a", 12040),
        (nvcc.with_name("ptxas"), "sm_89", 13000),
        (nvcc.with_name("ptxas"), "sm_100a", 13000),
    ]:
        path = tmp_path / f"cubins/{code}.cubin"
        run(ptxas, f"-arch={code}", source, "-o", path)
        found = read(read_gpu_code, path)
        assert (found.code, found.cuda) == ((code,), version)
    cli("audit", tmp_path / "cubins", "--gpu", "h100")
    cli("audit", tmp_path / "cubins", "--gpu", "rtx5090", status=1)


@pytest.mark.parametrize("arch", ["90", "100"])
def test_machine_code_alone_shows_that_it_needs_a_cuda_13_driver(tmp_path, nvcc, cli, arch):
    source = write(tmp_path, {"k.cu": "__global__ void k() {}"}) / "k.cu"
    flags = [f"-gencode=arch=compute_{arch},code=sm_{arch}", "-Xfatbin=-compress-all"]
    run(nvcc, *flags, "-c", source, "-o", tmp_path / "k.o")
    command = ["audit", tmp_path / "k.o", "--gpu", f"sm_{arch}", "--cuda-driver"]
    cli(*command, "13.0")
    assert (
        "built for CUDA 13, and the driver supports only 12.9"
        in cli(*command, "12.9", status=1).out
    )
