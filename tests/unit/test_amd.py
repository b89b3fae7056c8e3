"""AMD GPUs as ROCm sees them. Each machine is a folder with the kernel's files in it."""

import json
import os

import pytest
from gpu_probes import probe_rocm
from support import script, write

from hwconfig.probe.hardware.host import Host
from hwconfig.runtime.gpu.detection import detect_amd
from hwconfig.runtime.gpu.kfd import visible_amd_agents
from hwconfig.target import archs

NODES = "sys/class/kfd/kfd/topology/nodes"
CPU = "cpu_cores_count 16\nsimd_count 0\n"


def node(version, units=2, simds_per_unit=2, wave=32, **more):
    values = {
        "simd_count": units * simds_per_unit,
        "simd_per_cu": simds_per_unit,
        "gfx_target_version": version,
        "wave_front_size": wave,
        "lds_size_in_kb": 64,
        **more,
    }
    return "".join(f"{name} {value}\n" for name, value in values.items())


RX7900 = node(110000, units=96, unique_id=0xABC1000000000001, drm_render_minor=128)
RX6600 = node(100302, units=28, unique_id=0xABC2000000000002, drm_render_minor=129)
RYZEN = node(100306, drm_render_minor=130)
STRIX_HALO = node(110501, units=40)
MI300A = node(90402, units=228, simds_per_unit=4, wave=64)


def machine(root, *nodes):
    files = {f"{NODES}/{number}/properties": text for number, text in enumerate([CPU, *nodes])}
    return write(root, files)


def seen(root, **environ):
    return " ".join(gpu["arch"] for gpu in visible_amd_gpus(str(root), environ))


def visible_amd_gpus(root, environ):
    return [agent["device"] for agent in visible_amd_agents(root, environ)]


@pytest.fixture
def plug(tmp_path, monkeypatch):
    """Makes the AMD probe of this process look at a folder."""

    def plug_in(*nodes):
        root = machine(tmp_path / "root", *nodes)
        monkeypatch.setattr(
            "hwconfig.runtime.gpu.detection.detect_amd",
            lambda _, *rest: detect_amd(str(root), *rest),
        )

    return plug_in


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({}, "gfx1100 gfx1032 gfx1036"),
        ({"ROCR_VISIBLE_DEVICES": "0"}, "gfx1100"),
        ({"HIP_VISIBLE_DEVICES": "0"}, "gfx1100"),
        ({"CUDA_VISIBLE_DEVICES": "2,1"}, "gfx1036 gfx1032"),
        ({"HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "0"}, "gfx1032"),
        ({"ROCR_VISIBLE_DEVICES": "2, 0", "HIP_VISIBLE_DEVICES": "1"}, "gfx1100"),
        ({"ROCR_VISIBLE_DEVICES": "gpu-abc2,0"}, "gfx1032 gfx1100"),
        ({"ROCR_VISIBLE_DEVICES": "GPU-abc"}, ""),
        ({"HIP_VISIBLE_DEVICES": "GPU-abc2000000000002"}, "gfx1032"),
        ({"ROCR_VISIBLE_DEVICES": "0,0,1"}, "gfx1100"),
        ({"HIP_VISIBLE_DEVICES": "0,0,1"}, "gfx1100 gfx1032"),
        ({"HIP_VISIBLE_DEVICES": "1,7,0"}, "gfx1032"),
        ({"HIP_VISIBLE_DEVICES": "-1"}, ""),
        ({"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "0"}, ""),
        ({"ROCR_VISIBLE_DEVICES": ""}, ""),
        ({"GPU_DEVICE_ORDINAL": "0"}, "gfx1100 gfx1032 gfx1036"),  # OpenCL's alone
        ({"HSA_OVERRIDE_GFX_VERSION_2": "10.3.0"}, "gfx1100 gfx1030 gfx1036"),
        (
            {"HSA_OVERRIDE_GFX_VERSION": "10.3.0", "HSA_OVERRIDE_GFX_VERSION_1": "11.0.0"},
            "gfx1100 gfx1030 gfx1030",
        ),
        ({"HSA_OVERRIDE_GFX_VERSION_2": "10.3.0", "ROCR_VISIBLE_DEVICES": "1"}, "gfx1030"),
    ],
)
def test_masks_and_overrides(tmp_path, environ, expected):
    assert seen(machine(tmp_path, RX7900, RX6600, RYZEN), **environ) == expected


def test_nodes_are_counted_by_number(tmp_path):
    machine(tmp_path, *[RX6600] * 9, RX7900)
    assert seen(tmp_path, HIP_VISIBLE_DEVICES="9") == "gfx1100"


def test_a_container_counts_only_the_gpus_that_it_was_given(tmp_path):
    write(machine(tmp_path, "", RX7900, RX6600), {"dev/dri/renderD129": ""})
    assert seen(tmp_path) == "gfx1032"
    assert seen(tmp_path, HIP_VISIBLE_DEVICES="0", HSA_OVERRIDE_GFX_VERSION_1="10.3.0") == "gfx1030"
    (tmp_path / "dev/dri/renderD129").unlink()
    assert probe_rocm(tmp_path, {}).present is None


def test_a_mask_is_noted_and_one_that_hides_all_is_not_absence(tmp_path):
    assert probe_rocm(tmp_path, {"HIP_VISIBLE_DEVICES": ""}) is None
    machine(tmp_path, RX7900, RYZEN)
    gpu = probe_rocm(tmp_path, {"ROCR_VISIBLE_DEVICES": "0"})
    assert (gpu.archs, gpu.warnings) == (("gfx1100",), ())
    assert gpu.notes[0].startswith("ROCR_VISIBLE_DEVICES was set")
    gpu = probe_rocm(tmp_path, {"HIP_VISIBLE_DEVICES": "-1"})
    assert (gpu.present, gpu.masked) == (None, True)
    assert gpu.why == "HIP_VISIBLE_DEVICES hides every device"


def test_an_override_that_rocm_refuses_is_a_warning(tmp_path):
    gpu = probe_rocm(machine(tmp_path, RX6600), {"HSA_OVERRIDE_GFX_VERSION": "gfx1030"})
    assert gpu.archs == ("gfx1032",)
    assert "ROCm does not start" in gpu.warnings[0]


def test_sizes_are_as_hip_gives_them(tmp_path):
    files = {
        f"{NODES}/1/mem_banks/0/properties": "heap_type 1\nsize_in_bytes 25753026560\n",
        f"{NODES}/1/caches/0/properties": "level 1\nsize 32\n",
        f"{NODES}/1/caches/1/properties": "level 2\nsize 6144\n",
    }
    write(machine(tmp_path, RX7900, MI300A), files)
    instinct, radeon = probe_rocm(tmp_path, {}).devices
    assert (radeon.sm_count, radeon.warp_size) == (48, 32)
    assert (radeon.memory, radeon.l2_cache_bytes) == (25753026560, 6 * 2**20)
    assert (instinct.sm_count, instinct.warp_size, instinct.memory) == (228, 64, None)
    assert probe_rocm(tmp_path, {"GPU_ENABLE_WGP_MODE": "0"}).devices[1].sm_count == 96


ROCMINFO = """WSL environment detected.
Agent 1
  Name:                    AMD Ryzen 9 7950X 16-Core Processor
  Compute Unit:            32
Agent 2
  Name:                    gfx1100
  Marketing Name:          AMD Radeon RX 7900 XTX
  Cache Info:
    L1:                      32(0x20) KB
    L2:                      6144(0x1800) KB
  Compute Unit:            96
  Wavefront Size:          32(0x20)
      Segment:                 GLOBAL; FLAGS: COARSE GRAINED
      Size:                    25149440(0x17fc000) KB
      Segment:                 GROUP
      Size:                    64(0x40) KB
      Name:                    amdgcn-amd-amdhsa--gfx11-generic
"""


def test_wsl_is_asked_through_rocminfo(tmp_path):
    write(tmp_path, {"dev/dxg": ""})
    script(tmp_path / "opt/rocm/bin/rocminfo", f"echo '{ROCMINFO}'")
    (device,) = probe_rocm(tmp_path, {}).devices
    assert (device.arch, device.sm_count, device.memory) == ("gfx1100", 48, 25149440 * 1024)
    assert (device.shared_memory_per_block_optin, device.l2_cache_bytes) == (65536, 6 * 2**20)
    assert seen(tmp_path) == "gfx1100"
    assert probe_rocm(tmp_path, {"HIP_VISIBLE_DEVICES": "1"}).masked
    script(tmp_path / "opt/rocm/bin/rocminfo", "exit 1")
    assert probe_rocm(tmp_path, {}).why.endswith("and it failed")


def test_wsl_with_no_rocminfo_cannot_tell_only_where_rocm_is_used(tmp_path):
    write(tmp_path, {"dev/dxg": ""})
    assert probe_rocm(tmp_path, {}, has_rocm_torch=lambda: False) is None
    assert probe_rocm(tmp_path, {}, has_rocm_torch=lambda: True).present is None


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [([RYZEN], "sm_80"), ([RYZEN, RX7900], "gfx1036"), ([STRIX_HALO], "gfx1151")],
)
def test_only_a_real_target_sets_an_nvidia_list_aside(plug, facts, monkeypatch, nodes, expected):
    plug(*nodes)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    assert facts()["GPU_ARCHS"][0] == expected


def test_integrated_graphics_hide_neither_a_broken_driver_nor_another_vendor(plug, gpus, tmp_path):
    plug(RYZEN)
    script(tmp_path / "bin/cnmon", "exit 0")
    assert Host({**os.environ, "PATH": str(tmp_path / "bin")}).gpu()[0].vendor == "cambricon"
    assert Host(os.environ).gpu()[0].archs == ("gfx1036",)
    gpus(fail=803)
    assert Host(os.environ).gpu()[0].present is None


def test_a_login_node_with_integrated_graphics_joins_an_nvidia_fleet(tmp_path, facts):
    for name, vendor, arch in (("login", "amd", "gfx1036"), ("node", "nvidia", "sm_90")):
        gpu = {"present": True, "vendor": vendor, "devices": [{"arch": arch}]}
        write(tmp_path, {name: json.dumps({"format": 1, "cpu": {"arch": "x86_64"}, "gpu": gpu})})
    assert facts(target="login,node")["GPU_ARCHS"] == ("sm_90",)


def test_a_generic_target_is_code_for_a_family(plug, facts, monkeypatch):
    found = facts(gpu="gfx12-generic gfx9-4-generic:xnack-")
    assert found["GPU_ARCHS"] == ("gfx942", "gfx950", "gfx1200", "gfx1201")
    assert found["HIPCC_FLAGS"] == (
        "--offload-arch=gfx12-generic",
        "--offload-arch=gfx9-4-generic",
        "-mcode-object-version=6",
    )
    plug(STRIX_HALO)
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx11-generic")
    found = facts()
    assert (found["GPU_ARCHS"], found["GPU_TARGETS"]) == (("gfx1151",), ("gfx11-generic",))
    assert not archs.covers(["gfx9-generic"], "gfx90a")
    assert not archs.covers(["gfx11-generic"], "gfx1170")


@pytest.mark.parametrize(
    ("arch", "expected"),
    [
        ("sm_75", ""),
        ("sm_89", "bf16 tf32 fp8"),
        ("sm_120", "bf16 tf32 fp8 fp4"),
        ("gfx906", ""),
        ("gfx90a", "bf16 cdna mfma"),
        ("gfx942", "bf16 tf32 fp8 cdna mfma"),
        ("gfx950", "bf16 fp8 fp4 cdna mfma"),
        ("gfx1030", "rdna"),
        ("gfx1151", "bf16 rdna wmma"),
        ("gfx1170", "bf16 fp8 rdna wmma"),
        ("gfx1172", "bf16 fp8 rdna wmma"),
        ("gfx1201", "bf16 fp8 rdna wmma"),
        ("gfx1250", "bf16 fp8 fp4 cdna wmma"),
    ],
)
def test_data_types_and_families(arch, expected):
    found = [name for name in ("bf16", "tf32", "fp8", "fp4") if archs.has_dtype(arch, name)]
    found += [f for f in ("cdna", "rdna", "mfma", "wmma") if archs.has_amd_feature(arch, f)]
    assert found == expected.split()


def test_an_arch_beyond_the_table_is_unknown():
    assert archs.has_dtype("gfx1310", "bf16") is None
    assert archs.has_amd_feature("gfx1310", "wmma") is None
