"""hwconfig doctor, on packages whose files no RECORD lists: eggs and conda's."""

import json
import shutil

import pytest
from binaries import EXTENSION, cuda, install, library
from support import SITE, write

pytestmark = pytest.mark.usefixtures("x86_gcc")


@pytest.fixture
def doctor(cli, environment):
    def call(*options, status=0):
        command = ("doctor", "--json", "--python", environment, "--cpu", "haswell", *options)
        return {row["name"]: row for row in cli(*command, status=status).json["packages"]}

    return call


@pytest.fixture
def boost(environment, site):
    """Installs py-boost, whose code is in the conda package libboost."""

    def record(name, build, files, depends=()):
        fields = {"name": name, "build": build, "channel": "conda-forge"}
        text = json.dumps({**fields, "files": files, "depends": depends})
        write(environment, {f"conda-meta/{name}-1.0-0.json": text})

    def call(build, source):
        install(site, "boost", {"boost/data.py": "import cupy"})
        depends = ["libboost >=1.0,<2", "libbooster", "libother"]
        record("py-boost", "0", [f"{SITE}/boost-1.0.dist-info/RECORD"], depends)
        library(environment / "lib/libboost.so", source)
        record("libboost", build, ["lib/libboost.so"])
        library(environment / "lib/libother.so", cuda("sm_52"))
        record("libother", "0", ["lib/libother.so"])

    return call


def test_an_egg_is_examined(doctor, site):
    egg = site / "fast-2.0-py3.11-linux-x86_64.egg"
    write(egg, {"EGG-INFO/PKG-INFO": "Name: fast\nVersion: 2.0\n", "quick/__init__.py": "1 / 0"})
    library(egg / f"quick/ops{EXTENSION}", cuda("sm_80"))
    write(site, {"easy-install.pth": f"./{egg.name}\n"})
    assert doctor("--gpu", "a100")["fast"]["version"] == "2.0"
    assert "none of that runs on sm_90" in doctor("--gpu", "h100", status=1)["fast"]["reason"]
    assert "ZeroDivisionError" in doctor("--gpu", "a100", "--run", status=1)["fast"]["reason"]


def test_a_conda_package_is_judged_by_its_own_library(doctor, boost, environment):
    boost("cuda129_0", cuda("sm_80"))
    write(environment, {"conda-meta/damaged-1.0-0.json": "{"})
    assert doctor("--gpu", "a100", "--require", "boost")["boost"]["verdict"] == "runs"
    assert doctor("--gpu", "h100", status=1)["boost"]["reason"].startswith("libboost.so: ")


def test_a_missing_library_package_fails_unless_pip_has_taken_over(
    doctor, boost, environment, site
):
    boost("cpu_0", "int a;")
    (environment / "conda-meta/libboost-1.0-0.json").unlink()
    (environment / "lib/libboost.so").unlink()
    assert doctor(status=1)["boost"]["cure"] == (
        f"conda install --prefix {environment} --channel conda-forge 'libboost >=1.0,<2'"
    )
    shutil.rmtree(site / "boost")
    install(site, "boost", {"boost/lib/libboost.so": "int a;"})
    doctor()


def test_a_cpu_build_is_named_as_one(doctor, boost, environment, site):
    boost("cpu_0", "int a;")
    install(site, "cupy")
    row = doctor("--gpu", "h100", "--cuda-driver", "12.4", "--require", "boost", status=1)["boost"]
    assert row["reason"] == "it is required, and is a build for the CPU"
    assert row["cure"] == (
        f"CONDA_OVERRIDE_CUDA=12.4 conda install --prefix {environment} --channel conda-forge"
        " 'libboost=*=*cuda*'"
    )
