"""hwconfig doctor, on real environments. `runs.<module>` and `audit` must agree with it."""

import os
import pty
import random
import shutil
import subprocess
import sys

import pytest
from binaries import ASKS, AVX2, AVX512, EXTENSION, cuda, install, library, rocm
from support import ROOT, SITE, extra, run, venv, write

from hwconfig.audit.modules import read_module_needs
from hwconfig.probe.packages.interpreter import inspect
from hwconfig.target import codec
from hwconfig.target.module_needs import NO_GPU, ModuleNeeds
from hwconfig.verdicts.judge import module_runs

pytestmark = pytest.mark.usefixtures("x86_gcc")


@pytest.fixture
def doctor(cli, environment):
    """The rows, by name."""

    def call(*options, status=0, python=environment):
        if "--cpu" not in options:
            options += ("--cpu", "haswell")
        if "--gpu" not in options:
            options += ("--gpu", "none")
        result = cli("doctor", "--json", "--python", python, *options, status=status).json
        assert result["fits"] == (status == 0)
        return {row["name"]: row for row in result["packages"]}

    return call


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}


def fake_torch(site, version, cuda_version=None, files=None):
    text = f"__version__ = {version!r}\ncuda = {cuda_version!r}\n"
    install(site, "torch", {"torch/version.py": text, **(files or {})})


def link_into(site, source, *patterns):
    for pattern in patterns:
        for path in source.glob(pattern):
            (site / path.name).symlink_to(path)


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """An environment with each way in which packages ship GPU code."""
    environment = venv(tmp_path_factory.mktemp("kernels") / "env")
    site = environment / SITE
    install(site, "ampere", {f"ampere_cuda{EXTENSION}": cuda("sm_80")})
    install(site, "future", {f"future/_C{EXTENSION}": cuda("sm_80", "compute_80", ptx=(8, 7))})
    install(site, "thirteen", {"thirteen/lib.so": cuda("sm_90", "compute_120", ptx=(9, 0))})
    install(site, "radeon", {"radeon/lib.so": rocm("gfx11-generic")})
    install(site, "fft", {"fft/libcufft.so.11": cuda("sm_52")})
    install(site, "linked", {"linked/lib.so": cuda("lto_75")})
    each = {"cpu": "int a;", "cuda124": cuda("sm_90"), "rocm64": rocm("gfx942:xnack-")}
    install(site, "each", {f"each/libeach_{name}.so": source for name, source in each.items()})
    mixed = {
        f"mixed/common{EXTENSION}": cuda("sm_80", "sm_90"),
        f"mixed/hopper{EXTENSION}": cuda("sm_90a"),
    }
    install(site, "mixed", mixed)
    halves = {f"halves/a{EXTENSION}": cuda("sm_80", "sm_90"), f"halves/b{EXTENSION}": cuda("sm_80")}
    install(site, "halves", halves)
    install(site, "plain", {f"plain/_C{EXTENSION}": "int a;"})
    return environment


# fmt: off
KERNELS = ["ampere", "future", "thirteen", "radeon", "fft", "linked", "each", "mixed", "halves"]
TRUTH = {
    ("nvidia", "sm_90", 13000): "fails runs runs fails runs runs runs runs fails",
    ("nvidia", "sm_90", 12040): "fails fails fails fails runs runs runs runs fails",
    ("nvidia", "sm_80", 13000): "runs runs fails fails runs runs fails probably runs",
    ("amd", "gfx942", None): "fails fails fails fails fails fails runs fails fails",
    ("amd", "gfx1101", None): "fails fails fails runs fails fails fails fails fails",
}
# fmt: on


@pytest.mark.parametrize(("vendor", "arch", "driver"), TRUTH)
def test_doctor_audit_and_the_rule_agree_on_gpu_code(doctor, cli, kernels, vendor, arch, driver):
    expected = dict(zip(KERNELS, TRUTH[vendor, arch, driver].split(), strict=True))
    failing = {name for name in KERNELS if expected[name] == "fails"}
    target = ["--gpu", arch, "--cpu", "haswell"]
    if driver:
        target += ["--cuda-driver", driver]
    assert verdicts(doctor(*target, python=kernels, status=1)) == expected

    files = cli("audit", kernels / SITE, "--json", *target, status=1).json["files"]
    folders = {each["file"].split("/")[1] for each in files if each["problems"]}
    assert {name.partition("_")[0] for name in folders} == failing

    needs = read_module_needs(inspect(kernels, KERNELS, os.environ, ""), KERNELS, os.environ)
    assert {
        name for name in KERNELS if not module_runs(needs[name], vendor, arch, driver)[0]
    } == failing


def test_a_dotted_name_is_judged_by_its_own_files(kernels):
    names = ["mixed", "mixed.hopper", "plain", "absent"]
    needs = read_module_needs(inspect(kernels, names, os.environ, ""), names, os.environ)
    assert "absent" not in needs
    assert needs["plain"] == ModuleNeeds()
    hopper = codec.loads(ModuleNeeds, codec.dumps(needs["mixed.hopper"]), "", "")
    assert hopper == needs["mixed.hopper"]
    assert module_runs(hopper, "nvidia", "sm_80", None) == (
        False,
        f"mixed/hopper{EXTENSION}: it holds sm_90a, and none of that runs on sm_80",
    )
    assert module_runs(hopper, "nvidia", "sm_90", None)[0] is True
    assert module_runs(hopper, None, None, None)[0] is None
    assert module_runs(hopper, NO_GPU, None, None)[0] is True


def rule(environment, name, arch):
    needs = read_module_needs(inspect(environment, [name], os.environ, ""), [name], os.environ)
    return module_runs(needs[name], "nvidia", arch, None)[0]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("attn_2_cuda", "attn_3_cuda", "fails"),
        ("ops", "ops_v2", "fails"),
        ("ops_sm_75", "ops_sm_80", "runs"),
        ("ops_cuda_12_4", "ops_cuda_12_8", "runs"),
    ],
)
def test_other_kernels_are_not_taken_for_another_build(
    doctor, environment, site, old, new, expected
):
    install(site, "both", {old + EXTENSION: cuda("sm_75"), new + EXTENSION: cuda("sm_80")})
    assert verdicts(doctor("--gpu", "t4", status=int(expected == "fails"))) == {"both": expected}
    assert rule(environment, old, "sm_75") is True
    assert rule(environment, new, "sm_75") is False


def test_torchao_works_without_its_kernels_for_hopper(doctor, environment, site):
    files = {"torchao/__init__.py": "", "torchao/_C_cutlass_90a.abi3.so": cuda("sm_90a")}
    install(site, "torchao", files)
    assert verdicts(doctor("--gpu", "a100")) == {"torchao": "probably"}
    assert rule(environment, "torchao._C_cutlass_90a", "sm_80") is False


def test_the_rule_needs_only_the_standard_library(kernels):
    code = f"""
import os, pathlib
from hwconfig.audit.modules import read_module_needs
from hwconfig.probe.packages.interpreter import inspect
from hwconfig.verdicts.judge import module_runs
environment = inspect(pathlib.Path({str(kernels)!r}), ["each"], os.environ, "")
print(module_runs(read_module_needs(environment, ["each"], os.environ)["each"], "amd", "gfx942", None))
"""
    output = run(kernels / "bin/python", "-c", code, env={"PYTHONPATH": ROOT}).stdout
    assert output == "(True, 'each/libeach_rocm64.so: it has code for gfx942')\n"


def test_the_report_opens_with_the_target_and_ends_with_what_failed(cli, kernels):
    options = [
        "--gpu",
        "h100",
        "--cpu",
        "zen4",
        "--cuda-driver",
        "12.4",
        "--ignore",
        "[AEF]*,l*,m*,h*",
    ]
    lines = cli("doctor", "--python", kernels, *options, status=1).out.splitlines()
    assert [line.split()[:2] for line in lines[:3]] == [
        ["CPU", "zen4,"],
        ["GPU", "H100,"],
        ["Driver", "CUDA"],
    ]
    assert lines[5:] == [
        "fails  radeon 1.0    radeon/lib.so: it holds code only for AMD's GPUs, and none of that runs on sm_90",
        "fails  thirteen 1.0  thirteen/lib.so: it is built for CUDA 13, and the driver supports only 12.4",
        "",
        "Cure for radeon: Install a build for sm_90, or pass --ignore if it is to run on the CPU.",
        "Cure for thirteen: Install a build for CUDA 12, or a driver for CUDA 13.0.",
        "Failed: radeon, thirteen.",
    ]


def test_a_large_healthy_environment_fits_on_a_screen(cli, environment, site):
    install(site, "p0", {"p0/lib.so": cuda("sm_90")})
    for name in (f"p{number}" for number in range(1, 40)):
        shutil.copytree(site / "p0", site / name)
        write(site, {f"{name}-1.0.dist-info/RECORD": f"{name}/lib.so,,\n"})
    output = cli("doctor", "--python", environment, "--gpu", "h100").out
    assert len(output.splitlines()) < 12
    assert output.endswith(
        "Nothing fails. 40 of 40 packages depend on the hardware. Not checked: the CPU, the driver.\n"
    )


def test_cpu_code_fails_unless_something_chooses_it(doctor, site):
    clones = '__attribute__((target_clones("avx512f", "default"))) void f(float *a) { for (int i = 0; i < 64; i++) a[i] *= 3; }'
    start = (
        "float t[8]; __attribute__((constructor)) static void start(void) { t[0] = t[1] * t[2]; }"
    )
    install(site, "native", {"native/lib.so": AVX512})
    install(site, "asks", {"asks/lib.so": (AVX512 + ASKS, "-s")})
    install(site, "clones", {"clones/lib.so": (clones, "-O3", "-s")})
    install(site, "leaked", {"leaked/lib.so": (start + ASKS, "-mavx2")})
    install(
        site, "builds", {f"builds/_k_avx2{EXTENSION}": AVX2, f"builds/_k_avx512{EXTENSION}": AVX512}
    )
    assert verdicts(doctor(status=1)) == {
        "native": "fails",
        "asks": "runs",
        "clones": "runs",
        "leaked": "runs",
        "builds": "runs",
    }
    rows = doctor("--cpu", "nehalem", status=1)
    assert {name for name in rows if rows[name]["verdict"] == "fails"} == {
        "native",
        "leaked",
        "builds",
    }
    assert (
        rows["builds"]["reason"]
        == f"builds/_k_avx2{EXTENSION}: it uses avx2, which the target lacks"
    )
    assert set(verdicts(doctor("--cpu", "zen4")).values()) == {"runs"}
    assert "it is for x86_64" in doctor("--cpu", "neoverse_v2", status=1)["asks"]["reason"]


def test_a_cpu_that_is_not_stated_is_unknown_and_fails_only_when_strict(cli, environment, site):
    install(site, "native", {"native/lib.so": AVX2})
    command = ["doctor", "--python", environment, "--gpu", "h100"]
    assert "Cure for native: State the CPU with --cpu." in cli(*command).out
    cli(*command, "--strict", status=1)
    cli(*command, "--target", "portable", status=1)


def test_one_function_is_found_in_a_library_too_large_to_decode(doctor, site):
    filler = (
        '__asm__(".rept 30000\\n.cfi_startproc\\n.fill 63, 1, 0x90\\nret\\n.cfi_endproc\\n.endr");'
    )
    install(site, "large", {"large/lib.so": filler + AVX512})
    assert "it uses avx512f" in doctor(status=1)["large"]["reason"]


def test_numpy_runs_on_any_cpu_above_its_baseline(doctor, site):
    link_into(site, extra("torch"), "numpy*")
    assert verdicts(doctor("--cpu", "haswell")) == {"numpy": "runs"}
    assert verdicts(doctor("--cpu", "core2", status=1)) == {"numpy": "fails"}


def test_a_required_package_must_be_there_and_serve_the_gpu(doctor, site):
    fake_torch(site, "2.11.0+cpu")
    install(site, "kernels", {"kernels/k.py": "import triton\n"})
    assert verdicts(doctor("--gpu", "h100")) == {"torch": "runs"}
    assert verdicts(doctor("--require", "Torch, kernels")) == {"torch": "runs", "kernels": "runs"}

    rows = doctor(
        "--gpu", "h100", "--require", "torch kernels", "--require", "flash-attn", status=1
    )
    assert list(rows) == ["torch", "flash-attn", "kernels"]
    assert "holds nothing for the GPU: torch 2.11.0+cpu is built for CPU" in rows["torch"]["reason"]
    assert rows["flash-attn"]["reason"] == "it is required, and is not installed"
    assert rows["kernels"]["cure"].startswith("Install a build for this GPU")


def test_torch_is_named_first_when_its_chain_is_broken(doctor, site):
    fake_torch(site, "2.11.0+cu130", "13.0")
    install(site, "attention", {"attention/lib.so": cuda("sm_80")})
    rows = doctor("--gpu", "h100", "--cuda-driver", "12.4", status=1)
    assert list(rows) == ["torch", "attention"]
    assert "the driver supports only CUDA 12.4" in rows["torch"]["reason"]


def test_an_extension_for_another_torch_fails(doctor, site):
    defines = 'void old(void) __asm__("_ZN3c103oldEv"); void old(void) {}'
    fake_torch(site, "2.11.0", files={"torch/lib/libc10.so": (defines, "-Wl,-soname,libc10.so")})
    for name in ("old", "new"):
        source = f'void f(void) __asm__("_ZN3c103{name}Ev"); void g(void) {{ f(); }}'
        flags = ["-Wl,--no-as-needed", site / "torch/lib/libc10.so"]
        install(site, name, {f"{name}/_C{EXTENSION}": (source, *flags)})
    rows = doctor(status=1)
    assert list(rows) == ["new"]
    assert "built for another torch: torch 2.11.0 lacks _ZN3c103newEv" in rows["new"]["reason"]


def linking(folder, name):
    return "-Wl,--no-as-needed", library(folder / name, "int b;", f"-Wl,-soname,{name}")


def test_a_missing_library_is_traced_to_its_cause(doctor, site, tmp_path):
    fake_torch(site, "2.11.0", files={"torch/lib/libc10.so": ("int a;", "-Wl,-soname,libc10.so")})
    torch = site / "torch/lib/libc10.so"
    calls = 'void f(void) __asm__("_ZN3c103oldEv"); void g(void) { f(); }'
    packages = {
        "old": (calls, *linking(tmp_path, "libcudart.so.10.2"), torch),
        "gpu": ("int a;", *linking(tmp_path, "libc10_cuda.so"), torch),
        "pruned": ("int a;", *linking(tmp_path, "libtiff-20b7e810.so.6")),
    }
    for name, source in packages.items():
        install(site, name, {f"{name}/_C{EXTENSION}": source})
    assert {name: row["cure"] for name, row in doctor(status=1).items()} == {
        "old": "Install a build for torch 2.11.0, or build it again with no cached wheel.",
        "gpu": "Install a torch that is built for CUDA, or a build for torch 2.11.0.",
        "pruned": "Install the package again.",
    }


def test_one_build_for_each_version_of_a_library_needs_only_one(doctor, site, tmp_path):
    files = {}
    for number in (4, 5):
        flags = linking(tmp_path, f"libcodec.so.5{number}")
        files[f"video/ops{number}{EXTENSION}"] = ("int a;", *flags)
    install(site, "video", files)
    assert verdicts(doctor(status=1)) == {"video": "fails"}
    install(site, "codec", {"codec/libcodec.so.55": "int b;"})
    assert doctor() == {}


def test_a_vulkan_build_stands_in_for_a_cuda_one(doctor, site, tmp_path):
    for_cuda = (cuda("sm_90"), *linking(tmp_path, "libcudart.so.10.2"))
    install(site, "llm", {"llm/libllm-cuda.so": for_cuda, "llm/libllm-vulkan.so": "int a;"})
    assert verdicts(doctor("--gpu", "h100")) == {"llm": "probably"}


def test_a_plug_in_that_cannot_load_does_not_serve_the_gpu(doctor, site, tmp_path):
    files = {
        f"host/_C{EXTENSION}": "char big[99999] = {1};",
        "host/provider.so": (cuda("sm_90"), *linking(tmp_path, "libcudnn.so.99")),
    }
    install(site, "host", files)
    row = doctor("--gpu", "h100")["host"]
    assert row["verdict"] == "probably"
    assert "it needs libcudnn.so.99" in row["reason"]
    row = doctor("--gpu", "h100", "--require", "host", status=1)["host"]
    assert "it needs libcudnn.so.99" in row["reason"]


def test_a_missing_library_fails_an_extension_but_not_a_plug_in(doctor, site, tmp_path):
    def needing(name):
        return "int a;", *linking(tmp_path, name)

    install(site, "broken", {f"broken/_C{EXTENSION}": needing("libgone.so.1")})
    install(
        site,
        "host",
        {f"host/_C{EXTENSION}": "char big[99999] = {1};", "host/plugin.so": needing("libmpi9.so")},
    )
    install(site, "driven", {f"driven/_C{EXTENSION}": needing("libcuda.so.1")})
    install(
        site,
        "carrier",
        {f"carrier/_C{EXTENSION}": "int a;", f"guest/_C{EXTENSION}": needing("libno.so")},
    )
    install(site, "stale", {"stale/_C.cpython-38-x86_64-linux-gnu.so": "int a;"})
    rows = doctor(status=1)
    assert verdicts(rows) == {
        "broken": "fails",
        "driven": "fails",
        "stale": "fails",
        "carrier": "probably",
    }
    assert rows["broken"]["reason"].endswith("it needs libgone.so.1, which cannot be found")
    assert verdicts(doctor("--require", "guest", status=1))["carrier"] == "fails"

    install(site, "runtime", {"runtime/lib/libgone.so.1": "int b;"})
    assert verdicts(doctor("--gpu", "h100", "--ignore", "stale")) == {"carrier": "probably"}


def test_a_back_end_whose_libraries_are_missing_does_not_count_for_the_gpu(doctor, site, tmp_path):
    runtime = library(tmp_path / "libhipblas.so.99", "int b;", "-Wl,-soname,libhipblas.so.99")
    for_rocm = (rocm("gfx942"), "-Wl,--no-as-needed", runtime)
    install(site, "bits", {"bits/libbits_cpu.so": "int a;", "bits/libbits_rocm64.so": for_rocm})
    assert "only its build for the CPU loads" in doctor("--gpu", "mi300x")["bits"]["reason"]
    doctor("--gpu", "mi300x", "--require", "bits", status=1)
    doctor("--gpu", "h100", "--require", "bits", status=1)


def test_damaged_files_are_unknown_and_the_rest_are_judged(doctor, cli, site):
    install(site, "native", {"native/lib.so": AVX512})
    data = library(site / "cut/lib.so", AVX2 + ASKS + cuda("sm_90")).read_bytes()
    generator = random.Random(0)
    names = ["cut/gone.so", "cut/lib.so"]
    for number in range(150):
        changed = bytearray(data)
        for _ in range(30):
            changed[generator.randrange(4, len(data))] = generator.randrange(256)
        names.append(f"cut/fuzzed{number}x.so")
        (site / names[-1]).write_bytes(changed)
    (site / "cut/lib.so").write_bytes(data[:3000])
    write(site, {"cut-1.0.dist-info/RECORD": "".join(f"{name},,\n" for name in names)})

    rows = doctor("--gpu", "h100", status=1)
    assert rows["native"]["verdict"] == "fails"
    findings = {each["file"]: (each["verdict"], each["reason"]) for each in rows["cut"]["findings"]}
    assert findings["cut/gone.so"] == ("unknown", "it cannot be read: No such file or directory")
    assert findings["cut/lib.so"][1].startswith("it is truncated or corrupt")

    files = cli("audit", site, "--json", "--cpu", "haswell", status=1).json["files"]
    by_name = {each["file"].partition("/")[2]: each["verdict"] for each in files}
    assert (by_name["cut/lib.so"], by_name["native/lib.so"]) == ("unknown", "fails")


def test_an_editable_install_is_examined_and_nothing_is_imported(doctor, site, tmp_path):
    library(tmp_path / f"source/dev/_C{EXTENSION}", AVX512)
    write(tmp_path, {"source/dev/__init__.py": f"open({str(tmp_path / 'imported')!r}, 'w')"})
    files = {
        "__editable__.dev.pth": str(tmp_path / "source"),
        "dev-1.0.dist-info/RECORD": "__editable__.dev.pth,,\n",
        "dev-1.0.dist-info/top_level.txt": "dev\n",
    }
    write(site, files)
    assert verdicts(doctor("--require", "dev", status=1)) == {"dev": "fails"}
    assert not (tmp_path / "imported").exists()


def test_triton_fails_where_it_has_no_compiler(doctor, site, tmp_path, monkeypatch):
    link_into(site, extra("triton-3.9.0"), "triton*")
    install(site, "kernels", {"kernels/k.py": "import triton.language as tl\n"})
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    rows = doctor("--gpu", "h100", "--require", "kernels")
    assert verdicts(rows) == {"triton": "runs", "kernels": "runs"}
    monkeypatch.setenv("CC", str(tmp_path / "no-cc"))
    assert "needs a C compiler" in doctor("--gpu", "h100", status=1)["triton"]["reason"]


def test_a_package_that_hwconfig_built_is_checked(doctor, site, portable_fastops):
    shutil.copytree(portable_fastops.site, site, dirs_exist_ok=True)
    assert verdicts(doctor("--cpu", "nehalem")) == {"fastops": "runs"}
    assert verdicts(doctor("--cpu", "neoverse_v2", status=1)) == {"fastops": "fails"}
    (site / "fastops/_hwconfig.json").write_text("{")
    assert verdicts(doctor()) == {"fastops": "unknown"}


def test_with_no_decoder_it_says_so_and_is_not_strict(cli, environment, monkeypatch):
    monkeypatch.setattr("hwconfig.binaries.x86.available", lambda: False)
    command = ["doctor", "--python", environment, "--cpu", "haswell"]
    assert "Not checked: CPU instructions" in cli(*command).out
    assert cli(*command, "--strict", status=1).out.endswith(
        "Failed: CPU instructions were not checked.\n"
    )


def test_progress_is_shown_only_on_a_terminal(kernels):
    code = "import itertools, time; import hwconfig.cli.output as p; p.time = type('', (), {'monotonic': itertools.count().__next__}); from hwconfig.cli import main; main()"
    command = [sys.executable, "-c", code, "doctor", "--python", kernels, "--gpu", "none"]
    reader, writer = pty.openpty()
    environ = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run(command, stderr=writer, stdout=subprocess.DEVNULL, env=environ, check=True)
    assert b"1 of 10 packages: ampere" in os.read(reader, 4096)
    assert run(*command, env=environ).stderr == ""
