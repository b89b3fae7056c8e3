"""The wheel's platform tag, and setuptools' settings for a CPU arch other than the builder's."""

from __future__ import annotations

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

from hwconfig.data.cpu import cpu_arch
from hwconfig.errors import HwconfigError
from hwconfig.plan.model import Plan
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.probe.cc import builds_for, find_compiler


def tag(build_env: BuildEnvironment, plan: Plan, has_binaries: bool) -> str | None:
    """None where setuptools knows best, since it may read the binaries."""
    arch, own = plan.target.cpu.arch, sysconfig.get_platform()
    if arch != build_env.host.arch and not build_env.host.cross_arch:
        return f"linux-{arch}"
    if has_binaries and not build_env.host.cross_arch:
        return None
    return own.replace("universal2", "arm64" if arch == "aarch64" else arch)


def prepare_compilers(build_env: BuildEnvironment, plan: Plan) -> list[str] | None:
    """Sets the variables that setuptools reads. Returns the target's Python headers, if foreign."""
    arch, own_suffix = plan.target.cpu.arch, sysconfig.get_config_var("EXT_SUFFIX")
    triplet = cpu_arch(arch).triplet
    if sys.platform == "darwin":  # one set of CPU flags cannot serve a universal binary
        os.environ.setdefault("ARCHFLAGS", f"-arch {'arm64' if arch == 'aarch64' else arch}")
    # Under crossenv and conda-build, Python's own settings already describe the target.
    if arch == build_env.host.arch or (triplet and triplet in own_suffix):
        return None
    if not triplet or sys.platform != "linux":
        raise HwconfigError(
            f"cannot cross-compile for {arch} (from {plan.target.cpu.source}) on this machine.",
            "Build on Linux, or on a machine of that arch.",
        )
    commands = {}
    for variable in ("CC", "CXX"):
        compiler = find_compiler(variable, arch, build_env.host.arch, build_env.environ)
        usual = f"{triplet}-{'gcc' if variable == 'CC' else 'g++'}"
        fits = compiler is not None and builds_for(compiler, arch)
        if not fits and (variable == "CC" or build_env.environ.get(variable)):
            stated = build_env.environ.get(variable)
            found = (
                f"{stated!r} (from {variable}) does not build for it"
                if stated
                else f"there is no {usual}"
            )
            raise HwconfigError(
                f"the target is {arch} (from {plan.target.cpu.source}), and {found}.",
                f"Install {usual}, or point {variable} at a cross compiler.",
            )
        commands[variable] = shlex.join(compiler.command) if compiler and fits else usual
    root, headers = _python_headers(build_env, triplet)
    # Python's own flags are for the builder's CPU, and its link line names the builder's folders.
    own = shlex.split(sysconfig.get_config_var("CFLAGS") or "")
    flags = shlex.join(f for f in own if not f.startswith(("-m", "-fcf-protection", "-I")))
    libc = "linux-musl" if any(root.glob("lib/ld-musl-*")) else "linux-gnu"
    platform = triplet.replace("i686", "i386").replace("linux-gnu", libc)
    defaults = {
        **commands,
        "CFLAGS": flags,
        "CXXFLAGS": flags,
        "LDSHARED": f"{commands['CC']} -shared",
        "LDCXXSHARED": f"{commands['CXX']} -shared",
        "SETUPTOOLS_EXT_SUFFIX": re.sub(r"-\w+-linux-\w+", f"-{platform}", own_suffix),
        "_PYTHON_HOST_PLATFORM": f"linux-{arch}",
    }
    os.environ.update({name: os.environ.get(name) or value for name, value in defaults.items()})
    # Debian's pyconfig.h only includes the real one, from a folder named after the arch.
    return [f"-I{headers}", "-idirafter", str(headers.parent)]


def _python_headers(build_env: BuildEnvironment, triplet: str) -> tuple[Path, Path]:
    name = "python{}.{}{}".format(*sys.version_info[:2], sys.abiflags)
    setting = build_env.settings.get("sysroot")
    if setting is None:
        if Path("/usr/include", triplet, name, "pyconfig.h").exists():
            return Path("/"), Path("/usr/include", name)
        raise HwconfigError(
            f"cross-compiling for {triplet} needs the target's {name} headers.",
            "Set HWCONFIG_SYSROOT to the target's root folder.",
        )
    root = build_env.settings.path(setting).absolute()
    places = [root / each for each in ("usr/include", "usr/local/include", "include")]
    for place in places:
        if (place / name / "Python.h").exists():
            return root, place / name
    others = sorted({path.parent.name for place in places for path in place.glob("*/Python.h")})
    hint = f"It has those of {', '.join(others)}: build with that Python." if others else ""
    raise setting.error(f"it has no include/{name}/Python.h", hint)
