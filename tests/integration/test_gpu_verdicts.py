"""Which GPU code a package can do without, and what else keeps code for an arch from running."""

import os
import struct

import pytest
from binaries import EXTENSION, cuda, fatbin, install, library, rocm, section
from support import extra, run

from hwconfig.runtime.fit.triton_cache import describe_python, libcuda_folders, triton_faults

pytestmark = pytest.mark.usefixtures("x86_gcc")


@pytest.fixture
def row(cli, site):
    """The row of the one package that is installed. `audit` must agree on whether it fails."""

    def call(expected, gpu, driver="13.0"):
        target = ["--json", "--cpu", "haswell", "--gpu", gpu]
        if not gpu.startswith("gfx"):
            target += ["--cuda-driver", driver]
        status = int(expected == "fails")
        (found,) = cli("doctor", "--python", site, *target, status=status).json["packages"]
        assert found["verdict"] == expected
        cli("audit", site, *target, status=status)
        return found

    return call


def test_loose_fatbins_are_read(row, site):
    install(site, "k", {"k/gemm.fatbin": fatbin("sm_61", "sm_75")})
    row("runs", "t4")
    reason = row("fails", "p100")["reason"]
    assert reason == "k/gemm.fatbin: it holds sm_61, sm_75, and none of that runs on sm_60"


@pytest.mark.parametrize("size", [4, 16, 40])
def test_a_truncated_fatbin_is_unknown(row, site, size):
    install(site, "k", {"k/gemm.fatbin": fatbin("sm_75")[:size]})
    assert "truncated or corrupt" in row("unknown", "t4")["reason"]


def test_code_packed_with_zstd_needs_a_driver_for_12_4(row, site):
    install(site, "k", {"k/lib.so": cuda("sm_80", "sm_90", zstd=["sm_90"])})
    assert "needs a driver for CUDA 12.4" in row("fails", "h100", "535")["reason"]
    row("runs", "h100", "550")
    row("runs", "a100", "535")


def test_lto_code_serves_its_arch_and_later_ones(row, site):
    install(site, "k", {"k/lib.so": cuda("lto_90")})
    assert "it holds lto_90, and none of that runs on sm_75" in row("fails", "t4")["reason"]
    row("runs", "h100")
    row("runs", "b200")


def test_code_only_for_xnack_needs_the_targets_mode(row, site):
    targets = ["gfx90a:xnack+", "gfx942:xnack+", "gfx942:xnack-", "gfx908:xnack-"]
    install(site, "k", {"k/lib.so": rocm(*targets)})
    assert "HSA_XNACK=1" in row("unknown", "gfx90a")["cure"]
    assert "the target has XNACK off" in row("fails", "gfx90a:sramecc+:xnack-")["reason"]
    row("runs", "gfx90a:xnack+")
    row("runs", "gfx942")
    row("runs", "gfx908")


@pytest.mark.parametrize(("flags", "expected"), [(0x73F, "unknown"), (0x63F, "runs")])
def test_a_loose_code_object_names_xnack_in_its_flags(row, site, flags, expected):
    fields = struct.pack("<HHI24xI6H", 3, 224, 1, flags, 64, 0, 0, 64, 0, 0)
    install(site, "k", {"k/a.hsaco": b"\x7fELF\2\1\1\x40\2".ljust(16, b"\0") + fields})
    row(expected, "gfx90a")


@pytest.mark.parametrize(("lacking", "expected"), [("a", "probably"), ("ab", "fails")])
def test_a_library_fails_when_most_of_its_files_lack_code(row, site, lacking, expected):
    files = {f"k/lib{name}.so": cuda("sm_75", "sm_90a") for name in lacking}
    files["k/libmain.so"] = cuda("sm_70", "sm_75") + "char largest[99999] = {1};"
    install(site, "k", files)
    row(expected, "v100", "12.4")


@pytest.mark.parametrize(("serving", "expected"), [("a", "fails"), ("ab", "probably")])
def test_an_extension_is_spared_when_most_others_serve(row, site, serving, expected):
    files = {f"k/{name}{EXTENSION}": cuda("sm_90") for name in serving}
    files[f"k/attention{EXTENSION}"] = cuda("sm_80", "compute_80", ptx=(9, 2))
    files[f"k/blackwell{EXTENSION}"] = cuda("sm_100f")
    install(site, "k", files)
    assert f"k/attention{EXTENSION}" in row(expected, "h100")["reason"]


def test_files_of_no_package_do_not_outvote_each_other(cli, tmp_path):
    for name, code in {"a": "sm_90", "b": "sm_90", "c": "sm_80"}.items():
        library(tmp_path / f"lib{name}.so", cuda(code))
    cli("audit", tmp_path, "--gpu", "h100", "--only", "gpu", status=1)


@pytest.mark.parametrize(
    ("modules", "expected"),
    [
        (["sm_75 sm_90", "sm_75 sm_90", "sm_75"], "runs"),
        (["sm_75", "sm_80", "sm_90a", "sm_100f"], "runs"),
        (["sm_80", "sm_80", "sm_80 sm_90"], "probably"),
    ],
)
def test_modules_for_other_gpus_are_no_doubt(row, site, modules, expected):
    data = b"".join(fatbin(*codes.split()) for codes in modules)
    install(site, "k", {"k/lib.so": section(".nv_fatbin", data)})
    row(expected, "h100")


@pytest.mark.parametrize(("version", "links_plain"), [("3.3.1", True), ("3.6.0", False)])
def test_an_older_triton_needs_libcuda_so(tmp_path, version, links_plain):
    if libcuda_folders({}) or run("gcc", "-print-file-name=libcuda.so").stdout.startswith("/"):
        pytest.skip("this machine has a CUDA driver")
    python = {**describe_python(), "triton_folder": str(extra(f"triton-{version}") / "triton")}
    driver, links = tmp_path / "driver", tmp_path / "links"

    def faults(arch="sm_90", **variables):
        environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables}
        return triton_faults({"LD_LIBRARY_PATH": str(driver), **environ}, version, [arch], python)

    assert faults() == faults(TRITON_LIBCUDA_PATH=str(links)) == []  # there is no driver yet
    file = library(driver / "libcuda.so.1")
    fault = (
        f"Triton links with -lcuda, and finds no usable libcuda.so in {driver}",
        f"set TRITON_LIBCUDA_PATH to a folder where libcuda.so is a link to {file},"
        " or fill Triton's cache with `hwconfig precompile`",
    )
    assert faults() == ([fault] if links_plain else [])
    assert faults("gfx942") == []
    links.mkdir()
    (links / "libcuda.so").symlink_to(file)
    assert faults(TRITON_LIBCUDA_PATH=str(links)) == faults(LIBRARY_PATH=str(links)) == []
