import importlib.util
import json
import os
import sys
from dataclasses import dataclass

import hypothesis
import pytest
from adaptive_package import adaptive_wheel, installed, moody_driver  # noqa: F401 (fixtures)
from gpu_probes import probe_nvidia
from support import (
    DATA,
    ROOT,
    SITE,
    build,
    copy_source,
    example,
    extra,
    hook,
    need,
    need_x86,
    run,
    venv,
    write,
)

import hwconfig
from hwconfig.cli import main

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

_STEERING = (
    *(
        "HWCONFIG_",
        "TORCH_CUDA_ARCH_LIST",
        "CUDAARCHS",
        "PYTORCH_ROCM_ARCH",
        "CUDA_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "HSA_OVERRIDE_GFX_VERSION",
    ),
    *("NVIDIA_VISIBLE_DEVICES", "CFLAGS", "CXXFLAGS", "MAX_JOBS", "PYTHONPATH", "VIRTUAL_ENV"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that has pip or uv install hwconfig into a build environment is slow."""
    for item in items:
        if "own_wheel" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def libcuda(tmp_path_factory):
    need("gcc")
    folder = tmp_path_factory.mktemp("libcuda")
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        DATA / "libcuda.c",
        "-o",
        folder / "libcuda.so.1",
    )
    return folder


@pytest.fixture(scope="session", autouse=True)
def real_machine(request):
    """Hides this machine's GPU and settings from the tests. Gives the variables as they were."""
    original = dict(os.environ)
    has_gpu = probe_nvidia(original)[0].present
    with pytest.MonkeyPatch.context() as patch:
        for name in original:
            if name.startswith(_STEERING):
                patch.delenv(name)
        if has_gpu is not False:
            patch.setenv("LD_LIBRARY_PATH", str(request.getfixturevalue("libcuda")), prepend=":")
        yield original if has_gpu else None


@pytest.fixture(scope="module")
def real_gpu(real_machine):
    """Gives a module's tests the machine's own GPU back."""
    if real_machine is None:
        pytest.skip("there is no NVIDIA GPU")
    if not all(map(importlib.util.find_spec, ["torch", "triton"])):
        pytest.skip("this interpreter lacks torch or Triton")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", real_machine.get("LD_LIBRARY_PATH", ""))
        yield


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HWCONFIG_CACHE_DIR", str(tmp_path / ".hwconfig-cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWD", str(tmp_path))


@pytest.fixture
def gpus(libcuda, monkeypatch):
    """Plugs GPUs in, behind the stand-in driver."""

    def plug(*devices, version=13000, fail="0"):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(libcuda), prepend=":")
        monkeypatch.setenv("FAKE_CUDA_DEVICES", ";".join(devices))
        monkeypatch.setenv("FAKE_CUDA_VERSION", str(version))
        monkeypatch.setenv("FAKE_CUDA_FAIL", str(fail))

    return plug


@pytest.fixture
def facts():
    """The constants for a project, or for none."""
    return lambda project=None, **overrides: hwconfig.configure(project, **overrides).constants


@pytest.fixture
def error():
    """The message with which configuring fails."""

    def fail(project=None, **overrides):
        with pytest.raises(hwconfig.HwconfigError) as caught:
            hwconfig.configure(project, **overrides)
        return str(caught.value)

    return fail


@dataclass
class Output:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def call(*arguments, status=0):
        capsys.readouterr()
        code = main(list(map(str, arguments)))
        output = Output(*capsys.readouterr())
        assert status in (None, code), output
        return output

    return call


@pytest.fixture(scope="session")
def x86_gcc():
    need_x86()
    need("gcc")


@pytest.fixture
def environment(tmp_path):
    """An empty virtual environment."""
    return venv(tmp_path / "env")


@pytest.fixture
def site(environment):
    return environment / SITE


@pytest.fixture(scope="session")
def own_wheel(tmp_path_factory):
    """hwconfig's wheel, as `python -m build` makes it."""
    folder = tmp_path_factory.mktemp("own")
    source = copy_source(ROOT, folder / "source")
    links = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": extra("wheels")}
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", source, env=links)
    return next((folder / "dist").glob("*.whl"))


@pytest.fixture(scope="session")
def offline(own_wheel, tmp_path_factory):
    """Variables under which pip and uv find hwconfig and its dependencies, and nothing else."""
    links = [str(extra("wheels")), str(own_wheel.parent)]
    return {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": " ".join(links),
        "PIP_CACHE_DIR": str(tmp_path_factory.mktemp("pip")),
        "PIP_NO_COMPILE": "0",  # pip reads this as "compile = false"
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": ",".join(links),
        "UV_CACHE_DIR": str(tmp_path_factory.mktemp("uv")),
    }


@pytest.fixture
def pip(offline):
    def call(environment, *arguments, env=None, **options):
        command = [sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments]
        return run(*command, env={**offline, **(env or {})}, **options)

    return call


@pytest.fixture
def uv(offline):
    def call(*arguments, env=None, **options):
        import uv

        return run(uv.find_uv_bin(), *arguments, env={**offline, **(env or {})}, **options)

    return call


@pytest.fixture(scope="session")
def portable_fastops(tmp_path_factory):
    need("gcc")
    folder = example("fastops", tmp_path_factory.mktemp("portable") / "fastops")
    assert (
        "torch"
        not in hook(
            folder, "get_requires_for_build_wheel", env={"HWCONFIG_GPU": "none"}
        ).stdout.splitlines()[-1]
    )
    return build(folder, target="portable", gpu="none")


@pytest.fixture
def nvcc(monkeypatch):
    """A real CUDA 13.0, from NVIDIA's pip packages."""
    need("g++")
    monkeypatch.setenv("CUDA_HOME", str(home := extra("cuda") / "nvidia/cu13"))
    return home / "bin/nvcc"


@pytest.fixture
def setup_py(tmp_path):
    """Runs setup.py where hwconfig is installed, with the entry point that pyproject.toml declares."""
    lines = (ROOT / "pyproject.toml").read_text().splitlines()
    declared = lines[
        lines.index('[project.entry-points."setuptools.finalize_distribution_options"]') + 1
    ]
    entry_points = "[setuptools.finalize_distribution_options]\n" + declared.replace('"', "")
    files = {"METADATA": "Name: hwconfig\nVersion: 1", "entry_points.txt": entry_points}
    site = write(tmp_path / "installed/hwconfig-1.dist-info", files).parent

    def call(folder, *arguments, script="setup.py", **env):
        env = {"PYTHONPATH": os.pathsep.join(map(str, [site, ROOT])), **env}
        return run(sys.executable, script, *arguments, cwd=folder, env=env)

    return call
