"""hwconfig probe"""

from __future__ import annotations

from argparse import Namespace

from ..errors import HwconfigError
from ..probe.build_environment import BuildEnvironment
from ..probe.hardware import local_host
from ..probe.packages import probe_packages
from ..project.spec import ALWAYS_DETECTED
from ..render.files import write_all
from ..target import codec
from ..target.model import Profile
from . import output
from .parser import overrides


def run(options: Namespace) -> int:
    build_env, root = BuildEnvironment.open(overrides(options)), options.root
    if root and not ((root / "proc").is_dir() or (root / "sys").is_dir()):
        raise HwconfigError(
            f"{root} (from --root) holds neither proc/ nor sys/.",
            "Give a folder with a copy of proc/cpuinfo, or of sys/class/kfd.",
        )
    if root and options.with_packages and not build_env.settings.get("python"):
        raise HwconfigError(
            "--with-packages would put this machine's packages into another's profile.",
            "Name the recorded machine's environment with --python.",
        )
    host, packages = local_host(build_env.environ, root), None
    if options.with_packages and (environment := build_env.python_environment(ALWAYS_DETECTED)):
        packages = probe_packages(environment, build_env.environ, "probed", everything=True)
    profile = Profile(host.cpu(), *host.gpu(), packages)
    text = codec.dumps(profile)
    if options.output and (options.output.is_file() or not options.output.exists()):
        write_all({options.output.resolve(): text.encode()})
    elif options.output and not options.output.is_dir():  # /dev/stdout, or a pipe
        options.output.write_text(text)
    elif options.output:
        raise HwconfigError(f"{options.output} (from -o) is a folder.", "Name a file.")
    else:
        print(text, end="")
    output.notes(profile.gpu.notes)
    if profile.cpu.features is None:
        output.notes([f"the CPU is {profile.cpu.source}"])
    if profile.gpu.present is None:
        output.notes([f"the GPU is recorded as unknown: {profile.gpu.why}"])
    return 0
