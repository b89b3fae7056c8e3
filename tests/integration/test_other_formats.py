"""audit and doctor on Linux, with binaries for Windows and in formats that cannot be read."""

import io
import struct
import zipfile

import pytest
from binaries import EXTENSION, cuda, install, rocm
from support import need, need_x86
from wine import calling, dll, install_dlls, offering

from hwconfig.audit.files import read_file
from hwconfig.binaries.pe import Pe

MACH_O = b"\xcf\xfa\xed\xfe" + struct.pack("<III", 0x0100000C, 0, 8) + bytes(16)
MACH_O_REASON = "it is a Mach-O file for macOS, which cannot be read"


def wheel_of(folder, files):
    with zipfile.ZipFile(folder / "a.whl", "w") as archive:
        for name, data in {**files, "a-1.0.dist-info/RECORD": "a/__init__.py,,"}.items():
            archive.writestr(name, data)
    return folder / "a.whl"


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """An extension with code for sm_80, which links CUDA 12's runtime."""
    folder = tmp_path_factory.mktemp("pe")
    runtime = dll(folder / "CUDART64_12.dll", offering("launch"))
    return dll(folder / "_C.pyd", cuda("sm_80") + calling("launch") + offering("f"), runtime)


@pytest.fixture
def rows(cli, environment):
    def call():
        options = ["--python", environment, "--gpu", "a100", "--cpu", "haswell"]
        packages = cli("doctor", "--json", *options, status=None).json["packages"]
        return {row["name"]: (row["verdict"], row["reason"], row["cure"]) for row in packages}

    return call


def test_a_pe_files_imports_and_exports_are_read(kernels):
    pe = Pe(io.BytesIO(kernels.read_bytes()), "it")
    assert (pe.arch, pe.needed()) == ("x86_64", ("cudart64_12.dll",))
    assert (list(pe.imported_from("cudart64_12.dll")), list(pe.exported())) == (["launch"], ["f"])


@pytest.mark.parametrize("names", ["enable", "disable"])
def test_gpu_code_is_read_under_whole_and_shortened_section_names(tmp_path, names):
    source = cuda("sm_90a", "compute_80") + rocm("gfx1100").replace("code[]", "more[]")
    path = dll(tmp_path / "k.dll", source, f"-Wl,--{names}-long-section-names")
    assert (b".nv_fatbin" in path.read_bytes()) == (names == "enable")
    assert set(read_file("k.dll", path).needs.code) == {"sm_90a", "compute_80", "gfx1100"}


def test_audit_judges_the_gpu_code_of_a_windows_wheel(tmp_path, cli, kernels):
    wheel = wheel_of(tmp_path, {"a/_C.pyd": kernels.read_bytes(), "a/cities.txt": "MZUZU\n"})
    (file,) = cli("audit", wheel, "--json", "--gpu", "a100").json["files"]
    assert (file["machine"], file["gpu"], file["verdict"]) == ("x86_64", {"sm_80": 1}, "runs")
    assert file["unexamined"] == ["its instructions: only those of ELF files are decoded"]
    output = cli("audit", wheel, "--gpu", "rtx5090", status=1).out
    assert "it holds sm_80, and none of that runs on sm_120" in output
    output = cli("audit", kernels, "--gpu", "a100", "--cuda-driver", "11.8", status=1).out
    assert "it is built for CUDA 12, and the driver supports only 11.8" in output


def test_only_an_extension_for_arm_asks_for_its_own_cpu(tmp_path, cli, kernels):
    for_arm = kernels.read_bytes().replace(b"PE\0\0\x64\x86", b"PE\0\0\x64\xaa")
    cli("audit", wheel_of(tmp_path, {"a/helper.dll": for_arm}), "--cpu", "haswell")
    wheel = wheel_of(tmp_path, {"a/_C.pyd": for_arm})
    output = cli("audit", wheel, "--cpu", "haswell", status=1).out
    assert "it is for aarch64, and the target is x86_64" in output


def test_a_truncated_dll_gets_a_message(tmp_path, cli, kernels):
    (tmp_path / "cut.dll").write_bytes(kernels.read_bytes()[:1500])
    assert "cut.dll is truncated or corrupt" in cli("audit", tmp_path / "cut.dll", status=2).err


def test_audit_neither_passes_nor_blames_a_mac_wheel(tmp_path, cli):
    java = b"\xca\xfe\xba\xbe\0\0\0\x41"
    wheel = wheel_of(tmp_path, {"a/_C.so": MACH_O, "a/bin/tool": MACH_O, "a/Main.class": java})
    result = cli("audit", wheel, "--json").json
    assert result["fits"] is None
    found = {each["file"]: (each["verdict"], each["unexamined"]) for each in result["files"]}
    assert found == dict.fromkeys(["a/_C.so", "a/bin/tool"], ("unknown", [MACH_O_REASON]))
    assert cli("audit", wheel, "--gpu", "a100").out.endswith(
        "\n\nThe binaries cannot be read, so it is unknown whether they run on the target.\n"
    )

    (tmp_path / "k.dylib").write_bytes(MACH_O)
    error = cli("audit", tmp_path / "k.dylib", status=2).err
    assert "k.dylib is a Mach-O file for macOS, which cannot be read." in error
    assert "corrupt" not in error


def test_doctor_advises_reinstalling_only_for_damage(site, rows):
    contents = {"mac": MACH_O, "aix": b"\x01\xf7\0\x04" + bytes(20), "zeroed": bytes(64)}
    for name, data in contents.items():
        install(site, name, {f"{name}/k.dylib": ""})
        (site / name / "k.dylib").write_bytes(data)
    neither = "it is not an ELF file or a DLL"
    assert rows() == {
        "mac": ("unknown", f"mac/k.dylib: {MACH_O_REASON}", None),
        "aix": ("unknown", f"aix/k.dylib: {neither}, and its format cannot be read", None),
        "zeroed": ("fails", f"zeroed/k.dylib: {neither}", "Install the package again."),
    }


def test_on_linux_windows_binaries_count_only_in_a_package_that_has_no_others(site, rows):
    need_x86()
    need("gcc")
    install_dlls(site, "windows", {"windows/_C.cp39-win_amd64.pyd": [cuda("sm_80")]})
    dlls = {"both/_C.pyd": [cuda("sm_52")]}
    install_dlls(site, "both", dlls, {f"both/_C{EXTENSION}": cuda("sm_80")})
    install_dlls(site, "helper", {"helper/console.dll": []})
    install(site, "slimmed", {"slimmed/console.dll": ""})
    (site / "slimmed/console.dll").unlink()
    reason = "windows/_C.cp39-win_amd64.pyd: it is built for another system than this Python's"
    assert rows() == {
        "windows": ("fails", reason, "Install the package again."),
        "both": ("runs", "it has code for sm_80", None),
    }
