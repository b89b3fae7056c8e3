"""CUDA and HIP extensions, compiled for real on a machine with no GPU."""

import shutil
import socket

import pytest
from support import (
    H200,
    H200_PROFILE,
    MODULE,
    ROOT,
    build,
    evaluate,
    example,
    extra,
    failed_build,
    fake_nvcc,
    need,
    need_x86,
    project,
    run,
    script,
    write,
)

from hwconfig.probe.compilers.gpu_compilers import find_nvcc

KERNEL = (ROOT / "examples/container/csrc/saxpy.cu").read_text()


def cuda_project(folder, options="", arguments=()):
    extension = {"sources": ["k.cu"], "extra-compile-args": list(arguments)}
    return project(folder, options, {"k.cu": KERNEL}, extensions={"_cuda": extension})


def gpu_code(cli, built):
    files = cli(
        "audit", built.wheel, "--json", "--only", "gpu", "--gpu", "none", "--cpu", "native"
    ).json["files"]
    return [code for each in files for code in each["gpu"]]


def test_an_extension_builds_for_a_profile_and_imports_with_no_gpu(tmp_path, nvcc, cli):
    built = build(example("container", tmp_path / "p"), target=H200_PROFILE, NVCC_THREADS=2)
    assert "--threads 2" in built.log
    assert gpu_code(cli, built) == ["sm_90a"]
    assert built.constants["DISPATCH"] == {"saxpy": ("saxpy._cuda:saxpy", "saxpy.reference:saxpy")}
    built = build(tmp_path / "p", gpu="8.0")
    assert (
        evaluate(built.site, "saxpy.__module__", "from saxpy._hwdispatch import saxpy")
        == "saxpy._cuda"
    )


def test_only_the_archs_on_which_the_rule_holds_are_compiled(tmp_path, nvcc, cli):
    options = (
        'extensions."demo._cuda".when = "gpu.wgmma"\ndispatch.op = [{ use = "demo._cuda:saxpy" }]'
    )
    folder = cuda_project(tmp_path / "p", options, ["-Wall", "-O2"])
    built = build(folder, gpu="8.0 9.0+PTX 12.0")
    assert gpu_code(cli, built) == ["sm_90a"]
    assert built.constants["DISPATCH"] == {"op": ()}
    assert built.constants["BY_ARCH"]["sm_90"]["DISPATCH"] == {"op": ("demo._cuda:saxpy",)}
    skipped = build(folder, gpu="8.0")
    assert skipped.constants["WHY"]["demo._cuda"] == "gpu.wgmma is false: the GPU is sm_80"
    assert skipped.tag.startswith("py3-none-linux")


@pytest.mark.field_case(9)
def test_gpu_sources_with_nvcc_but_no_gpu_stop_at_once(tmp_path, nvcc):
    folder = cuda_project(tmp_path / "p")
    assert (
        "nvcc is installed, but no GPU was found.\n  State the GPU to build for, such as HWCONFIG_GPU=9.0"
        in failed_build(folder)
    )
    assert "To resolve this, use HWCONFIG_GPU" in failed_build(folder, target="portable")
    assert build(folder, gpu="none").constants["WHY"]["demo._cuda"] == "HWCONFIG_GPU is none"


def test_a_gpu_with_no_working_nvcc_stops(tmp_path, gpus):
    gpus(H200)
    home = script(tmp_path / "cuda/bin/nvcc", "exit 1").parents[1]
    assert "no working nvcc was found" in failed_build(cuda_project(tmp_path / "p"), CUDA_HOME=home)


@pytest.mark.field_case(14)
def test_an_arch_that_the_toolkit_lacks_stops_before_compiling(tmp_path, nvcc):
    folder = cuda_project(tmp_path / "p")
    assert failed_build(folder, gpu="7.0") == (
        "hwconfig: cannot build for sm_70 (from HWCONFIG_GPU): nvcc 13.0 supports sm_75 and newer.\n"
        "  Point CUDA_HOME at a CUDA 12 toolkit, or drop sm_70.\n"
    )
    old = fake_nvcc(tmp_path / "cuda", "12.6", [80, 90])
    assert "it needs CUDA 12.8, and this is nvcc 12.6" in failed_build(
        folder, gpu="10.0a", CUDA_HOME=old
    )


@pytest.mark.field_case(25)
def test_a_host_compiler_newer_than_nvcc_allows_stops_early(tmp_path, nvcc):
    newer = script(tmp_path / "g++", 'exec g++ -w -U__GNUC__ -D__GNUC__=99 "$@"')
    message = failed_build(cuda_project(tmp_path / "p"), gpu="9.0", CXX=newer)
    assert "nvcc 13.0 accepts gcc up to 15, and the host compiler is gcc 99" in message
    assert "CUDAHOSTCXX" in message


def test_a_driver_older_than_the_toolkit_stops_unless_waived(tmp_path, nvcc):
    folder = cuda_project(tmp_path / "p")
    assert "HWCONFIG_ALLOW=old-driver" in failed_build(folder, gpu="9.0", cuda_driver="12.8")
    waived = build(folder, gpu="9.0", cuda_driver="12.8", allow="old-driver")
    assert waived.constants["NOTES"][0].startswith("HWCONFIG_ALLOW waives old-driver")


def test_the_hook_checks_what_was_really_compiled(tmp_path, nvcc):
    home = tmp_path / "cuda"
    script(home / "bin/nvcc", f'exec {nvcc} $(echo "$@" | sed s/_90/_80/g)')
    message = failed_build(cuda_project(tmp_path / "p"), gpu="9.0", CUDA_HOME=home)
    assert "demo._cuda should run on sm_90, but holds code for sm_80" in message


def test_the_order_in_which_nvcc_is_looked_for(tmp_path):
    places = ["home/bin", "path-variable/bin", "on-path", "site/nvidia/cu13/bin", "usual/bin"]
    environ = {"CUDA_HOME": "home", "CUDA_PATH": "path-variable", "PATH": "on-path"}
    environ = {name: str(tmp_path / folder) for name, folder in environ.items()}
    for path in [script(tmp_path / place / "nvcc", "") for place in places]:
        assert find_nvcc(environ, [tmp_path / "site"], tmp_path / "usual") == str(path)
        path.unlink()
    assert find_nvcc({}, [extra("cuda")], tmp_path).endswith("nvidia/cu13/bin/nvcc")


def test_ccache_serves_nvcc_too(tmp_path, nvcc):
    need("ccache")
    env = {"CXX": "ccache g++", "CCACHE_DIR": tmp_path / "cache"}
    for name in ("first", "second"):
        run("ccache", "--zero-stats", env=env)
        build(cuda_project(tmp_path / name), gpu="9.0", **env)
    stats = dict(
        line.split() for line in run("ccache", "--print-stats", env=env).stdout.splitlines()
    )
    assert int(stats["direct_cache_hit"]) + int(stats["preprocessed_cache_hit"]) == 1


def test_sccache_works_as_a_launcher(tmp_path, nvcc):
    need("sccache")
    with socket.socket() as probe:  # a free port of our own for its server
        probe.bind(("127.0.0.1", 0))
        env = {"SCCACHE_DIR": tmp_path / "cache", "SCCACHE_SERVER_PORT": probe.getsockname()[1]}
    folder = project(
        tmp_path / "p", files={"k.cu": KERNEL}, extensions={"_cuda": ["k.cu"], "_c": ["_c.c"]}
    )
    run("sccache", "--start-server", env=env)
    try:
        built = build(folder, gpu="9.0", CC="sccache gcc", **env)
    finally:
        stats = run("sccache", "--stop-server", env=env).stdout
    assert "(CUDA)" in stats
    assert evaluate(built.site, "_c.sum()", "from demo import _c, _cuda") == 4160


def test_a_hip_extension_compiles_for_gfx90a(tmp_path, cli):
    need("hipcc")
    hip = "#include <hip/hip_runtime.h>\n" + KERNEL.replace("cuda", "hip").replace(
        "PyInit__hip", "PyInit__cuda"
    )
    folder = project(
        tmp_path / "p",
        files={"k.hip": hip, "k.cu": "#error"},
        extensions={"_cuda": ["k.hip", "k.cu"]},
    )
    built = build(folder, gpu="mi250x", cpu="avx2")
    assert gpu_code(cli, built) == ["gfx90a"]
    assert (
        "none of that runs on gfx942"
        in cli(
            "audit", built.wheel, "--only", "gpu", "--gpu", "mi300x", "--cpu", "avx2", status=1
        ).out
    )


CMAKE_SETUP = """
    import os, subprocess, sysconfig
    from setuptools import Extension, setup
    from setuptools.command.build_ext import build_ext

    class CMake(build_ext):
        def build_extension(self, ext):
            output = os.path.abspath(self.get_ext_fullpath(ext.name))
            options = [f"-DOUT={os.path.dirname(output)}", f"-DFILE={os.path.basename(output)}",
                       f"-DVARIANT={ext.hwconfig_variant}", f"-DINCLUDE={sysconfig.get_path('include')}"]
            subprocess.run(["cmake", "-S", ".", "-B", self.build_temp, *options], check=True)
            subprocess.run(["cmake", "--build", self.build_temp], check=True)

    setup(packages=["demo"], ext_modules=[Extension("demo._v", [])], cmdclass={"build_ext": CMake})
"""
CMAKE_LISTS = """
    cmake_minimum_required(VERSION 3.18)
    include("$ENV{HWCONFIG_DIR}/hwconfig.cmake")
    project(demo C)
    add_library(v MODULE _v.c)
    target_include_directories(v PRIVATE "${INCLUDE}" "${HWCONFIG_INCLUDE_DIR}")
    target_compile_options(v PRIVATE ${HWCONFIG_CFLAGS_${VARIANT}})
    set_target_properties(v PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME "${FILE}" LIBRARY_OUTPUT_DIRECTORY "${OUT}")
"""


def test_a_cmake_build_driven_from_setup_py_gets_every_variant(tmp_path):
    need_x86()
    need("cmake", "make")
    files = {
        "setup.py": CMAKE_SETUP,
        "CMakeLists.txt": CMAKE_LISTS,
        "_v.c": MODULE.replace("NAME", "_v"),
    }
    built = build(
        project(tmp_path / "p", 'extensions."demo._v".variants = true', files),
        variants="avx2,baseline",
    )
    for variant, macros in (("avx2", "avx2 "), ("baseline", "")):
        found = evaluate(
            built.site,
            "[_v.variant, _v.macros]",
            "from demo import _v",
            {"HWCONFIG_FORCE_VARIANT": variant},
        )
        assert found == [variant, macros]


def test_cmake_and_make_compile_cuda_for_the_same_archs(tmp_path, nvcc, cli):
    need("cmake", "make")
    cli("render", "--out", "gen", "--gpu", "8.0 9.0+PTX")
    lists = "cmake_minimum_required(VERSION 3.18)\ninclude(gen/hwconfig.cmake)\nproject(k CUDA)\nadd_library(k OBJECT k.cu)"
    write(tmp_path, {"CMakeLists.txt": lists, "k.cu": "__global__ void k() {}"})
    write(tmp_path, {"Makefile": f"make.o:\n\t{nvcc} $(HWCONFIG_NVCC_FLAGS) -c k.cu -o make.o"})
    # NVIDIA's pip packages keep their libraries in lib/, where nvcc does not look.
    run(
        "cmake",
        "-B",
        "b",
        f"-DCMAKE_CUDA_COMPILER={nvcc}",
        f"-DCMAKE_CUDA_FLAGS=-L{nvcc.parents[1]}/lib",
    )
    run("cmake", "--build", "b")
    run("sh", "-c", ". gen/hwconfig.env && make")
    shutil.copy(next(tmp_path.rglob("k.cu.o")), "cmake.o")
    for each in cli("audit", "cmake.o", "make.o", "--json", "--gpu", "9.0").json["files"]:
        assert list(each["gpu"]) == ["sm_80", "sm_90", "compute_90"]
