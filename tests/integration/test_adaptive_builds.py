"""An adaptive project adapts, however and wherever it is built."""

import json
import shutil
import sys
import zipfile

import pytest
from adaptive_package import FILES, OPTIONS, T4
from support import (
    A100,
    H200,
    H200_PROFILE,
    ROOT,
    SITE,
    Built,
    build,
    constants_in,
    evaluate,
    failed_build,
    fake_nvcc,
    fake_package,
    need_x86,
    project,
    run,
    write,
)

import hwconfig
from hwconfig.version import VERSION

CUDA_IMAGE = {"NVIDIA_VISIBLE_DEVICES": "all"}
KERNEL = """
    #include <Python.h>
    __global__ void fill(float *x) { x[threadIdx.x] = 1; }
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_k"};
    PyMODINIT_FUNC PyInit__k() { return PyModule_Create(&module); }
"""
WITH_KERNEL = """
    adaptive = true
    archs = "9.0a"
    requires = "HAS_GPU"
    dispatch.op = [{ use = "demo._k:op" }, { use = "math:sqrt" }]
"""


@pytest.fixture
def install_by(tmp_path, environment, site, pip, uv, offline, setup_py):
    """Builds a project in one of five ways, and gives the folder that it is installed in."""

    def install(tool, folder, **env):
        if tool == "pip install":
            pip(environment, "install", folder, env=env)
            return site
        if tool == "uv sync":
            uv("sync", "--no-editable", "--python", sys.executable, cwd=folder, env=env)
            return folder / ".venv" / SITE
        if tool == "pip wheel":
            pip(environment, "wheel", "-w", folder / "dist", folder, env=env)
        elif tool == "build":
            run(sys.executable, "-m", "build", "--wheel", folder, env={**offline, **env})
        else:
            setup_py(
                write(folder, {"setup.py": "import setuptools; setuptools.setup()"}),
                "bdist_wheel",
                **env,
            )
        return Built(next(folder.glob("dist/*.whl"))).site

    return install


@pytest.mark.parametrize(
    ("tool", "builder"),
    [
        ("pip install", "no GPU"),
        ("pip wheel", "a CUDA image"),
        ("uv sync", "another GPU"),
        ("build", "a CUDA image"),
        ("setup.py", "no GPU"),
    ],
)
def test_every_build_adapts(tmp_path, install_by, site, gpus, tool, builder):
    for name in ("torch", "triton", "fi"):  # so that the builder can see all that the rules ask
        fake_package(site, name)
    if builder == "another GPU":
        gpus(A100)
    env = CUDA_IMAGE if builder == "a CUDA image" else {}
    installed = install_by(tool, project(tmp_path / "p", OPTIONS, FILES), **env)
    gpus(H200)
    setup = "from demo._hwconfig import *; from demo._hwdispatch import op"
    seen = evaluate(installed, "[SM_ARCH, TMA, WORKAROUND, op.__name__]", setup, env)
    assert seen == [90, True, False, "hopper"]


@pytest.mark.parametrize("env", [{}, {**CUDA_IMAGE, "TORCH_CUDA_ARCH_LIST": "7.5"}])
def test_a_builder_with_no_gpu_compiles_for_archs(tmp_path, install_by, nvcc, gpus, env):
    need_x86()
    folder = project(tmp_path / "p", WITH_KERNEL, {"k.cu": KERNEL}, extensions={"_k": ["k.cu"]})
    installed = install_by("pip install", folder, **env)
    setup = "from demo._hwconfig import *"
    for card, expected in ((H200, [90, "demo._k:op"]), (T4, [75, "math:sqrt"])):
        gpus(card)
        seen = evaluate(installed, "[GPU_TARGETS, CFLAGS, SM_ARCH, DISPATCH['op'][0]]", setup)
        assert seen == [["sm_90a"], ["-march=x86-64"], *expected]


def test_a_builder_with_a_gpu_compiles_for_that(tmp_path, gpus, facts, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.9", [80, 90])))
    gpus(A100)
    folder = project(tmp_path / "p", WITH_KERNEL, extensions={"_k": ["k.cu"]})
    assert facts(folder)["GPU_TARGETS"] == ("sm_80",)


def test_optional_gpu_code_never_stops_a_builder_with_no_gpu(tmp_path, facts, monkeypatch):
    options = 'adaptive = true\narchs = "10.0"\nextensions."demo._k".gpu = "optional"'
    folder = project(tmp_path / "p", options, extensions={"_k": ["_k.c", "k.cu"]})
    for release, archs, code in (("11.8", [80], ()), ("12.9", [100], ("sm_100",))):
        monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / release, release, archs)))
        constants = facts(folder)
        assert (constants["GPU_TARGETS"], constants["CFLAGS"]) == (code, facts()["CFLAGS"])


def test_with_no_gpu_and_no_nvcc_it_builds_with_a_warning_but_not_in_a_cuda_image(
    tmp_path, monkeypatch, facts, error
):
    monkeypatch.setattr("hwconfig.probe.compilers.gpu_compilers.find_nvcc", lambda *_: None)
    folder = project(tmp_path / "p", WITH_KERNEL, extensions={"_k": ["k.cu"]})
    constants = facts(folder)
    assert constants["GPU_TARGETS"] == ()
    assert any("is not used" in note and "no working nvcc" in note for note in constants["NOTES"])
    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "all")
    assert facts(folder)["GPU_TARGETS"] == ("sm_90a",)  # and a build then stops for want of nvcc
    project(folder, WITH_KERNEL.replace('archs = "9.0a"', ""), extensions={"_k": ["k.cu"]})
    assert "List the GPU code to compile as `archs`" in error(folder)


@pytest.mark.parametrize(
    ("settings", "arch"),
    [
        ({"gpu": "9.0"}, 90),
        ({"gpu": "none"}, None),
        ({"gpu": "8.0 9.0"}, 75),
        ({"gpu": "9.0", "target": "portable"}, 75),
        ({"gpu": "none", "target": "portable"}, None),
        ({"target": H200_PROFILE}, 90),
        ({"target": f"{H200_PROFILE},other.json"}, 75),
        ({"cpu": "haswell"}, 75),
    ],
)
def test_only_a_stated_machine_stays(tmp_path, gpus, environment, settings, arch):
    shutil.copy(H200_PROFILE, "other.json")
    folder = project(tmp_path / "p", OPTIONS, FILES)
    hwconfig.configure(folder, python=environment, **settings).write(folder / "demo")
    gpus(T4)
    seen = evaluate(folder, "[SM_ARCH, AVX_OR_NEON]", "from demo._hwconfig import *")
    assert seen == [arch, True]


def test_a_release_build_is_portable_and_small(tmp_path, offline, gpus, cli):
    gpus(H200)
    folder = project(tmp_path / "p", OPTIONS, FILES)
    run(sys.executable, "-m", "build", "--wheel", "-o", tmp_path / "dist", folder, env=offline)
    (released,) = (tmp_path / "dist").glob("*-py3-none-any.whl")
    assert cli("show", "--json", released).json["GPU_TARGETS"] == ["sm_80", "sm_90a"]
    closed = build(
        project(folder, OPTIONS.replace("adaptive = true", ""), FILES), target="portable"
    )
    assert constants_in(closed.site / "demo")["HAS_GPU"] is True
    assert not any("_hwadaptive" in name for name in zipfile.ZipFile(closed.wheel).namelist())
    assert released.stat().st_size - closed.wheel.stat().st_size <= 200_000


def test_a_reviewer_can_read_all_of_the_wheel(adaptive_wheel):
    package = adaptive_wheel.site / "demo"
    carried = set(package.glob("_hwadaptive/**/*.py")) - {package / "_hwadaptive/__init__.py"}
    for path in carried:
        original = ROOT / "hwconfig" / path.relative_to(package / "_hwadaptive")
        assert path.read_bytes() == original.read_bytes()
    for path in [*package.glob("_hw*.py"), package / "_hwadaptive/__init__.py"]:
        assert f"Generated by hwconfig {VERSION}:" in path.read_text()[:300]
    # exec, eval, pickle, marshal, a shell, syntax errors and undefined names
    rules = "S102,S307,S301,S302,S602,S605,E9,F821"
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", rules]
    assert json.loads(run(*ruff, "--output-format=json", package, status=None).stdout) == []


def test_a_traceback_shows_real_lines_and_no_import_hook_is_left(installed):
    setup = """
        import traceback
        hooks = [*sys.meta_path, *sys.path_hooks]
        import demo._hwconfig
        try:
            sys.modules["demo._hwadaptive.rules.syntax"].parse("a and")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
        line = open(frame.filename).read().splitlines()[frame.lineno - 1].strip()
    """
    expression = "[line == frame.line, line[:5], hooks == [*sys.meta_path, *sys.path_hooks]]"
    assert evaluate([], expression, setup, python=installed / "bin/python") == [True, "raise", True]


def test_a_template_keeps_a_stated_value_and_objects_to_an_open_one(tmp_path, gpus):
    options = OPTIONS + 'templates."t.j2" = "demo/_t.py"'
    folder = project(tmp_path / "p", options, {**FILES, "t.j2": "X = {{ TMA }}"})
    assert "the template t.j2 reads TMA, which" in failed_build(folder, target="portable")
    gpus(H200)
    for settings, warns in (({"gpu": "9.0"}, False), ({}, True)):
        built = build(folder, **settings)
        assert (built.site / "demo/_t.py").read_text() == "X = True"
        assert ("t.j2 keeps this build's TMA on every machine" in built.log) is warns
