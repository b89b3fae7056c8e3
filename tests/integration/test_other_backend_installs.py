"""Installing projects with other back ends, through real pip and uv."""

import os
import sys

import pytest
from backends import AS_AVX2, USE, wrapped
from support import evaluate, extra, need, need_x86, run

CMAKE, MESON, HATCH = "scikit_build_core.build", "mesonpy", "hatchling.build"
SETTINGS = {"HWCONFIG_CPU": "haswell", "HWCONFIG_GPU": "none", "CCACHE_DISABLE": "1"}


@pytest.fixture(params=["pip", "uv"])
def install(request, offline, pip, uv, environment):
    need_x86()
    need("gcc", "cmake", "git")
    links = [*offline["PIP_FIND_LINKS"].split(), str(extra("backend-wheels"))]
    env = {**SETTINGS, "PIP_FIND_LINKS": " ".join(links), "UV_FIND_LINKS": ",".join(links)}

    def call(*arguments, **more):
        if request.param == "pip":
            return pip(environment, "install", *arguments, env={**env, **more})
        return uv("pip", "install", "--python", environment, *arguments, env={**env, **more})

    call.env = {**offline, **env}
    return call


def check(environment, backend):
    python = environment / "bin/python"
    constants = evaluate([], "CPU_NAME", "from demo._hwconfig import CPU_NAME", python=python)
    assert constants == "haswell"
    if backend in (CMAKE, MESON):
        assert evaluate([], "seen", USE, python=python) == AS_AVX2


@pytest.mark.parametrize("backend", [CMAKE, MESON, HATCH, "flit_core.buildapi", "uv_build"])
def test_a_folder_installs(tmp_path, install, environment, cli, backend):
    install(wrapped(tmp_path / "p", backend))
    check(environment, backend)
    cli("freeze", "demo", "--python", environment)


@pytest.mark.parametrize("backend", [CMAKE, MESON, HATCH])
def test_an_sdist_installs(tmp_path, install, environment, uv, backend):
    folder = wrapped(tmp_path / "p", backend)
    if backend == MESON:  # it packs what is committed
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Add all"]):
            run("git", *command, cwd=folder)
    uv("build", "--sdist", "--python", sys.executable, "-o", tmp_path, folder, env=install.env)
    install(tmp_path / "demo-1.0.tar.gz")
    check(environment, backend)


@pytest.mark.parametrize("backend", [CMAKE, MESON, HATCH])
def test_an_editable_install_follows_the_sources(
    tmp_path, install, environment, cli, monkeypatch, backend
):
    folder = wrapped(tmp_path / "p", backend)
    if backend == MESON:  # its rebuilds need the tools that built it
        install("hwconfig", "meson-python", "ninja", "patchelf")
        monkeypatch.setenv("PATH", f"{environment}/bin{os.pathsep}{os.environ['PATH']}")
        install("--no-build-isolation", "-e", folder)
    else:
        install("-e", folder)
    check(environment, backend)
    assert not list((folder / "src").rglob("_hw*"))

    python = environment / "bin/python"
    (folder / "src/demo/__init__.py").write_text("NEW = 1")
    assert evaluate([], "demo.NEW", "import demo", python=python) == 1
    if backend == MESON:
        source = (folder / "_m.c").read_text()
        (folder / "_m.c").write_text(source.replace('"avx2 "', '"rebuilt for avx2"'))
        assert evaluate([], "_m.macros", "from demo import _m", python=python) == "rebuilt for avx2"

    cli("freeze", "demo", "--python", environment, "--gpu", "h100")
    assert evaluate([], "c.GPU_VENDOR", "import demo._hwconfig as c", python=python) == "nvidia"
    assert "sm_90" in cli("show", "demo", "--python", environment).out
