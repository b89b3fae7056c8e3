"""Seeing drift, and fixing it."""

import base64
import csv
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    A100,
    DATA,
    H200,
    ROOT,
    SITE,
    build,
    constants_in,
    evaluate,
    example,
    extra,
    fake_nvcc,
    fake_package,
    hook,
    need,
    need_x86,
    project,
    run,
    write,
)

import hwconfig
from hwconfig.locks import locked

OPTIONS = """
    detect = ["fi"]
    constants.TMA = "gpu.tma"
    dispatch.op = [{ use = "fi:op", when = "fi>=1" }, { use = "math:sqrt" }]
    templates."t.j2" = "demo/_t.py"
"""
NEW_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx11"
FILES = {"t.j2": "FI = {{ HAS_FI }}"}


def need_mounts():
    need("unshare", "mount")
    if run("unshare", "--map-root-user", "--mount", "true", status=None).returncode:
        pytest.skip("this user cannot make a mount namespace")


def summary(result):
    return [
        (each["problem"], each["subject"], each["frozen"], each["found"])
        for each in result.json["findings"]
    ]


@pytest.fixture
def rendered(tmp_path):
    def render(options=OPTIONS, extensions=None, **overrides):
        folder = project(tmp_path / "p", options, FILES, extensions=extensions)
        hwconfig.configure(folder, **overrides).write(folder / "demo")
        return folder / "demo"

    return render


def test_add_upgrade_and_remove_a_package(tmp_path, pip, environment, site, cli):
    pip(environment, "install", "--compile", project(tmp_path / "p", OPTIONS, FILES))
    shutil.rmtree(tmp_path / "p")
    there = ("demo", "--python", environment)

    def fix(expected, chosen):
        status = int(any(problem for problem, *_ in expected))
        assert summary(cli("check", *there, "--json", status=status)) == expected
        cli("check", *there, "--strict", status=1)
        cli("freeze", *there)
        assert cli("check", *there, "--strict").out == "demo fits.\n"
        setup = "from demo._hwdispatch import op\nfrom demo._t import FI"
        assert evaluate(site, "[op.__module__, FI]", setup) == [chosen, chosen == "fi"]

    fake_package(site, "fi", "1.0", text="def op(): ...")
    fix([(False, "fi", "absent", "1.0")], "fi")
    shutil.rmtree(site / "fi-1.0.dist-info")
    fake_package(site, "fi", "1.1", text="def op(): ...")
    fix([(True, "fi", "1.0", "1.1")], "fi")
    pip(environment, "uninstall", "-y", "fi")
    gone = "fi>=1 is false: it is not installed"
    fix([(True, "op (fi:op)", "chosen", gone), (True, "fi", "1.1", "absent")], "math")

    for name, digest, size in csv.reader(
        (site / "demo-1.0.dist-info/RECORD").read_text().splitlines()
    ):
        data = (site / name).read_bytes()
        real = "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip(
            "="
        )
        assert (digest, size) in ((real, str(len(data))), ("", ""))
    pip(environment, "uninstall", "-y", "demo")
    assert not list(site.iterdir())


@pytest.mark.field_case(29)
@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_a_wheel_from_uvs_cache(tmp_path, uv, offline, environment, cli, mode):
    folder, python = project(tmp_path / "p", OPTIONS, FILES), environment / "bin/python"
    env = {"UV_LINK_MODE": mode, "UV_CACHE_DIR": tmp_path / "cache"}
    hook(folder, "build_sdist", str(tmp_path / "index"))
    env["UV_FIND_LINKS"] = f"{offline['UV_FIND_LINKS']},{tmp_path / 'index'}"
    uv("pip", "install", "--python", python, "demo", env={**env, "HWCONFIG_GPU": "8.0"})
    uv("pip", "uninstall", "--python", python, "demo", env=env)
    uv("pip", "install", "--python", python, "demo", env={**env, "HWCONFIG_GPU": "9.0"})
    assert constants_in(environment / SITE / "demo")["SM_ARCH"] == 80
    output = cli("check", "demo", "--python", python, "--gpu", "9.0", status=1).out
    cure = output.splitlines()[-2].partition("another target: ")[2]
    assert cure.startswith("uv cache clean demo; HWCONFIG_GPU=9.0 uv pip install")

    cli("freeze", "demo", "--python", python, "--gpu", "12.0")
    cached = (tmp_path / "cache").glob("archive-*/*/demo")
    assert [constants_in(each)["SM_ARCH"] for each in cached] == [80]

    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run("sh", "-c", cure, env={**offline, **env, "PATH": path})
    assert constants_in(environment / SITE / "demo")["SM_ARCH"] == 90


@pytest.mark.field_case(10)
def test_built_on_a_login_node_and_run_on_a_gpu_node(rendered, cli, gpus, facts):
    package = rendered()
    gpus(H200)
    assert summary(cli("check", package, "--json")) == [
        (False, "GPU", f"none ({constants_in(package)['WHY']['HAS_GPU']})", "NVIDIA H200 (sm_90)")
    ]
    cli("probe", "-o", "node.json")
    gpus()
    cli("check", package, "--target", "node.json", status=1)
    cli("check", rendered(target="node.json"), "--target", "node.json", "--strict")


def test_each_printed_cure_fixes_what_it_is_for(rendered, cli, gpus):
    gpus(A100)
    package = rendered(gpu="9.0", cpu="native")
    findings = cli("check", package, "--json", status=1).json["findings"]
    assert {"TMA", "SM_ARCH", "GPU_FEATURES", "GPU"} <= {each["subject"] for each in findings}
    cli("freeze", package)
    assert constants_in(package)["SM_ARCH"] == 90  # the build's overrides stay
    cli(*shlex.split(findings[0]["cure"])[1:])
    cli("check", package, "--strict")


def test_a_change_within_one_version_of_torch_or_triton(rendered, cli, environment, site):
    write(
        fake_package(site, "torch"),
        {"torch/version.py": "__version__ = '1.0'", "torch/lib/libc10.so": NEW_ABI},
    )
    fake_package(site, "triton")
    package = rendered(python=environment)
    write(
        site,
        {"torch/lib/libc10.so": "_ZN3c105ErrorC2ENS_14SourceLocationESs", "triton/patched.py": ""},
    )
    result = cli("check", package, "--python", environment, "--json", status=1)
    assert [(each["subject"], each["cure"].split()[1]) for each in result.json["findings"]] == [
        ("torch", "freeze"),
        ("TRITON_CACHE_KEY", "freeze"),
    ]


def test_a_gpu_that_is_gone_or_cannot_be_seen_is_one_problem(rendered, cli, gpus):
    gpus(H200)
    package = rendered()
    for fail, found in (("0", "none"), (803, "unknown")):
        gpus(fail=fail)
        ((problem, subject, _, words),) = summary(cli("check", package, "--json", status=1))
        assert (problem, subject, words.split()[0]) == (True, "GPU", found)


def test_a_weaker_cpu_is_a_problem_unless_a_loader_steps_down(rendered, cli):
    need_x86()
    assert (
        "CPU_VARIANT" in cli("check", rendered("", cpu="icelake"), "--cpu", "haswell", status=1).out
    )
    package = rendered(
        'extensions."demo._v".variants = true',
        {"_v": ["_v.c"]},
        cpu="icelake",
        variants="avx512_vnni,avx2",
    )
    cli("check", package, "--cpu", "haswell")
    assert "the CPU runs amx" in cli("check", package, "--cpu", "sapphirerapids").out
    assert "the CPU lacks xsave, avx" in cli("check", package, "--cpu", "nehalem", status=1).out


@pytest.mark.field_case(15)
def test_ptx_does_not_cover_a_gpu_whose_driver_is_older_than_the_toolkit(
    rendered, cli, gpus, tmp_path, monkeypatch
):
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.9", [75, 80, 90])))
    package = rendered("", {"_k": ["k.cu"]}, gpu="7.5;8.0+PTX")
    gpus(H200, version=12080)
    assert "a driver for CUDA 12.8 is too old" in cli("check", package, status=1).out
    assert (
        "does not run on sm_90 under CUDA driver version 12080"
        in run(sys.executable, package / "_hwruntime.py", status=1).stderr
    )
    gpus(H200, version=12090)
    assert "compiles its PTX at start-up" in cli("check", package).out
    run(sys.executable, package / "_hwruntime.py")


def test_verdicts_equal_what_launches_on_an_h200(rendered, cli, gpus, nvcc):
    gpus(H200)
    rows = list(csv.reader((DATA / "h200-launch.tsv").read_text().splitlines(), delimiter="\t"))[1:]
    assert len(rows) == 14
    for code, launch in rows:
        package, status = rendered("", {"_k": ["k.cu"]}, gpu=code), int(launch != "cudaSuccess")
        cli("check", package, status=status)
        run(sys.executable, package / "_hwruntime.py", status=status)


def test_freeze_never_claims_code_that_is_not_there(tmp_path, nvcc, cli):
    package = build(example("container", tmp_path / "p"), gpu="8.0").site / "saxpy"
    assert "Only a rebuild can change these" in cli("freeze", package, "--gpu", "9.0", status=1).out
    found = constants_in(package)
    assert (found["GPU_ARCHS"], found["GPU_TARGETS"]) == (("sm_90",), ("sm_80",))
    assert found["DISPATCH"] == {"saxpy": ("saxpy.reference:saxpy",)}
    cli("freeze", package, "--gpu", "8.6")
    assert constants_in(package)["DISPATCH"]["saxpy"][0] == "saxpy._cuda:saxpy"
    assert "Freezing cannot change that" in cli("freeze", package, "--cpu", "riscv64", status=2).err


@pytest.mark.field_case(32)
def test_tritons_cache_on_a_noexec_mount(rendered, tmp_path):
    need_mounts()
    package, cache = rendered(python=extra("triton-3.9.0"), gpu="native"), tmp_path / "cache"
    cache.mkdir()
    check = shlex.join(
        map(
            str,
            [
                sys.executable,
                "-m",
                "hwconfig",
                "check",
                package,
                "--strict",
                "--python",
                extra("triton-3.9.0"),
            ],
        )
    )
    env = {"PYTHONPATH": ROOT, "TRITON_CACHE_DIR": cache / "triton"}
    run("sh", "-c", check, env=env)
    output = run(
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        f"mount -t tmpfs -o noexec none {cache} && {check}",
        env=env,
        status=1,
    ).stdout
    assert f"{cache}/triton is on a noexec mount" in output
    assert "set TRITON_CACHE_DIR" in output


KILLER = """
import os, sys
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.chmod") and "/demo" in str(arguments[0]):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
from hwconfig.cli import main
sys.exit(main())
"""


@pytest.mark.slow
def test_a_freeze_that_is_killed_at_any_step_leaves_a_package_that_imports(tmp_path, cli):
    original = build(project(tmp_path / "p", OPTIONS, FILES), gpu="8.0").site
    run(sys.executable, "-m", "compileall", "-q", original)
    setup = "from demo import _hwconfig, _hwdispatch, _hwruntime, _t"
    for step in range(100):
        site = shutil.copytree(original, tmp_path / f"site{step}")
        result = run(
            sys.executable,
            "-c",
            KILLER,
            step,
            "freeze",
            site / "demo",
            "--gpu",
            "9.0",
            env={"PYTHONPATH": ROOT},
            status=None,
        )
        arch, root = evaluate(site, "[_hwconfig.SM_ARCH, _hwdispatch.op(4)]", setup)
        assert (arch in (80, 90), root) == (True, 2)
        if result.returncode == 0:
            break
        cli("freeze", site / "demo", "--gpu", "9.0")
        assert evaluate(site, "_hwconfig.SM_ARCH", setup) == 90
        assert not list(site.rglob(".*"))
    assert (step > 8, arch) == (True, 90)


@pytest.mark.parametrize(
    "trouble",
    ["dd if=/dev/zero of=filler bs=1k count=2048 2>/dev/null", "mount -o remount,ro ."],
    ids=["full", "read-only"],
)
def test_a_full_or_read_only_disk_leaves_the_package_as_it_was(rendered, tmp_path, trouble):
    need_mounts()
    package = rendered(gpu="8.0")
    steps = f"""
        mkdir disk && mount -t tmpfs -o size=1m none disk && cd disk || exit
        cp -r {package} .; {trouble}
        {sys.executable} -m hwconfig freeze ./demo --gpu 9.0; echo status $?; diff -r demo {package}
    """
    result = run(
        "unshare", "--map-root-user", "--mount", "sh", "-c", steps, env={"PYTHONPATH": ROOT}
    )
    assert result.stdout == "status 2\n"
    assert result.stderr.startswith("hwconfig: cannot write")


def test_a_package_that_is_missing_or_damaged_is_one_message(rendered, cli):
    assert "is not installed" in cli("check", "no_such_package", status=2).err
    assert "has no _hwconfig.json" in cli("show", "pytest", status=2).err
    package = rendered()
    write(package, {"_hwconfig.py": "X = open('x')"})
    assert "has been edited" in cli("show", package, status=2).err
    cli("freeze", package)
    cli("check", package, "--strict")
    record = json.loads((package / "_hwconfig.json").read_text())
    record["spec"]["constants"]["TMA"] = "gpu.nonsense"
    write(package, {"_hwconfig.json": json.dumps(record)})
    assert "gpu.nonsense" in cli("check", package, status=2).err
    write(package, {"_hwconfig.json": '{"format": 2}'})
    assert "newer hwconfig" in cli("check", package, status=2).err


def test_what_format_1_stored_still_opens_whole(tmp_path, cli):
    """These files stay as they are for good. A later format adds its own beside them."""
    from hwconfig.plan.record import Record
    from hwconfig.target import codec
    from hwconfig.target.model import Profile

    def within(old, new):
        if isinstance(old, dict):
            return all(within(value, new[key]) for key, value in old.items())
        return (
            all(map(within, old, new)) and len(old) == len(new)
            if isinstance(old, list)
            else old == new
        )

    for kind, name in ((Profile, "format-1-profile.json"), (Record, "format-1-record.json")):
        text = (DATA / name).read_text()
        assert within(json.loads(text), json.loads(codec.dumps(codec.loads(kind, text, name, ""))))
    package = write(
        tmp_path / "fastops", {"_hwconfig.json": (DATA / "format-1-record.json").read_text()}
    )
    cli("freeze", package)
    assert constants_in(package)["BY_ARCH"]["sm_90"]["USE_TMA"] is True


def test_a_killed_freeze_leaves_nothing_that_an_uninstall_misses(tmp_path, pip, environment, site):
    wheel = build(project(tmp_path / "p", OPTIONS, FILES), gpu="8.0").wheel
    pip(environment, "install", wheel)
    freeze = [sys.executable, "-c", KILLER, 9, "freeze", site / "demo", "--gpu", "9.0"]
    run(*freeze, env={"PYTHONPATH": ROOT}, status=-9)
    assert list(site.rglob(".*.hwconfig-new"))
    pip(environment, "uninstall", "-y", "demo")
    assert not list(site.iterdir())


def test_freezes_at_once_take_turns(tmp_path, cli):
    package = build(project(tmp_path / "p", OPTIONS, FILES), gpu="8.0").site / "demo"
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    commands = [
        [sys.executable, "-c", KILLER, "2", "freeze", package, "--gpu", "7.5"],
        *(
            [sys.executable, "-m", "hwconfig", "freeze", package, "--gpu", gpu]
            for gpu in ("9.0", "12.0")
        ),
    ]
    with locked(package):  # all three queue up behind this
        running = [subprocess.Popen(command, env=env) for command in commands]
        with pytest.raises(subprocess.TimeoutExpired):
            running[1].wait(3)
        assert constants_in(package)["SM_ARCH"] == 80
    assert [each.wait() for each in running] == [-9, 0, 0]
    arch = constants_in(package)["SM_ARCH"]
    assert arch in (90, 120)
    cli("check", package, "--gpu", arch)


def test_the_cures_for_a_wheel_file_install_it_and_name_no_index(tmp_path, cli):
    need_x86()
    built = build(project(tmp_path / "p", extensions={"_k": ["_k.c"]}), cpu="haswell", gpu="none")
    said = cli("check", built.wheel, "--cpu", "nehalem", status=1).out
    assert f"pip install {built.wheel} && hwconfig freeze demo --reset" in said
    assert "path/to/source/of/demo" in said
