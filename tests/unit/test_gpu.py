"""The GPU: the probes, the arch parser, and the order in which sources count."""

import csv
import json
import os

import pytest
from gpu_probes import probe_nvidia, probe_rocm, probe_vendors
from hypothesis import given
from hypothesis import strategies as st
from support import A100, B300, DATA, H200, RTX5090, fake_nvcc, project, script, shared, write

from hwconfig import HwconfigError
from hwconfig.runtime.gpu.kfd import hip_version
from hwconfig.settings.gpu_setting import parse_gpu, parse_inherited
from hwconfig.settings.variables import Setting
from hwconfig.target import archs

PRESET = "5.2 6.0 7.0 7.5 8.0 9.0+PTX"


def test_one_gpu(gpus, facts):
    gpus(H200, H200)
    found, real = facts(), json.loads((DATA / "h200-driver.json").read_text())
    assert found["GPUS"] == (
        {
            "name": real["name"],
            "arch": "sm_90",
            "compute_capability": (9, 0),
            "sm_count": real["attributes"]["16"],
            "shared_memory_per_block_optin": real["attributes"]["97"],
            "oversized_shared_memory_per_block": 0,
            "l2_cache_bytes": real["attributes"]["38"],
            "memory": real["total_memory_bytes"],
            "warp_size": real["attributes"]["10"],
        },
    )
    assert (found["HAS_GPU"], found["GPU_VENDOR"], found["TORCH_DEVICE"]) == (
        True,
        "nvidia",
        "cuda",
    )
    assert (found["SM_ARCH"], found["CUDA_DRIVER_VERSION"]) == (90, 13000)
    assert found["NVCC_FLAGS"] == ("-gencode=arch=compute_90a,code=sm_90a",)


def test_oversized_shared_memory_is_asked_of_a_driver_that_has_it(gpus, facts):
    gpus(B300, version=13040)
    assert facts()["GPUS"][0]["oversized_shared_memory_per_block"] == 333824


@pytest.mark.field_case(19)
def test_a_display_card_beside_a_compute_card(gpus, facts):
    gpus(RTX5090, B300)
    found = facts()
    assert found["GPU_TARGETS"] == ("sm_103a", "sm_120a")
    assert "fp4" in found["GPU_FEATURES"]
    assert "tcgen05" in found["BY_ARCH"]["sm_103"]["GPU_FEATURES"] - found["GPU_FEATURES"]
    gpus(B300, RTX5090)
    assert facts() == found


@pytest.mark.field_case(20)
def test_a_mask_is_left_to_the_driver_and_noted(gpus, facts, error, monkeypatch):
    gpus(A100, H200)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1")
    found = facts()
    assert found["GPU_ARCHS"] == ("sm_90",)
    assert "CUDA_VISIBLE_DEVICES was set" in found["NOTES"][0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES hides every device" in error()


@pytest.mark.field_case(21)
@pytest.mark.parametrize(
    ("fail", "cause"),
    [
        (34, "stub libcuda"),
        (803, "different versions"),
        (999, "cuInit returned error 999"),
        ("crash", "crashed (Segmentation fault)"),
    ],
)
def test_a_broken_driver_is_never_taken_for_no_gpu(gpus, facts, error, tmp_path, fail, cause):
    gpus(H200, fail=fail)
    message = error()
    assert message.startswith("cannot tell whether this machine has a GPU")
    assert cause in message
    assert "HWCONFIG_GPU=none" in message
    assert facts(gpu="none")["HAS_GPU"] is False
    assert facts(project(tmp_path, "gpu = false"))["HAS_GPU"] is None


def test_a_driver_that_hangs_is_given_up(gpus):
    gpus(H200, fail="hang")
    gpu, _ = probe_nvidia(os.environ, timeout=0.5)
    assert (gpu.present, gpu.why) == (None, "the CUDA driver's probe did not answer within 0.5 s")


def test_a_driver_with_no_device_is_absence(gpus, facts):
    gpus()
    found = facts()
    assert (found["HAS_GPU"], found["TORCH_DEVICE"], found["GPU_ARCHS"]) == (False, "cpu", ())


def test_signs_of_a_gpu_with_no_driver_are_not_absence(tmp_path):
    def present(environ, *libraries):
        return probe_nvidia(environ, tmp_path, libraries or ("libnone.so",))[0].present

    assert [present({}), present({"NVIDIA_VISIBLE_DEVICES": "void"})] == [False, False]
    assert present({"NVIDIA_VISIBLE_DEVICES": "all"}) is None
    assert present({}, str(write(tmp_path, {"libcuda.so.1": "junk"}) / "libcuda.so.1")) is None
    write(tmp_path, {"dev/nvidiactl": ""})
    assert present({}) is None


@pytest.mark.field_case(22)
def test_a_driver_in_a_later_place_and_with_no_nvidia_smi_is_found(libcuda):
    environ = {"PATH": "", "FAKE_CUDA_DEVICES": "Orin|8|7|16|166912|4194304"}
    gpu, _ = probe_nvidia(environ, libraries=("libnone.so.1", str(libcuda / "libcuda.so.1")))
    assert gpu.archs == ("sm_87",)


def test_the_usual_places_include_wsls_and_windows(monkeypatch):
    from hwconfig.runtime.gpu import cuda

    tried = []

    def load(name):
        tried.append(name)
        raise FileNotFoundError(name)

    monkeypatch.setattr("ctypes.CDLL", load)
    for system in ("posix", "nt"):
        with monkeypatch.context() as patch, pytest.raises(FileNotFoundError):
            patch.setattr("os.name", system)
            cuda.CudaDriver()
    assert tried[:3] == ["libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1", "nvcuda.dll"]


@pytest.mark.field_case(12, 13)
@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("8", "sm_80"),
        ("12", "sm_120"),
        ("8.0;8.6,9.0", "sm_80 sm_86 sm_90"),
        ('"8.0 9.0"', "sm_80 sm_90"),
        ("Ampere Hopper", "sm_80 sm_86 compute_86 sm_90 compute_90"),
        (
            "All",
            "sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 compute_90 sm_100 sm_103 sm_120 compute_120 sm_121",
        ),
        ("10.0 12.0a sm_120a 12.0f 8.9", "sm_89 sm_100 sm_120a sm_120f"),
        ("90-real;90-virtual;compute_80", "compute_80 sm_90 compute_90"),
        ("SM_90A, 8.6 +ptx", "sm_86 compute_86 sm_90a"),
        ("\u201c8\u30020\uff0c\uff19.0\uff1b\u201d", "sm_80 sm_90"),
        ("10.0 10.0f", "sm_100f"),
        ("NVIDIA GeForce RTX 4090, H100 pcie", "sm_89 sm_90a"),
        ("h100 8.0", "sm_80 sm_90a"),
        ("gfx942:sramecc+:xnack-;gfx90a;gfx1100", "gfx90a gfx942 gfx1100"),
    ],
)
def test_dialects(facts, text, code):
    assert facts(gpu=text, cpu="x86_64")["GPU_TARGETS"] == tuple(code.split())


def test_a_bare_entry_has_ptx_only_in_cmakes_list(facts, monkeypatch):
    monkeypatch.setenv("CUDAARCHS", "80;90-real")
    assert facts()["GPU_TARGETS"] == ("sm_80", "compute_80", "sm_90")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    assert facts()["GPU_TARGETS"] == ("sm_80",)


def test_a_bad_entry_is_pointed_at(error):
    assert error(gpu="8.0;hoper").splitlines()[:4] == [
        "cannot use '8.0;hoper' (from the argument gpu): 'hoper' is not a GPU arch or product.",
        "  8.0;hoper",
        "      ^",
        "  Did you mean hopper?",
    ]
    assert "the suffix a exists only from 9.0 on" in error(gpu="8.6a")
    assert "mixes NVIDIA and AMD" in error(gpu="9.0,gfx942")
    assert "none cannot be part of a list" in error(gpu="9.0,none")


WORDS = [
    "9.0",
    "sm_",
    "compute_",
    "120",
    "a",
    "f",
    "+PTX",
    "-real",
    ";",
    " ",
    "gfx942",
    "h100",
    "$(x)",
    ".",
]


@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(WORDS), max_size=6).map("".join)))
def test_any_text_gives_a_gpu_or_an_error_that_names_its_source(text):
    try:
        gpu = parse_gpu(Setting("gpu", text, "HWCONFIG_GPU"))
    except HwconfigError as error:
        assert "(from HWCONFIG_GPU)" in error.args[0]
        assert (
            any(line.strip() == "^" for line in error.args)
            or "names no" in error.args[0]
            or "mixes" in error.args[0]
        )
    else:
        assert all(archs.parse_code(code) == [code] for code in gpu.code)


@given(
    st.sets(
        st.tuples(st.sampled_from([100, 103, 120]), st.sampled_from(["", "a", "f"]), st.booleans()),
        min_size=1,
    )
)
def test_our_lists_read_back_as_the_same_code(entries):
    code = archs.in_order(
        f"{kind}_{n}{s}" for n, s, ptx in entries for kind in ["sm", "compute"][: 1 + ptx]
    )
    for name, text in [
        ("TORCH_CUDA_ARCH_LIST", archs.torch_list(code)),
        ("CUDAARCHS", archs.cmake_list(code)),
    ]:
        assert parse_inherited(Setting(name, text, name), "nvidia").code == code


@pytest.mark.field_case(16)
@pytest.mark.parametrize("arch", ["12.0", "12.1"])
def test_features_are_not_ordered_by_number(facts, arch):
    found = facts(gpu=arch)
    assert found["GPU_FEATURES"] == {"bf16", "cp_async", "fp8", "tma", "clusters", "pdl", "fp4"}
    assert found["GPUS"][0]["shared_memory_per_block_optin"] == 99 * 1024


def test_the_tables_agree_with_the_recorded_ones(facts):
    def rows(name):
        with shared(f"machines/{name}").open() as file:
            return list(csv.DictReader(file, delimiter="\t"))

    features = {
        archs.arch_of(row.pop("target")): row for row in rows("gpu-features.tsv")
    }  # the `a` row is last
    for arch, row in features.items():
        assert archs.features_of(arch) == {name for name, has in row.items() if has == "yes"}
    for row in rows("gpus.tsv"):
        name = row["product"].partition(" (")[0].replace("AGX Orin", "AGX Orin 64GB")
        if name == "MI300X":  # the row adds up eight chiplets, and the driver gives one
            row["l2_cache_bytes"] = str(int(row["l2_cache_bytes"]) // 8)
        (device,) = parse_gpu(Setting("gpu", name, "")).devices
        assert archs.parse_code(row["arch"]) == [device.arch]
        assert device.shared_memory_per_block_optin == int(row["shared_memory_per_block_optin"])
        assert str(device.l2_cache_bytes or "") == row["l2_cache_bytes"]
        assert device.sm_count == (None if "B300 " in row["product"] else int(row["sm_count"]))


def test_a_name_for_several_parts_gives_only_what_they_share(facts):
    (family,), (part,) = facts(gpu="H100")["GPUS"], facts(gpu="h100-sxm")["GPUS"]
    assert (family["sm_count"], family["l2_cache_bytes"], part["sm_count"]) == (None, None, 132)
    assert family["shared_memory_per_block_optin"] == 232448


@pytest.mark.field_case(17)
def test_an_arch_newer_than_our_tables_is_kept(facts, tmp_path):
    found = facts(project(tmp_path, 'constants = { A = "gpu.tma", B = "gpu.fp4" }'), gpu="13.0")
    assert found["NVCC_FLAGS"] == ("-gencode=arch=compute_130,code=sm_130",)
    assert "sm_130 is not in hwconfig's tables" in found["NOTES"][0]
    assert (found["A"], found["B"]) == (True, None)


@pytest.mark.field_case(11)
def test_an_images_list_decides_only_what_is_compiled(gpus, facts, tmp_path, monkeypatch, nvcc):
    folder = project(tmp_path, extensions={"_k": ["k.cu"]})
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", PRESET)
    alone = facts(folder)
    assert alone["GPU_ARCHS"] == ("sm_75", "sm_80", "sm_90")
    assert alone["SOURCES"]["cpu"] == "unknown, since TORCH_CUDA_ARCH_LIST states the GPU"
    gpus(H200)
    found = facts(folder)
    assert found["GPU_TARGETS"] == ("sm_75", "sm_80", "sm_90", "compute_90")
    assert (found["GPU_ARCHS"], found["SOURCES"]["cpu"]) == (("sm_90",), "probed")
    assert list(found["BY_ARCH"]) == ["sm_75", "sm_80", "sm_90"]
    assert (
        "nvcc 13.0 cannot build sm_52, sm_60, sm_70 (from TORCH_CUDA_ARCH_LIST)"
        in found["NOTES"][1]
    )
    assert facts(folder, gpu="8.6")["GPU_TARGETS"] == ("sm_86",)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    assert facts(folder)["GPU_ARCHS"] == ("sm_80",)


def test_an_older_nvcc_gets_plain_targets_for_a_probed_gpu(gpus, facts, tmp_path, monkeypatch):
    gpus(H200)
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "11.8", [80, 90])))
    assert facts(project(tmp_path, extensions={"_k": ["k.cu"]}))["GPU_TARGETS"] == ("sm_90",)


def test_once_something_is_stated_only_native_hardware_is_probed(gpus, facts):
    gpus(H200)
    assert facts(cpu="native")["HAS_GPU"] is True
    assert facts(cpu="haswell")["HAS_GPU"] is None
    assert facts(cpu="haswell", gpu="native")["CUDA_DRIVER_VERSION"] == 13000
    assert facts(gpu="9.0")["CUDA_DRIVER_VERSION"] is None
    assert facts(cuda_driver="12.8")["CUDA_DRIVER_VERSION"] == 12080
    assert facts(target="portable")["HAS_GPU"] is None


@pytest.mark.parametrize(
    ("name", "arch", "units"),
    [("mi210", "gfx90a", 104), ("mi300-cpx", "gfx942", 38), ("no-gfx-version", None, None)],
)
def test_recorded_amd_machines(cli, facts, name, arch, units):
    result = cli("probe", "--root", shared(f"machines/kfd/{name}"), "-o", "p.json")
    found = facts(target="p.json")
    if arch is None:
        assert found["HAS_GPU"] is None
        assert "without its gfx_target_version" in result.err
    else:
        assert (found["GPU_VENDOR"], found["HIPCC_FLAGS"]) == ("amd", (f"--offload-arch={arch}",))
        assert [(g["sm_count"], g["shared_memory_per_block_optin"]) for g in found["GPUS"]] == [
            (units, 65536)
        ]


@pytest.mark.field_case(23)
def test_rocms_override_of_the_arch_is_followed_and_noted(tmp_path):
    node = "sys/class/kfd/kfd/topology/nodes/1/properties"
    write(tmp_path, {node: "simd_count 80\nsimd_per_cu 2\ngfx_target_version 100301\n"})
    write(
        tmp_path,
        {
            "opt/rocm/share/hip/version": "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=41133\n"
        },
    )
    assert probe_rocm(tmp_path, {}).archs == ("gfx1031",)
    gpu = probe_rocm(tmp_path, {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})
    assert (gpu.archs, gpu.notes) == (
        ("gfx1030",),
        ("HSA_OVERRIDE_GFX_VERSION makes gfx1031 run as gfx1030",),
    )
    assert hip_version(tmp_path, {}) == 60241133


def test_another_vendor_is_known_by_its_command(tmp_path, monkeypatch, facts):
    script(tmp_path / "bin/hy-smi", "exit 1")
    script(tmp_path / "bin/npu-smi", '[ "$1" = info ]')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    for found in (facts(), facts(gpu="Ascend")):
        assert (found["HAS_GPU"], found["GPU_VENDOR"], found["TORCH_DEVICE"]) == (
            True,
            "ascend",
            "npu",
        )
    (tmp_path / "bin/hy-smi").unlink()
    script(tmp_path / "bin/npu-smi", "sleep 600")
    assert probe_vendors(os.environ, timeout=0.3).why == "npu-smi did not answer within 0.3 s"


@pytest.mark.parametrize(
    ("code", "arch", "toolkit", "driver", "runs"),
    [
        ("sm_80", "sm_87", 13020, None, True),
        ("sm_86", "sm_87", 13040, 13020, True),
        ("sm_80", "sm_87", 13020, 12060, False),
        ("sm_80", "sm_87", 13010, None, False),
        ("sm_80", "sm_87", None, None, False),
        ("compute_80", "sm_87", 12060, 12060, True),
        ("sm_87", "sm_89", 13020, None, False),
        ("sm_89", "sm_87", 13020, None, False),
        ("sm_101a", "sm_110", 12090, 13000, True),
        ("sm_110", "sm_101", None, None, True),
        ("sm_110", "sm_101", 13000, 12080, False),
        ("sm_100f", "sm_101", 12090, None, False),
        ("sm_100f", "sm_103", 12090, None, True),
        ("sm_80", "sm_86", 12080, 12000, True),
        ("compute_80", "sm_90", 12080, 12070, False),
    ],
)
def test_which_code_runs_where(code, arch, toolkit, driver, runs):
    assert archs.covers([code], arch, toolkit, driver) is runs
