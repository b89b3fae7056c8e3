"""Building for another CPU arch."""

import os
import shutil
import sys

import pytest
from support import (
    PRODUCT,
    Built,
    build,
    evaluate,
    example,
    extra,
    failed_build,
    need,
    need_x86,
    project,
    run,
    script,
)

ARM = {"cpu": "neoverse_v2", "gpu": "none"}


@pytest.fixture(scope="module")
def sysroot():
    need_x86()
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the sysroot has Python 3.11")
    return extra("sysroot")


def on_arm(sysroot, cpu, site, expression, setup):
    prefix = ("qemu-aarch64", "-L", sysroot, "-cpu", cpu)
    return evaluate(site, expression, setup, prefix=prefix, python=sysroot / "usr/bin/python3.11")


def test_an_arm_wheel_of_the_example_runs_under_qemu(tmp_path, sysroot, offline, cli):
    env = {
        "HWCONFIG_CPU": "aarch64",
        "HWCONFIG_VARIANTS": "all",
        "HWCONFIG_GPU": "none",
        "HWCONFIG_SYSROOT": sysroot,
    }
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "-w",
        tmp_path / "out",
        example("fastops", tmp_path / "p"),
        env={**offline, **env},
    )
    built = Built(next((tmp_path / "out").glob("*.whl")))
    assert built.tag == "cp311-cp311-linux_aarch64"
    assert all(
        name.endswith(".cpython-311-aarch64-linux-gnu.so") for name in built.names if ".so" in name
    )
    assert built.constants["HAS_TORCH"] is None
    expression = "[fastops._cpu.__hwconfig_variant__, fastops._cpu.path, right]"
    assert on_arm(sysroot, "cortex-a53", built.site, expression, PRODUCT) == [
        "baseline",
        "scalar",
        True,
    ]
    assert on_arm(sysroot, "neoverse-n1", built.site, expression, PRODUCT) == [
        "dotprod",
        "dotprod",
        True,
    ]
    assert on_arm(sysroot, "max", built.site, expression, PRODUCT) == ["sve2", "dotprod", True]
    assert "it is for aarch64, and the target is x86_64" in cli("audit", built.wheel, status=1).out


def test_a_named_arm_cpu_is_guarded(tmp_path, sysroot):
    built = build(project(tmp_path / "p", extensions={"_p": ["_p.c"]}), **ARM, sysroot=sysroot)
    setup = "try:\n from demo._p import sum; r = sum()\nexcept ImportError as e: r = str(e)"
    assert on_arm(sysroot, "max", built.site, "r", setup) == 4160
    assert "i8mm, bf16, sve, sve2" in on_arm(sysroot, "neoverse-n1", built.site, "r", setup)


def test_a_cuda_extension_for_an_arm_host(tmp_path, sysroot, nvcc, cli):
    folder, target = example("container", tmp_path / "p"), {"cpu": "neoverse_v2", "gpu": "gh200"}
    assert "has no static CUDA runtime for aarch64" in failed_build(
        folder, **target, sysroot=sysroot
    )

    home = shutil.copytree(nvcc.parents[1], tmp_path / "cuda", copy_function=os.symlink)
    (home / "bin/nvcc").unlink()
    shutil.copy(nvcc, home / "bin")  # it finds its toolkit by its own real path
    (home / "targets/sbsa-linux").mkdir(parents=True)
    (home / "targets/sbsa-linux/include").symlink_to(home / "include")
    (home / "targets/sbsa-linux/lib").symlink_to(extra("cuda-arm") / "nvidia/cu13/lib")
    built = build(folder, **target, sysroot=sysroot, CUDA_HOME=home)
    files = cli("audit", built.wheel, "--json", "--cpu", "neoverse_v2", "--gpu", "gh200").json[
        "files"
    ]
    assert [(each["machine"], list(each["gpu"])) for each in files if each["gpu"]] == [
        ("aarch64", ["sm_90a"])
    ]
    setup = "from saxpy._hwdispatch import saxpy"
    assert on_arm(sysroot, "max", built.site, "saxpy.__module__", setup) == "saxpy._cuda"


def test_a_platform_that_is_already_set_is_followed(tmp_path, sysroot):
    folder, outer = (
        project(tmp_path / "p", extensions={"_p": ["_p.c"]}),
        {"_PYTHON_HOST_PLATFORM": "linux-aarch64"},
    )
    built = build(folder, **outer, CC="aarch64-linux-gnu-gcc", sysroot=sysroot)
    assert (built.tag, built.constants["CPU_ARCH"]) == ("cp311-cp311-linux_aarch64", "aarch64")
    assert on_arm(sysroot, "cortex-a53", built.site, "sum()", "from demo._p import sum") == 4160
    assert "_PYTHON_HOST_PLATFORM says that this build is for aarch64" in failed_build(
        folder, **outer, cpu="haswell"
    )


def test_what_is_missing_for_a_cross_build_is_named(tmp_path, sysroot):
    folder = project(tmp_path / "p", extensions={"_p": ["_p.c"]})
    assert "Set HWCONFIG_SYSROOT" in failed_build(folder, **ARM)
    assert "it has no include/python3.11/Python.h" in failed_build(folder, **ARM, sysroot=tmp_path)
    assert "'gcc' (from CC) does not build for it" in failed_build(
        folder, **ARM, sysroot=sysroot, CC="gcc"
    )
    assert "there is no s390x-linux-gnu-gcc" in failed_build(folder, cpu="s390x", sysroot=sysroot)


def test_each_built_files_machine_is_checked(tmp_path, sysroot):
    linker = script(
        tmp_path / "ld",
        'for last; do :; done\necho "int PyInit__p;" | gcc -shared -xc - -o "$last"',
    )
    message = failed_build(
        project(tmp_path / "p", extensions={"_p": ["_p.c"]}),
        cpu="aarch64",
        sysroot=sysroot,
        LDSHARED=linker,
    )
    assert "demo._p was compiled for x86_64, and the target is aarch64" in message
