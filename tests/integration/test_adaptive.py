"""One wheel that freezes itself at first import."""

import ast
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from adaptive_package import FILES, OPTIONS, RTX4090, T4, entries, observe
from support import (
    A100,
    B300,
    H200,
    ROOT,
    RTX5090,
    SITE,
    evaluate,
    fake_nvcc,
    fake_package,
    need,
    project,
    run,
    shared,
    write,
)

import hwconfig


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
def test_under_other_pythons(adaptive_wheel, tmp_path, cli, gpus, version):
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
        adaptive_wheel.site,
        tmp_path / f"other/lib/python{version}/site-packages",
        dirs_exist_ok=True,
    )
    gpus(H200)
    assert assert_equals_freeze(tmp_path / "other", cli)["op"] == "hopper"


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


def test_it_adapts_from_inside_a_zip_file(adaptive_wheel, gpus):
    gpus(H200)
    assert (
        evaluate(adaptive_wheel.wheel, "op.__name__", "from demo._hwdispatch import op") == "hopper"
    )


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


def test_the_commands_understand_an_open_package(installed, adaptive_wheel, cli, gpus, monkeypatch):
    gpus(H200)
    there = ("demo", "--python", installed)
    assert cli("show", "--json", adaptive_wheel.wheel).json["HAS_GPU"] is None
    assert (
        "first import" in cli("explain", "TMA", adaptive_wheel.wheel, "--json").json["settled by"]
    )
    assert "This package is adaptive" in cli("show", *there).out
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


def test_frozen_for_gives_what_the_wheel_would_do_there(adaptive_wheel):
    setup = """
        from hwconfig.testing import frozen_for
        with frozen_for("demo", gpu="h100") as constants:
            from demo._hwdispatch import op
            seen = [constants.TMA, op.__name__]
    """
    assert evaluate([adaptive_wheel.site, ROOT], "seen", setup) == [True, "hopper"]


@pytest.mark.parametrize(
    "code",
    [
        "import atexit; atexit.register(show)",
        "import threading; threading.Thread(target=lambda: (threading.main_thread().join(), show())).start()",
        "import _thread, threading; threading.Thread.start = _thread.start_new_thread = None; show()",
        f"sys.path.append({sysconfig.get_path('platlib')!r}); import gevent.monkey as m; m.patch_all(); show()",
        "import os; os.close(0); show()",
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); show()",
        "import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); show()",
        "import importlib.util as u; s = u.find_spec('demo._hwconfig'); m = u.module_from_spec(s); s.loader.exec_module(m); print(m.SM_ARCH)",
        "import importlib.util as u; s = u.spec_from_file_location('x', PATH); m = u.module_from_spec(s); s.loader.exec_module(m); print(m.SM_ARCH)",
        "import runpy; print(runpy.run_path(PATH)['SM_ARCH'])",
        "import runpy; print(runpy.run_path(PATH.replace('config.py', 'runtime.py'))['constants_for'](0).SM_ARCH)",
    ],
)
def test_a_first_import_works_wherever_a_plain_one_does(installed, site, gpus, code):
    fake_package(site, "triton", "3.6.0")
    gpus(H200)
    start = f"import sys\nPATH = {str(site / 'demo/_hwconfig.py')!r}\n"
    start += "def show():\n    from demo._hwconfig import SM_ARCH\n    print(SM_ARCH)\n"
    result = run(installed / "bin/python", "-c", start + code)
    assert (result.stdout.splitlines()[-1], result.stderr) == ("90", "")


def test_a_rule_on_another_packages_binaries_follows_them(tmp_path, site, environment, gpus):
    folder = project(tmp_path / "p", 'adaptive = true\nconstants.OK = "runs.fi"')
    hwconfig.configure(folder, target="portable").write(folder / "demo")
    gpus(H200)
    fake_package(site, "fi")
    asking = (folder, "OK", "from demo._hwconfig import OK")
    assert evaluate(*asking, python=environment / "bin/python") is True
    gcc = ("gcc", "-shared", "-x", "c", "/dev/null", "-o")
    run(*gcc, "libgone.so")
    run(*gcc, site / "fi/_C.abi3.so", "-L.", "-Wl,--no-as-needed", "-lgone")
    assert evaluate(*asking, python=environment / "bin/python") is False


def test_a_path_entry_that_may_not_be_entered_is_skipped(installed, gpus, tmp_path):
    gpus(H200)
    (tmp_path / "private/lib").mkdir(parents=True)
    (tmp_path / "private").chmod(0)
    prefix = []
    if os.geteuid() == 0:
        need("setpriv")
        prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    assert run(*prefix, "ls", tmp_path / "private/lib", status=None).returncode
    seen = observe(installed, prefix, first=f"sys.path.insert(0, '{tmp_path}/private/lib')")
    assert (seen["op"], seen["constants"]["HAS_FI"], seen["warnings"]) == ("hopper", False, [])


@pytest.mark.parametrize(
    ("probe", "unknown"),
    [
        ("hardware.host.probe_cpu", "AVX_OR_NEON"),
        ("hardware.host.detect_gpu", "HAS_GPU"),
        ("packages.distributions.probe_packages", "HAS_FI"),
    ],
)
def test_a_probe_that_raises_leaves_only_its_own_constants_unknown(installed, gpus, probe, unknown):
    gpus(H200)
    module, _, function = f"demo._hwadaptive.probe.{probe}".rpartition(".")
    seen = observe(installed, first=f"import {module} as m; m.{function} = None")
    constants = seen["constants"]
    names = [name for name in ("AVX_OR_NEON", "HAS_GPU", "HAS_FI") if constants[name] is None]
    assert (names, len(seen["warnings"]), entries()) == ([unknown], 1, [])


def test_the_child_sees_the_machine_that_the_process_sees(installed, gpus, libcuda, monkeypatch):
    gpus(A100, H200)
    assert observe(installed)["op"] == "gpu"
    masked = "import os; os.putenv('CUDA_VISIBLE_DEVICES', '1')"
    assert observe(installed, first=masked)["op"] == "hopper"
    assert (
        observe(installed, first=f"{masked}; del os.environ['LD_LIBRARY_PATH']")["op"] == "hopper"
    )
    # As setproctitle does, this writes over the variables that the process started with.
    retitled = (
        "import ctypes; start, end = map(int, open('/proc/self/stat').read().split()[49:51]);"
        "import os; os.environ.update(os.environ); ctypes.memset(start, 0, end - start);"
        "ctypes.memmove(start, b'rank=3', 6)"
    )
    assert observe(installed, first=retitled, CUDA_VISIBLE_DEVICES="1,0")["op"] == "gpu"
    monkeypatch.delenv("LD_LIBRARY_PATH")
    too_late = f"import os; os.environ['LD_LIBRARY_PATH'] = '{libcuda}'"
    assert observe(installed, first=too_late)["constants"] == observe(installed)["constants"]


@pytest.mark.parametrize(("value", "op"), [("h100", "hopper"), ("8.0 9.0", "gpu"), ("none", "cpu")])
def test_an_assumed_gpu_takes_the_drivers_place(
    installed, moody_driver, cli, monkeypatch, value, op
):
    monkeypatch.setenv("HWCONFIG_ASSUME_GPU", value)
    seen = observe(installed)
    assert (seen["op"], seen["asked"], seen["warnings"]) == (op, False, [])
    assert seen["constants"]["AVX_OR_NEON"] is not None
    shown = cli("show", "--json", "demo", "--python", installed).json
    assert shown["SM_ARCH"] == seen["constants"]["SM_ARCH"]
    assert shown["SOURCES"]["gpu"] == "HWCONFIG_ASSUME_GPU"
    assert not moody_driver.with_suffix(".log").exists()
    cli("freeze", "demo", "--python", installed)
    assert observe(installed, HWCONFIG_ASSUME_GPU="")["op"] == op


def test_a_bad_assumed_gpu_gives_one_warning_and_the_real_one(installed, gpus):
    gpus(H200)
    for _ in ("asked", "cached"):
        seen = observe(installed, HWCONFIG_ASSUME_GPU="h1000")
        (warning,) = seen["warnings"]
        assert seen["op"] == "hopper"
        assert "cannot use 'h1000' (from HWCONFIG_ASSUME_GPU)" in warning
    assert observe(installed, HWCONFIG_ASSUME_GPU="native")["warnings"] == []
