"""Device-linked kernels on a real NVIDIA GPU. nvcc must exist; one test needs torch and ninja."""

import importlib.util
import shutil

import device_link
import pytest
from support import build, evaluate

pytestmark = pytest.mark.usefixtures("real_gpu")


def result(folder):
    return evaluate(build(folder).site, "_k.run()", "from demo import _k")


def test_a_kernel_calls_a_function_in_another_file(tmp_path):
    assert result(device_link.by_our_compiler(tmp_path / "p")) == 42


def test_the_same_when_torchs_build_extension_compiles_it(tmp_path):
    if not importlib.util.find_spec("torch") or not shutil.which("ninja"):
        pytest.skip("torch's device link needs torch and ninja")
    assert result(device_link.by_torch(tmp_path / "p")) == 42
