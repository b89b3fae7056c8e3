"""One wheel that freezes itself at first import."""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from support import (
    A100,
    B300,
    H200,
    H200_PROFILE,
    ROOT,
    RTX5090,
    SITE,
    build,
    constants_in,
    evaluate,
    failed_build,
    fake_nvcc,
    fake_package,
    need,
    project,
    run,
    shared,
    write,
)

import hwconfig
from hwconfig.adaptive import cache_writer as cache

T4 = "Tesla T4|7|5|40|65536|4194304"
RTX4090 = "NVIDIA GeForce RTX 4090|8|9|128|101376|75497472"

OPTIONS = """
    adaptive = true
    archs = "8.0 9.0a"
    detect = ["fi"]
    constants.TMA = "gpu.tma"
    constants.WORKAROUND = "any(gpu.sm==8.*)"
    constants.WARPS = [{ value = [2, 4], when = "gpu.sm==9.*" }, { value = { a = 0.5 } }]
    dispatch.op = [
      { use = "fi:op", when = "fi>=2" },
      { use = "demo.ops:hopper", when = "gpu.wgmma" },
      { use = "demo.ops:gpu", when = "HAS_GPU" },
      { use = "demo.ops:cpu" },
    ]
"""
FILES = {"demo/ops.py": "def hopper(): ...\ndef gpu(): ...\ndef cpu(): ..."}
MAY_DIFFER = ("CPU_NAME", "SOURCES", "NOTES", "FINGERPRINT")

OBSERVE = f"""
    import warnings
    def plain(value):
        if isinstance(value, dict):
            return {{key: plain(item) for key, item in value.items()}}
        if isinstance(value, (tuple, frozenset)):
            items = sorted(value) if isinstance(value, frozenset) else value
            return [type(value).__name__, *map(plain, items)]
        return value
    started = []
    sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        from demo import _hwconfig, _hwdispatch
    seen = {{
        "constants": {{k: plain(v) for k, v in vars(_hwconfig).items() if k.isupper() and k[0] != "_" and k not in {MAY_DIFFER}}},
        "op": _hwdispatch.op.__name__,
        "asked": bool(started),
        "warnings": [str(each.message) for each in warned],
    }}
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(project(tmp_path_factory.mktemp("open") / "p", OPTIONS, FILES), target="portable")


@pytest.fixture
def installed(wheel, environment, site):
    """The wheel, in an environment that has nothing else."""
    shutil.copytree(wheel.site, site, dirs_exist_ok=True)
    return environment


def observe(environment, prefix=(), **env):
    env = {"PYTHONDONTWRITEBYTECODE": "", **env}
    return evaluate([], "seen", OBSERVE, env, prefix, python=environment / "bin/python")


def entries():
    return sorted(Path(os.environ["HWCONFIG_CACHE_DIR"]).glob("*"))


def assert_equals_freeze(environment, cli):
    adapted = observe(environment)
    cli("freeze", "demo", "--python", environment)
    frozen = observe(environment)
    for name, value in frozen["constants"].items():
        assert adapted["constants"][name] == value, name
    assert adapted["op"] == frozen["op"]
    assert (adapted["asked"], adapted["warnings"], frozen["asked"]) == (True, [], False)
    return adapted


@pytest.mark.parametrize(
    ("cards", "op"),
    [
        ([], "cpu"),
        ([T4], "gpu"),
        ([RTX4090], "gpu"),
        ([H200], "hopper"),
        ([B300], "gpu"),
        ([RTX5090], "gpu"),
        ([A100, H200], "gpu"),
    ],
)
def test_it_equals_what_freeze_writes(installed, cli, gpus, cards, op):
    gpus(*cards)
    seen = assert_equals_freeze(installed, cli)
    assert (seen["op"], seen["constants"]["HAS_GPU"]) == (op, bool(cards))
    assert seen["constants"]["WORKAROUND"] is (A100 in cards or RTX4090 in cards)
    frozen = ast.parse((installed / SITE / "demo/_hwconfig.py").read_text())
    assert {type(each) for each in frozen.body[1:]} == {ast.Assign}


def test_on_a_recorded_amd_machine(installed, site, tmp_path):
    kfd = shared("machines/kfd/mi210") / "sys/class/kfd"
    need("unshare", "mount")
    mounted = f'mount -t tmpfs none /sys/class && cp -r {kfd} /sys/class && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, "sh"]
    if run(*prefix, "true", status=None).returncode:
        pytest.skip("this user cannot make a mount namespace")
    adapted = observe(installed, prefix)
    freeze = [sys.executable, "-m", "hwconfig", "freeze", "demo", "--python", installed]
    run(*prefix, *freeze, env={"PYTHONPATH": ROOT})
    assert adapted["constants"] == observe(installed, prefix)["constants"]
    assert adapted["constants"]["GPU_ARCHS"] == ["tuple", "gfx90a"]


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_under_other_pythons(wheel, tmp_path, cli, gpus, version):
    candidates = [
        shutil.which(f"python{version}"),
        *Path.home().glob(f".pyenv/versions/{version}.*/bin/python"),
    ]
    working = (each for each in candidates if each and not run(each, "-V", status=None).returncode)
    python = next(working, None)
    if python is None:
        pytest.skip(f"Python {version} is not installed")
    run(python, "-m", "venv", "--without-pip", tmp_path / "other")
    shutil.copytree(
        wheel.site, tmp_path / f"other/lib/python{version}/site-packages", dirs_exist_ok=True
    )
    gpus(H200)
    assert assert_equals_freeze(tmp_path / "other", cli)["op"] == "hopper"


@pytest.mark.parametrize("failure", [803, "crash"])
def test_a_broken_driver_gives_none_and_one_warning_and_is_not_cached(installed, gpus, failure):
    gpus(H200, fail=failure)
    seen = observe(installed)
    constants = seen["constants"]
    assert (constants["HAS_GPU"], constants["TMA"], seen["op"]) == (None, None, "cpu")
    assert "the GPU is unknown" in constants["WHY"]["HAS_GPU"]
    assert (len(seen["warnings"]), entries()) == (1, [])
    run(installed / "bin/python", "-W", "error", "-c", "import demo._hwconfig")


def test_each_change_shows_in_the_next_process(
    installed, site, gpus, libcuda, tmp_path, monkeypatch
):
    def next_process(**env):
        seen = observe(installed, **env)
        return seen["op"], seen["asked"]

    gpus(A100, H200)
    driver = shutil.copytree(libcuda, tmp_path / "driver")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    assert [next_process(), next_process()] == [("gpu", True), ("gpu", False)]
    assert next_process(HWCONFIG_GPU="none", HWCONFIG_PACKAGES="fi==2") == ("gpu", False)
    assert next_process(CUDA_VISIBLE_DEVICES="1") == ("hopper", True)
    hidden = observe(installed, CUDA_VISIBLE_DEVICES="")
    assert (hidden["constants"]["HAS_GPU"], hidden["warnings"]) == (False, [])

    fake_package(site, "fi", "2.0", text="def op(): ...")
    assert [next_process(), next_process()] == [("op", True), ("op", False)]
    shutil.rmtree(site / "fi-2.0.dist-info")
    fake_package(site, "fi", "1.0", text="def op(): ...")
    assert next_process() == ("gpu", True)
    run("rm", "-r", *site.glob("fi*"))
    assert next_process() == ("gpu", False)  # as it was at first

    run("cp", "--remove-destination", libcuda / "libcuda.so.1", driver)
    assert next_process() == ("gpu", True)


def test_a_submodule_that_arrives_shows_in_the_next_process(tmp_path, site):
    folder = project(tmp_path / "p", 'adaptive = true\ndetect = ["fi.comm"]')
    hwconfig.configure(folder, target="portable").write(folder / "demo")
    fake_package(site, "fi", "2.0")
    asking = ([folder, site], "HAS_FI_COMM", "from demo._hwconfig import HAS_FI_COMM")
    assert evaluate(*asking) is False
    write(site, {"fi/comm.py": ""})
    assert evaluate(*asking) is True


def test_a_cuda_image_that_is_run_without_a_gpu_has_none(installed):
    seen = observe(installed, NVIDIA_VISIBLE_DEVICES="all")
    assert (seen["constants"]["HAS_GPU"], seen["warnings"]) == (False, [])


def test_any_arch_can_be_asked_for_on_a_machine_with_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.9", [80, 90])))
    folder = project(tmp_path / "p", OPTIONS, FILES, extensions={"_k": ["k.cu"]})
    hwconfig.configure(folder, target="portable").write(folder / "demo")
    setup = "from demo._hwdispatch import for_arch"
    expression = "[for_arch(arch).op.__name__ for arch in ('sm_89', 'sm_90')]"
    assert evaluate(folder, expression, setup) == ["cpu", "hopper"]  # HAS_GPU is false here


def test_it_adapts_from_inside_a_zip_file(wheel, gpus):
    gpus(H200)
    assert evaluate(wheel.wheel, "op.__name__", "from demo._hwdispatch import op") == "hopper"


def test_debugging_says_whether_the_cache_answered(installed):
    command = [installed / "bin/python", "-c", "import demo._hwconfig"]
    first, second = (run(*command, env={"HWCONFIG_DEBUG": 1}).stderr for _ in range(2))
    assert ("had no entry" in first, "answered" in second) == (True, True)


def test_an_entry_is_private_data_and_a_bad_one_is_ignored(installed, gpus):
    gpus(H200)
    right = observe(installed)
    (entry,) = entries()
    text = entry.read_text()
    assert (entry.stat().st_mode & 0o777, entry.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert "constants" in json.loads(text)
    for damaged in ("", text[:500], text.replace('"SM_ARCH",90', '"SM_ARCH",80'), "\0\xff" * 9):
        entry.write_text(damaged)
        assert observe(installed) == right
    entry.chmod(0o666)
    assert observe(installed)["asked"]
    gpus(A100)
    observe(installed)
    (other,) = set(entries()) - {entry}
    shutil.copy(entry, other)
    assert observe(installed)["constants"]["SM_ARCH"] == 80


def test_the_cache_is_bounded_and_removes_nothing_else(tmp_path):
    write(tmp_path, {"notes.json": "mine"})
    for number in range(cache.MAX_ENTRIES + 20):
        cache.write_entry(str(tmp_path), f"{number:032x}", b"")
    assert len(list(tmp_path.glob("*.json"))) == cache.MAX_ENTRIES + 1
    assert (tmp_path / "notes.json").exists()


@pytest.mark.parametrize("home", ["/proc/self", "/no/such/home", "/dev/null"])
def test_with_no_usable_home_it_works_uncached(installed, gpus, monkeypatch, home):
    gpus(H200)
    monkeypatch.delenv("HWCONFIG_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    seen = observe(installed, HOME=home)
    assert (seen["op"], seen["warnings"], os.path.exists("/no")) == ("hopper", [], False)


def test_root_makes_no_folder_in_another_users_home(tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("only root can do that")
    os.chown(tmp_path, 1234, 1234)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert not cache.prepare_folder(str(tmp_path / ".cache/hwconfig"))
    assert not (tmp_path / ".cache").exists()


def test_a_killed_first_import_holds_nobody_up(installed, gpus, libcuda, tmp_path, monkeypatch):
    # The same key for both imports: this driver hangs for as long as a file exists.
    gpus(H200)
    source = (ROOT / "tests/data/libcuda.c").read_text()
    hanging = source.replace('!strcmp(fail, "hang")', f'!access("{tmp_path}/hang", F_OK)')
    write(tmp_path, {"libcuda.c": hanging.replace("pause()", "usleep(10000)"), "hang": ""})
    run("gcc", "-shared", "-fPIC", "libcuda.c", "-o", "libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    first = subprocess.Popen([installed / "bin/python", "-c", "import demo._hwconfig"], cwd="/")
    while not entries() and first.poll() is None:
        time.sleep(0.01)
    first.send_signal(signal.SIGKILL)
    assert first.wait() == -signal.SIGKILL
    (tmp_path / "hang").unlink()
    assert observe(installed)["op"] == "hopper"
    assert [path.suffix for path in entries()] == [".json"]


def test_64_first_imports_at_once_ask_the_machine_once(installed, gpus, site):
    gpus(H200)
    run(sys.executable, "-m", "compileall", "-q", site)
    command = [
        installed / "bin/python",
        "-c",
        "from demo._hwconfig import *; print(SM_ARCH, WARPS)",
    ]
    env = {**os.environ, "HWCONFIG_DEBUG": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen(command, env=env, **pipes) for _ in range(64)]
    outputs, logs = zip(*(rank.communicate() for rank in ranks), strict=True)
    assert set(outputs) == {"90 (2, 4)\n"}
    assert (sum("had no entry" in log for log in logs), len(entries())) == (1, 1)


def test_importing_leaves_the_driver_out_of_this_process(installed, gpus):
    gpus(H200)
    setup = "import threading, demo._hwconfig, demo._hwdispatch, demo._hwruntime"
    expression = "['libcuda' in open('/proc/self/maps').read(), threading.active_count()]"
    assert evaluate([], expression, setup, python=installed / "bin/python") == [False, 1]


def test_a_damaged_package_still_imports(installed, site, gpus):
    gpus(H200)
    write(site, {"demo/_hwconfig.json": "{"})
    seen = observe(installed)
    assert (seen["constants"]["HAS_GPU"], seen["op"], len(seen["warnings"])) == (None, "cpu", 1)


def test_the_commands_understand_an_open_package(installed, wheel, cli, gpus, monkeypatch):
    gpus(H200)
    there = ("demo", "--python", installed)
    assert cli("show", "--json", wheel.wheel).json["HAS_GPU"] is None
    assert "first import" in cli("explain", "TMA", wheel.wheel, "--json").json["settled by"]
    assert "open" in cli("show", *there).out
    cli("check", *there, "--strict")
    run(installed / "bin/python", installed / SITE / "demo/_hwruntime.py", "--strict")
    monkeypatch.setenv("HWCONFIG_GPU", "none")
    assert cli("show", "--json", *there).json["SM_ARCH"] == 90
    assert cli("explain", "TMA", *there, "--json").json["value"] is True


def test_code_that_cannot_run_here_is_passed_over(tmp_path, gpus, cli, environment, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.9", [80, 90])))
    options = """
        adaptive = true
        archs = "8.0 9.0a 12.0"
        dispatch.op = [{ use = "demo._k:op" }, { use = "math:sqrt" }]
    """
    folder = project(tmp_path / "p", options, extensions={"_k": ["k.cu"]})
    configuration = hwconfig.configure(folder, target="portable")
    assert configuration.constants["GPU_TARGETS"] == ("sm_80", "sm_90a")  # less what nvcc lacks
    configuration.write(folder / "demo")
    for card, first, strict in ((RTX4090, "demo._k:op", 0), (RTX5090, "math:sqrt", 1)):
        gpus(card)
        assert evaluate(folder, "DISPATCH['op'][0]", "from demo._hwconfig import DISPATCH") == first
        cli("check", folder / "demo", "--python", environment)
        cli("check", folder / "demo", "--python", environment, "--strict", status=strict)


@pytest.mark.parametrize(
    ("settings", "is_open", "arch"),
    [
        ({"gpu": "9.0", "packages": "torch,triton,fi"}, False, 90),
        ({"gpu": "9.0"}, True, 90),  # a package is missing, and the stated GPU stays
        ({"gpu": "8.0 9.0", "packages": "torch,triton,fi"}, True, 75),
        ({"gpu": "9.0", "target": "portable"}, True, 75),
        ({"gpu": "none", "target": "portable"}, True, None),
        ({"target": H200_PROFILE}, True, 90),
        ({"target": f"{H200_PROFILE},other.json"}, True, 75),
        ({"cpu": "haswell", "gpu": "8.0 9.0"}, True, 75),
    ],
)
def test_what_gives_way_to_the_machine(tmp_path, gpus, environment, settings, is_open, arch):
    shutil.copy(H200_PROFILE, "other.json")
    folder = project(tmp_path / "p", OPTIONS, FILES)
    hwconfig.configure(folder, python=environment, **settings).write(folder / "demo")
    gpus(T4)
    assert (folder / "demo/_hwadaptive").exists() is is_open
    assert evaluate(folder, "SM_ARCH", "from demo._hwconfig import SM_ARCH") == arch


def test_a_release_build_is_portable_and_small(tmp_path, offline, wheel, gpus, cli):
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
    assert released.stat().st_size - closed.wheel.stat().st_size <= 100_000


def test_a_template_cannot_read_an_open_constant(tmp_path):
    options = OPTIONS + 'templates."t.j2" = "demo/_t.py"'
    folder = project(tmp_path / "p", options, {**FILES, "t.j2": "X = {{ TMA }}"})
    assert "the template t.j2 reads TMA, which" in failed_build(folder, target="portable")
    assert (build(folder, gpu="9.0").site / "demo/_t.py").read_text() == "X = True"


def test_frozen_for_gives_what_the_wheel_would_do_there(wheel):
    setup = """
        from hwconfig.testing import frozen_for
        with frozen_for("demo", gpu="h100") as constants:
            from demo._hwdispatch import op
            seen = [constants.TMA, op.__name__]
    """
    assert evaluate([wheel.site, ROOT], "seen", setup) == [True, "hopper"]
