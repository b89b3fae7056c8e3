"""The wheel's platform tag, and the compilers for a CPU arch other than the builder's."""

from __future__ import annotations

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

from ..data.cpu import cpu_arch
from ..errors import HwconfigError
from ..plan.model import Plan
from ..probe.build_environment import BuildEnvironment
from ..probe.compilers.cc import builds_for, find_compiler
from ..runtime.versions import release_of


def platform_tag(build_env: BuildEnvironment, plan: Plan, has_extensions: bool) -> str | None:
    """The platform tag, or None where the back end's own choice is right."""
    if plan.any_cpu and not has_extensions:
        return None
    arch, own = plan.target.cpu.arch, sysconfig.get_platform()
    if arch != build_env.host.arch and not build_env.host.cross_arch:
        return f"linux-{arch}"
    if has_extensions and not build_env.host.cross_arch:
        return _tag_of_thin_build(own, arch) if own.startswith("macosx-") else None
    if own.startswith("macosx-"):
        return mac_tag(own, arch)
    return own


def _tag_of_thin_build(own: str, arch: str) -> str | None:
    """Corrects the tag of a single-arch wheel, which a universal Python would tag as universal."""
    built = set(re.findall(r"-arch\s+(\w+)", os.environ.get("ARCHFLAGS", "")))
    if own.endswith(("-arm64", "-x86_64")) or len(built) > 1:
        return None
    if built:
        arch = cpu_arch(built.pop()).name
    versions = [own.split("-")[1], os.environ.get("MACOSX_DEPLOYMENT_TARGET", "")]
    oldest_macos = max(versions, key=lambda version: release_of(version) or ())
    return mac_tag(f"macosx-{oldest_macos}", arch)


def mac_tag(platform: str, arch: str) -> str:
    """From macOS 11 on, installers accept only a minor version of 0; and Arm began with 11."""
    numbers = platform.split("-")[1].split(".")
    major = int(numbers[0])
    minor = int(numbers[1]) if len(numbers) > 1 else 0
    if major >= 11 or arch == "aarch64":
        major, minor = max(major, 11), 0
    return f"macosx-{major}.{minor}-{_apple_name(arch)}"


def _apple_name(arch: str) -> str:
    return "arm64" if arch == "aarch64" else arch


def prepare_compilers(build_env: BuildEnvironment, plan: Plan) -> tuple[str, ...]:
    """Names cross compilers in the environment. Returns flags for the target's Python.h."""
    arch, own_suffix = plan.target.cpu.arch, sysconfig.get_config_var("EXT_SUFFIX")
    triplet = cpu_arch(arch).triplet
    if sys.platform == "darwin":  # one set of CPU flags cannot serve a universal binary
        os.environ.setdefault("ARCHFLAGS", f"-arch {_apple_name(arch)}")
    # Under crossenv and conda-build, Python's own settings already describe the target.
    if arch == build_env.host.arch or (triplet and triplet in own_suffix):
        return ()
    if not triplet or sys.platform != "linux":
        raise HwconfigError(
            f"cannot cross-compile for {arch} (from {plan.target.cpu.source}) on this machine.",
            "Build on Linux, or on a machine of that arch.",
        )
    cc = _cross_compiler(build_env, plan, "CC", usual=f"{triplet}-gcc")
    cxx = _cross_compiler(build_env, plan, "CXX", usual=f"{triplet}-g++")
    root, headers = _python_headers(build_env, triplet)
    # Python's own flags are for the builder's CPU, and its link line names the builder's folders.
    own = shlex.split(sysconfig.get_config_var("CFLAGS") or "")
    flags = shlex.join(f for f in own if not f.startswith(("-m", "-fcf-protection", "-I")))
    platform = triplet.replace("i686", "i386")
    if any(root.glob("lib/ld-musl-*")):
        platform = platform.replace("linux-gnu", "linux-musl")
    defaults = {
        "CC": cc,
        "CXX": cxx,
        "CFLAGS": flags,
        "CXXFLAGS": flags,
        "LDSHARED": f"{cc} -shared",
        "LDCXXSHARED": f"{cxx} -shared",
        "SETUPTOOLS_EXT_SUFFIX": re.sub(r"-\w+-linux-\w+", f"-{platform}", own_suffix),
        "_PYTHON_HOST_PLATFORM": f"linux-{arch}",
    }
    for name, value in defaults.items():
        if not os.environ.get(name):
            os.environ[name] = value
    # Debian's pyconfig.h only includes the real one, from a folder named after the arch.
    return (f"-I{headers}", "-idirafter", str(headers.parent))


def _cross_compiler(build_env: BuildEnvironment, plan: Plan, variable: str, usual: str) -> str:
    cpu = plan.target.cpu
    compiler = find_compiler(variable, cpu.arch, build_env.host.arch, build_env.environ)
    if compiler and builds_for(compiler, cpu.arch):
        return shlex.join(compiler.command)
    if stated := build_env.environ.get(variable):
        problem = f"{stated!r} (from {variable}) does not build for it"
    elif variable == "CXX":  # the project may have no C++
        return usual
    else:
        problem = f"there is no {usual}"
    raise HwconfigError(
        f"the target is {cpu.arch} (from {cpu.source}), and {problem}.",
        f"Install {usual}, or point {variable} at a cross compiler.",
    )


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
    hint = ""
    if others:
        hint = f"It has the headers of {', '.join(others)}: build with that Python."
    raise setting.error(f"it has no include/{name}/Python.h", hint)
