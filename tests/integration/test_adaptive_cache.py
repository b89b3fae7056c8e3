"""An adaptive package's cache: never a wrong answer, and no miss from ordinary work."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import zipapp
from pathlib import Path

import pytest
from adaptive_package import T4, entries, observe
from support import A100, H200, evaluate, fake_package, project, run, script, write

import hwconfig
from hwconfig.adaptive import cache_writer as cache

IMPORT = ("-c", "from demo._hwconfig import *; print(SM_ARCH)")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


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


def test_a_driver_that_finds_no_device_once_is_asked_again(installed, moody_driver):
    moody_driver.write_text("100")
    for mask in ({}, {"CUDA_VISIBLE_DEVICES": "0"}):
        seen = observe(installed, **mask)
        assert (seen["constants"]["HAS_GPU"], seen["warnings"], entries()) == (False, [], [])
    moody_driver.unlink()
    assert observe(installed)["op"] == "hopper"
    hidden = [observe(installed, CUDA_VISIBLE_DEVICES="")["asked"] for _ in range(2)]
    assert hidden == [True, False]


def test_a_vendor_that_was_found_for_want_of_a_better_one_is_not_cached(
    installed, moody_driver, tmp_path, monkeypatch
):
    moody_driver.write_text("100")
    monkeypatch.setenv("PATH", str(script(tmp_path / "bin/npu-smi", "exit 0").parent))
    assert (observe(installed)["constants"]["GPU_VENDOR"], entries()) == ("ascend", [])


def test_a_process_that_ignores_sigchld_trusts_no_vendors_tool(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(script(tmp_path / "bin/npu-smi", "exit 1").parent))
    seen = observe(installed, first="import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)")
    assert (seen["constants"]["HAS_GPU"], entries()) == (None, [])


def test_ordinary_work_does_not_make_it_miss(installed, site, gpus, tmp_path):
    gpus(H200)
    fake_package(site, "fi", "2.0", text="def op(): ...")
    assert observe(installed)["asked"]
    for job in range(3):
        write(tmp_path, {f"job{job}/epoch3.pth": "", f"job{job}/train.py": ""})
        first = f"sys.path.insert(0, '{tmp_path}/job{job}'); import fi"
        own = dict.fromkeys(("CUDA_CACHE_PATH", "CUDA_MPS_LOG_DIRECTORY"), f"/scratch/{job}")
        assert not observe(installed, first=first, SLURM_JOB_ID=job, **own)["asked"]


def test_machines_keep_their_own_entries_and_nothing_else_is_removed(tmp_path):
    def store(boot, count):
        for number in range(count):
            cache.write_entry(str(tmp_path), f"{boot:016x}-{number:032x}", b"")

    def kept(boot):
        return len(list(tmp_path.glob(f"{boot:016x}-*")))

    write(tmp_path, {"notes.json": "mine"})
    store(0, 2)
    for path in tmp_path.glob("*.json"):
        os.utime(path, (0, time.time() - cache.MAX_AGE - 1))
    for boot in (1, 2, 3):
        store(boot, 5 * 8)
    store(4, cache.MAX_ENTRIES + 5)
    assert [kept(boot) for boot in range(5)] == [0, 40, 40, 40, cache.MAX_ENTRIES]
    assert (tmp_path / "notes.json").exists()


def test_a_killed_first_import_holds_nobody_up(installed, moody_driver):
    moody_driver.write_text("hang")
    first = subprocess.Popen([installed / "bin/python", *IMPORT])
    while not moody_driver.with_suffix(".log").exists() and first.poll() is None:
        time.sleep(0.01)
    first.send_signal(signal.SIGKILL)
    assert first.wait() == -signal.SIGKILL
    moody_driver.unlink()
    assert observe(installed)["op"] == "hopper"
    assert [path.suffix for path in entries()] == [".json"]


def test_ranks_that_wait_for_a_hung_driver_share_its_failure(installed, moody_driver):
    moody_driver.write_text("hang")
    log = moody_driver.with_suffix(".log")
    ranks = [subprocess.Popen([installed / "bin/python", *IMPORT], **PIPES) for _ in range(4)]

    def locks_open(rank):
        links = [os.path.realpath(link) for link in Path(f"/proc/{rank.pid}/fd").glob("*")]
        return sum(link.endswith(".lock") for link in links)

    while not (log.exists() and all(locks_open(rank) >= 2 or rank.poll() for rank in ranks)):
        time.sleep(0.01)
    children = "".join(Path(f"/proc/{r.pid}/task/{r.pid}/children").read_text() for r in ranks)
    os.kill(int(children), signal.SIGKILL)  # in place of the time limit
    outputs, warnings = zip(*(rank.communicate() for rank in ranks), strict=True)
    assert set(outputs) == {"None\n"}
    assert all("the GPU constants are None" in warning for warning in warnings)
    assert (log.read_text(), entries()) == ("loaded\n", [])


class Changes:
    """Things that happen to an environment. Each takes a number that says how."""

    def __init__(self, folder, site, gpus, monkeypatch):
        self.folder, self.site, self.gpus, self.patch = folder, site, gpus, monkeypatch
        # An editable install whose finder maps a name, a develop install, and an archive.
        finder = f"""
            import importlib.util, sys
            class Finder:
                @staticmethod
                def find_spec(name, path=None, target=None):
                    if name == "mapped":
                        return importlib.util.spec_from_file_location(name, "{folder}/src/__init__.py")
            sys.meta_path.append(Finder)
        """
        paths = f"{folder}/develop\n{folder}/app.pyz\nimport _finder"
        write(site, {"_finder.py": finder, "places.pth": paths})
        write(folder, {"src/__init__.py": "", "develop/dev/__init__.py": "", "bin/none": ""})
        self.archive(0)
        monkeypatch.setenv("PATH", str(folder / "bin"), prepend=":")

    def _toggle(self, path, text=""):
        if path.exists():
            path.unlink()
        else:
            write(path.parent, {path.name: text})

    def install(self, number):
        run("rm", "-rf", self.site / "fi", *self.site.glob("fi-*"))
        if number:
            fake_package(self.site, "fi", f"{number}.0")

    def submodule(self, number):
        self._toggle(self.site / "fi/comm.py")

    def editable_submodule(self, number):
        self._toggle(self.folder / "src/fast.py")

    def develop_version(self, number):
        info = {"PKG-INFO": f"Name: dev\nVersion: {number}.0", "top_level.txt": "dev"}
        write(self.folder / "develop/dev.egg-info", info)

    def archive(self, number):
        shutil.rmtree(self.folder / "app", ignore_errors=True)
        write(self.folder / "app", {"__main__.py": "", f"zipped{number % 2}.py": ""})
        zipapp.create_archive(self.folder / "app", self.folder / "app.pyz")

    def torch_in_place(self, number):
        if not (self.site / "torch/__init__.py").exists():
            fake_package(self.site, "torch", "2.13.0")
        cuda = [None, "12.8", "13.0"][number]
        write(self.site, {"torch/version.py": f"__version__ = '2.13.0'\ncuda = {cuda!r}"})

    def torch_archs(self, number):
        flags = f"-gencode;arch=compute_80,code=sm_{[75, 80, 90][number]}"
        write(self.site, {"torch/include/ATen/cuda/CUDAConfig.h": flags})

    def namespace_module(self, number):
        write(self.site, {"ns-1.0.dist-info/RECORD": "ns/sub/a.py,,"})
        self._toggle(self.site / "ns/sub/a.py")

    def triton_in_place(self, number):
        if not (self.site / "triton").exists():
            fake_package(self.site, "triton", "3.6.0")
        names = ["", "make_tensor_descriptor = 1", "other = 1"]
        write(self.site, {"triton/language/__init__.py": names[number]})

    def cards(self, number):
        self.gpus(*[[], [H200], [T4, A100]][number])

    def no_driver(self, number):
        self.patch.delenv("LD_LIBRARY_PATH", raising=False)

    def mask(self, number):
        self.patch.setenv("CUDA_VISIBLE_DEVICES", ["", "0", "1,0"][number])

    def assumed(self, number):
        self.patch.setenv("HWCONFIG_ASSUME_GPU", ["", "", "b200"][number])

    def vendor_command(self, number):
        (self.folder / "bin/npu-smi").unlink(missing_ok=True)
        if number:
            script(self.folder / "bin/npu-smi", f"exit {number - 1}")


@pytest.mark.parametrize("seed", range(2))
def test_after_random_changes_the_cached_answer_equals_a_fresh_one(
    tmp_path, environment, site, gpus, monkeypatch, seed
):
    names = ["fi", "fi.comm", "mapped.fast", "dev", "zipped1", "ns"]
    folder = project(tmp_path / "p", f"adaptive = true\ndetect = {json.dumps(names)}")
    hwconfig.configure(folder, target="portable").write(
        write(site, {"demo/__init__.py": ""}) / "demo"
    )
    changes = Changes(tmp_path, site, gpus, monkeypatch)

    def constants(**env):
        expression = "{k: v for k, v in vars(c).items() if k.isupper() and k[0] != '_'}"
        env = {"PYTHONDONTWRITEBYTECODE": "", **env}
        setup = "import demo._hwconfig as c"
        return evaluate([], expression, setup, env, python=environment / "bin/python")

    chance, answers = random.Random(seed), [constants()]
    steps = [name for name in vars(Changes) if name[0] != "_"] * 2
    chance.shuffle(steps)
    for step in steps:
        getattr(changes, step)(chance.randrange(3))
        answers.append(constants())
        assert answers[-1] == constants(HWCONFIG_CACHE_DIR="/dev/null/none"), step
    assert len(set(map(json.dumps, answers))) > len(steps) / 3
