"""The exact commands that mend a package."""

from __future__ import annotations

import shlex

from packaging.utils import canonicalize_name

from ..runtime.origin import source_arguments
from ..target.model import Overrides
from ..target.settings import SETTINGS, Settings, flag, variable
from .package import Installed


def freeze_command(package: Installed, settings: Settings) -> str:
    """`freeze` keeps a build's overrides, so they are dropped here if there were any."""
    stated = package.record.target.stated if package.record.target else Overrides()
    had_overrides = stated != Overrides(variants=stated.variants, allow=stated.allow)
    flags = [f"{flag(s.name)}={s.value}" for s in settings.given.values() if s.name in SETTINGS]
    return shlex.join(["hwconfig", "freeze", package.name, *["--reset"] * had_overrides, *flags])


def rebuild_command(package: Installed, settings: Settings) -> str:
    """Installers reuse a cached wheel whatever the hardware, so this goes past the cache."""
    name = package.record.spec.name or package.name
    source = source_arguments(name, package.origin)
    overrides = "".join(
        f"{variable(each.name)}={shlex.quote(each.value)} "
        for each in settings.given.values()
        if each.name in SETTINGS and each.name != "python"
    )
    python = ["--python", chosen.value] if (chosen := settings.get("python")) else []
    if package.distribution and package.distribution.read("INSTALLER").strip() == "uv":
        clear = ["uv", "cache", "clean", name]
        install = ["uv", "pip", "install", *python, "--reinstall-package", name]
    else:
        clear = ["pip", "cache", "remove", canonicalize_name(name).replace("-", "_")]
        install = ["pip", *python, "install", "--force-reinstall", "--no-deps", "--no-cache-dir"]
    return f"{shlex.join(clear)}; {overrides}{shlex.join([*install, *source])}"
