"""The chain and the math module on a real NVIDIA GPU, with this interpreter's torch and Triton."""

import json
import sys

import pytest
from support import ROOT, evaluate, project, run, write

import hwconfig
from hwconfig.data.triton import MATH_FALLBACKS, MATH_FUNCTIONS

#: Launches one kernel through _hwmath and one through libdevice. Sets `code` and `results`.
KERNELS = """
    import torch, triton, triton.language as tl
    from triton.language.extra.cuda import libdevice
    from demo import _hwmath

    @triton.jit
    def kernel(x, out, POW: tl.constexpr, TANH: tl.constexpr, LGAMMA: tl.constexpr):
        a = tl.load(x + tl.arange(0, 128))
        tl.store(out + tl.arange(0, 128), POW(a, a) + TANH(a) + LGAMMA(a))

    x = torch.linspace(0.1, 3, 128, device="cuda")
    code, results = [], []
    for library in (_hwmath, libdevice):
        out = torch.empty_like(x)
        code.append(kernel[(1,)](x, out, library.pow, library.tanh, library.lgamma).asm["ptx"])
        results.append(torch.allclose(out, x**x + x.tanh() + x.lgamma(), atol=1e-5))
"""


pytestmark = pytest.mark.usefixtures("real_gpu")


@pytest.fixture(scope="module")
def torch_says(real_gpu):
    expression = """dict(
        available=torch.cuda.is_available(), archs=torch.cuda.get_arch_list(),
        cuda_major=int(torch.version.cuda.split(".")[0]),
    )"""
    return evaluate([], expression, "import torch")


def test_torch_gpu_usable_equals_is_available(facts, cli, torch_says):
    found = facts()
    assert found["TORCH_GPU_USABLE"] is torch_says["available"] is True
    assert (found["TORCH_DEVICE"], found["TRITON_USABLE"]) == ("cuda", True)
    archs = cli("probe", "--with-packages").json["packages"]["torch"]["archs"]
    assert set(archs) == set(torch_says["archs"])


def test_it_is_false_under_a_driver_of_the_major_version_before(facts, torch_says):
    driver = f"{torch_says['cuda_major'] - 1}.8"
    found = facts(gpu="native", cuda_driver=driver)
    assert (found["TORCH_GPU_USABLE"], found["TRITON_USABLE"]) == (False, False)
    assert f"the driver supports only CUDA {driver}" in found["WHY"]["TORCH_GPU_USABLE"]


def test_it_is_false_on_a_v100(facts, torch_says):
    if "sm_70" in torch_says["archs"]:
        pytest.skip("this torch is built for the V100")
    found = facts(gpu="v100")
    assert (found["TORCH_GPU_USABLE"], found["TORCH_DEVICE"]) == (False, "cpu")
    assert "none of which runs on sm_70" in found["WHY"]["TORCH_GPU_USABLE"]


@pytest.mark.parametrize(
    "stated", [{"gpu": "native"}, {"target": "portable"}], ids=["known GPU", "unknown GPU"]
)
def test_a_kernel_gets_the_same_code_as_from_libdevice(tmp_path, stated):
    hwconfig.configure(project(tmp_path, "triton.math = true"), **stated).write(tmp_path / "demo")
    # Each pass must compile: Triton's cache would answer the second with the first.
    env = {"TRITON_ALWAYS_COMPILE": 1, "TRITON_DISABLE_LINE_INFO": 1}
    write(tmp_path, {"kernels.py": KERNELS})
    code, results = evaluate(tmp_path, "[code, results]", "from kernels import *", env=env)
    assert code[0] == code[1]
    assert results == [True, True]


@pytest.mark.parametrize("gpu", ["native", "none"], ids=["the vendor's", "fallbacks"])
def test_the_functions_beyond_all_match_float64(tmp_path, gpu):
    hwconfig.configure(project(tmp_path, "triton.math = true"), gpu=gpu).write(tmp_path / "demo")
    names = [name for name in MATH_FALLBACKS if name not in MATH_FUNCTIONS]
    check = ROOT / "tests/math_check.py"
    result = run(sys.executable, check, "cuda", *names, env={"PYTHONPATH": tmp_path})
    errors = json.loads(result.stdout.splitlines()[-1])
    print("worst, as a share of its bound:", max(errors.items(), key=lambda item: item[1][0]))
    # NVIDIA's own Bessel functions are less exact in float64 than our bound for them.
    loose = {"j0 float64", "j1 float64", "y0 float64"} if gpu == "native" else set()
    wrong = {name: each for name, each in errors.items() if each[0] > (500 if name in loose else 1)}
    assert (wrong, len(errors)) == ({}, 35)
