"""Apple's and Intel's GPUs, with stand-ins for what their probes read."""

import functools
import platform
import sys
import sysconfig
from dataclasses import replace

import pytest
from support import H200, build, evaluate, fake_nvcc, fake_package, need, project, run, write

import hwconfig
from hwconfig.builder.platforms import platform_tag
from hwconfig.plan.checks import before_compiling
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.runtime.gpu import detection
from hwconfig.runtime.gpu.intel import has_intel_gpu
from hwconfig.target.model import Cpu

INTEL = {"sys/class/drm/renderD128/device/vendor": "0x8086\n", "dev/dri/renderD128": ""}
WSL = {"dev/dxg": "", "usr/lib/wsl/drivers/nv_dispi.inf_amd64_0a1b/nv_dispi.inf": ""}


@pytest.fixture
def mac(monkeypatch):
    """Call it to give this machine an Apple GPU. The CPU stays the real one."""
    apple = detection.DetectedGpu(True, "apple")
    return lambda: monkeypatch.setattr(detection, "detect_apple", lambda: apple)


@pytest.fixture
def system_files(tmp_path_factory, monkeypatch):
    """Call it with the files that Intel's probe is to find."""

    def show(files):
        root = str(write(tmp_path_factory.mktemp("root"), files))
        monkeypatch.setattr(detection, "has_intel_gpu", functools.partial(has_intel_gpu, root))

    return show


def with_torch(site, tag):
    version = f"__version__ = '2.9.0{tag}'\nxpu = {'20250101' if tag == '+xpu' else None!r}"
    return write(fake_package(site, "torch", "2.9.0"), {"torch/version.py": version})


@pytest.mark.parametrize(
    ("system", "machine", "vendor"),
    [("Darwin", "arm64", "apple"), ("Darwin", "x86_64", None), ("Linux", "aarch64", None)],
)
def test_only_apple_silicon_has_apples_gpu(monkeypatch, system, machine, vendor):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert detection.detect_gpu({}, lambda: {"missing": True}).vendor == vendor


@pytest.mark.parametrize("stated", [{}, {"gpu": "apple"}])
def test_a_mac_has_mps(tmp_path, facts, mac, stated):
    mac()
    folder = project(tmp_path / "p", 'constants.METAL = "gpu.apple"\nconstants.CUDA = "gpu.cuda"')
    found = facts(folder, python=with_torch(tmp_path / "site", ""), **stated)
    assert (found["GPU_VENDOR"], found["TORCH_DEVICE"]) == ("apple", "mps")
    assert (found["HAS_GPU"], found["TORCH_GPU_USABLE"], found["METAL"]) == (True, True, True)
    assert (found["CUDA"], found["TRITON_USABLE"], found["NOTES"]) == (False, False, ())


@pytest.mark.parametrize("sources", [["k.c"], ["k.cu"], ["k.c", "k.cu"]])
@pytest.mark.parametrize(
    "options",
    [
        "",
        'extensions."demo._k".when = "HAS_GPU"',
        'extensions."demo._k".when = "not HAS_GPU"',
        'extensions."demo._k".when = "gpu.dtype.bf16 or gpu.memory>=8000000000"',
        'extensions."demo._k".when = "FAST"\nconstants.FAST = "TORCH_GPU_USABLE"',
        'requires = "gpu.cuda or not HAS_GPU"',
    ],
)
def test_a_mac_compiles_what_a_machine_with_no_gpu_does(tmp_path, cli, mac, options, sources):
    options += '\nextensions."demo._k".variants = ["baseline"]\nconstants.WORKS = "built.demo._k"'
    folder = project(tmp_path / "p", options, extensions={"_k": sources})
    site = with_torch(tmp_path / "site", "")

    def decisions():
        config = hwconfig.configure(folder, python=site)
        config.write(folder / "demo")
        built = config._plan.compiled.extensions["demo._k"]
        return built.binaries, built.code, config.constants["WORKS"]

    without_gpu = decisions()
    mac()
    cli("check", folder / "demo", "--strict", "--python", site)  # frozen with no GPU
    assert decisions() == without_gpu
    cli("check", folder / "demo", "--strict", "--python", site)


def test_a_requirement_for_a_gpu_holds_on_a_mac(tmp_path, facts, error, mac):
    mac()
    assert facts(project(tmp_path / "any", 'requires = "HAS_GPU"'))["HAS_GPU"] is True
    assert "the GPU is apple's" in error(project(tmp_path / "cuda", 'requires = "gpu.cuda"'))


@pytest.mark.parametrize(("rule", "counts"), [("HAS_GPU", False), ("gpu.apple", True)])
def test_apples_gpu_reaches_the_compiler_only_if_a_rule_names_it(tmp_path, rule, counts):
    need("gcc")
    source = f'#include "hwconfig.h"\n#if HWCONFIG_HAS_GPU != {counts:d}\n#error\n#endif\n'
    folder = project(
        tmp_path / "p",
        f'extensions."demo._gpu".when = "{rule}"',
        {"macro.c": source},
        extensions={"_gpu": ["_gpu.c"], "_cpu": ["_cpu.c", "macro.c"]},
    )
    built = build(folder, gpu="apple")
    assert (
        any(name.startswith("demo/_gpu") and name.endswith(".so") for name in built.names) is counts
    )
    assert evaluate(built.site, "_hwconfig.TORCH_DEVICE", "from demo import _hwconfig") == "mps"


def test_a_build_for_a_mac_does_not_fit_a_machine_with_no_gpu(tmp_path, cli, environment):
    folder = project(tmp_path / "p")
    hwconfig.configure(folder, gpu="apple", python=environment).write(folder / "demo")
    cli("check", folder / "demo", "--python", environment, status=1)
    problem = run(sys.executable, folder / "demo/_hwruntime.py", status=1).stderr
    assert "This build is for a GPU of apple, and none is visible here." in problem


def test_doctor_holds_nothing_against_a_mac(cli, mac, environment, site):
    fake_package(site, "triton", "3.6.0")
    mac()
    assert cli("doctor", "--strict", "--require", "triton", "--python", environment, "--json").json[
        "fits"
    ]


def test_a_mac_joins_a_fleet_of_another_vendor(cli, facts, mac, gpus):
    mac()
    cli("probe", "-o", "mac.json")
    gpus(H200)
    cli("probe", "-o", "server.json")
    assert facts(target="mac.json")["GPU_VENDOR"] == "apple"
    assert facts(target="mac.json,server.json")["GPU_VENDOR"] == "nvidia"


@pytest.mark.parametrize(
    ("python", "arch", "variables", "tag"),
    [
        ("10.9-universal2", "aarch64", {}, "macosx-11.0-arm64"),
        ("10.9-universal2", "x86_64", {"ARCHFLAGS": "-arch x86_64"}, "macosx-10.9-x86_64"),
        ("10.9-universal2", "x86_64", {"ARCHFLAGS": "-arch arm64"}, "macosx-11.0-arm64"),
        ("10.9-universal2", "x86_64", {"MACOSX_DEPLOYMENT_TARGET": "10.15"}, "macosx-10.15-x86_64"),
        ("10.13-universal2", "aarch64", {"MACOSX_DEPLOYMENT_TARGET": "14.2"}, "macosx-14.0-arm64"),
        ("10.9-universal2", "aarch64", {"ARCHFLAGS": "-arch arm64 -arch x86_64"}, None),
        ("14.0-arm64", "aarch64", {}, None),
    ],
)
def test_a_universal_python_tags_the_arch_that_it_built(monkeypatch, python, arch, variables, tag):
    plan = hwconfig.configure(gpu="none")._plan
    plan = replace(plan, target=replace(plan.target, cpu=Cpu(arch)))
    monkeypatch.setattr(sysconfig, "get_platform", lambda: f"macosx-{python}")
    monkeypatch.setattr(platform, "machine", lambda: arch)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert platform_tag(BuildEnvironment.open(), plan, has_extensions=True) == tag


@pytest.mark.parametrize(
    ("files", "torch", "vendor"),
    [
        (INTEL, "+xpu", "intel"),
        (INTEL, "+cpu", None),
        ({}, "+xpu", None),
        ({**INTEL, "sys/class/drm/renderD128/device/vendor": "0x1af4\n"}, "+xpu", None),
        ({"sys/class/drm/renderD128/device/vendor": "0x8086\n"}, "+xpu", None),  # a container
        (WSL, "+xpu", None),
        ({**WSL, "usr/lib/wsl/drivers/iigd_dch_d.inf_amd64_2c3d/a.so": ""}, "+xpu", "intel"),
    ],
)
def test_an_intel_gpu_needs_the_hardware_and_an_xpu_torch(
    tmp_path, facts, system_files, files, torch, vendor
):
    system_files(files)
    found = facts(python=with_torch(tmp_path / "site", torch))
    assert (found["GPU_VENDOR"], found["TORCH_GPU_USABLE"]) == (vendor, bool(vendor))
    assert found["TORCH_DEVICE"] == ("xpu" if vendor else "cpu")


def test_a_build_for_intel_fits_only_where_the_gpu_is(tmp_path, cli, system_files):
    folder, site = project(tmp_path / "p"), with_torch(tmp_path / "site", "+xpu")
    system_files(INTEL)
    hwconfig.configure(folder, python=site).write(folder / "demo")
    cli("check", folder / "demo", "--strict", "--python", site)
    system_files({})
    cli("check", folder / "demo", "--python", site, status=1)


def test_nvcc_beside_an_xpu_torch_stops_no_build(tmp_path, monkeypatch, system_files):
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.9", [80, 90])))
    system_files({})
    folder = project(tmp_path / "p", extensions={"_k": ["k.cu"]})
    plan = hwconfig.configure(folder, python=with_torch(tmp_path / "site", "+xpu"))._plan
    assert plan.toolchain.nvcc and not plan.compiled.extensions["demo._k"].binaries
    assert before_compiling(plan, None, frozenset()) == []


def test_a_fallback_for_no_gpu_still_serves_a_mac(tmp_path, mac, facts):
    options = """
        constants.N = [{ value = 1, when = "gpu.cuda" }, { value = 2, when = "not HAS_GPU" }]
        dispatch.op = [{ use = "math:sin", when = "gpu.cuda" }, { use = "math:cos", when = "not HAS_GPU" }]
    """
    mac()
    constants = facts(project(tmp_path / "p", options))
    assert (constants["N"], constants["DISPATCH"]["op"]) == (2, ("math:cos",))
