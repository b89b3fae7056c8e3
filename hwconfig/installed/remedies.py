"""The exact commands that fix a package."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable
from dataclasses import replace

from packaging.utils import canonicalize_name

from ..runtime.fit.finding import FREEZE, REBUILD, Finding
from ..runtime.loader.rebuild import PIP_REINSTALL, source_arguments
from ..settings.variables import SETTINGS, Setting, Settings, flag, variable
from ..target.model import Overrides
from .package import Installed


def with_commands(
    findings: Iterable[Finding], package: Installed, settings: Settings
) -> list[Finding]:
    """Problems first, with FREEZE and REBUILD spelled out as commands."""
    commands = {FREEZE: freeze_command, REBUILD: rebuild_command}
    spelled_out = []
    for finding in findings:
        if finding.needs_a_command:
            finding = replace(finding, remedy=commands[finding.remedy](package, settings))
        spelled_out.append(finding)
    return sorted(spelled_out, key=lambda finding: not finding.fails)


def freeze_command(package: Installed, settings: Settings) -> str:
    """`freeze` keeps a build's settings, so they are dropped here if there were any."""
    is_wheel = package.folder is None  # only an installed package can be frozen
    command = ["hwconfig", "freeze", str(package.record.spec.package) if is_wheel else package.name]
    stated = package.record.target.stated if package.record.target else Overrides()
    if replace(stated, variants=(), allow=frozenset(), constants={}) != Overrides():
        command.append("--reset")
    for setting in _given(settings):
        if setting.name not in ("allow", "build_dir", "sysroot", "variants"):  # it compiles nothing
            command.append(f"{flag(setting.name)}={setting.value}")
    first = f"pip install {shlex.quote(package.name)} && " if is_wheel else ""
    return first + shlex.join(command)


def rebuild_command(package: Installed, settings: Settings) -> str:
    """Installers reuse a cached wheel whatever the hardware, so this goes past the cache."""
    name, distribution = package.record.spec.name or package.name, package.distribution
    variables, python = "", []
    target, owner = package.record.target, package.record.spec.package
    if target and target.stated.constants and not settings.get("set"):
        entries = [f"{owner}.{k}={json.dumps(v.value)}" for k, v in target.stated.constants.items()]
        variables = f"{variable('set')}={shlex.quote(','.join(entries))} "
    for setting in _given(settings):
        if setting.name == "python":
            python = ["--python", setting.value]
        else:
            variables += f"{variable(setting.name)}={shlex.quote(setting.value)} "
    if distribution and distribution.installer == "uv":
        clear = ["uv", "cache", "clean", name]
        install = ["uv", "pip", "install", *python, "--reinstall-package", name]
    else:
        clear = ["pip", "cache", "remove", canonicalize_name(name).replace("-", "_")]
        install = ["pip", *python, *PIP_REINSTALL]
    source = source_arguments(name, distribution.version if distribution else None, package.origin)
    return f"{shlex.join(clear)}; {variables}{shlex.join([*install, *source])}"


def _given(settings: Settings) -> list[Setting]:
    return [setting for setting in settings.given.values() if setting.name in SETTINGS]
