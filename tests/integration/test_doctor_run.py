"""hwconfig doctor --run, which really imports each package."""

import pytest
from binaries import EXTENSION, cuda, install
from support import H200, extra, run, write

from hwconfig.doctor import trials

BINARY = "int a;"

pytestmark = pytest.mark.usefixtures("x86_gcc")


@pytest.fixture
def doctor(cli, environment):
    def call(*options, status=0):
        result = cli("doctor", "--json", "--python", environment, *options, status=status).json
        return {row["name"]: row for row in result["packages"]}

    return call


@pytest.fixture
def package(site):
    """A distribution with a binary, whose import runs `code`."""
    return lambda name, code, **files: install(
        site, name, {f"{name}/__init__.py": code, f"{name}/lib.so": BINARY, **files}
    )


def test_trouble_in_one_package_affects_only_its_row(doctor, package, site, monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "TIME_LIMIT", 8)
    package("raises", "raise ImportError('advice') from OSError('libx.so: no such file')")
    package("crashes", "import os; os.write(2, b'last words'); os.abort()")
    package("exits", "import os; os._exit(0)")
    package("hangs", "while True: print('x' * 999, file=__import__('sys').stderr)")
    package(
        "floods",
        "import os\nfor _ in range(99): os.write(1, b'x' * 2**20); os.write(2, b'\\xff' * 2**20)",
    )
    package(
        "lingers", "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()"
    )
    package("fine", f"open('{tmp_path}/imported', 'w')")
    install(site, "pure", {"pure/__init__.py": "1 / 0"})
    assert (doctor(), (tmp_path / "imported").exists()) == ({}, False)

    rows = doctor("--run", status=1)
    assert {name: (row["verdict"], row["reason"]) for name, row in rows.items()} == {
        "raises": ("fails", "importing it fails: OSError: libx.so: no such file"),
        "crashes": ("fails", "importing it fails: Python crashed (Aborted): last words"),
        "exits": ("fails", "importing it fails: Python exited with status 0"),
        "hangs": ("unknown", "importing it gave no result: Python did not finish within 8 s"),
    }
    assert (tmp_path / "imported").exists()
    rows = doctor("--run", "--require", "pure", "--ignore", "*s", status=1)
    assert list(rows) == ["pure"]


def test_a_safe_path_loses_no_folder(doctor, package, monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "1")
    package("fine", "")
    assert doctor("--run") == {}


def test_a_file_that_really_loads_lacks_nothing(doctor, site, tmp_path):
    gcc = ("gcc", "-shared", "-x", "c", "/dev/null", "-o")
    run(*gcc, "libelsewhere.so", "-Wl,-soname,libelsewhere.so")
    code = f"""
        import ctypes
        ctypes.CDLL("{tmp_path}/libelsewhere.so")
        ctypes.CDLL(__path__[0] + "/ops{EXTENSION}")
    """
    install(site, "preloads", {"preloads/__init__.py": code, f"preloads/ops{EXTENSION}": BINARY})
    run(*gcc, site / f"preloads/ops{EXTENSION}", "-L.", "-Wl,--no-as-needed", "-lelsewhere")
    assert doctor(status=1)["preloads"]["verdict"] == "fails"
    assert doctor("--run") == {}
    assert doctor("--ignore", "preloads:ops.*") == {}


@pytest.mark.parametrize(
    ("code", "elsewhere"),
    [
        ("import os; os.kill(os.getpid(), 4)", ["--cpu", "sapphirerapids", "--gpu", "none"]),
        ("import ctypes; ctypes.CDLL('/no/libcuda.so.1')", ["--gpu", "h100"]),
    ],
)
def test_this_machines_hardware_does_not_count_against_another(doctor, package, code, elsewhere):
    package("picky", code)
    assert doctor("--run", status=1)["picky"]["verdict"] == "fails"
    assert "which is not the target" in doctor("--run", *elsewhere)["picky"]["reason"]
    package("picky", "import absent")
    assert doctor("--run", *elsewhere, status=1)["picky"]["verdict"] == "fails"


def test_a_framework_is_tried_on_this_machines_gpu(doctor, package, gpus):
    gpus(H200)
    working = """
        class ones:
            def __init__(self, shape): ...
            def __matmul__(self, other): return self
            def sum(self): return 512
    """
    old_code = {f"cupy/old{EXTENSION}": cuda("sm_80")}
    package("cupy", working, **old_code)
    assert doctor(status=1)["cupy"]["verdict"] == "fails"
    assert doctor("--run")["cupy"]["verdict"] == "probably"
    package("cupy", working.replace("return 512", "raise RuntimeError('no kernel image')"))
    assert doctor("--run", status=1)["cupy"]["reason"] == (
        "a small operation on the GPU fails: RuntimeError: no kernel image"
    )


def test_a_real_torch_for_the_cpu_imports_and_leaves_the_gpu_unused(doctor, site, gpus):
    gpus(H200)
    write(site, {"torch.pth": str(extra("torch"))})
    rows = doctor("--run", "--require", "torch", status=1)
    assert "holds nothing for the GPU: torch 2.13.0+cpu is built for CPU" in rows["torch"]["reason"]
    assert {row["verdict"] for name, row in rows.items() if name != "torch"} == {"runs"}


def test_one_cause_is_shown_once(cli, environment, package):
    package("base", "raise OSError('libcudnn.so.9 is missing')")
    package("first", "import base")
    package("second", "import base")
    out = cli("doctor", "--run", "--python", environment, status=1).out
    assert (out.count("libcudnn.so.9"), "base, first, second: importing" in out) == (1, True)


def test_the_last_line_says_what_was_not_checked(cli, environment):
    options = ("--strict", "--python", environment, "--gpu", "h100", "--cpu", "haswell")
    assert cli("doctor", *options).out.endswith("Not checked: the driver.\n")
    assert "Not checked: GPU code" in cli("doctor", "--python", environment, "--cpu", "zen4").out
