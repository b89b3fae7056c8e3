"""The cpu-leak check runs if the project requires the decoder, and is skipped aloud if not."""

import shutil
import sys
import tarfile

import pytest
from support import MODULE, ROOT, extra, hook, need, need_x86, project, run, write

from hwconfig.data.distributions import DECODER_REQUIREMENT
from hwconfig.project.toml import tomllib

LEAK = 'void leak(void) { __asm__("vpaddd %ymm0, %ymm1, %ymm2"); }'
AT_A_TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"


def leaky(folder, requirement, options=""):
    need_x86()
    need("gcc")
    files = {"_v.c": MODULE.replace("NAME", "_v") + LEAK}
    return project(folder, options, files, extensions={"_v": ["_v.c"]}, requires=[requirement])


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_project_builds_where_no_decoder_can_be_had(tmp_path, environment, own_wheel, installer):
    import uv

    links = shutil.copytree(
        extra("wheels"), tmp_path / "links", ignore=shutil.ignore_patterns("iced*")
    )
    shutil.copy(own_wheel, links)
    leaky(tmp_path / "p", "hwconfig")
    python = environment / "bin/python"
    if installer == "pip":
        write(tmp_path, {"r.txt": f"--no-index\n--find-links {links}\n./p"})
        command = [sys.executable, "-m", "pip", "--python", python, "install", "-r", "r.txt"]
    else:
        write(tmp_path, {"uv.toml": f"no-index = true\nfind-links = ['{links}']"})
        command = [uv.find_uv_bin(), "pip", "install", "--no-cache", "--python", python, "./p"]
    screen = run(sys.executable, "-c", AT_A_TERMINAL, *command, env={"HWCONFIG_TARGET": "portable"})
    assert "hwconfig: warning: demo: the cpu-leak check was skipped" in screen.stdout


def test_no_option_of_the_installer_turns_the_check_off(tmp_path, environment, uv):
    folder = leaky(tmp_path / "p", "hwconfig[audit]")
    arguments = ["pip", "install", "-n", "--python", environment, folder]
    result = uv(*arguments, env={"HWCONFIG_TARGET": "portable"}, status=1)
    assert "HWCONFIG_ALLOW=cpu-leak" in result.stderr


@pytest.mark.parametrize("extras", ["", "[audit]"])
def test_a_bundled_sdist_keeps_the_requirement_on_the_decoder(tmp_path, extras):
    folder = leaky(tmp_path / "p", f"hwconfig{extras} @ file:///h", "bundle = true")
    hook(folder, "build_sdist", "../dist")
    with tarfile.open(tmp_path / "dist/demo-1.0.tar.gz") as sdist:
        document = tomllib.load(sdist.extractfile("demo-1.0/pyproject.toml"))
    assert (DECODER_REQUIREMENT in document["build-system"]["requires"]) == bool(extras)
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert ours["project"]["optional-dependencies"]["audit"] == [DECODER_REQUIREMENT]
