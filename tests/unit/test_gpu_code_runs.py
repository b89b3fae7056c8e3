"""The constants, `check`, `audit` and `doctor` give one answer on whether GPU code runs."""

import csv
import struct

import pytest
from binaries import EXTENSION, cuda, install, section
from support import DATA, extra, fake_nvcc, need, project, run, write

import hwconfig
from hwconfig.plan import evaluator_for
from hwconfig.target import archs

PTX_OF = {"12.8": (8, 7), "13.0": (9, 0), "13.2": (9, 2)}


def launches_on_an_h200():
    with (DATA / "h200-launch.tsv").open() as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    return [(code, "13.0", "9.0", "13.0", result == "cudaSuccess") for code, result in rows]


@pytest.mark.parametrize(
    ("code", "toolkit", "gpu", "driver", "runs"),
    [
        *launches_on_an_h200(),
        ("sm_80", "13.2", "8.7", "13.2", True),
        ("sm_80", "13.2", "8.7", "12.6", False),
        ("sm_80", "13.0", "8.7", "13.2", False),
        ("sm_80", "12.8", "8.7", "13.2", False),
        ("sm_87", "13.2", "8.9", "13.2", False),
        ("sm_101", "12.8", "11.0", "13.0", True),
        ("sm_80", "12.8", "8.6", "12.0", True),
        ("compute_80", "12.8", "8.6", "12.0", False),
    ],
)
def test_one_answer(tmp_path, cli, facts, site, monkeypatch, code, toolkit, gpu, driver, runs):
    need("gcc")
    machine = {"gpu": gpu, "cuda_driver": driver, "cpu": "haswell"}
    flags = ["--gpu", gpu, "--cuda-driver", driver, "--cpu", "haswell", "--json"]
    answers = {}

    # PTX that serves no GPU here tells which toolkit built the library.
    source = cuda(code, "compute_121a", ptx=PTX_OF[toolkit]) + "void PyInit__k(void) {}"
    install(site, "kernels", {f"kernels/_k{EXTENSION}": source})
    library = site / f"kernels/_k{EXTENSION}"
    answers["audit"] = cli("audit", library, "--only", "gpu", *flags, status=None).json["fits"]
    answers["doctor"] = cli("doctor", "--python", site, *flags, status=None).json["fits"]
    asks = project(tmp_path / "asks", 'constants.RUNS = "runs.kernels"')
    answers["runs."] = facts(asks, python=site, **machine)["RUNS"]

    nvcc = fake_nvcc(tmp_path / "cuda", toolkit, [archs.sm_number(code)])
    monkeypatch.setenv("CUDA_HOME", str(nvcc))
    own = project(tmp_path / "own", extensions={"_k": ["k.cu"]})
    built = hwconfig.configure(own, gpu=code, cpu="haswell", python=site)
    built.write(own / "demo")
    report = cli("check", own / "demo", "--python", site, *flags, status=None)
    answers["check"] = report.json["fits"]
    there = hwconfig.configure(**machine)._plan.target
    evaluator = evaluator_for(there, built._plan.spec, built._plan.compiled)
    answers["built."] = evaluator.overall("built._k").value

    torch = {
        "version.py": f"__version__ = '2.14.1'\ncuda = '{toolkit}'",
        "include/ATen/cuda/CUDAConfig.h": f"-gencode;arch=compute_75,code={code};",
    }
    install(tmp_path / "other", "torch")
    write(tmp_path / "other/torch", torch)
    answers["torch"] = facts(python=tmp_path / "other", **machine)["TORCH_GPU_USABLE"]
    assert answers == dict.fromkeys(answers, runs)


@pytest.mark.parametrize(("cubin_format", "verdict"), [(7, "fails"), (8, "unknown")])
def test_a_cubin_whose_toolkit_cannot_be_read(cli, site, cubin_format, verdict):
    """The older format rules CUDA 13 out. With the newer one, Orin may or may not run the code."""
    need("gcc")
    entry = struct.pack("<H2xIQ8xHHI8xQ", 2, 48, 0, cubin_format, 1, 80, 0)
    fatbin = section(".nv_fatbin", struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry)
    install(site, "kernels", {f"kernels/_k{EXTENSION}": fatbin + "void PyInit__k(void) {}"})
    flags = ["--gpu", "8.7", "--cuda-driver", "13.2", "--cpu", "haswell", "--json"]
    (row,) = cli("doctor", "--python", site, *flags, status=None).json["packages"]
    assert row["verdict"] == verdict
    report = cli("audit", site / "kernels", "--only", "gpu", *flags, status=None).json
    assert report["fits"] is (verdict != "fails")


@pytest.mark.parametrize(("release", "runs"), [("13.0", False), ("13.4", True)])
def test_a_real_cubin_names_its_toolkit(tmp_path, facts, site, nvcc, release, runs):
    newer = extra("triton-3.9.0") / "triton/backends/nvidia/bin/ptxas-blackwell"
    ptxas = newer if release == "13.4" else nvcc.with_name("ptxas")
    write(tmp_path, {"k.ptx": ".version 7.0\n.target sm_80\n.address_size 64\n.entry k() {ret;}"})
    run(ptxas, "-arch", "sm_80", "k.ptx", "-o", "k.cubin")
    run(nvcc.with_name("fatbinary"), "--create=k.fatbin", "--image3=kind=elf,sm=80,file=k.cubin")
    source = section(".nv_fatbin", (tmp_path / "k.fatbin").read_bytes()) + "void PyInit__k(void) {}"
    install(site, "kernels", {f"kernels/_k{EXTENSION}": source})
    asks = project(tmp_path / "asks", 'constants.RUNS = "runs.kernels"')
    constants = facts(asks, python=site, gpu="8.7", cuda_driver="13.4")
    assert constants["RUNS"] is runs
