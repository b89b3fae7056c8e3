"""Whether torch and Triton can use the GPU, under its driver."""

import json
import os
import sys

import pytest
import setuptools
from hwconfig.build_hooks.setuptools.torch_extensions import add_torch
from support import H200, build, evaluate, extra, fake_package, need, project, run, script, write

import hwconfig
from hwconfig.plan.triton import triton_problem
from hwconfig.probe.packages.torch import read_torch
from hwconfig.project.spec import Extension
from hwconfig.runtime.fit.torch_files import read_torch_files, torch_version
from hwconfig.runtime.fit.triton_files import triton_digest
from hwconfig.target.archs import known_archs
from hwconfig.target.frameworks import Triton

CU130 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
GT1030 = "NVIDIA GeForce GT 1030|6|1|3|49152|524288"
CAPABILITIES = ["TRITON_USABLE", "TRITON_TMA", "TRITON_STABLE_TMA_API", "TRITON_TMA_DEVICE"]


def fake_torch(site, version, cuda=None, hip=None, xpu=None, archs=None):
    """The files that we read, in the forms that torch's own build writes them."""
    fake_package(site, "torch", version.partition("+")[0])
    files = {
        "version.py": f"""
            from typing import Optional

            __all__ = ['__version__', 'debug', 'cuda', 'git_version', 'hip']
            __version__ = {version!r}
            debug = False
            cuda: Optional[str] = {cuda!r}
            hip: Optional[str] = {hip!r}
            xpu: Optional[str] = {xpu!r}
        """
    }
    if cuda and archs:
        flags = [f"-gencode;arch=compute_{a.split('_')[1]},code={a}" for a in archs.split()]
        files["include/ATen/cuda/CUDAConfig.h"] = f'#define NVCC_FLAGS_EXTRA "{";".join(flags)}"'
    write(site / "torch", files)
    if hip and archs:
        need("gcc")
        source = f'const char *message = "gfx950 is needed for this", *flags = "{archs}";'
        library = site / "torch/lib/libtorch_python.so"
        library.parent.mkdir()
        run("gcc", "-shared", "-nostdlib", "-xc", "-", "-o", library, stdin=source)
    return site


def beside_triton(site, version="3.9.0"):
    site.mkdir(exist_ok=True)
    for each in extra(f"triton-{version}").glob("triton*"):
        (site / each.name).symlink_to(each)
    return site


CPU = {"version": "2.13.0+cpu"}
CUDA_13 = {"version": "2.14.1+cu130", "cuda": "13.0", "archs": CU130}
CUDA_12 = {"version": "2.7.0+cu128", "cuda": "12.8", "archs": "sm_80 sm_90 compute_90"}
ROCM = {"version": "2.9.0+rocm6.4", "hip": "6.4.43484", "archs": "gfx90a:xnack- gfx942 gfx1100"}

# fmt: off
BROKEN = [
    (CPU, "h100", None, "torch 2.13.0+cpu is built for CPU, and cannot use an NVIDIA GPU. Install a torch that is built for CUDA"),
    (ROCM, "nvidia", None, "torch 2.9.0+rocm6.4 is built for ROCm, and cannot use an NVIDIA GPU. Install a torch that is built for CUDA"),
    (CUDA_13, "gfx1100", None, "torch 2.14.1+cu130 is built for CUDA, and cannot use an AMD GPU. Install a torch that is built for ROCm"),
    (CPU, "intel", None, "torch 2.13.0+cpu is built for CPU, and cannot use an Intel GPU. Install a torch that is built for XPU"),
    (CUDA_13, "h100", "12.8", "torch 2.14.1+cu130 is built for CUDA 13.0, and the driver supports only CUDA 12.8. Install a torch that is built for CUDA 12, or a driver for CUDA 13.0 or newer"),
    (CUDA_13, "v100", None, "torch 2.14.1+cu130 holds code for sm_75, sm_80, sm_86, sm_90, sm_100, sm_120, none of which runs on sm_70. Install a torch that is built for sm_70"),
    (CUDA_12, "10.0", "12.4", "torch 2.7.0+cu128 has only PTX for sm_100, and the driver is too old to compile it. Install a torch that is built for sm_100, or a driver for CUDA 12.8 or newer"),
    (ROCM, "gfx1030", None, "torch 2.9.0+rocm6.4 holds code for gfx90a, gfx942, gfx1100, none of which runs on gfx1030. Install a torch that is built for gfx1030"),
]
# fmt: on


@pytest.mark.parametrize(("torch", "gpu", "driver", "why"), BROKEN)
def test_a_problem_is_named_with_its_remedy(tmp_path, facts, torch, gpu, driver, why):
    found = facts(python=fake_torch(tmp_path / "site", **torch), gpu=gpu, cuda_driver=driver)
    assert (found["TORCH_GPU_USABLE"], found["TORCH_DEVICE"]) == (False, "cpu")
    assert found["HAS_GPU"] is True
    assert found["WHY"]["TORCH_GPU_USABLE"] == why
    assert why in found["NOTES"]


@pytest.mark.parametrize(
    ("torch", "gpu", "driver", "device"),
    [
        (CUDA_13, "h100", "13.0", "cuda"),
        (CUDA_13, "h100", None, "cuda"),
        (CUDA_13, "nvidia", None, "cuda"),
        (CUDA_13, "8.9 10.3 12.1", "13.1", "cuda"),
        (CUDA_12, "h100", "12.2", "cuda"),
        (CUDA_12, "12.0", "13.0", "cuda"),
        ({**CUDA_13, "archs": None}, "v100", None, "cuda"),
        ({**CUDA_13, "cuda": "13.2"}, "8.7", None, "cuda"),
        ({**CUDA_12, "archs": "sm_101"}, "11.0", None, "cuda"),
        (ROCM, "gfx90a gfx942", None, "cuda"),
        ({**ROCM, "archs": "gfx942 amdgcnspirv"}, "gfx1030", None, "cuda"),
        ({"version": "2.8.0+xpu", "xpu": "20250101"}, "intel", None, "xpu"),
        (CPU, "ascend", None, "npu"),
    ],
)
def test_only_a_known_problem_counts(tmp_path, facts, torch, gpu, driver, device):
    found = facts(python=fake_torch(tmp_path / "site", **torch), gpu=gpu, cuda_driver=driver)
    assert (found["TORCH_GPU_USABLE"], found["TORCH_DEVICE"]) == (True, device)


@pytest.mark.parametrize(
    ("stated", "usable", "device"),
    [
        ({"packages": "torch", "gpu": "h100"}, True, "cuda"),
        ({"packages": "torch==2.9.0", "gpu": "h100", "cuda_driver": "12.0"}, True, "cuda"),
        ({"packages": "torch==2.9.0+cu128", "gpu": "h100", "cuda_driver": "12.0"}, True, "cuda"),
        ({"packages": "torch==2.9.0+cu130", "gpu": "h100", "cuda_driver": "12.8"}, False, "cpu"),
        ({"packages": "torch==2.9.0+cpu", "gpu": "h100"}, False, "cpu"),
        ({"packages": "torch==2.6.0+cpu.cxx11.abi", "gpu": "h100"}, False, "cpu"),
        ({"packages": "torch==2.9.0+rocm6.4", "gpu": "h100"}, False, "cpu"),
        ({"packages": "-torch", "gpu": "h100"}, False, "cuda"),
        ({"packages": "torch", "gpu": "none"}, False, "cpu"),
        ({"packages": "torch", "target": "portable"}, None, None),
        ({"target": "portable", "gpu": "h100"}, None, "cuda"),
    ],
)
def test_where_torchs_files_were_not_seen(facts, stated, usable, device):
    found = facts(**stated)
    assert (found["TORCH_GPU_USABLE"], found["TORCH_DEVICE"]) == (usable, device)


def test_a_real_cpu_torch_on_a_probed_gpu_turns_triton_off(tmp_path, facts, gpus):
    site = beside_triton(tmp_path / "site")
    for each in extra("torch").glob("torch*"):
        (site / each.name).symlink_to(each)
    gpus(H200)
    options = 'dispatch.op = [{ use = "math:sin", when = "TRITON_USABLE" }, { use = "math:cos" }]'
    found = facts(project(tmp_path / "p", options), python=site)
    assert [found[name] for name in ["TORCH_GPU_USABLE", *CAPABILITIES]] == [False] * 5
    assert found["WHY"]["TRITON_USABLE"] == found["WHY"]["TORCH_GPU_USABLE"]
    assert (found["HAS_TRITON"], found["DISPATCH"]["op"]) == (True, ("math:cos",))


def test_each_arch_has_its_own_answer(tmp_path, facts):
    site = beside_triton(fake_torch(tmp_path / "site", **CUDA_13))
    found = facts(python=site, gpu="7.0 9.0")
    assert found["TORCH_GPU_USABLE"] is False
    for arch, usable in (("sm_70", False), ("sm_90", True)):
        on_arch = found["BY_ARCH"][arch]
        assert (on_arch["TORCH_GPU_USABLE"], on_arch["TRITON_USABLE"]) == (usable, usable)


def test_one_usable_gpu_is_enough_for_torch_and_not_for_a_rule(tmp_path, facts, gpus):
    options = """
        constants.EVERY = "TORCH_GPU_USABLE"
        constants.SOME = "any(TORCH_GPU_USABLE)"
    """
    folder, site = project(tmp_path / "p", options), fake_torch(tmp_path / "site", **CUDA_13)
    gpus(H200, GT1030)
    found = facts(folder, python=site)
    assert (found["TORCH_GPU_USABLE"], found["TORCH_DEVICE"]) == (True, "cuda")
    assert (found["EVERY"], found["SOME"]) == (False, True)
    assert found["BY_ARCH"]["sm_61"]["TORCH_GPU_USABLE"] is False
    assert any("none of which runs on sm_61" in note for note in found["NOTES"])
    gpus(GT1030)
    assert facts(folder, python=site)["TORCH_DEVICE"] == "cpu"


@pytest.mark.parametrize(
    ("machines", "usable"),
    [
        ([[H200, GT1030]], True),
        ([[H200, GT1030], [H200], []], True),
        ([[H200], [GT1030]], False),
        ([[H200, GT1030], [GT1030]], False),
    ],
)
def test_every_machine_of_a_fleet_needs_a_usable_gpu(tmp_path, cli, gpus, machines, usable):
    folder = project(tmp_path / "p", metadata='dependencies = ["torch"]')
    site = fake_torch(tmp_path / "site", **CUDA_13)
    for number, cards in enumerate(machines):
        gpus(*cards)
        cli("probe", "-o", f"{number}.json")
    fleet = ",".join(f"{number}.json" for number in range(len(machines)))
    config = hwconfig.configure(folder, target=fleet, python=site)
    assert config.constants["TORCH_GPU_USABLE"] is usable

    config.write(folder / "demo")
    stated = ["--target", fleet, "--python", site]
    assert cli("check", folder / "demo", *stated, "--json", status=None).json["fits"] is usable
    assert cli("doctor", *stated, "--json", status=None).json["fits"] is usable
    cli("freeze", folder / "demo", "--python", site)  # the record keeps each machine's archs
    assert cli("show", folder / "demo", "--json").json["TORCH_GPU_USABLE"] is usable


@pytest.mark.parametrize(("cards", "status"), [([H200, GT1030], 0), ([GT1030], 1)])
def test_the_checks_agree_that_one_usable_gpu_is_enough(tmp_path, cli, gpus, cards, status):
    folder, site = project(tmp_path / "p"), fake_torch(tmp_path / "site", **CUDA_13)
    gpus(H200, GT1030)
    hwconfig.configure(folder, python=site).write(folder / "demo")
    gpus(*cards)
    cli("check", folder / "demo", "--strict", "--python", site, status=status)
    run(sys.executable, folder / "demo/_hwruntime.py", env={"PYTHONPATH": site}, status=status)
    report = " ".join(cli("doctor", "--python", site, status=status).out.split())
    assert "none of which runs on sm_61" in report


@pytest.mark.parametrize(
    ("version", "gpu", "driver", "usable"),
    [
        ("3.9.0", "9.0", "13.0", True),
        ("3.9.0", "9.0", None, True),
        ("3.9.0", "8.9", "12.4", True),
        ("3.9.0", "8.9", "11.8", False),
        ("3.3.1", "9.0", "12.0", True),
    ],
)
def test_the_ptxas_that_triton_picks_is_held_against_the_driver(
    facts, version, gpu, driver, usable
):
    found = facts(python=extra(f"triton-{version}"), gpu=gpu, cuda_driver=driver)
    assert found["TRITON_USABLE"] is usable


COMPILES = """
    import sys, triton, triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def kernel(pointer):
        tl.store(pointer, 1.0)

    for arch in sys.argv[1:]:
        source = triton.compiler.ASTSource(kernel, {"pointer": "*fp32"})
        try:
            triton.compile(source, target=GPUTarget("hip", arch, 32 if len(arch) > 6 else 64))
            print(arch)
        except RuntimeError:
            pass
"""


@pytest.mark.parametrize("version", ["3.6.0", "3.9.0"])
def test_triton_is_usable_on_the_amd_archs_that_it_compiles_for(tmp_path, facts, version):
    site, amd = extra(f"triton-{version}"), known_archs("amd")
    path = write(tmp_path, {"compiles.py": COMPILES}) / "compiles.py"
    variables = {"PYTHONPATH": site, "TRITON_CACHE_DIR": tmp_path / "cache"}
    compiled = run(sys.executable, path, *amd, env=variables).stdout.split()
    by_arch = facts(python=site, gpu=" ".join(amd))["BY_ARCH"]
    assert [arch for arch in amd if by_arch[arch]["TRITON_USABLE"]] == compiled
    assert "gfx942" in compiled and "gfx900" not in compiled


def test_an_amd_arch_that_triton_rejects_is_named(facts):
    site, cause = extra("triton-3.6.0"), "Triton 3.6.0 does not compile for gfx906"
    why = facts(python=site, gpu="gfx906")["WHY"]["TRITON_USABLE"]
    assert why == f"{cause}. Install Triton 3.8 or newer"
    assert triton_problem(Triton("3.6.0+gfx906"), "gfx906", None) is None
    assert triton_problem(Triton("3.6.0"), "gfx1310", None) is None


def test_a_ptxas_too_new_for_the_driver_can_be_replaced(facts, monkeypatch):
    site = extra("triton-3.9.0")
    found = facts(python=site, gpu="9.0", cuda_driver="12.8")
    assert [found[name] for name in CAPABILITIES] == [False] * 4
    assert found["WHY"]["TRITON_USABLE"] == (
        "Triton 3.9.0 assembles sm_90 with the ptxas of CUDA 13.4, and the driver supports only "
        "CUDA 12.8. Install a Triton whose ptxas is of CUDA 12, or a driver for CUDA 13.0 or newer"
    )
    older = site / "triton/backends/nvidia/bin/ptxas"
    monkeypatch.setenv("TRITON_PTXAS_BLACKWELL_PATH", str(older))
    assert facts(python=site, gpu="9.0", cuda_driver="12.8")["TRITON_USABLE"] is True


@pytest.mark.parametrize("version", ["3.3.1", "3.9.0"])
def test_we_pick_the_ptxas_that_triton_picks(tmp_path, cli, monkeypatch, version):
    site = extra(f"triton-{version}")
    other = extra("triton-3.9.0") / "triton/backends/nvidia/bin/ptxas"
    monkeypatch.setenv("TRITON_PTXAS_BLACKWELL_PATH", str(other))
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(script(tmp_path / "silent", "")))
    setup = """
        from triton.backends.nvidia.compiler import get_ptxas
        def cuda(arch):
            tool = get_ptxas(arch)
            major, minor = (tool[1] if isinstance(tool, tuple) else tool.version).split(".")
            return int(major) * 1000 + int(minor) * 10
    """
    picked = evaluate(site, '{f"sm_{n}": cuda(n) for n in (80, 89, 90, 100, 120)}', setup)
    ours = cli("probe", "--with-packages", "--python", site).json["packages"]["triton"][
        "ptxas_cuda"
    ]
    assert {arch: ours[arch] for arch in picked} == picked


def test_an_older_profile_leaves_archs_and_ptxas_unknown(tmp_path, cli, facts):
    site = beside_triton(fake_torch(tmp_path / "site", **CUDA_12))
    profile = cli("probe", "--with-packages", "--python", site).json
    stated = {"target": tmp_path / "machine.json", "gpu": "7.5 9.0", "cuda_driver": "12.8"}
    stated["target"].write_text(json.dumps(profile))
    found = facts(**stated)
    assert (found["TORCH_GPU_USABLE"], found["BY_ARCH"]["sm_90"]["TRITON_USABLE"]) == (False, False)

    del profile["packages"]["torch"]["archs"], profile["packages"]["triton"]["ptxas_cuda"]
    stated["target"].write_text(json.dumps(profile))
    found = facts(**stated)
    assert (found["TORCH_GPU_USABLE"], found["TRITON_USABLE"]) == (True, True)


def amds_own_torch(site, *devices):
    """It lists every arch, and holds neither kernels nor ROCm."""
    fake_torch(site, **ROCM)
    with (site / "torch-2.9.0.dist-info/METADATA").open("a") as metadata:
        metadata.write('Requires-Dist: amd-torch-device-gfx942; extra == "device-gfx942"\n')
    write(site, {"torch/_rocm_init.py": ""})
    for device in devices:
        write(site, {f"amd_torch_device_{device}-2.9.0.dist-info/METADATA": "Version: 2.9.0"})
        if device in ROCM["archs"].split():
            write(site, {f"torch/.kpack/torch_{device}.kpack": ""})
    return site


@pytest.mark.parametrize("devices", [[], ["gfx942"], ["gfx11", "gfx110x"]])
def test_amds_own_torch_needs_the_device_wheel_of_the_arch(tmp_path, facts, devices):
    found = facts(python=amds_own_torch(tmp_path / "without", *devices), gpu="gfx1100")
    assert (found["TORCH_GPU_USABLE"], found["TORCH_DEVICE"]) == (False, "cpu")
    assert "Install amd-torch-device-gfx1100==2.9.0+rocm6.4" in found["WHY"]["TORCH_GPU_USABLE"]
    found = facts(python=amds_own_torch(tmp_path / "with", *devices, "gfx1100"), gpu="gfx1100")
    assert (found["TORCH_GPU_USABLE"], found["TORCH_DEVICE"]) == (True, "cuda")


@pytest.mark.parametrize(("second", "usable"), [("gfx1100", True), ("gfx942", False)])
def test_each_machine_of_a_fleet_needs_its_own_device_wheel(tmp_path, cli, facts, second, usable):
    for arch, installed in (("gfx942", "gfx942"), ("gfx1100", second)):
        site = amds_own_torch(tmp_path / arch, installed)
        profile = cli("probe", "--with-packages", "--python", site).json
        profile["gpu"] = {"present": True, "vendor": "amd", "devices": [{"arch": arch}]}
        (tmp_path / f"{arch}.json").write_text(json.dumps(profile))
    assert facts(target="gfx942.json,gfx1100.json")["TORCH_GPU_USABLE"] is usable


def test_check_finds_the_rocm_that_amds_own_torch_preloads(tmp_path, cli):
    site = amds_own_torch(tmp_path / "site")
    folder = site / "_rocm_sdk_core/lib"
    folder.mkdir(parents=True)
    library = ["-shared", "-Wl,-soname,libamdhip64.so.99", "-o", folder / "libamdhip64.so.99"]
    run("gcc", *library, "-xc", "-", stdin="int hip;")
    linked = ["-Wl,--no-as-needed", f"-L{folder}", "-l:libamdhip64.so.99"]
    extensions = {"_k": {"sources": ["_k.c"], "extra-link-args": linked}}
    options = 'extensions."demo._k".variants = ["baseline"]'
    built = build(project(tmp_path / "p", options, extensions=extensions), python=site)
    command = ["check", built.site / "demo", "--python", site]
    cli(*command)
    run(sys.executable, built.site / "demo/_hwruntime.py", env={"PYTHONPATH": site})
    (site / "torch/_rocm_init.py").unlink()
    assert "libamdhip64.so.99" in cli(*command, status=1).out


def test_hip_sources_get_the_macros_that_torch_defines():
    site = extra("torch")
    setup = "from torch.utils.cpp_extension import COMMON_HIP_FLAGS, COMMON_HIPCC_FLAGS"
    for_all, for_hipcc = evaluate(site, "[COMMON_HIP_FLAGS, COMMON_HIPCC_FLAGS]", setup)
    extension, torch = setuptools.Extension("demo._k", []), read_torch(site / "torch")
    _, gpu_flags = add_torch(extension, Extension(), torch, "amd", is_msvc=False)
    macros = {
        f"-D{name}={value}" if value else f"-D{name}" for name, value in extension.define_macros
    }
    assert set(for_hipcc) <= set(gpu_flags)
    assert set(for_all) - macros == {
        "-fPIC",
        "-D__HIP_PLATFORM_AMD__=1",
    }  # any HIP source has those


@pytest.mark.parametrize(
    ("symbols", "is_new"),
    [
        ("_ZN3c105ErrorC2ENS_14SourceLocationESs\0_ZNSt7__cxx1112basic_stringIcEE", False),
        ("_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcEE", True),
        ("", None),
    ],
)
def test_the_abi_is_that_of_torchs_own_symbols(tmp_path, symbols, is_new):
    folder = write(fake_torch(tmp_path, **CPU) / "torch", {"lib/libc10.so": symbols})
    assert read_torch_files(folder)["cxx11_abi"] is is_new


def test_version_files_of_other_forms(tmp_path):
    assert (read_torch_files(tmp_path), torch_version(tmp_path)) == (None, None)
    (tmp_path / "version.py").write_bytes(
        b'__version__ = "1.13.1+cu117"  # release\r\ncuda = \'11.7\'\r\nhip = None\r\nxpu = ""\r\n'
    )
    assert read_torch_files(tmp_path) == {
        "version": "1.13.1+cu117",
        "cuda": "11.7",
        "hip": None,
        "xpu": False,
        "cxx11_abi": None,
        "archs": None,
        "device_wheels": False,
    }


def test_the_digest_follows_small_files_recorded_hashes_and_a_chosen_ptxas(tmp_path):
    files = {"triton/__init__.py": "", "triton/_C/libtriton.so": "x" * 2**20}
    folder, environ = write(tmp_path, files) / "triton", dict(os.environ)
    digests = [triton_digest(folder, environ)]
    write(folder, {"__pycache__/a.pyc": "compiled"})
    assert triton_digest(folder, environ) == digests[0]
    for change in (
        {"triton/__init__.py": "patched = True"},
        {"vendors_fork-1.0.dist-info/RECORD": "triton/_C/libtriton.so,sha256=abc,1048576\n"},
    ):
        write(tmp_path, change)
        digests.append(triton_digest(folder, environ))
    environ["TRITON_PTXAS_PATH"] = str(script(tmp_path / "ptxas", "echo release 12.8"))
    assert len({*digests, triton_digest(folder, environ)}) == 4
