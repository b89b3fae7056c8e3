"""Libraries that ask for an executable stack, held against a real glibc 2.41."""

import os
import shutil
import struct
import sys
from pathlib import Path

import pytest
from binaries import EXTENSION, install, library
from support import SITE, build, extra, need, need_x86, project, run, venv

from hwconfig.audit.modules import read_module_needs
from hwconfig.probe.packages.interpreter import inspect
from hwconfig.runtime.fit.libraries import link_problems, links_of_file
from hwconfig.target.module_needs import NO_GPU
from hwconfig.verdicts.judge import module_runs

PATCHELF = Path(sys.executable).with_name("patchelf")
EXECSTACK = "-Wl,-z,execstack"
REASON = "asks for an executable stack, which glibc 2.41 and later refuse"
REMEDY = (
    "Use a build that was linked with -Wl,-z,noexecstack, run `patchelf --clear-execstack` on the"
    " file, or set GLIBC_TUNABLES=glibc.rtld.execstack=2."
)


@pytest.fixture(scope="module", autouse=True)
def _needs():
    need_x86()
    need("gcc", str(PATCHELF))


def without_stack_header(path):
    """Turns PT_GNU_STACK into PT_NULL, as if an old linker had made the file."""
    header = struct.pack("<II", 0x6474E551, 6)
    assert path.read_bytes().count(header) == 1
    path.write_bytes(path.read_bytes().replace(header, bytes(8)))
    return path


@pytest.fixture
def recent(tmp_path):
    """An environment whose Python runs on glibc 2.41."""
    folder = extra("glibc-2.41") / "usr/lib/x86_64-linux-gnu"
    python = venv(tmp_path / "recent") / "bin/python"
    real = python.resolve()
    python.unlink()
    shutil.copy(real, python)
    own = run(PATCHELF, "--print-rpath", real).stdout.strip().replace("$ORIGIN", str(real.parent))
    run(PATCHELF, "--set-interpreter", folder / "ld-linux-x86-64.so.2", python)
    run(PATCHELF, "--force-rpath", "--set-rpath", f"{folder}:{own}".rstrip(":"), python)
    return tmp_path / "recent"


def test_the_verdict_is_the_dynamic_linkers(tmp_path, recent):
    asking = library(tmp_path / "asking.so", "int a;", EXECSTACK)
    cleared = shutil.copy(asking, tmp_path / "cleared.so")
    run(PATCHELF, "--clear-execstack", cleared)
    paths = [
        asking,
        library(tmp_path / "user.so", "int b;", "-Wl,--no-as-needed", asking),
        without_stack_header(library(tmp_path / "silent.so")),
        library(tmp_path / "plain.so"),
        cleared,
    ]
    python = recent / "bin/python"
    lenient = shutil.copy(python, recent / "bin/lenient")
    run(PATCHELF, "--set-execstack", lenient)
    refused = []
    for interpreter, variables in [
        (python, {}),
        (python, {"GLIBC_TUNABLES": "glibc.malloc.check=0:glibc.rtld.execstack=2"}),
        (python, {"LD_PRELOAD": str(asking)}),
        (lenient, {}),
        (sys.executable, {}),
    ]:
        for path in paths:
            code = f"import ctypes; ctypes.CDLL({str(path)!r})"
            loaded = run(interpreter, "-S", "-c", code, env=variables, status=None)
            assert loaded.returncode == 0 or "executable stack" in loaded.stderr
            problems = link_problems(path, variables, python=str(interpreter))
            assert bool(problems) == bool(loaded.returncode), (interpreter, variables, path)
            if problems and interpreter == python:
                refused.append(path)
    assert refused == paths[:3]


def test_no_stack_header_means_no_executable_stack_on_aarch64(tmp_path):
    need("aarch64-linux-gnu-gcc")
    path = tmp_path / "arm.so"
    run("aarch64-linux-gnu-gcc", "-shared", "-xc", "-", "-o", path, stdin="int a;")
    assert not links_of_file(str(without_stack_header(path))).executable_stack


def test_doctor_and_the_rule_fail_what_glibc_refuses(cli, recent):
    site = recent / SITE
    flags = ["-Wl,--no-as-needed,-rpath,$ORIGIN", site / "linking/libasks.so"]
    linking = {
        "linking/libasks.so": ("int a;", EXECSTACK, "-Wl,-soname,libasks.so"),
        f"linking/_C{EXTENSION}": ("int b;", *flags),
    }
    install(site, "linking", linking)
    install(site, "asking", {f"asking/_C{EXTENSION}": ("int a;", EXECSTACK)})
    host = {f"host/_C{EXTENSION}": "char big[99999] = {1};", "host/plugin.so": ("", EXECSTACK)}
    install(site, "host", host)
    rows = cli("doctor", "--json", "--python", recent, "--gpu", "none", status=1).json["packages"]
    assert [(row["verdict"], row["reason"], row["cure"]) for row in rows] == [
        ("fails", f"asking/_C{EXTENSION}: it {REASON}", REMEDY),
        ("fails", f"linking/_C{EXTENSION}: linking/libasks.so {REASON}", REMEDY),
    ]
    names = ["asking", "linking", "host"]
    needs = read_module_needs(inspect(recent, names, os.environ, ""), names, os.environ)
    assert [module_runs(needs[name], NO_GPU, None, None)[0] for name in names] == [
        False,
        False,
        True,
    ]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("stack")
    keys = {"sources": ["_v.c"], "extra-link-args": [EXECSTACK]}
    folder = project(root / "p", extensions={"_v": keys, "_plain": ["_plain.c"]})
    with (folder / "pyproject.toml").open("a") as file:
        file.write('\n[tool.setuptools.package-data]\ndemo = ["*.so", "tool"]\n')
    without_stack_header(library(folder / "demo/libold.so"))
    run("gcc", "-xc", "-", EXECSTACK, "-o", folder / "demo/tool", stdin="int main(void) {}")
    return build(folder, cpu="baseline", gpu="none")


def test_the_build_warns_of_libraries_and_not_of_programs(built):
    assert "demo/tool" in built.names
    assert [line for line in built.log.splitlines() if REASON in line] == [
        f"warning: build_hwconfig: each of demo/_v.baseline{EXTENSION}, demo/libold.so {REASON};"
        " link with -Wl,-z,noexecstack, unless the code takes the address of a nested function"
    ]


def test_a_packages_own_check_fails_where_its_import_does(built, recent):
    for python in (recent / "bin/python", sys.executable):
        env = {"PYTHONPATH": built.site}
        imported = run(python, "-c", "import demo._v", env=env, status=None)
        checked = run(python, built.site / "demo/_hwruntime.py", status=imported.returncode)
        assert (REASON in checked.stdout + checked.stderr) == bool(imported.returncode)
        assert imported.returncode == 1 or python == sys.executable


def test_audit_gives_a_note_because_it_knows_no_glibc(cli, built):
    files = cli("audit", built.wheel, "--json", "--cpu", "haswell").json["files"]
    note = f"it {REASON}. {REMEDY}"
    assert {each["file"]: (each["verdict"], each["notes"]) for each in files if each["notes"]} == {
        f"demo/_v.baseline{EXTENSION}": ("runs", [note]),
        "demo/libold.so": ("runs", [note]),
    }


def test_doctor_gives_a_note_where_the_library_loads(cli, built, recent, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.rtld.execstack=2")
    install(recent / SITE, "asking", {f"asking/_C{EXTENSION}": ("int a;", EXECSTACK)})
    shutil.copytree(built.site, recent / SITE, dirs_exist_ok=True)
    rows = cli("doctor", "--json", "--python", recent, "--target", "portable").json["packages"]
    assert [row["name"] for row in rows] == ["asking", "demo"]
    for row in rows:
        assert (row["verdict"], row["cure"]) == ("runs", REMEDY)
        assert row["reason"].endswith(f".so: it {REASON}")
