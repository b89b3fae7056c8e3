"""Extensions that link to torch."""

import pytest
from support import (
    build,
    evaluate,
    extra,
    failed_build,
    fake_nvcc,
    fake_package,
    hook,
    need,
    need_x86,
    project,
    run,
    write,
)

from hwconfig import configure
from hwconfig.plan.checks import before_compiling

OPTIONS = 'extensions."demo._t" = { torch = true }'
NEEDS_TORCH = 'dependencies = ["torch==2.13.0"]'
# Only the headers that it needs: all of torch/extension.h would take four times as long.
SOURCE = """
    #include <Python.h>
    #include <ATen/core/TensorBase.h>
    #include <ATen/EmptyTensor.h>
    PyObject *THPVariable_Wrap(const at::TensorBase &);
    static PyObject *three(PyObject *, PyObject *) {
        auto tensor = at::detail::empty_cpu({1}, at::kFloat);
        *static_cast<float *>(tensor.data_ptr()) = 3;
        return THPVariable_Wrap(tensor);
    }
    static PyMethodDef methods[] = {{"three", three, METH_NOARGS, nullptr}, {}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_t", nullptr, 0, methods};
    PyMODINIT_FUNC PyInit__t() { return PyModuleDef_Init(&definition); }
"""


def torch_project(folder, options=OPTIONS, source="t.cpp"):
    need("g++")
    return project(folder, options, {source: SOURCE}, NEEDS_TORCH, {"_t": [source]})


def result(environment):
    return evaluate(
        [], "_t.three().item()", "from demo import _t", python=environment / "bin/python"
    )


def fake_torch(site, version, cuda=None):
    text = f"__version__ = {version!r}\ncuda = {cuda!r}"
    return write(
        fake_package(site, "torch", version.partition("+")[0], text=text),
        {"torch/version.py": text},
    )


@pytest.mark.field_case(26, 27)
def test_in_isolation_against_the_torch_that_is_installed(tmp_path, pip, environment, site, cli):
    write(site, {"torch.pth": str(extra("torch"))})
    pip(environment, "install", torch_project(tmp_path / "p"))  # with no torch on offer
    assert result(environment) == 3

    fake_torch(site, "2.14.0+cpu")
    setup = "try: import demo._t\nexcept ImportError as e: message = str(e)"
    message = evaluate([], "message", setup, python=environment / "bin/python")
    assert "was built for torch 2.13.0" in message
    assert "and this is torch 2.14.0+cpu" in message
    findings = cli("check", "demo", "--python", environment, "--json", status=1).json["findings"]
    assert "pip cache remove demo" in findings[0]["cure"]


@pytest.mark.field_case(27)
def test_in_isolation_with_torch_still_to_come(tmp_path, uv, offline, environment):
    links = {"UV_FIND_LINKS": f"{offline['UV_FIND_LINKS']},{extra('torch-wheels')}"}
    uv(
        "pip",
        "install",
        "--python",
        environment / "bin/python",
        torch_project(tmp_path / "p"),
        env=links,
    )
    assert result(environment) == 3


def test_torch_is_asked_for_only_when_it_is_needed(tmp_path, environment, site):
    def asked(options=OPTIONS):
        folder = torch_project(tmp_path / "p", options)
        return hook(
            folder,
            "get_requires_for_build_wheel",
            env={"HWCONFIG_PYTHON": environment, "HWCONFIG_ALLOW": "cpu-leak"},
        ).stdout.splitlines()[-1]

    assert asked() == "['torch==2.13.0']"
    assert asked(OPTIONS.replace("}", ', when = "gpu.cuda" }')) == "[]"
    fake_torch(site, "2.12.0")
    assert asked() == "['torch==2.13.0']"
    fake_torch(site, "2.13.0+cpu")
    (site / "torch-2.12.0.dist-info").rename(site / "old")
    assert asked() == "[]"


@pytest.mark.field_case(24)
def test_nvcc_and_torch_must_share_a_major(tmp_path, environment, site, monkeypatch):
    folder = torch_project(tmp_path / "p", source="t.cu")
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.1", [90])))
    fake_torch(site, "2.13.0+cu118", "11.8")
    message = failed_build(folder, gpu="9.0", python=environment)
    assert "nvcc is 12.1, and torch 2.13.0+cu118 was built for CUDA 11.8." in message
    assert "HWCONFIG_ALLOW=cuda-mismatch" in message

    def notes(**overrides):
        plan = configure(folder, gpu="9.0", python=environment, **overrides)._plan
        return before_compiling(plan, plan.target.packages.torch, frozenset({"demo._t"}))

    assert "waives cuda-mismatch" in notes(allow="cuda-mismatch")[0]
    fake_torch(site, "2.13.0+cu124", "12.4")
    assert notes() == ["nvcc is 12.1, and torch 2.13.0+cu124 was built for CUDA 12.4"]
    fake_torch(site, "2.13.0+cpu")
    assert "torch 2.13.0+cpu has no CUDA" in failed_build(folder, gpu="9.0", python=environment)


def test_torchs_own_build_extension_keeps_working(tmp_path):
    setup = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CppExtension
        extension = CppExtension("demo._t", ["t.cpp"], extra_compile_args={"cxx": ["-O0", "-g0"]})
        setup(packages=["demo"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
    """
    checked = '#include "hwconfig.h"\nstatic_assert(HWCONFIG_SM_ARCH == 90);\n' + SOURCE
    built = build(
        project(tmp_path / "p", files={"setup.py": setup, "t.cpp": checked}),
        path=[extra("torch")],
        cpu="native",
        gpu="9.0",
    )
    assert evaluate([built.site, extra("torch")], "_t.three().item()", "from demo import _t") == 3


@pytest.mark.parametrize(
    ("line", "is_blamed"),
    [
        ("CUDAExtension('demo._t', ['t.cu'])", True),
        ("nvcc = CUDA_HOME + '/bin/nvcc'", True),
        ("open('no such file')", False),
    ],
)
def test_a_torch_with_no_cuda_is_named_where_it_blames_cuda_home(tmp_path, line, is_blamed):
    setup = f"from torch.utils.cpp_extension import CUDA_HOME, CUDAExtension\n{line}"
    folder = project(tmp_path / "p", files={"setup.py": setup})
    env = {"CUDA_HOME": fake_nvcc(tmp_path / "cuda", "13.0", [90])}
    first_hook = "get_requires_for_build_wheel"
    result = hook(folder, first_hook, env=env, path=[extra("torch")], status=2 if is_blamed else 1)
    assert (f"(in {extra('torch')}/torch) has no CUDA." in result.stderr) == is_blamed
    assert ("Traceback" in result.stderr) != is_blamed


def test_a_setup_py_that_imported_another_torch_is_stopped(tmp_path, environment, site):
    fake_torch(site, "2.12.0")
    setup = "from setuptools import Extension, setup\nsetup(packages=['demo'], ext_modules=[Extension('demo._t', ['t.cpp'], libraries=['c10'])])"
    folder, own = (
        project(tmp_path / "p", files={"setup.py": setup}),
        fake_torch(tmp_path / "own", "2.13.0"),
    )
    message = failed_build(folder, path=[own], python=site)
    assert (
        "setup.py imported torch 2.13.0, but the environment being installed into has torch 2.12.0"
        in message
    )


STABLE_LIBRARY = """
    #include <torch/csrc/stable/library.h>
    static_assert(TORCH_FEATURE_VERSION == TORCH_VERSION_2_10_0);
    static int64_t has_avx2() {
    #ifdef __AVX2__
        return 1;
    #endif
        return 0;
    }
    STABLE_TORCH_LIBRARY(demo, m) { m.def("has_avx2() -> int"); }
    STABLE_TORCH_LIBRARY_IMPL(demo, CompositeExplicitAutograd, m) { m.impl("has_avx2", TORCH_BOX(&has_avx2)); }
"""


def test_a_library_of_ops_for_the_stable_abi_with_variants(tmp_path):
    need_x86()
    need("g++", "readelf")
    options = 'extensions."demo.libops" = { kind = "library", torch = ">=2.10", variants = true }'
    extension = {"sources": ["ops.cpp"], "extra-compile-args": ["-O0", "-g0"]}
    files = {"ops.cpp": STABLE_LIBRARY}
    folder = project(tmp_path / "p", options, files, extensions={"libops": extension})
    built = build(folder, python=extra("torch"), variants="avx2,baseline")
    assert "torch_python" not in run("readelf", "-d", *built.site.glob("demo/libops*.so")).stdout
    setup = """
        import torch
        from demo._hwruntime import library_path
        torch.ops.load_library(library_path("demo.libops"))
    """
    assert evaluate([built.site, extra("torch")], "torch.ops.demo.has_avx2()", setup) == 1

    old = fake_torch(tmp_path / "old", "2.9.1")
    assert "must be built against torch>=2.10" in failed_build(folder, python=old)
