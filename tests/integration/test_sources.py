"""Sources that are compiled only for some of an extension's archs."""

import pytest
from support import MODULE, build, evaluate, extra, failed_build, need, project

OPTIONS = """
    constants.BUILT = "built._k"
    [tool.hwconfig.extensions."demo._k".sources]
    "*_sm80.cu" = "gpu.sm==8.*"
    "*_sm90.cu" = "gpu.wgmma"
"""
SOURCES = {
    "_k.c": MODULE.replace("NAME", "_k").replace("#ifdef OWN", "#if defined(HWCONFIG_ARCH_SM90) && !defined(HWCONFIG_ARCH_SM80)"),
    "k/a_sm80.cu": "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900\n#error\n#endif\n__global__ void ampere() {}",
    "k/a_sm90.cu": '__global__ void hopper() { asm volatile("wgmma.fence.sync.aligned;"); }',
}  # fmt: skip
COMMON = {"common.cu": "__global__ void common() {}"}


def demo(folder, more=(), **keys):
    files = {**SOURCES, **dict(more)}
    return project(folder, OPTIONS, files, extensions={"_k": {"sources": list(files), **keys}})


def held(cli, built, gpu, status=0):
    files = cli("audit", built.wheel, "--gpu", gpu, "--only", "gpu", "--json", status=status).json
    return next(each for each in files["files"] if "_k." in each["file"])


def test_each_source_gets_the_archs_of_its_rule(tmp_path, nvcc, cli):
    built = build(demo(tmp_path / "p", COMMON), gpu="8.0+PTX 9.0")
    found = held(cli, built, "a100,h100")
    assert found["gpu"] == {"sm_80": 2, "compute_80": 2, "sm_90a": 2}
    assert found["verdict"] == "runs"


def test_a_source_with_no_arch_is_left_out(tmp_path, nvcc, cli):
    built = build(demo(tmp_path / "p"), gpu="7.5 9.0")
    assert held(cli, built, "h100")["gpu"] == {"sm_90a": 1}
    assert evaluate(built.site, "_k.macros", "from demo import _k") == "own "
    by_arch = built.constants["BY_ARCH"]
    assert (by_arch["sm_75"]["BUILT"], by_arch["sm_90"]["BUILT"]) == (False, True)
    assert "none of its `sources` is for sm_75" in build(tmp_path / "p", gpu="t4").constants["WHY"]["demo._k"]  # fmt: skip


def test_ptx_does_not_stand_in_for_the_sources_of_a_newer_gpu(tmp_path, nvcc, cli):
    built = build(demo(tmp_path / "p", COMMON), gpu="8.0+PTX")
    reason = "*_sm90.cu is meant for sm_90, and was not compiled for it"
    assert held(cli, built, "h100", status=1)["problems"] == [reason]
    assert reason in cli("check", built.wheel, "--gpu", "h100", status=1).out
    cli("check", built.wheel, "--gpu", "l40s")


def test_the_device_link_takes_sources_of_different_archs(tmp_path, nvcc, cli):
    folder = demo(tmp_path / "p", COMMON, **{"extra-compile-args": ["-rdc=true"]})
    assert held(cli, build(folder, gpu="8.0 9.0"), "a100,h100")["gpu"].keys() == {"sm_80", "sm_90a"}


@pytest.mark.parametrize("linking", ["", ', "-rdc=true"'])
def test_under_torchs_build_extension(tmp_path, nvcc, cli, linking):
    need("ninja")
    setup = f"""
        import os, setuptools, torch
        from torch.utils import cpp_extension
        # This torch has no CUDA, so it is told where nvcc is.
        cpp_extension.CUDA_HOME, cpp_extension._check_cuda_version = os.environ["CUDA_HOME"], print
        sources = {[*SOURCES, *COMMON]!r}
        sources[0] = "_k.cpp"
        flags = {{"cxx": [], "nvcc": ["-gencode=arch=compute_75,code=sm_75"{linking}]}}
        extension = setuptools.Extension("demo._k", sources, libraries=["cudart"], extra_compile_args=flags)
        setuptools.setup(packages=["demo"], ext_modules=[extension], cmdclass={{"build_ext": cpp_extension.BuildExtension}})
    """
    files = {**SOURCES, **COMMON, "_k.cpp": SOURCES["_k.c"], "setup.py": setup}
    built = build(project(tmp_path / "p", OPTIONS, files), path=[extra("torch")], gpu="8.0 9.0")
    expected = 3 if linking else 2  # the link adds one to the relocatable code
    assert held(cli, built, "a100,h100")["gpu"] == {"sm_80": expected, "sm_90a": expected}
    binary = next(built.site.rglob("_k.*.so")).read_bytes()
    assert all(kernel in binary for kernel in (b"ampere", b"hopper", b"common"))


def test_a_pattern_that_matches_nothing_is_an_error(tmp_path):
    folder = project(tmp_path / "p", OPTIONS, extensions={"_k": ["_k.c", "a_sm80.cu"]})
    assert "'*_sm90.cu' matches none of the extension's sources" in failed_build(folder, gpu="9.0")


def test_a_rule_for_a_plain_source(tmp_path, cli):
    options = 'constants.FAST = [{ value = false }]\nextensions."demo._k".sources."fast.c" = "FAST"'
    files, extensions = {"fast.c": "#error"}, {"_k": ["_k.c", "fast.c"]}
    built = build(project(tmp_path / "p", options, files, extensions=extensions))
    said = cli("freeze", built.site / "demo", "--set", "demo.FAST=on").out
    assert "built without fast.c" in said
    assert "HWCONFIG_SET=demo.FAST=" in said
    project(tmp_path / "p", options.replace('"FAST"', '"cpu.avx2"'), files, extensions=extensions)
    assert "its rule cannot use cpu.*" in failed_build(tmp_path / "p")
