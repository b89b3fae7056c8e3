"""hwconfig doctor --require, for packages that hold no GPU code; and one CUDA that is too new."""

import pytest
from binaries import EXTENSION, cuda, install
from support import extra, write

from hwconfig.doctor import required

LOADS = "from torch.utils.cpp_extension import (\n    CUDA_HOME,\n    load,\n)"
INLINE = "torch.utils.cpp_extension.load_inline('a', cuda_sources=[''])"

pytestmark = pytest.mark.usefixtures("x86_gcc")


@pytest.fixture
def rows(cli, environment):
    def call(names, *options, gpu="h100", status=0):
        target = ("--cpu", "haswell", "--gpu", gpu, "--require", names, *options)
        result = cli("doctor", "--json", "--python", environment, *target, status=status).json
        return {row["name"]: row for row in result["packages"]}

    return call


def test_a_cpu_build_does_not_pass_by_importing_a_compiler(rows, site, environment):
    install(site, "cupy")
    files = {f"onnxruntime/core{EXTENSION}": "int a;", "onnxruntime/tool.py": "import cupy"}
    install(site, "onnxruntime", files)
    write(site, {"onnxruntime-1.0.dist-info/INSTALLER": "pip"})
    row = rows("onnxruntime", status=1)["onnxruntime"]
    pip = f"pip --python {environment}/bin/python"
    assert row["reason"] == "it is required, and is a build for the CPU"
    assert row["cure"] == f"{pip} uninstall -y onnxruntime && {pip} install onnxruntime-gpu"
    assert "pip" not in rows("onnxruntime", gpu="mi300x", status=1)["onnxruntime"]["cure"]

    install(site, "onnxruntime_gpu", {"onnxruntime/libcuda_ep.so": cuda("sm_90")})
    assert rows("onnxruntime")["onnxruntime-gpu"]["required"]


def test_a_compiled_package_needs_a_kernel_for_its_compiler_to_count(rows, site):
    install(site, "cupy")
    for name, code in {"accepts": "", "defines": "cupy.RawKernel('', 'a')"}.items():
        files = {f"{name}/core{EXTENSION}": "int a;", f"{name}/a.py": f"import cupy\n{code}"}
        install(site, name, files)
    verdicts = {name: row["verdict"] for name, row in rows("accepts,defines").items()}
    assert verdicts == {"accepts": "unknown", "defines": "runs"}


def test_cuda_sources_need_nvcc(rows, site, monkeypatch):
    monkeypatch.setattr(required, "find_nvcc", lambda *_: None)
    install(site, "cupy")
    jit = {"a.py": LOADS, "b.py": "import cupy", "a.cu": "", "b.cu": ""}
    packages = {
        "jit": jit,
        "cached": jit,
        "inline": {"a.py": INLINE},
        "mostly": {"a.py": INLINE, "b.py": "import cupy", "c.py": "import cupy"},
        "nvrtc": {"a.py": "import cupy", "a.cu": "", "b.cu": ""},
    }
    for name, files in packages.items():
        install(site, name, {f"{name}/{file}": text for file, text in files.items()})
    install(site, "cached_kernels", {"cached_kernels/a.so": cuda("sm_90")})
    found = rows(",".join(packages), status=1)
    verdicts = [found[name]["verdict"] for name in packages]
    assert verdicts == ["fails", "probably", "fails", "probably", "runs"]
    assert found["jit"]["reason"] == "it compiles CUDA sources at run time, and there is no nvcc"


def test_nvcc_must_suit_the_gpu_and_its_driver(rows, site, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(extra("cuda") / "nvidia/cu13"))
    install(site, "jit", {"jit/a.py": INLINE})
    assert rows("jit")["jit"]["reason"] == "it compiles its GPU code at run time, with nvcc 13.0"
    for row in (rows("jit", gpu="v100", status=1), rows("jit", "--cuda-driver", "12.4", status=1)):
        assert row["jit"]["cure"] == "Point CUDA_HOME at a CUDA 12 toolkit."


@pytest.mark.parametrize("target", [["--gpu", "v100"], ["--gpu", "h100", "--cuda-driver", "12.4"]])
def test_a_cuda_that_is_too_new_is_shown_once(cli, environment, site, target):
    machine_code, ptx = cuda("sm_90", "compute_120", ptx=(9, 0)), cuda("compute_80", ptx=(9, 0))
    version = "__version__ = '2.11.0+cu130'\ncuda = '13.0'\n"
    install(site, "torch", {"torch/version.py": version, "torch/lib/libk.so": machine_code})
    install(site, "first", {"first/lib.so": machine_code})
    install(site, "second", {"second/lib.so": ptx})
    out = cli("doctor", "--python", environment, *target, status=1).out
    assert (out.count("fails "), out.count("Cure for ")) == (1, 1)
    assert "3 packages" in out
