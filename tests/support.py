"""What the tests share: small projects, real builds, and the parts that may be missing."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests/data"
SHARED = ROOT.parent / "shared"
EXTRAS = Path(os.environ.get("TEST_EXTRAS", ROOT / ".venv/extras"))
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
H200_PROFILE = ROOT / "examples/container/h200.json"

# For the stand-in driver.
H200 = "NVIDIA H200|9|0|132|232448|62914560"
A100 = "NVIDIA A100-SXM4-80GB|8|0|108|166912|41943040"
B300 = "NVIDIA B300|10|3|148|232448|132644864"
RTX5090 = "NVIDIA GeForce RTX 5090|12|0|170|101376|100663296"

BACKEND = "hwconfig.build_hooks.backend"

#: An extension module that reports how it was compiled. NAME is its name.
MODULE = """
#include <Python.h>
#include "hwconfig.h"
static PyObject *sum(PyObject *self, PyObject *arguments) {
    float a[64], total = 0;
    volatile float scale = 2;
    float s = scale;
    for (int i = 0; i < 64; i++) a[i] = i * s + s;
    for (int i = 0; i < 64; i++) total += a[i];
    return PyFloat_FromDouble(total);
}
static PyMethodDef methods[] = {{"sum", sum, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME", NULL, -1, methods};
PyMODINIT_FUNC PyInit_NAME(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "variant", HWCONFIG_VARIANT);
    PyModule_AddStringConstant(module, "macros", ""
#ifdef __AVX2__
        "avx2 "
#endif
#ifdef __AVX512F__
        "avx512f "
#endif
#ifdef OWN
        "own "
#endif
    );
    return module;
}
"""

#: Runs the example's matrix product, and sets `right`.
PRODUCT = """
    import array, random, fastops
    random.seed(0)
    m, n, k = 33, 5, 70
    a, b = (array.array("b", random.choices([-128, -1, 3, 127], k=rows * k)) for rows in (m, n))
    expected = [sum(a[i * k + p] * b[j * k + p] for p in range(k)) for i in range(m) for j in range(n)]
    right = fastops.matmul(a, b, m, n, k).tolist() == expected
"""


def missing(reason):
    """A user may lack a tool; CI may not."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must have it")
    pytest.skip(reason)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(f"{program} is not installed")


def need_x86():
    if platform.machine() != "x86_64":
        pytest.skip("this needs an x86-64 machine")


def extra(name):
    if not (EXTRAS / f"{name}.done").exists():
        missing(f"{name} is not set up: run tests/run --full")
    return EXTRAS / name


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip("the recorded machines are not beside this checkout")
    return SHARED / name


def run(*command, env=None, cwd=None, status=0, stdin=""):
    result = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
    )
    if status is not None:
        assert result.returncode == status, result.stdout[-4000:] + result.stderr[-6000:]
    return result


def evaluate(site, expression, setup="", env=None, prefix=(), python=sys.executable):
    """An expression's value in a fresh interpreter that has `site` but no hwconfig."""
    code = f"import json, sys\n{textwrap.dedent(setup)}\nprint('\\n' + json.dumps({expression}, default=sorted))"
    path = os.pathsep.join(map(str, site if isinstance(site, list) else [site]))
    result = run(*prefix, python, "-c", code, env={"PYTHONPATH": path, **(env or {})}, cwd="/")
    return json.loads(result.stdout.splitlines()[-1])


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return folder


def project(folder, options="", files=None, metadata="", extensions=None, requires=("hwconfig",)):
    """A project called demo. `extensions` maps a name within it to its sources, or to more keys."""
    modules, files = [], dict(files or {})
    for name, keys in (extensions or {}).items():
        keys = {"sources": keys} if isinstance(keys, list) else keys
        if f"{name}.c" in keys["sources"]:
            files.setdefault(f"{name}.c", MODULE.replace("NAME", name))
        rest = "".join(f", {key} = {json.dumps(value)}" for key, value in keys.items())
        modules.append(f'{{ name = "demo.{name}"{rest} }}')
    if not any(name.endswith("demo/__init__.py") for name in files):
        files["demo/__init__.py"] = ""
    tables = [
        f'[build-system]\nrequires = {json.dumps(list(requires))}\nbuild-backend = "{BACKEND}"',
        f'[project]\nname = "demo"\nversion = "1.0"\n{textwrap.dedent(metadata)}',
        f'[tool.setuptools]\npackages = ["demo"]\next-modules = [{", ".join(modules)}]'
        * bool(modules),
        f"[tool.hwconfig]\n{textwrap.dedent(options)}",
    ]
    return write(folder, {**files, "pyproject.toml": "\n\n".join(tables)})


def copy_source(source, folder):
    """A copy without what builds and tools leave behind."""
    ignored = (
        ".*",
        "*.egg-info",
        "__pycache__",
        "build",
        "_hw*.py",
        "_hwconfig.json",
        "*.so",
        "shared",
    )
    return shutil.copytree(source, folder, ignore=shutil.ignore_patterns(*ignored))


def example(name, folder):
    """A copy of an example that names hwconfig as any other project would."""
    copy_source(ROOT / "examples" / name, folder)
    text = (folder / "pyproject.toml").read_text()
    system = f'[build-system]\nrequires = ["hwconfig"]\nbuild-backend = "{BACKEND}"\n\n'
    (folder / "pyproject.toml").write_text(system + text[text.index("[project]") :])
    return folder


def hook(folder, name, *arguments, env=None, status=0, path=()):
    """Calls one of the backend's hooks in a process of its own, as a front end does."""
    code = f"import sys; sys.path.pop(0); import {BACKEND} as b; print(b.{name}(*{arguments!r}))"
    env = {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, *path])), **(env or {})}
    return run(sys.executable, "-c", code, env=env, cwd=folder, status=status)


class Built:
    """A wheel, and the folder that it is unpacked in."""

    def __init__(self, wheel, log=""):
        self.wheel, self.log, self.site = wheel, log, wheel.parent / "site"
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)
            self.names = archive.namelist()

    @property
    def constants(self):
        return constants_in(next(self.site.rglob("_hwconfig.py")).parent)

    @property
    def tag(self):
        return self.wheel.stem.split("-", 2)[2]


def variables(settings):
    """Lower-case keywords are settings; upper-case ones are variables as they stand."""
    return {(k if k.isupper() else f"HWCONFIG_{k.upper()}"): str(v) for k, v in settings.items()}


def build(folder, config=None, path=(), **settings):
    out = folder.parent / f"{folder.name}-dist{len(list(folder.parent.glob('*-dist*')))}"
    result = hook(folder, "build_wheel", str(out), config, env=variables(settings), path=path)
    return Built(next(out.glob("*.whl")), result.stdout + result.stderr)


def failed_build(folder, config=None, path=(), **settings):
    """The message of a build that stops, which must come with no traceback and no wheel."""
    out = folder.parent / "no-wheel"
    result = hook(
        folder, "build_wheel", str(out), config, env=variables(settings), status=2, path=path
    )
    assert "Traceback" not in result.stderr
    assert not list(out.rglob("*.whl"))
    return result.stderr[result.stderr.rindex("hwconfig: ") :]


def constants_in(folder):
    namespace = {}
    exec((folder / "_hwconfig.py").read_text(), namespace)
    return {name: value for name, value in namespace.items() if name.isupper()}


def commands_in(page):
    """A page's shell commands, as one script."""
    return "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S))


def venv(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


def fake_package(site, name, version="1.0", distribution=None, text=""):
    """An installed package, with the files that pip would leave."""
    info = f"{(distribution or name).replace('-', '_')}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {distribution or name}\nVersion: {version}\n"
    record = f"{name}/__init__.py,,\n{info}/METADATA,,\n{info}/RECORD,,\n"
    files = {f"{name}/__init__.py": text, f"{info}/METADATA": metadata, f"{info}/RECORD": record}
    return write(site, files)


def script(path, text):
    write(path.parent, {path.name: "#!/bin/sh\n" + textwrap.dedent(text)})
    path.chmod(0o755)
    return path


def fake_nvcc(home, release, archs):
    """A toolkit of another version, for the checks that come before the first compile."""
    write(home, {"lib64/libcudart_static.a": "", "include/cuda_runtime.h": ""})
    listed = " ".join(f"sm_{arch}" for arch in archs)
    script(
        home / "bin/nvcc",
        f"""
        case "$1" in
          --version) echo "Cuda compilation tools, release {release}, V{release}.0";;
          --list-gpu-code) printf '%s\\n' {listed};;
          *) exit 1;;
        esac
        """,
    )
    return home
