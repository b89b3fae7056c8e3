"""init, matrix, testing, and the terminal."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
from support import H200_PROFILE, ROOT, build, example, need, project, run, write

import hwconfig
from hwconfig.cli.parser import build_parser
from hwconfig.data import tomllib

URL = "git+https://example.invalid/hwconfig.git"
BEFORE = """\
# Our project.
[project]  # first on purpose
name = "demo"
version = "1"

[build-system]
requires = [  # pinned
    "setuptools>=70",  # for this
]
build-backend = 'setuptools.build_meta'  # for now
"""
AFTER = f"""\
# Our project.
[project]  # first on purpose
name = "demo"
version = "1"

[build-system]
requires = [  # pinned
    "hwconfig @ {URL}",
    "setuptools>=70",  # for this
]
build-backend = "hwconfig.build_hooks.backend"  # for now

[tool.hwconfig]
package = "demo"
"""


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_init_keeps_comments_and_order_and_changes_nothing_the_second_time(tmp_path, cli, newline):
    folder = write(
        tmp_path / "p", {"src/demo/__init__.py": "", "tests/__init__.py": "", ".gitignore": "*.log"}
    )
    (folder / "pyproject.toml").write_text(BEFORE, newline=newline)
    cli("init", folder, "--from", URL)
    assert (folder / "pyproject.toml").read_bytes().decode() == AFTER.replace("\n", newline)
    assert {"*.log", "/src/demo/_hwconfig.py"} <= set(
        (folder / ".gitignore").read_text().splitlines()
    )
    before = snapshot(folder)
    assert cli("init", folder).out == "The project is already set up.\n"
    assert snapshot(folder) == before
    assert {"demo/_hwconfig.py", "demo/_hwconfig.pyi"} <= set(build(folder).names)


@pytest.mark.parametrize(
    "text",
    [
        None,
        "[tool.ruff]",
        "[build-system]\nrequires=['wheel']",
        "[build-system]\nrequires = []\n[tool.hwconfig.constants]\nX = 'torch'",
    ],
)
def test_init_on_other_layouts(tmp_path, cli, text):
    write(
        tmp_path,
        {"setup.py": "", "demo/__init__.py": "", **({"pyproject.toml": text} if text else {})},
    )
    cli("init", "--from", URL)
    system = tomllib.loads((tmp_path / "pyproject.toml").read_text())["build-system"]
    assert (system["requires"][0], system["build-backend"]) == (
        f"hwconfig @ {URL}",
        "hwconfig.build_hooks.backend",
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[build-system]\nbuild-backend = 'hatchling.build'", "wraps only setuptools"),
        ("build-system = { requires = [] }", "cannot edit pyproject.toml safely"),
    ],
)
def test_init_refuses_what_it_cannot_do_and_writes_nothing(tmp_path, cli, text, words):
    before = snapshot(write(tmp_path, {"demo/__init__.py": "", "pyproject.toml": text}))
    assert words in cli("init", "--from", URL, status=2).err
    assert snapshot(tmp_path) == before


def test_init_finds_a_package_whose_folder_only_setup_py_names(tmp_path, cli):
    write(
        tmp_path,
        {
            "setup.py": "",
            "bindings/py/demo/__init__.py": "",
            "bindings/py/demo/util/__init__.py": "",
        },
    )
    cli("init", "--from", URL)
    assert (tmp_path / "bindings/py/demo/_hwconfig.pyi").exists()


def test_mypy_works_in_a_fresh_clone(tmp_path, cli):
    use = "from . import _hwconfig as c, _hwdispatch, _hwmath, _hwruntime\nreveal_type((c.SM_ARCH, c.X, c.HAS_TORCH, _hwruntime.check()))\n_hwdispatch.op(_hwmath.tanh)"
    project(
        tmp_path,
        'constants.X = "torch"\ndispatch.op = [{ use = "a:b" }]\ntriton.math = ["tanh"]',
        {"demo/use.py": use},
    )
    cli("init")
    output = run(sys.executable, "-m", "mypy", "--strict", "demo").stdout
    assert "tuple[int | None, bool | None, bool | None, list[str]]" in output.replace(
        "builtins.", ""
    )


def test_our_own_stubs_are_current():
    from hwconfig import pyproject, render

    for name, text in render.stubs(pyproject.read_spec(ROOT)).items():
        assert (ROOT / "hwconfig" / name).read_text() == text


def test_matrix(tmp_path, cli):
    folder = example("fastops", tmp_path / "p")
    arguments = [
        "--gpu",
        "v100",
        "--gpu",
        "h100",
        "--gpu",
        "none",
        "--cpu",
        "haswell",
        "--packages",
        "torch,triton,-flashinfer",
    ]
    assert cli("matrix", folder, *arguments).out.splitlines() == [
        "               haswell v100           haswell h100  haswell none",
        "builds         True                   True          True",
        "CPU_VARIANT    avx2                   avx2          avx2",
        "GPU_ARCHS      sm_70                  sm_90         -",
        "TRITON_USABLE  None                   None          False",
        "fastops._cpu   avx2                   avx2          avx2",
        "fastops._cuda  -                      sm_90a        -",
        "rmsnorm        triton_ops? reference  _cuda         reference",
        "",
        "Candidates that no target reaches",
        "  rmsnorm  flashinfer.norm:rmsnorm",
    ]
    found = cli("matrix", folder, "--target", "portable", "--target", H200_PROFILE, "--json").json[
        "targets"
    ]
    assert [bool(each["stops"]) for each in found.values()] == [True, False]


CONSUMER_TESTS = """
    import pytest, demo
    from demo import _hwconfig, _v
    from hwconfig.testing import frozen_for as block

    @pytest.mark.parametrize(("gpu", "stages", "op"), [("h100", 4, "cos"), ("a100", 2, "sin")])
    def test_each(frozen_for, gpu, stages, op):
        constants = frozen_for("demo", gpu=gpu)
        import demo._v
        from demo import _hwdispatch
        assert (demo.STAGES, _hwdispatch.op.__name__) == (stages, op)
        assert _hwconfig is constants and _hwconfig.HAS_GPU and demo._v is _v

    def test_restored():
        with pytest.raises(KeyError), block("demo", gpu="h100"):
            raise KeyError
        import demo as again
        assert again is demo and _hwconfig.HAS_GPU is False and demo.STAGES == 2
"""


def test_a_consumers_tests_run_as_if_frozen_for_another_target(tmp_path):
    need("gcc")
    options = 'constants.TMA = "gpu.tma"\ndispatch.op = [{ use = "math:cos", when = "TMA" }, { use = "math:sin" }]'
    files = {"demo/__init__.py": "from ._hwconfig import TMA\nSTAGES = 4 if TMA else 2"}
    site = build(project(tmp_path / "p", options, files, extensions={"_v": ["_v.c"]})).site
    tests = write(tmp_path / "t", {"test_it.py": CONSUMER_TESTS})
    env = {"PYTHONPATH": f"{site}:{ROOT}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    assert (
        "3 passed"
        in run(
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "hwconfig.pytest_plugin",
            tests,
            env=env,
            cwd=tests,
        ).stdout
    )


def test_frozen_for_needs_no_build(tmp_path, monkeypatch):
    from hwconfig.testing import frozen_for

    monkeypatch.syspath_prepend(project(tmp_path, 'constants.X = "cpu.sve"'))
    with frozen_for("demo", cpu="neoverse_v2") as constants:
        assert constants.X is True
    assert not list(tmp_path.rglob("_hw*"))


def test_flags(cli):
    assert (
        cli("flags", "nvcc", "--gpu", "8.0,9.0a").out
        == "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a\n"
    )
    assert cli("flags", "hipcc", "--gpu", "mi300x").out == "--offload-arch=gfx942\n"
    assert (
        cli("flags", "cc", "--cpu", "aarch64", "--variant", "dotprod").out
        == "-march=armv8.2-a+crc+lse+fp16+dotprod -DHWCONFIG_VARIANT_DOTPROD\n"
    )
    found = cli("flags", "--json", "--gpu", "8.0 9.0+PTX", "--cpu", "avx2").json
    assert (found["cmake_cuda_architectures"], found["torch_cuda_arch_list"]) == (
        "80-real;90-real;90-virtual",
        "8.0;9.0+PTX",
    )
    assert (
        found["variants"]["avx2"][:-1]
        == found["cc"]
        == list(hwconfig.configure(cpu="avx2").cflags())
    )
    assert "there are no flags for nvcc" in cli("flags", "nvcc", status=2).err


def test_explain_a_constant(tmp_path, cli):
    cli(
        "render",
        project(tmp_path / "p", 'constants.X = "gpu.sm>=9.0"'),
        "--out",
        "out",
        "--gpu",
        "8.0 9.0",
    )
    assert cli("explain", "x", "out").out.splitlines() == [
        "X = False",
        "  rule      gpu.sm>=9.0",
        "  because   gpu.sm>=9.0 is false: the GPU is sm_80",
        "  on sm_80  False: gpu.sm>=9.0 is false: the GPU is sm_80",
        "  on sm_90  True: gpu.sm>=9.0 is true: the GPU is sm_90",
    ]
    for name, value in cli("show", "out", "--json").json.items():
        assert cli("explain", name, "out", "--json").json["value"] == value
    assert "Did you mean SM_ARCH?" in cli("explain", "SMARCH", "out", status=2).err


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "out"],
        ["explain", "HAS_GPU", "out"],
        ["check", "out"],
        ["matrix", "p", "--gpu", "none"],
    ],
    ids=lambda a: a[0],
)
def test_colour_is_only_for_a_terminal_that_wants_it(tmp_path, cli, arguments):
    cli("render", project(tmp_path / "p"), "--out", "out")

    def on_terminal(**env):
        reader, writer = pty.openpty()
        env = {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "xterm", "NO_COLOR": "", **env}
        with subprocess.Popen(
            [sys.executable, "-m", "hwconfig", *arguments], stdout=writer, env=env
        ):
            return os.read(reader, 65536)

    assert b"\x1b[" in on_terminal()
    assert b"\x1b[" not in on_terminal(NO_COLOR="1")
    assert "\x1b[" not in cli(*arguments).out


def test_every_help_has_an_example_that_parses():
    parser = build_parser()
    commands = parser._subparsers._group_actions[0].choices
    for name, command in commands.items():
        words = command.format_help().rpartition("example:\n")[2].split()
        assert parser.parse_args(words[1:]).command == name


NASTY = "a\"b'c\nd $(touch ran) `touch ran` ${X} @Y@ ;\\ */ ??/ {{ 7*7 }} \u00e9\x1b[0m"


def test_a_name_or_a_version_stays_text_in_every_language(tmp_path, cli):
    need("gcc", "cmake")
    profile = json.loads(H200_PROFILE.read_text())
    profile["gpu"]["devices"][0]["name"] = profile["cpu"]["name"] = NASTY
    profile["packages"] = {"by_name": {"torch": {"present": True, "version": NASTY}}}
    write(tmp_path, {"p.json": json.dumps(profile)})
    cli("render", "--out", ".", "--target", "p.json")
    printed = 'import _hwconfig as c, _hwruntime; print(c.GPUS[0]["name"], end="")'
    assert run(sys.executable, "-X", "utf8", "-c", printed).stdout == NASTY
    source = '#include <stdio.h>\n#include "hwconfig.h"\nint main() { fputs(HWCONFIG_TORCH_VERSION, stdout); }'
    run("gcc", "-std=c99", "-I.", "-xc", "-", stdin=source)
    assert run("./a.out").stdout == NASTY
    assert run("sh", "-c", '. ./hwconfig.env; printf %s "$HWCONFIG_CPU_NAME"').stdout == NASTY
    write(
        tmp_path,
        {
            "s.cmake": 'include(./hwconfig.cmake)\nlist(GET HWCONFIG_CPU_NAME 0 name)\nfile(WRITE out "${name}")'
        },
    )
    run("cmake", "-P", "s.cmake")
    assert (tmp_path / "out").read_text() == NASTY
    assert not (tmp_path / "ran").exists()
    assert not re.search("\x1b", cli("show", ".").out)
