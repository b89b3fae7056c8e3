"""The backend on pure projects: wheels, sdists and editable installs."""

import sysconfig
import tarfile

import pytest
from support import (
    BACKEND,
    H200,
    H200_PROFILE,
    ROOT,
    build,
    constants_in,
    evaluate,
    failed_build,
    hook,
    project,
    write,
)

PLATFORM = sysconfig.get_platform().replace("-", "_").replace(".", "_")
TEMPLATE = 'templates."tuning.py.j2" = "demo/_tuning.py"\n'
TUNING = {"tuning.py.j2": "STAGES = {{ 4 if 'tma' in GPU_FEATURES else 2 }}\n"}


def test_a_wheel_has_only_the_files_that_it_needs_and_its_targets_tag(tmp_path, gpus):
    gpus(H200)
    folder = project(tmp_path / "p")
    built = build(folder)
    assert sorted(name for name in built.names if name.startswith("demo/")) == [
        "demo/__init__.py",
        "demo/_hwcheck.py",
        "demo/_hwconfig.json",
        "demo/_hwconfig.py",
        "demo/_hwruntime.py",
    ]
    assert (built.tag, built.constants["SM_ARCH"]) == (f"py3-none-{PLATFORM}", 90)
    assert not list(folder.rglob("_hw*"))
    assert not (folder / "build").exists()
    assert str(tmp_path) not in (built.site / "demo/_hwconfig.json").read_text()
    assert build(folder, target="portable").tag == "py3-none-any"
    assert build(folder, cpu="neoverse_v2").tag == "py3-none-linux_aarch64"


def test_a_setup_py_keeps_its_own_commands_and_may_use_the_api(tmp_path):
    setup = """
        import os, hwconfig, neighbour
        from setuptools import setup
        from setuptools.command.build_py import build_py

        class Own(build_py):
            def run(self):
                super().run()
                listed = sorted(os.listdir(os.environ["HWCONFIG_DIR"]))
                with open(os.path.join(self.build_lib, "demo", "own.py"), "w") as file:
                    print("SEEN =", (hwconfig.configure().constants["SM_ARCH"], listed), file=file)

        setup(name="demo", version="1", package_dir={"": "src"}, packages=["demo"], cmdclass={"build_py": Own})
    """
    files = {
        "setup.py": setup,
        "neighbour.py": "",
        "src/demo/__init__.py": "",
        "pyproject.toml": "",
    }
    built = build(write(tmp_path / "p", files), {"hwconfig.gpu": "8.6"}, gpu="9.0")
    arch, listed = evaluate(built.site, "SEEN", "from demo.own import SEEN")
    assert arch == built.constants["SM_ARCH"] == 86
    assert {"hwconfig.h", "hwconfig.cmake", "hwconfig.env"} <= set(listed)


def test_a_relative_path_is_tried_where_the_user_typed_it_first(tmp_path):
    folder = write(project(tmp_path / "p"), {"node.json": "not this one"})
    write(tmp_path, {"node.json": H200_PROFILE.read_text()})
    assert build(folder, target="node.json").constants["SM_ARCH"] == 90


def test_bad_input_stops_with_one_message(tmp_path):
    folder = project(tmp_path / "p")
    assert "(from -C hwconfig.gpu)" in failed_build(folder, {"hwconfig.gpu": "h1000"})
    assert "Did you mean gpu?" in failed_build(folder, {"hwconfig.gpus": "h100"})
    write(folder, {"demo/_hwconfig.py": "MINE = 1"})
    assert "demo/_hwconfig.py is in the way" in failed_build(folder)
    (folder / "pyproject.toml").write_bytes(
        (folder / "pyproject.toml").read_text().encode("utf-16")
    )
    assert "Save it as UTF-8" in failed_build(folder)


def test_several_packages_need_a_choice(tmp_path):
    folder = project(tmp_path / "p", metadata='[tool.setuptools]\npackages = ["one", "two"]')
    write(folder, {"one/__init__.py": "", "two/__init__.py": ""})
    assert "several top-level packages (one, two)" in failed_build(folder)


def test_what_an_editable_install_leaves_reaches_no_sdist_and_no_wheel(tmp_path):
    options = TEMPLATE + 'dispatch.op = [{ use = "math:sqrt" }]'
    folder = project(tmp_path / "p", options, {**TUNING, "MANIFEST.in": "graft demo"})
    hook(folder, "build_editable", str(tmp_path / "out"), env={"HWCONFIG_GPU": "9.0"})
    assert constants_in(folder / "demo")["SM_ARCH"] == 90
    assert (folder / "demo/_tuning.py").read_text() == "STAGES = 4\n"

    hook(folder, "build_sdist", str(tmp_path / "out"), env={"HWCONFIG_GPU": "not read"})
    with tarfile.open(tmp_path / "out/demo-1.0.tar.gz") as sdist:
        names = [name for name in sdist.getnames() if "/demo/" in name or name.endswith(".j2")]
    assert names == ["demo-1.0/demo/__init__.py", "demo-1.0/tuning.py.j2"]

    built = build(project(folder), gpu="8.0")
    assert built.constants["SM_ARCH"] == 80
    assert not {"demo/_tuning.py", "demo/_hwdispatch.py"} & set(built.names)
    hook(folder, "build_editable", str(tmp_path / "out"))
    assert not (folder / "demo/_tuning.py").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("X = {{ NO_SUCH }}", "'NO_SUCH' is undefined"),
        ("X = {% if %}", "not valid at line 1"),
        ("X = {{ GPU_VENDOR }} gpu", "does not give valid Python"),
        ("X = {{ ''.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_bad_template_is_named(tmp_path, cli, text, words):
    folder = project(tmp_path / "p", TEMPLATE, {"tuning.py.j2": text})
    result = cli("render", folder, "--out", "out", "--gpu", "9.0", status=2)
    assert "the template tuning.py.j2" in result.err
    assert words in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", ["", "no_such_key = 1"])  # the second makes the hook fail
def test_the_backend_leaves_the_interpreter_as_it_found_it(tmp_path, options):
    setup = f"""
        import atexit, contextlib, gc, os
        os.chdir({str(project(tmp_path / "p", options))!r})
        gc.set_threshold(501, 7, 8)
        sys.setswitchinterval(0.002)
        states, handlers = [], []
        register = atexit.register
        atexit.register = lambda *call: handlers.append(sys._getframe(1).f_globals["__name__"]) or register(*call)

        def look():
            ours = [name for name in handlers if name.startswith("hwconfig")]
            states.append([gc.get_threshold(), gc.isenabled(), gc.get_freeze_count(), sys.getswitchinterval(), ours])

        look()
        import {BACKEND} as backend
        look()
        with contextlib.suppress(SystemExit):
            backend.build_wheel("../out")
        look()
    """
    before, imported, called = evaluate(ROOT, "states", setup)
    assert before == imported
    assert called == [*before[:-1], ["hwconfig.startup"]]  # a call may speed up the exit
    assert bool(list(tmp_path.glob("out/*.whl"))) == (not options)
