"""A project whose own bdist_wheel takes a prebuilt wheel where there is one."""

import shutil

import pytest
from support import A100, H200, MODULE, build, evaluate, failed_build, project

SETUP = """
    import os, shutil
    from setuptools import Extension, setup
    from setuptools.command.bdist_wheel import bdist_wheel

    class Cached(bdist_wheel):
        def run(self):
            if not os.environ.get("PREBUILT"):
                return super().run()
            os.makedirs(self.dist_dir, exist_ok=True)
            name = "-".join([self.wheel_dist_name, *self.get_tag()])
            shutil.copy(os.environ["PREBUILT"], f"{self.dist_dir}/{name}.whl")

    setup(packages=["demo"], ext_modules=[Extension("demo._k", ["_k.c", "k.cu"])], cmdclass={"bdist_wheel": Cached})
"""
FILES = {"setup.py": SETUP, "_k.c": MODULE.replace("NAME", "_k"), "k.cu": "__global__ void k() {}"}


@pytest.fixture
def demo(tmp_path):
    return project(tmp_path / "p", 'constants.FAST = "gpu.sm>=8.0"', FILES)


@pytest.fixture
def published(demo, nvcc):
    return build(demo, target="portable", gpu="9.0").wheel


def test_it_is_taken_with_no_compiler_and_no_gpu(demo, published, pip, environment):
    nothing = {"CC": "/bin/false", "CXX": "/bin/false", "CUDACXX": "/bin/false"}
    pip(environment, "install", demo, env={"PREBUILT": published, **nothing})
    assert build(demo, PREBUILT=published, **nothing).wheel.name == published.name
    python = environment / "bin/python"
    assert evaluate([], "_k.sum()", "from demo import _k", python=python) == 4160


def test_with_none_the_build_stops_or_compiles_as_usual(demo, nvcc, gpus):
    assert "demo._k has GPU sources and nvcc is installed" in failed_build(demo)
    gpus(A100)
    assert build(demo).constants["GPU_TARGETS"] == ("sm_80",)


def test_one_that_does_not_fit_says_why(demo, published, gpus):
    gpus(H200)
    assert build(demo, PREBUILT=published).wheel.read_bytes() == published.read_bytes()
    message = failed_build(demo, PREBUILT=published, set="demo.FAST=false")
    assert "FAST was frozen as True, and here it is False." in message
    gpus(A100)
    assert "holds code for sm_90, which does not run on sm_80" in failed_build(demo, PREBUILT=published)  # fmt: skip
    without_gpu = build(demo, target="portable", gpu="none").wheel
    assert "This build is for no GPU" in failed_build(demo, PREBUILT=without_gpu)


def test_a_build_for_any_cpu_takes_no_wheel_for_one(demo, nvcc):
    for_haswell = build(demo, cpu="haswell", gpu="9.0").wheel
    message = failed_build(demo, PREBUILT=for_haswell, gpu="9.0")
    assert "needs CPU features that this machine lacks" in message


def test_one_that_hwconfig_did_not_build_is_refused(demo, tmp_path):
    foreign = shutil.make_archive(tmp_path / "foreign", "zip", demo)
    assert "hwconfig did not build it" in failed_build(demo, PREBUILT=foreign, gpu="none")


def test_one_for_a_newer_glibc_is_refused(demo, tmp_path):
    built = build(demo, target="portable", gpu="none")
    tags = next(built.site.glob("*.dist-info/WHEEL"))
    tags.write_text("Tag: py3-none-manylinux_2_99_x86_64")
    newer = shutil.make_archive(tmp_path / "newer", "zip", built.site)
    assert "It is built for py3-none-manylinux_2_99" in failed_build(
        demo, PREBUILT=newer, gpu="none"
    )
