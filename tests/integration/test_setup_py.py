"""`python setup.py ...`, with no front end."""

import ast
import shutil

import pytest
from support import MODULE, Built, build, evaluate, need, need_x86, project, write

VARIANTS = 'extensions."demo._v".variants = true\n'
SETUP = {"setup.py": "from setuptools import setup\nsetup()"}
HASWELL = ("qemu-x86_64", "-cpu", "Haswell")


@pytest.fixture(autouse=True)
def _tools():
    need_x86()
    need("gcc", "qemu-x86_64")


def test_setup_py_gives_what_the_backend_gives(tmp_path, setup_py):
    files = {"setup.py": "from setuptools import setup\nsetup()", "k.cu": "#error"}
    folder = project(tmp_path / "p", VARIANTS, files, extensions={"_v": ["_v.c"], "_k": ["k.cu"]})
    env = {"HWCONFIG_CPU": "avx2", "HWCONFIG_GPU": "none"}
    expected = build(folder, **env)
    setup_py(folder, "sdist", "bdist_wheel", **env)
    built = Built(next(folder.glob("dist/*.whl")))
    assert (built.tag, sorted(built.names)) == (expected.tag, sorted(expected.names))
    assert built.constants == expected.constants
    shutil.unpack_archive(folder / "dist/demo-1.0.tar.gz", tmp_path)
    assert (tmp_path / "demo-1.0/k.cu").exists()

    setup_py(folder, "build", **env)
    setup_py(folder, "build", **{**env, "HWCONFIG_CPU": "x86-64"})
    (binary,) = folder.glob("build/lib*/demo/*.so")
    assert binary.name.startswith("_v.baseline.")

    setup_py(folder, "build_ext", "--inplace", **env)
    expression = "[_v.__hwconfig_variant__, _hwconfig.CPU_VARIANT]"
    assert evaluate(folder, expression, "from demo import _v, _hwconfig", prefix=HASWELL) == [
        "avx2",
        "avx2",
    ]


def test_setup_py_of_another_project_is_left_alone(tmp_path, setup_py):
    setup = """
        import sys
        from setuptools import setup
        setup(name="other", version="1", py_modules=["other"])
        print(sorted(name for name in sys.modules if name.startswith("hwconfig")))
    """
    folder = write(tmp_path / "p", {"setup.py": setup, "other.py": "", "pyproject.toml": ""})
    imported = ast.literal_eval(setup_py(folder, "bdist_wheel").stdout.splitlines()[-1])
    assert imported == ["hwconfig", "hwconfig.build_hooks", "hwconfig.build_hooks.entry_point"]
    # This one uses hwconfig's commands, but another backend.
    write(folder, {"pyproject.toml": "[tool.hwconfig]\ngpu = false"})
    setup_py(folder, "bdist_wheel")
    assert [wheel.name for wheel in folder.glob("dist/*")] == ["other-1-py3-none-any.whl"]


@pytest.mark.parametrize("script_name", ["sys.argv[0]", "'setup.py'"])  # cythonize gives the second
def test_another_setup_script_in_the_project_is_left_alone(tmp_path, setup_py, script_name):
    other = f"""
        import sys
        from setuptools import Extension, setup
        setup(script_name={script_name}, ext_modules=[Extension("bench", ["bench.c"])])
    """
    declaring = "from setuptools import *\nsetup(packages=['demo'], ext_modules=[Extension('demo._v', ['_v.c'])])"
    files = {
        "setup.py": declaring,
        "setup_bench.py": other,
        "bench.c": "int bench;",
        "_v.c": MODULE.replace("NAME", "_v"),
    }
    folder = project(tmp_path / "p", VARIANTS, files)
    setup_py(folder, "build_ext", "--inplace", HWCONFIG_CPU="x86-64", HWCONFIG_GPU="none")
    before = {path: path.read_bytes() for path in folder.glob("demo/*.*")}
    assert folder / "demo/_v.py" in before

    setup_py(folder, "build_ext", "--inplace", script="setup_bench.py")
    assert list(folder.glob("bench.*.so"))
    assert {path: path.read_bytes() for path in folder.glob("demo/*.*")} == before


def test_a_bare_setup_call_stands_for_a_missing_setup_py(tmp_path, setup_py):
    folder = project(tmp_path / "p")
    setup_py(folder, "from setuptools import setup; setup()", "bdist_wheel", script="-c")
    assert "demo/_hwconfig.py" in Built(next(folder.glob("dist/*.whl"))).names


@pytest.mark.parametrize("option", ["--build-lib", "-b"])
def test_build_ext_leaves_its_binaries_in_the_folder_that_it_is_given(tmp_path, setup_py, option):
    folder = project(tmp_path / "p", VARIANTS, SETUP, extensions={"_v": ["_v.c"]})
    out = write(tmp_path / "out", {"not_ours.so": "text"})
    for cpu in ("x86-64", "avx2"):
        setup_py(folder, "build_ext", option, out, HWCONFIG_CPU=cpu, HWCONFIG_GPU="none")
    assert [path.name.split(".")[1] for path in out.glob("demo/_v.*.so")] == ["avx2"]
    assert evaluate(out, "_v.variant", "from demo import _v", prefix=HASWELL) == "avx2"
    assert "not_ours" not in (out / "demo/_hwconfig.json").read_text()
