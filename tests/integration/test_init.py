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


@pytest.fixture(autouse=True)
def _not_under_uv(monkeypatch):
    monkeypatch.delenv("UV", raising=False)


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
        ("[build-system]\nbuild-backend = 'own'\nbackend-path = ['.']", "lies in its own tree"),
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


def setup_py(arguments, before=""):
    return f"{before}\nfrom setuptools import *\nsetup(version='1', {arguments})"


def chosen(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["tool"]["hwconfig"]["package"]


def test_init_names_a_checkout_by_its_path(tmp_path, cli):
    write(tmp_path, {"demo/__init__.py": "", "pyproject.toml": ""})
    cli("init")
    assert f'"hwconfig @ {ROOT.as_uri()}"' in (tmp_path / "pyproject.toml").read_text()


def test_init_ignores_loaders_but_no_source_of_the_authors(tmp_path, cli):
    modules = "[Extension('demo._fast', ['a.c']), Extension('demo.twin', ['b.c'])]"
    files = {
        "setup.py": setup_py(f"name='demo', packages=['demo'], ext_modules={modules}"),
        "pyproject.toml": "[tool.hwconfig]\nadaptive = true",
        "demo/__init__.py": "",
        "demo/twin.py": "mine",
        "demo/_hwconfig.pyi": "mine",
        "demo/_hwruntime.py": "mine",
    }
    write(tmp_path, files)
    notes = cli("init", "--from", URL).err
    assert "_hwconfig.pyi is your own" in notes
    assert "_hwruntime.py has a generated name" in notes
    assert not (tmp_path / "demo/_hwruntime.pyi").exists()
    ignored = (tmp_path / ".gitignore").read_text().splitlines()
    assert {"/demo/_fast.py", "/demo/twin.*.so", "/demo/_hwadaptive/"} <= set(ignored)
    assert "/demo/twin.py" not in ignored
    assert (tmp_path / "demo/_hwconfig.pyi").read_text() == "mine"


def test_init_keeps_links_mixed_line_ends_and_other_encodings(tmp_path, cli):
    folder = write(tmp_path / "p", {"demo/__init__.py": ""})
    mixed = BEFORE.replace("\n", "\r\n", 2)
    (tmp_path / "real.toml").write_bytes(mixed.encode())
    (folder / "pyproject.toml").symlink_to("../real.toml")
    ignored = b"# caf\xe9\r\n*.log\n*.tmp\n"
    (folder / ".gitignore").write_bytes(ignored)
    cli("init", folder, "--from", URL)
    assert (folder / "pyproject.toml").is_symlink()
    assert (tmp_path / "real.toml").read_bytes().decode() == AFTER.replace("\n", "\r\n", 2)
    assert (folder / ".gitignore").read_bytes().startswith(ignored + b"\n# Generated")


NAMED = '[project]\nname = "kernels"\nversion = "1"\n'
COMPUTED = "packages=['de' + 'mo'], package_dir={'demo': 'py' + 'thon'}"
LAYOUTS = {
    "namespace": ({"pyproject.toml": NAMED, "src/acme/ops/__init__.py": ""}, "acme.ops"),
    "old namespace": (
        {
            "pyproject.toml": NAMED,
            "acme/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)",
            "acme/ops/__init__.py": "",
        },
        "acme.ops",
    ),
    "find": (
        {
            "pyproject.toml": NAMED + '[tool.setuptools.packages.find]\nexclude = ["other*"]',
            "other/__init__.py": "",
            "tests/__init__.py": "",
            "demo/__init__.py": "",
        },
        "demo",
    ),
    "computed folder": (
        {
            "pyproject.toml": "[tool.hwconfig]\ngpu = false",
            "setup.py": setup_py(COMPUTED),
            "python/__init__.py": "",
        },
        "demo",
    ),
    "setup.py cannot run": (
        {
            "setup.py": setup_py("package_dir={'demo': 'python'}", before="import not_here"),
            "python/__init__.py": "",
        },
        "demo",
    ),
    "setup.cfg": (
        {
            "setup.cfg": "[options]\npackages = demo\npackage_dir =\n  demo = python",
            "python/__init__.py": "",
        },
        "demo",
    ),
}


@pytest.mark.parametrize(("files", "package"), LAYOUTS.values(), ids=LAYOUTS)
def test_init_names_the_package_that_setuptools_ships(tmp_path, cli, files, package):
    write(tmp_path, files)
    cli("init", "--from", URL)
    assert chosen(tmp_path) == package
    assert (tmp_path / list(files)[-1]).with_name("_hwconfig.pyi").exists()
    assert vars(cli("init")) == {"out": "The project is already set up.\n", "err": ""}


def test_init_asks_where_only_a_setup_py_that_cannot_run_knows(tmp_path, cli):
    files = {"setup.py": setup_py(COMPUTED, before="import not_here"), "python/__init__.py": ""}
    before = snapshot(write(tmp_path, files))
    message = cli("init", "--from", URL, status=2).err
    assert "No module named 'not_here').\n  Name it with --package." in message
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("pin", "needs"),
    [
        ("setuptools<77", "setuptools>=77.0.3"),
        ("Setuptools ~= 69.0", "setuptools>=77.0.3"),
        ("packaging==23.*", "packaging>=24.2"),
        ("setuptools>=61,<80", None),
        ("setuptools>78,<79", None),
        ("setuptools==77.*", None),
        ("setuptools<77; python_version < '3.8'", None),
    ],
)
def test_init_says_which_pin_to_lift(tmp_path, cli, pin, needs):
    project(tmp_path, requires=[pin])
    message = cli("init", "--from", URL, status=2 if needs else 0).err
    assert (f"has {pin!r}, and hwconfig needs {needs}.\n  Loosen" in message) == bool(needs)


def test_init_brings_every_stub_of_its_own_up_to_date(tmp_path, cli):
    options = 'dispatch.op = [{ use = "a:b" }]\ntriton.math = ["tanh"]\n'
    project(tmp_path, options)
    cli("init")
    project(tmp_path, options + 'constants.ADDED_LATER = "torch"')
    assert cli("init").err == ""
    assert "ADDED_LATER" in (tmp_path / "demo/_hwconfig.pyi").read_text()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("setuptools", f"hwconfig[audit] @ {URL}"),
        ("hwconfig @ file:///h", "hwconfig[audit] @ file:///h"),
        ("hwconfig[torch] @ file:///h", "hwconfig[audit,torch] @ file:///h"),
        ("hwconfig[audit] @ file:///h", "hwconfig[audit] @ file:///h"),
    ],
)
def test_a_project_that_compiles_requires_the_decoder(tmp_path, cli, before, after):
    project(tmp_path, extensions={"_v": ["_v.c"]}, requires=[before])
    cli("init", "--from", URL)
    document = tomllib.loads((tmp_path / "pyproject.toml").read_text())
    assert document["build-system"]["requires"][0] == after


def test_init_says_that_it_keeps_the_url_that_a_project_has(tmp_path, cli):
    project(tmp_path, requires=["hwconfig @ file:///h"])
    assert "--from is not used" in cli("init", "--from", URL).err
    assert cli("init", "--from", "file:///h").err == ""
