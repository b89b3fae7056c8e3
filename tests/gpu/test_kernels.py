"""On a real NVIDIA GPU. The interpreter must have torch for CUDA and Triton, and nvcc must exist."""

import json
import sys

import pytest
from support import (
    DATA,
    PRODUCT,
    ROOT,
    SITE,
    build,
    constants_in,
    evaluate,
    example,
    project,
    run,
    venv,
    write,
)

import hwconfig

pytestmark = pytest.mark.usefixtures("real_gpu")


def with_torch(folder):
    """A new environment that also sees this interpreter's packages."""
    folders = [each for each in sys.path if each.endswith("-packages")]
    write(venv(folder) / SITE, {"outer.pth": "\n".join(folders)})
    return folder


@pytest.fixture(scope="module")
def reported():
    """What torch says."""
    setup = """
        import torch
        from torch.utils import _triton as t
        p = torch.cuda.get_device_properties(0)
        gpu = {
            "name": p.name, "compute_capability": [p.major, p.minor], "sm_count": p.multi_processor_count,
            "shared_memory_per_block_optin": p.shared_memory_per_block_optin, "l2_cache_bytes": p.L2_cache_size,
        }
        constants = {
            "TORCH_VERSION": torch.__version__, "TORCH_CUDA": torch.version.cuda,
            "TORCH_CXX11_ABI": torch.compiled_with_cxx11_abi(),
            "HAS_TRITON": t.has_triton_package(), "TRITON_USABLE": t.has_triton(), "TRITON_TMA": t.has_triton_tma(),
            "TRITON_EXPERIMENTAL_HOST_TMA": t.has_triton_experimental_host_tma(),
            "TRITON_TENSOR_DESCRIPTOR_HOST_TMA": t.has_triton_tensor_descriptor_host_tma(),
            "TRITON_STABLE_TMA_API": t.has_triton_stable_tma_api(), "TRITON_TMA_DEVICE": t.has_triton_tma_device(),
            "TRITON_DATACENTER_BLACKWELL_TMA": t.has_datacenter_blackwell_tma_device(),
        }
    """
    return evaluate([], "[gpu, constants]", setup)


@pytest.mark.parametrize("preset", [False, True])
def test_an_install_freezes_what_torch_reports(tmp_path, pip, real_machine, reported, preset):
    gpu, constants = reported
    listed = real_machine.get("TORCH_CUDA_ARCH_LIST") or "{}.{}".format(*gpu["compute_capability"])
    environment = with_torch(tmp_path / "env")
    pip(
        environment,
        "install",
        project(tmp_path / "p"),
        env={"TORCH_CUDA_ARCH_LIST": listed * preset},
    )
    frozen = constants_in(environment / SITE / "demo")
    assert any(
        json.loads(json.dumps({key: each[key] for key in gpu})) == gpu for each in frozen["GPUS"]
    )
    assert {name: frozen[name] for name in constants} == constants
    assert (frozen["SOURCES"]["cpu"], bool(frozen["NOTES"])) == ("probed", preset)
    recorded = json.loads((DATA / "h200-driver.json").read_text())
    if gpu["name"] == recorded["name"]:
        facts = frozen["GPUS"][0]
        found = [
            *facts["compute_capability"],
            facts["sm_count"],
            facts["shared_memory_per_block_optin"],
            facts["l2_cache_bytes"],
        ]
        assert found == [recorded["attributes"][key] for key in ("75", "76", "16", "97", "38")]
    run(sys.executable, environment / SITE / "demo/_hwruntime.py")


@pytest.fixture(scope="module")
def fastops(tmp_path_factory, offline):
    folder = tmp_path_factory.mktemp("fastops")
    python = with_torch(folder / "env") / "bin/python"
    env = {**offline, "HWCONFIG_VARIANTS": "all"}
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        example("fastops", folder / "p"),
        env=env,
    )
    return python


def test_every_variant_that_this_cpu_runs_matches_the_reference(fastops):
    best, variants = evaluate(
        [], "[c.CPU_VARIANT, c.CPU_VARIANTS]", "from fastops import _hwconfig as c", python=fastops
    )
    expression = "[fastops._cpu.__hwconfig_variant__, right]"
    assert evaluate([], expression, PRODUCT, python=fastops) == [best, True]
    for variant in variants[variants.index(best) :]:
        assert evaluate(
            [], expression, PRODUCT, {"HWCONFIG_FORCE_VARIANT": variant}, python=fastops
        ) == [variant, True]
        print(variant, "matches")


def test_each_rmsnorm_candidate_matches_torch(fastops):
    setup = """
        import pkgutil, torch, fastops
        from fastops._hwconfig import DISPATCH
        for use in DISPATCH["rmsnorm"]:
            for dtype in (torch.float16, torch.bfloat16, torch.float32)[: 2 if "flashinfer" in use else 3]:
                x, weight = (torch.randn(shape, device="cuda", dtype=dtype) for shape in ((37, 1000), 1000))
                expected = torch.nn.functional.rms_norm(x.double(), (1000,), weight.double(), 1e-6)
                torch.testing.assert_close(pkgutil.resolve_name(use)(x, weight), expected.to(dtype))
        first = fastops.rmsnorm is pkgutil.resolve_name(DISPATCH["rmsnorm"][0])
    """
    first, uses = evaluate([], "[first, DISPATCH['rmsnorm']]", setup, python=fastops)
    print(uses)
    assert first
    assert uses[-3:] == [
        "fastops._cuda:rmsnorm",
        "fastops.triton_ops:rmsnorm",
        "fastops.reference:rmsnorm",
    ]


def test_check_and_audit_agree_that_the_build_fits(fastops, cli):
    cli("check", "fastops", "--python", fastops, "--strict")
    cli("audit", fastops.parents[1] / SITE / "fastops")


@pytest.mark.parametrize("gpu", ["native", "none"], ids=["the vendor's first", "fallbacks only"])
def test_every_math_function_matches_float64(tmp_path, gpu):
    hwconfig.configure(project(tmp_path, "triton.math = true"), gpu=gpu).write(tmp_path / "demo")
    result = run(sys.executable, ROOT / "tests/math_check.py", "cuda", env={"PYTHONPATH": tmp_path})
    errors = json.loads(result.stdout.splitlines()[-1])
    print("worst, as a share of its bound:", max(errors.items(), key=lambda item: item[1][0]))
    assert ({name: error for name, error in errors.items() if error[0] > 1}, len(errors)) == (
        {},
        51,
    )


def test_a_fresh_thread_can_call_the_driver_after_ensure_current_context(tmp_path):
    hwconfig.configure().write(tmp_path)
    setup = """
        import ctypes, concurrent.futures, torch, _hwconfig, _hwruntime as r
        driver, size = ctypes.CDLL("libcuda.so.1"), ctypes.byref(ctypes.c_size_t())
        stream = torch.cuda.Stream()
        def attempt(arguments):
            before = driver.cuMemGetInfo_v2(size, size)
            r.ensure_current_context(**arguments)
            return [before, driver.cuMemGetInfo_v2(size, size)]
        results = [concurrent.futures.ThreadPoolExecutor().submit(attempt, each).result()
                   for each in ({}, {"device": 0}, {"stream": stream}, {"stream": torch.cuda.default_stream()})]
        known = r.device_info(0) in _hwconfig.GPUS and r.device_count() == torch.cuda.device_count()
    """
    assert evaluate(tmp_path, "[results, known]", setup) == [[[201, 0]] * 4, True]


def test_hidden_devices_are_not_taken_for_none(error, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES hides every device" in error()


def test_a_child_forked_after_the_imports_can_use_the_gpu(tmp_path):
    hwconfig.configure().write(tmp_path)
    setup = """
        import os, _hwconfig, _hwruntime
        if not os.fork():
            _hwruntime.ensure_current_context()
            os._exit(7)
    """
    assert evaluate(tmp_path, "os.waitstatus_to_exitcode(os.wait()[1])", setup) == 7


@pytest.mark.parametrize("archs", ["7.5", "7.5+PTX", "9.0a", "12.0+PTX"])
def test_every_check_says_whether_a_moved_build_launches(tmp_path, cli, archs):
    built = build(example("container", tmp_path / "p"), gpu=archs)
    setup = """
        from array import array
        from saxpy._cuda import saxpy
        try:
            outcome = saxpy(2, array("f", [3]), array("f", [1]))
        except RuntimeError as error:
            outcome = str(error)
    """
    outcome = evaluate(built.site, "outcome", setup)
    assert outcome is None or "no kernel image" in outcome
    status = int(outcome is not None)
    cli("check", built.site / "saxpy", status=status)
    cli("audit", built.wheel, "--only", "gpu", status=status)
    run(sys.executable, built.site / "saxpy/_hwruntime.py", status=status)


def test_torchs_own_cuda_extension_gets_our_archs(tmp_path, cli):
    setup = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        flags = {"cxx": [], "nvcc": ["-gencode", "arch=compute_75,code=sm_75"]}
        extension = CUDAExtension("demo._cuda", ["k.cu"], extra_compile_args=flags)
        setup(packages=["demo"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
    """
    files = {"setup.py": setup, "k.cu": (ROOT / "examples/container/csrc/saxpy.cu").read_text()}
    built = build(project(tmp_path / "p", files=files))
    code = [
        code
        for each in cli("audit", built.wheel, "--json", "--only", "gpu").json["files"]
        for code in each["gpu"]
    ]
    assert tuple(code) == built.constants["GPU_TARGETS"]
    use = "from array import array\nfrom demo._cuda import saxpy\ny = array('f', [1])\nsaxpy(2, array('f', [3]), y)"
    assert evaluate(built.site, "y[0]", use) == 7
