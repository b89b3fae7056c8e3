"""has. terms, probes, gpu.name and HWCONFIG_SET, in frozen and adaptive packages."""

import shutil
import sys

import pytest
from adaptive_package import entries
from support import (
    A100,
    H200,
    build,
    constants_in,
    evaluate,
    extra,
    failed_build,
    fake_package,
    project,
    write,
)

from hwconfig.probe import questions
from hwconfig.testing import frozen_for

OPTIONS = """
    constants.HAS_GATHER = "has.lib.language.gather"
    constants.VERSION = { probe = "demo._probes:version" }
    constants.USE_SDPA = "VERSION>=91000 and HAS_GATHER"
    constants.BLOCK = [{ value = 128, when = "USE_SDPA" }, { value = 64 }]
    dispatch.op = [{ use = "demo.ops:sdpa", when = "USE_SDPA" }, { use = "demo.ops:plain" }]
"""
FILES = {
    "demo/__init__.py": "from . import _hwconfig",
    "demo/ops.py": "def sdpa(): ...\ndef plain(): ...",
    "demo/_helper.py": "import os\ndef read(): return int(open(os.environ['VERSION_FILE']).read())",
    "demo/_probes.py": "from ._helper import read\ndef version(): return read()",
}
NAMES = ("HAS_GATHER", "VERSION", "USE_SDPA", "BLOCK")
IMPORT = """
    import warnings
    started = []
    sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        from demo import _hwconfig as hw, _hwdispatch
    assert "lib" not in sys.modules and "demo._probes" not in sys.modules
"""


def own(constants):
    return [constants[name] for name in NAMES]


@pytest.fixture
def version_file(tmp_path, monkeypatch, site):
    fake_package(site, "lib")
    write(site, {"lib/language.py": "def gather(): ..."})
    monkeypatch.setenv("VERSION_FILE", str(path := tmp_path / "version"))
    path.write_text("91200")
    return path


@pytest.fixture
def demo(tmp_path, version_file):
    return project(tmp_path / "p", OPTIONS, FILES)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("asks") / "p", f"    adaptive = true{OPTIONS}", FILES)
    return build(folder, target="portable")


@pytest.fixture
def imported(wheel, environment, site, version_file):
    shutil.copytree(wheel.site, site, dirs_exist_ok=True)

    def call(**env):
        seen = f"[[getattr(hw, n) for n in {NAMES}], _hwdispatch.op.__name__, bool(started), [str(w.message) for w in warned]]"
        return evaluate([], seen, IMPORT, env, python=environment / "bin/python")

    return call


def test_has_really_imports(tmp_path, site, environment, facts):
    fake_package(site, "lib", text="nothing = None\nclass Kernel:\n    launch = 1\n")
    files = {
        "lib/lazy/__init__.py": "def __getattr__(name):\n    if name == 'made': return 1\n    raise AttributeError(name)",
        "lib/stale.py": "import os\ndef __getattr__(name): return os.removed",
        "lib/needs.py": "import absent_dependency",
        "lib/crashes.py": "import os; os.abort()",
    }
    write(site, files)
    expected = {
        **dict.fromkeys(["lib", "lib.nothing", "lib.Kernel.launch", "lib.lazy.made"], True),
        **dict.fromkeys(["lib.other", "lib.Kernel.x.y", "lib.lazy.other", "absent.x"], False),
        **dict.fromkeys(["lib.needs", "lib.crashes.x", "lib.stale.x"], None),
        "os.path.join": True,
    }
    options = "\n".join(f'constants.C{n} = "has.{path}"' for n, path in enumerate(expected))
    found = facts(project(tmp_path / "p", options), python=environment)
    assert {path: found[f"C{n}"] for n, path in enumerate(expected)} == expected
    assert "No module named 'absent_dependency'" in found["WHY"]["C8"]
    assert "crashed" in found["WHY"]["C9"]


@pytest.mark.parametrize(("version", "expected"), [("3.3.1", False), ("3.6.0", True)])
def test_has_on_real_tritons(tmp_path, site, environment, facts, version, expected):
    write(site, {"triton.pth": str(extra(f"triton-{version}"))})
    options = 'constants.TMA = "has.triton.language.make_tensor_descriptor"\nconstants.GATHER = "has.triton.language.gather"'
    found = facts(project(tmp_path / "p", options), python=environment)
    assert (found["TMA"], found["GATHER"]) == (expected, True)


def test_has_is_unknown_for_a_copy_that_is_not_here(demo, environment, facts):
    assert facts(demo, python=environment, packages="lib==2.0")["HAS_GATHER"] is None
    assert facts(demo, python=environment, packages="-lib")["HAS_GATHER"] is False
    assert facts(demo, target="portable")["HAS_GATHER"] is None


def test_a_bad_probe_affects_only_its_own_constant(tmp_path, facts, environment, monkeypatch):
    monkeypatch.setattr(questions, "TIME_LIMIT", 3)
    bodies = {
        "PRINTS": ("print(\"{'a': 1}\" * 99999); os.write(2, b'\\xff' * 99999); return [1, {'a': 'é'}]", None),
        "NOTHING": ("return None", "returned None"),
        "RAISES": ("raise OSError('no cuDNN')", "OSError: no cuDNN"),
        "EXITS": ("raise SystemExit(0)", "SystemExit"),
        "CRASHES": ("os.abort()", "crashed"),
        "HANGS": ("time.sleep(99)", "did not answer within 3 s"),
        "OBJECT": ("return {1, 2}", "cannot be stored"),
        "NAN": ("return float('nan')", "cannot be stored"),
        "ITSELF": ("from demo import thing", "cannot import name 'thing'"),
        "CONSTANTS": ("import demo._hwconfig", "demo._hwconfig"),
    }  # fmt: skip
    module = "import os, time\n" + "".join(f"def {n}(): {b}\n" for n, (b, _) in bodies.items())
    options = "\n".join(f'constants.{n} = {{ probe = "demo._probes:{n}" }}' for n in bodies)
    options += '\nconstants.ABSENT = "NOTHING>=1"\nconstants.UNKNOWN = "RAISES>=1"'
    files = {"demo/__init__.py": "raise SystemExit", "demo/_probes.py": module}
    found = facts(project(tmp_path / "p", options, files), python=environment)
    assert found["PRINTS"] == (1, {"a": "é"})
    for name, (_, why) in list(bodies.items())[1:]:
        assert (name, found[name], why in found["WHY"][name]) == (name, None, True)
    assert (found["ABSENT"], found["UNKNOWN"]) == (False, None)
    assert "RAISES is None, since demo._probes:RAISES failed: OSError: no cuDNN" in found["NOTES"]


@pytest.mark.parametrize(
    ("value", "rule", "expected"),
    [
        ("'9.10.2'", "P>=9.9,<10", True),
        ("(12, 8)", "P==12.*", True),
        ("'fa3'", "P==fa3", True),
        ("'fa3'", "P>=3", None),
        ("0.5", "P<1e-1", False),
        ("7", "P==fa3", None),
        ("True", "P", True),
    ],
)
def test_a_probes_value_decides_how_it_compares(
    tmp_path, facts, environment, value, rule, expected
):
    options = f'constants.P = {{ probe = "demo._probes:p" }}\nconstants.R = "{rule}"'
    folder = project(tmp_path / "p", options, {"demo/_probes.py": f"def p(): return {value}"})
    assert facts(folder, python=environment)["R"] is expected


def test_a_probe_runs_only_on_the_target(demo, environment, facts):
    assert own(facts(demo, python=environment, gpu="none")) == [True, 91200, True, 128]
    found = facts(demo, python=environment, gpu="h100")
    assert own(found) == [True, None, None, 64]
    assert "HWCONFIG_GPU states the GPU" in found["WHY"]["VERSION"]


def test_a_probe_may_not_find_what_is_installed_after_the_build(tmp_path, environment, site, facts):
    options, files = 'constants.P = { probe = "demo._probes:p" }\nconstants.R = "P"', {"demo/_probes.py": "def p(): ..."}  # fmt: skip
    folder = project(tmp_path / "p", options, files, metadata='dependencies = ["cudnn"]')
    found = facts(folder, python=environment)
    assert (found["R"], "cudnn is still to come" in found["WHY"]["P"]) == (None, True)
    fake_package(site, "cudnn", "8.0")
    project(
        folder, options, {"demo/_probes.py": "def p(): return 8"}, 'dependencies = ["cudnn>=9"]'
    )
    assert "about to replace cudnn" in facts(folder, python=environment)["WHY"]["P"]


def test_an_install_runs_them_and_so_does_freeze_alone(
    demo, environment, site, pip, cli, version_file
):
    pip(environment, "install", demo)
    assert own(constants_in(site / "demo")) == [True, 91200, True, 128]
    version_file.write_text("80000")
    python = ("--python", environment)
    cli("check", "demo", "--strict", *python)
    explained = cli("explain", "VERSION", "demo", "--json", *python).json
    assert explained["because"] == "demo._probes:version returned 91200"
    cli("freeze", "demo", *python)
    assert own(constants_in(site / "demo")) == [True, 80000, False, 64]
    cli("freeze", "demo", "--set", "demo.USE_SDPA=on", *python)
    cli("freeze", "demo", *python)
    assert own(constants_in(site / "demo")) == [True, 80000, True, 128]
    cli("check", "demo", "--strict", *python)
    assert "HWCONFIG_SET sets it" in cli("explain", "op", "demo", *python).out
    cli("freeze", "demo", "--reset", *python)
    assert own(constants_in(site / "demo")) == [True, 80000, False, 64]


def test_they_reach_the_header_the_matrix_and_frozen_for(
    demo, environment, cli, tmp_path, monkeypatch
):
    cli("render", demo, "--out", "gen", "--python", environment)
    header = (tmp_path / "gen/hwconfig.h").read_text()
    assert "#define HWCONFIG_VERSION 91200\n" in header
    assert "#define HWCONFIG_HAS_GATHER 1\n" in header
    options = ("--gpu", "none", "--python", environment, "--json")
    assert own(cli("matrix", demo, *options).json["targets"]["none"]["constants"]) == [True, None, None, 64]  # fmt: skip
    monkeypatch.syspath_prepend(demo)
    with frozen_for("demo", gpu="h100", python=environment, set="demo.VERSION=91000") as hw:
        assert own(vars(hw)) == [True, 91000, True, 128]
    assert "demo" not in sys.modules


def test_an_adaptive_import_asks_once(imported, site, cli, environment):
    explain = ("explain", "VERSION", "demo", "--json", "--python", environment)
    assert cli(*explain).json["value"] is None
    assert imported() == [[True, 91200, True, 128], "sdpa", True, []]
    assert imported() == [[True, 91200, True, 128], "sdpa", False, []]
    assert cli(*explain).json["value"] == 91200
    write(site, {"demo/_helper.py": "def read(): return 1"})
    assert imported() == [[True, 1, False, 64], "plain", True, []]
    fake_package(site, "another")
    assert cli(*explain).json["value"] is None


def test_an_editable_library_is_watched(imported, site, tmp_path):
    shutil.move(site / "lib", tmp_path / "checkout/lib")
    files = {"lib/language.py": "from ._core import *", "lib/_core.py": ""}
    write(site, {"lib.pth": str(write(tmp_path / "checkout", files))})
    assert imported()[0][0] is False
    write(tmp_path / "checkout", {"lib/_core.py": "gather = 1"})
    assert imported()[0][0] is True


def test_a_new_library_on_the_search_path_has_the_probes_run_again(imported, tmp_path):
    folder = write(tmp_path / "libraries", {"libother.so": ""})
    assert [imported(LD_LIBRARY_PATH=folder)[2] for _ in range(2)] == [True, False]
    write(folder, {"libcudnn.so.9": ""})
    assert imported(LD_LIBRARY_PATH=folder)[2] is True


def test_a_failure_is_not_cached(imported, version_file):
    version_file.write_text("?")
    values, op, _, (warning,) = imported()
    assert (values, op, entries()) == ([True, None, None, 64], "plain", [])
    assert "VERSION is None, since demo._probes:version failed: ValueError" in warning
    version_file.write_text("91000")
    assert imported()[:2] == [[True, 91000, True, 128], "sdpa"]


def test_a_library_that_imports_the_package_back_does_not_start_it_over(imported, site):
    write(site, {"lib/__init__.py": "try:\n    import demo\nexcept ImportError:\n    pass"})
    assert imported() == [[True, 91200, True, 128], "sdpa", True, []]


def test_an_adaptive_import_reads_the_users_values(imported):
    assert imported(HWCONFIG_SET="other.X=1,demo.VERSION=9")[:2] == [[True, 9, False, 64], "plain"]
    values, op, _, (warning,) = imported(HWCONFIG_SET="demo.USE_SPDA=0,demo.BLOCK=32")
    assert (values, op) == ([True, 91200, True, 32], "sdpa")
    assert "USE_SPDA is not one of demo's own constants (Did you mean USE_SDPA)" in warning


def test_only_a_package_that_asks_carries_the_code(wheel, adaptive_wheel):
    child = "demo/_hwadaptive/probe/question_child.py"
    assert (child in wheel.names, child in adaptive_wheel.names) == (True, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("demo.USE_SDPA=false,demo.VERSION=91200", [None, 91200, False, 64]),
        ('"Demo.has_gather = Yes; demo.VERSION=[9, 12], other-lib.X=a,b"', [True, (9, 12), False, 64]),
        ('other.OPTIONS="a=1,b=2",demo.VERSION=off', [None, False, False, 64]),
        ("demo.VERSION='9.10' demo.BLOCK=16,", [None, "9.10", False, 16]),
    ],
)  # fmt: skip
def test_values_as_people_type_them(demo, facts, text, expected):
    assert own(facts(demo, target="portable", set=text)) == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("demo.SM_ARCH=90", "SM_ARCH is not one of demo's own constants"),
        ("USE_SDPA=false", "'USE_SDPA=false' is not of the form PACKAGE.NAME=VALUE"),
        ("demo.USE_SDPA=maybe", "USE_SDPA takes true or false, and not 'maybe'"),
        ("demo.BLOCK=big", "BLOCK takes a number, and not 'big'"),
    ],
)
def test_a_bad_entry_stops_a_build(demo, text, problem):
    message = failed_build(demo, set=text)
    assert problem in message
    assert "(from HWCONFIG_SET)" in message


@pytest.mark.parametrize(
    ("gpu", "pattern", "expected"),
    [
        ("h20", "*H20", True),
        ("h200", "*H20", False),
        ("h200", "nvidia h200", True),
        ("h200", "*GeForce*", False),
        ("h200", "H200", None),
        ("rtx4090", "NVIDIA GeForce RTX 40[0-9]0", True),
        ("a100-sxm4-80gb", "*A100-SXM4*", True),
        ("h100", "NVIDIA H100 80GB HBM3", None),
        ("9.0", "*H20", None),
        ("none", "*", False),
    ],
)
def test_the_name_of_a_stated_gpu(tmp_path, facts, gpu, pattern, expected):
    options = f"constants.IS = 'gpu.name==\"{pattern}\"'"
    assert facts(project(tmp_path / "p", options), gpu=gpu)["IS"] is expected


def test_check_holds_a_name_against_the_drivers(tmp_path, gpus, cli):
    gpus(H200)
    built = build(project(tmp_path / "p", "constants.IS = 'gpu.name==\"*h200\"'"))
    assert built.constants["IS"] is True
    cli("check", built.site / "demo")
    gpus(H200.replace("H200", "H20"), A100)
    assert "name is NVIDIA" in cli("check", built.site / "demo", status=1).out
    problems = evaluate(built.site, "check()", "from demo._hwruntime import check")
    assert any(each.startswith("IS was frozen as True") for each in problems)


@pytest.mark.parametrize(
    ("definition", "hint"),
    [
        ('"triton.language.gather"', "For an attribute, write has.triton.language.gather."),
        ('"gpu.xpu"', "Write gpu.intel."),
        ('"gpu.npu"', "Write gpu.ascend."),
        ('"gpu.hopper"', "Write gpu.sm==9.*."),
        ('"gpu.sm_90"', "Write gpu.sm==9.0."),
        ('"gpu.h100"', 'Write gpu.name=="*H100*".'),
        ('"gpu.name>=H100"', "a name is compared only with == and !="),
        ('"has.triton>=3"', "has.triton takes no comparison"),
        ('"has.demo.ops"', "asks about the project's own package"),
        ('{ probe = "demo._missing:f" }', "there is no file"),
        ('{ probe = "demo._probes:verison" }', "Did you mean version?"),
        ('{ probe = "torch.cuda:is_available" }', "is not in a module inside the package demo"),
        ('{ prob = "demo._probes:f" }', "Did you mean probe?"),
    ],
)
def test_a_mistake_names_the_right_form(tmp_path, error, definition, hint):
    assert hint in error(project(tmp_path / "p", f"constants.X = {definition}", FILES))
