"""The probe as an adaptive package runs it: from a copy, with only the standard library."""

import os
import shutil
import sys
from unittest import mock

import pytest
from gpu_probes import probe_nvidia
from support import H200, ROOT, need_x86, run

from hwconfig.runtime.process import Child

PROBE = """
import os, sys
sys.path.insert(0, sys.argv[1])
from pkg._copy.probe.hardware.host import Host
from pkg._copy.target.model import Overrides
from pkg._copy.settings.resolve import resolve
target = resolve(Overrides(native_cpu=("-avx2",)), Host(os.environ), True, False)
with open("/proc/self/maps") as maps:
    print(target.gpu.archs, target.cpu.name, "libcuda" in maps.read())
"""


@pytest.mark.parametrize("zipped", [False, True])
def test_a_copy_in_another_package_asks_the_driver_in_a_child(gpus, tmp_path, zipped):
    need_x86()
    gpus(H200)
    site = tmp_path / "site"
    shutil.copytree(ROOT / "hwconfig", site / "pkg/_copy", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("__init__.py", "_copy/__init__.py"):
        (site / "pkg" / name).write_text("")
    for name in ("settings/cpu_names", "settings/products", "settings/profiles", "text"):
        (site / f"pkg/_copy/{name}.py").unlink()
    if zipped:
        site = shutil.make_archive(str(site), "zip", site)
    assert run(sys.executable, "-S", "-c", PROBE, site).stdout == "('sm_90',) None False\n"


def test_a_program_that_embeds_python_is_not_started_again(gpus, monkeypatch):
    gpus(H200)
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert probe_nvidia(os.environ)[0].archs == ("sm_90",)


def test_a_frozen_application_asks_in_its_own_process(gpus):
    gpus(H200)
    code = (
        "import os, sys; sys.frozen = True; sys.executable = '/bin/false'\n"
        "from hwconfig.probe.hardware.host import Host\n"
        "print(Host(os.environ).gpu()[0].archs)"
    )
    assert "('sm_90',)" in run(sys.executable, "-c", code, cwd=ROOT).stdout


def test_cards_of_one_model_count_once_with_the_least_memory(gpus):
    gpus(f"{H200}|2000", f"{H200}|1000")
    (device,) = probe_nvidia(os.environ)[0].devices
    assert device.memory == 1000


def test_a_driver_that_lacks_the_call_for_memory(gpus, tmp_path):
    source = ROOT / "tests/data/libcuda.c"
    run("gcc", "-shared", "-fPIC", "-DcuDeviceTotalMem_v2=other", source, "-o", "old.so")
    gpus(H200)
    (device,) = probe_nvidia(os.environ, libraries=(str(tmp_path / "old.so"),))[0].devices
    assert (device.sm_count, device.memory) == (132, None)


@pytest.mark.parametrize(
    "pid", [mock.MagicMock(), -1, 0, 1, os.getppid()], ids=["mock", "-1", "0", "1", "parent"]
)
def test_only_our_own_child_is_ever_signalled(monkeypatch, pid):
    signalled = []
    monkeypatch.setattr(os, "killpg", lambda *arguments: signalled.append(arguments))
    with mock.patch("subprocess.Popen") as popen:
        popen.return_value.pid = pid
        Child(["true"], {})  # and is abandoned at once
    assert (popen.return_value.kill.called, signalled) == (True, [])
