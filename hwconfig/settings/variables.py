"""The settings as text, each with the variable, flag or config setting that it came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import HwconfigError, quoted, suggest
from ..text import unquote

#: Each setting, with what it takes.
SETTINGS = {
    "target": "a profile written by `hwconfig probe`, several separated by commas, or portable",
    "cpu": "native, a name (sapphirerapids, x86-64-v3, aarch64), a variant (avx2) or the path of"
    " a saved cpuinfo; then ,+feature or ,-feature",
    "gpu": "native, none, archs (9.0a, sm_90, 90-real, 8.6+PTX, Hopper, gfx942), products (h100)"
    " or a vendor (ascend)",
    "cuda_driver": "a CUDA version (12.8 or 12080) or a driver release (570.26)",
    "packages": "import names: present (flashinfer==0.6.1) or absent (-sgl_kernel)",
    "python": "the interpreter or environment whose packages count",
    "set": "values for a project's own constants: mypkg.USE_SDPA=false,mypkg.BLOCK=64",
    "variants": "all, or a list of the CPU variants to build",
    "sysroot": "the target's root folder, for its Python headers",
    "allow": "safety checks to waive, by the name that their error gives",
    "build_dir": "a folder in which compiled objects are kept for the next build, or none",
}

#: The safety checks that HWCONFIG_ALLOW can waive.
CHECKS = (
    "cpu-leak",
    "cuda-mismatch",
    "host-compiler",
    "old-driver",
    "torch-mismatch",
    "uncovered-arch",
    "unresolved-symbol",
)

#: Arch lists that other tools read, in order of precedence.
INHERITED = ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "PYTORCH_ROCM_ARCH")

#: What follows HWCONFIG_ in the variables that a build sets, or that generated code reads.
OTHER_VARIABLES = ("ASSUME_GPU", "CACHE_DIR", "DEBUG", "DIR", "DISABLE", "FORCE_VARIANT")
_MAX_LENGTH = 2**20


def variable(name: str) -> str:
    return f"HWCONFIG_{name.upper()}"


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    source: str

    def __str__(self) -> str:
        return f"{quoted(self.value)} (from {self.source})"

    def error(self, problem: str, *hints: str) -> HwconfigError:
        forms = SETTINGS.get(self.name, "archs such as 8.0, 9.0a, 8.6+PTX, 90-real or gfx942")
        return HwconfigError(f"cannot use {self}: {problem}.", *hints, f"It takes {forms}.")


@dataclass(frozen=True)
class Settings:
    given: Mapping[str, Setting] = field(default_factory=dict)
    folders: tuple[Path, ...] = ()  # where a relative path is looked for

    def get(self, name: str) -> Setting | None:
        return self.given.get(name)

    def find(self, text: str) -> Path | None:
        """The file or folder that a value names, if it exists."""
        try:
            path = Path(unquote(text)).expanduser()
            for folder in self.folders:
                if (folder / path).exists():
                    return folder / path
        except (OSError, ValueError, RuntimeError):
            pass
        return None

    def path(self, setting: Setting, text: str | None = None) -> Path:
        """The file or folder that a setting, or `text` within its value, names. It must exist."""
        if text is None:
            text = setting.value
        found = self.find(text)
        if found is not None:
            return found
        problem = f"{quoted(unquote(text))} does not exist"
        if Path(unquote(text)).is_absolute():
            raise setting.error(problem)
        raise setting.error(problem, f"Looked in {' and '.join(map(str, self.folders))}.")


def gather(
    environ: Mapping[str, str], explicit: Sequence[Setting] = (), folders: Sequence[Path] = ()
) -> Settings:
    """Variables, overruled by flags or config settings. An empty value counts as unset."""
    _reject_misspelt(environ)
    found = [Setting(name, environ.get(variable(name), ""), variable(name)) for name in SETTINGS]
    found += [Setting(name, environ.get(name, ""), name) for name in INHERITED]
    given = {}
    for each in [*found, *explicit]:
        if unquote(each.value):
            given[each.name] = each
    for each in given.values():
        if len(each.value) > _MAX_LENGTH:
            raise each.error(f"it is longer than the limit of {_MAX_LENGTH} characters")
    return Settings(given, tuple(dict.fromkeys(folders or [Path.cwd()])))


def _reject_misspelt(environ: Mapping[str, str]) -> None:
    """Only near misses count, since hwconfig.env exports a variable for each constant."""
    known = {variable(name) for name in (*SETTINGS, *OTHER_VARIABLES)}
    for key, value in environ.items():
        if not key.startswith("HWCONFIG_") or not value or key in known:
            continue
        names = (name.upper() for name in SETTINGS if name != "set")  # too many words are near it
        hint = suggest(key.removeprefix("HWCONFIG_"), names, cutoff=0.85)
        if hint:
            raise HwconfigError(
                f"{key} (in the environment) is not a setting.",
                hint.replace("mean ", "mean HWCONFIG_"),
            )


def is_ours(config_key: str) -> bool:
    return config_key.lower().startswith("hwconfig.")


def from_config(config: Mapping[str, object] | None) -> list[Setting]:
    """Our entries among a front end's `-C` config settings."""
    settings = []
    for key, value in (config or {}).items():
        if is_ours(key):
            name = key.lower().removeprefix("hwconfig.").replace("-", "_")
            settings.append(_setting(name, value, f"-C {key}"))
    return settings


def from_keywords(keywords: Mapping[str, object]) -> list[Setting]:
    return [_setting(name, value, f"the argument {name}") for name, value in keywords.items()]


def _setting(name: str, value: object, source: str) -> Setting:
    if name not in SETTINGS:
        raise HwconfigError(
            f"{quoted(name)} (from {source}) is not a setting.",
            suggest(name, SETTINGS),
            f"The settings are {', '.join(SETTINGS)}.",
        )
    if isinstance(value, (list, tuple)):
        return Setting(name, ",".join(map(str, value)), source)
    return Setting(name, str(value or ""), source)
