"""Sdists that carry hwconfig, and source trees that have lost their generated files."""

import shutil
import sys
import tarfile
import zipfile

import pytest
from support import ROOT, SITE, constants_in, extra, hook, need, project, run

URL = "hwconfig[audit] @ file:///nowhere/hwconfig"
CURE = "a build generates it, and this source tree has none"


def snapshot(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in files if "egg-info" not in str(path)}


def members(sdist):
    with tarfile.open(sdist) as archive:
        files = [each for each in archive if each.isfile()]
        return {each.name: archive.extractfile(each).read() for each in files}


@pytest.fixture
def index_only(tmp_path):
    """Variables under which pip and uv find hwconfig's dependencies, but not hwconfig."""
    links = extra("wheels")
    return {
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": links,
        "PIP_NO_CACHE_DIR": 1,
        "UV_OFFLINE": 1,
        "UV_FIND_LINKS": links,
        "UV_CACHE_DIR": tmp_path / "uv",
    }


def test_a_bundled_sdist_builds_without_hwconfigs_url(tmp_path, environment, index_only):
    import uv

    # Everything that could draw the bundle into the wheel, and a child that needs hwconfig.
    files = {
        "MANIFEST.in": "global-include *.py *.j2",
        "setup.py": """
            import subprocess, sys, setuptools
            subprocess.run([sys.executable, "-m", "hwconfig", "--help"], check=True)
            setuptools.setup(packages=setuptools.find_namespace_packages(exclude=["build*"]))
        """,
    }
    folder = project(tmp_path / "p", "bundle = true", files, requires=[URL, "setuptools"])
    before = snapshot(folder)
    assert "warning: the sdist" not in hook(folder, "build_sdist", "../first").stderr
    assert snapshot(folder) == before

    shutil.unpack_archive(tmp_path / "first/demo-1.0.tar.gz", tmp_path)
    build = ("build", "--python", sys.executable, "-o", "second", "demo-1.0")
    run(uv.find_uv_bin(), *build, env=index_only)  # an sdist, and from that a wheel
    first, second = (members(tmp_path / each / "demo-1.0.tar.gz") for each in ("first", "second"))
    for contents in (first, second):
        del contents["demo-1.0/demo.egg-info/SOURCES.txt"]
    assert first == second
    assert not [name for name in first if name.endswith(("_hwconfig.py", ".pyc"))]
    with zipfile.ZipFile(next(tmp_path.glob("second/*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist()} == {"demo", "demo-1.0.dist-info"}

    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    run(*pip, "install", "second/demo-1.0.tar.gz", "-Chwconfig.gpu=h100", env=index_only)
    found = constants_in(environment / SITE / "demo")
    assert (found["SM_ARCH"], found["HAS_TORCH"]) == (90, False)


def test_an_sdist_that_needs_a_local_hwconfig_warns(tmp_path):
    folder = project(tmp_path / "p", files={"demo/_hwadaptive/__init__.py": ""}, requires=[URL])
    message = hook(folder, "build_sdist", "../out").stderr
    assert f"the sdist requires '{URL}'" in message
    assert "Set bundle = true" in message
    assert not [name for name in members(tmp_path / "out/demo-1.0.tar.gz") if "_hwadaptive" in name]


def test_after_git_clean_uv_names_the_cure_or_builds_again(tmp_path, uv, cli):
    need("git")
    files = {"demo/__init__.py": "from . import _hwconfig"}
    folder = project(tmp_path / "p", files=files)
    use = ("run", "--python", sys.executable, "python", "-c", "import demo")

    def build_and_clean():
        uv(*use, cwd=folder)
        run("git", "add", "pyproject.toml", "uv.lock", "demo/__init__.py", cwd=folder)
        run("git", "clean", "-xdf", cwd=folder)

    run("git", "init", cwd=folder)
    build_and_clean()
    message = uv(*use, cwd=folder, status=1).stderr
    assert CURE in message
    assert message.endswith("uv sync --reinstall-package demo\n")

    cli("init", folder)
    build_and_clean()
    uv(*use, cwd=folder)


def test_a_cleaned_extension_names_the_cure_too(tmp_path):
    need("gcc")
    files = {"demo/__init__.py": "from . import _fast", "a.c": "void PyInit__fast(void) {}"}
    folder = project(tmp_path / "p", files=files, extensions={"_fast": ["a.c"]})
    hook(folder, "build_editable", "../out")
    shutil.unpack_archive(next((tmp_path / "out").glob("*.whl")), tmp_path / "site", "zip")
    run("rm", *folder.glob("demo/_[fh]*"))
    code = f"import site; site.addsitedir({str(tmp_path / 'site')!r}); import demo"
    assert CURE in run(sys.executable, "-c", code, status=1).stderr


def test_pytest_in_a_fresh_clone_names_the_cure(tmp_path):
    conftest = """
        import importlib.util
        assert importlib.util.find_spec("demo._hwconfig") is None
        from demo._hwconfig import HAS_GPU
    """
    project(tmp_path, files={"conftest.py": conftest})
    command = (sys.executable, "-m", "pytest", "-p", "hwconfig.pytest_plugin")
    message = run(
        *command, env={"PYTHONPATH": ROOT, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}, status=4
    ).stderr
    assert CURE in message
    assert f"In {tmp_path}, run: pip install -e ." in message
