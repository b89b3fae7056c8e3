"""hwconfig doctor on this interpreter's own environment, which must work on a real NVIDIA GPU."""

import importlib.util
import sys

import pytest


@pytest.fixture
def doctor(real_machine, monkeypatch, cli):
    if real_machine is None:
        pytest.skip("there is no NVIDIA GPU")
    if not importlib.util.find_spec("torch"):
        pytest.skip("this interpreter lacks torch")
    monkeypatch.setenv("LD_LIBRARY_PATH", real_machine.get("LD_LIBRARY_PATH", ""))

    def call(*options, status=0):
        return cli("doctor", "--json", "--python", sys.executable, *options, status=status).json

    return call


def test_a_working_environment_passes(doctor):
    (torch,) = (row for row in doctor("--require", "torch")["packages"] if row["required"])
    assert torch["verdict"] in ("probably", "runs")


def test_each_framework_really_uses_the_gpu(doctor):
    rows = {row["name"]: row for row in doctor("--run", "--strict")["packages"]}
    for name in rows.keys() & {"torch", "triton", "jax", "cupy-cuda12x", "cupy-cuda13x"}:
        assert "a small operation ran on the GPU" in [f["reason"] for f in rows[name]["findings"]]
    assert {"torch", "triton"} <= rows.keys()


@pytest.mark.parametrize("target", ["--gpu=3.0", "--cuda-driver=10.2"])
def test_it_fails_for_an_older_machine_and_names_torch_first(doctor, target):
    first = doctor(target, status=1)["packages"][0]
    assert (first["name"], first["verdict"]) == ("torch", "fails")
