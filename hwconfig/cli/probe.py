"""hwconfig probe"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..errors import HwconfigError
from ..probe.build_environment import BuildEnvironment
from ..probe.hardware.host import Host
from ..probe.hardware.local import local_host
from ..probe.packages.distributions import probe_packages
from ..project.spec import ALWAYS_DETECTED
from ..render.files import write_all
from ..settings.saved_cpuinfo import parse_saved_cpuinfo
from ..target import codec
from ..target.model import Cpu, Packages, Profile
from ..text import read_text
from . import output
from .parser import overrides


def run(options: Namespace) -> int:
    build_env = BuildEnvironment.open(overrides(options))
    host = build_env.host
    if options.root:
        _check_root(options, build_env)
        host = local_host(build_env.environ, options.root)
    gpu, driver = host.gpu()
    packages = None
    if options.with_packages:
        packages = _packages(build_env)
    profile = Profile(cpu=_cpu(host), gpu=gpu, driver=driver, packages=packages)
    _write(codec.dumps(profile), options.output)

    output.notes(gpu.notes)
    if profile.cpu.features is None:
        output.notes([f"the CPU is {profile.cpu.source}"])
    if gpu.present is None:
        output.notes([f"the GPU is recorded as unknown: {gpu.why}"])
    return 0


def _check_root(options: Namespace, build_env: BuildEnvironment) -> None:
    root = options.root
    if not ((root / "proc").is_dir() or (root / "sys").is_dir()):
        raise HwconfigError(
            f"{root} (from --root) holds neither proc/ nor sys/.",
            "Give a folder with a copy of proc/cpuinfo, or of sys/class/kfd.",
        )
    if options.with_packages and not build_env.settings.get("python"):
        raise HwconfigError(
            "--with-packages would put this machine's packages into another machine's profile.",
            "Name the recorded machine's environment with --python.",
        )


def _cpu(host: Host) -> Cpu:
    """A recorded machine's cpuinfo may have passed through an editor or a terminal."""
    if host.root and (host.root / "proc/cpuinfo").is_file():
        text = read_text(host.root / "proc/cpuinfo", "proc/cpuinfo (in --root)", errors="replace")
        return parse_saved_cpuinfo(text, "probed") or host.cpu()
    return host.cpu()


def _packages(build_env: BuildEnvironment) -> Packages | None:
    environment = build_env.python_environment(ALWAYS_DETECTED)
    if environment is None:
        return None
    return probe_packages(environment, build_env.environ, "probed", everything=True)


def _write(text: str, path: Path | None) -> None:
    if path is None:
        print(text, end="")
    elif path.is_dir():
        raise HwconfigError(f"{path} (from -o) is a folder.", "Name a file.")
    elif path.is_file() or not path.exists():
        write_all({path.resolve(): text.encode()})
    else:  # /dev/stdout, or a pipe
        path.write_text(text)
