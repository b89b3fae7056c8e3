"""hwconfig init."""

import sys

import pytest
from support import ROOT, build, project, run, write

from hwconfig.project.toml import tomllib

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
    from hwconfig import render
    from hwconfig.project import pyproject

    for name, text in render.stubs(pyproject.read_spec(ROOT)).items():
        assert (ROOT / "hwconfig" / name).read_text() == text
