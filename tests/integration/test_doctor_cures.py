"""The cures that doctor prints are commands, and running them works."""

import os
import sysconfig
import zipfile

import pytest
from binaries import EXTENSION, cuda, library
from support import need, need_x86, run

from hwconfig.render.files import record_row

LOADS = f"import ctypes; ctypes.CDLL(__path__[0] + '/ops{EXTENSION}')"


@pytest.fixture
def index(tmp_path):
    """Call it to publish a wheel. Each file is text, or the path of a binary."""
    need_x86()
    need("gcc")
    folder = tmp_path / "index"
    folder.mkdir()

    def publish(name, version, files, requires=()):
        info = f"{name}-{version}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        files = {
            **{
                path: x.encode() if isinstance(x, str) else x.read_bytes()
                for path, x in files.items()
            },
            f"{info}/METADATA": "\n".join(
                lines + [f"Requires-Dist: {x}" for x in requires]
            ).encode(),
            f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any",
        }
        record = "".join(",".join(record_row(*item)) + "\n" for item in files.items())
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, data in {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,"}.items():
                wheel.writestr(path, data)

    return publish


@pytest.fixture(params=["pip", "uv"])
def shell(request, tmp_path, environment):
    """Runs a command where only that index is known. INSTALL is how this installer installs."""
    python, index = environment / "bin/python", tmp_path / "index"
    install = {"pip": f"pip --python {python} install", "uv": f"uv pip install --python {python}"}
    env = {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PIP_NO_INDEX": 1,
        "UV_OFFLINE": 1,
        "UV_CACHE_DIR": tmp_path / "uv",
        "UV_LINK_MODE": "copy",
        **dict.fromkeys(["PIP_FIND_LINKS", "UV_FIND_LINKS"], index),
    }
    return lambda text: run("sh", "-c", text.replace("INSTALL", install[request.param]), env=env)


@pytest.fixture
def failing_row(cli, environment, shell):
    """A package's row while it is broken. Its cure is then run, and must make doctor pass."""

    def call(name, *options):
        command = ("doctor", "--json", "--python", environment, *options)
        (row,) = (r for r in cli(*command, status=1).json["packages"] if r["name"] == name)
        shell(row["cure"])
        cli(*command, "--strict")
        run(environment / "bin/python", "-c", f"import {name.partition('-')[0]}")
        return row

    return call


@pytest.mark.parametrize(
    "damage", ["rm -r SITE/base SITE/base-*", "rm SITE/base/*.so*", "INSTALL base==2"]
)
def test_a_dependency_that_is_missing_damaged_or_too_new(
    tmp_path, index, shell, site, failing_row, damage
):
    for version in (1, 2):
        name = f"libbase.so.{version}"
        base = library(tmp_path / name, "int b;", f"-Wl,-soname,{name}")
        index("base", version, {f"base/{name}": base})
    flags = ("-Wl,--no-as-needed", tmp_path / "libbase.so.1", "-Wl,-rpath,$ORIGIN/../base")
    ops = library(tmp_path / "ops.so", "int a;", *flags)
    files = {"app/__init__.py": LOADS, f"app/ops{EXTENSION}": ops}
    index("app", 1, files, ["base==1", "absent; sys_platform == 'aix'", "more; extra == 'all'"])
    shell(f"INSTALL app && {damage.replace('SITE', str(site))}")
    assert failing_row("app", "--run")["cure"].endswith(" base==1")


def test_a_cpu_build_that_is_installed_over_a_gpu_build(tmp_path, index, shell, failing_row):
    core = f"engine/core{EXTENSION}"
    gpu = {
        core: library(tmp_path / "a.so", "char a[9999] = {1};"),
        "engine/libcuda_ep.so": library(tmp_path / "k.so", cuda("sm_90")),
    }
    index("engine_gpu", 1, gpu)
    index("engine", 1, {core: library(tmp_path / "b.so", "int b;")})
    shell("INSTALL engine-gpu && INSTALL engine")
    row = failing_row("engine-gpu", "--gpu", "h100", "--cpu", "haswell")
    assert row["reason"] == f"{core}: engine has overwritten this file of engine-gpu"


def test_a_gpu_plug_in_of_another_version_than_its_host_wants(tmp_path, index, shell, failing_row):
    kernels = {"host_cuda/lib.so": library(tmp_path / "k.so", cuda("sm_90"))}
    for version in (1, 2):
        index("host_cuda", version, kernels)
    requires = ["host-cuda==2; extra == 'gpu'\nProvides-Extra: gpu"]
    index("host", 2, {"host/__init__.py": ""}, requires)
    shell("INSTALL host host-cuda==1")
    row = failing_row("host-cuda", "--gpu", "h100", "--cpu", "haswell")
    assert row["reason"] == "host 2 works only with host-cuda==2"


@pytest.mark.parametrize("target", [("v100", "12.8"), ("h100", "12.4")])
def test_one_command_replaces_a_torch_for_cuda_13(tmp_path, index, shell, cli, environment, target):
    def publish(version, cuda_version, blas):
        runtime = f"libcudart.so.{cuda_version[:2]}"
        linked = library(tmp_path / runtime, "int a;", f"-Wl,-soname,{runtime}")
        code = library(tmp_path / "k.so", cuda("sm_70", "sm_90"), "-Wl,--no-as-needed", linked)
        index(blas, 1, {"nvidia/libblas.so": code, f"nvidia/{runtime}": linked})
        facts = f"__version__ = '{version}'\ncuda = '{cuda_version}'\n"
        files = {"torch/__init__.py": "", "torch/version.py": facts, "torch/lib/libops.so": code}
        index("torch", version, files, [blas])

    publish("2.13.0", "13.0", "nvidia_blas")
    shell("INSTALL torch")
    gpu, driver = target
    command = ("doctor", "--python", environment, "--gpu", gpu, "--cuda-driver", driver)
    (line,) = (each for each in cli(*command, status=1).out.splitlines() if "Cure" in each)
    label, _, cure = line.partition(": ")
    assert label == "Cure for torch, nvidia-blas"
    publish("2.14.0", "12.6", "nvidia_blas_cu12")
    shell(cure.removesuffix(" --index-url https://download.pytorch.org/whl/cu126"))
    cli(*command)
    assert "cu126" not in cli(*command[:3], "--gpu", "b200", status=1).out
