"""The folders of a build: a fresh scratch folder, and optionally one kept for the next build.

The kept folder has a subfolder for each combination of source folder, Python, CPU, GPU archs,
compilers, torch and compiler variables. Only a project's most recently used subfolders are kept. A
build that finds its subfolder in use by another build starts afresh.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..errors import HwconfigError
from ..locks import lock_file
from ..plan.model import Plan
from ..render.files import write_all
from ..settings.variables import Setting, Settings
from ..target.frameworks import Torch
from ..text import unquote

_EDITABLE_DEFAULT = Path("build", "hwconfig")
_KEPT_PER_PROJECT = 8

#: Variables that change what a compiler or CMake makes. CMake reads them on its first run only.
_COMPILER_VARIABLES = re.compile(
    r"CC|CXX|CUDACXX|CUDAHOSTCXX|HIPCXX|\w*FLAGS|HIPCC_\w+|NVCC_CCBIN|LD(CXX)?SHARED"
    r"|CPATH|C(PLUS)?_INCLUDE_PATH|LIBRARY_PATH|SDKROOT|MACOSX_DEPLOYMENT_TARGET"
    r"|CMAKE_(ARGS|BUILD_TYPE|GENERATOR|TOOLCHAIN_FILE)|HWCONFIG_SYSROOT"
)


@dataclass(frozen=True)
class Folders:
    """The folders of one build. They are absolute, since a project's steps may change directory."""

    project: Path
    scratch: Path  # fresh for every build
    generated: Path  # HWCONFIG_DIR
    objects: Path
    is_kept: bool  # `generated` and `objects` outlive the build
    environment: Path | None  # the installer's isolated build environment, whose name is random

    @property
    def environment_link(self) -> Path:
        return self.generated / "environment"

    def stable(self, path: str) -> str:
        """Rewrites a path so that it is the same in every build, for the compiler's cache."""
        if self.environment and Path(path).is_relative_to(self.environment):
            path = str(self.environment_link / Path(path).relative_to(self.environment))
        is_ours = Path(path).is_relative_to(self.generated)
        if is_ours and self.generated.is_relative_to(self.project) and Path.cwd() == self.project:
            return str(Path(path).relative_to(self.project))
        return path


@contextlib.contextmanager
def open_folders(
    plan: Plan, files: Mapping[str, str], torch: Torch | None, scratch: Path, kept_root: Path | None
) -> Iterator[Folders]:
    """Writes `files` into HWCONFIG_DIR. No other build uses the folders until this one ends."""
    environment = isolated_environment()
    with contextlib.ExitStack() as stack:
        kept = None
        if kept_root:
            kept = _claim_kept(stack, kept_root, plan, torch)
        if kept:
            generated, objects = kept / "generated", kept / "objects"
            _forget_old_environment(kept, environment)
        else:
            generated = _claim_beside_sources(stack, files["hwconfig.h"]) or scratch / "generated"
            objects = scratch / "objects"
        folders = Folders(
            project=Path.cwd(),
            scratch=scratch,
            generated=generated,
            objects=objects,
            is_kept=kept is not None,
            environment=environment,
        )
        _update(generated, files)
        if environment:
            folders.environment_link.symlink_to(environment)
            stack.callback(folders.environment_link.unlink, missing_ok=True)
        yield folders


def isolated_environment() -> Path | None:
    """The folder that pip, uv or build made for this build alone."""
    if sys.platform == "win32":  # it would be reached by a symbolic link, which takes a privilege
        return None
    for entry in [sys.prefix, *sys.path]:
        for folder in [Path(entry), *Path(entry).parents]:
            if "build-env-" in folder.name or folder.parent.name.startswith("builds-v"):
                return folder
    return None


def find_kept_root(settings: Settings, editable: bool, named: str = "") -> Path | None:
    """The folder that is `named`, or else that of HWCONFIG_BUILD_DIR, created if need be."""
    setting = settings.get("build_dir")
    if named:
        setting = Setting("build_dir", os.path.abspath(named), "-C build-dir")
    if setting is None:
        if not editable:
            return None
        root = _EDITABLE_DEFAULT.absolute()
        try:
            root.mkdir(parents=True, exist_ok=True)
            (root / ".gitignore").write_text("*\n", encoding="utf-8")
        except OSError:  # nobody asked for it, so the build does without
            return None
        return root
    text = unquote(setting.value)
    if text.lower() == "none":
        return None
    root = settings.find(text) or settings.folders[0] / os.path.expanduser(text)
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise setting.error(f"cannot create {root} ({error.strerror})") from None
    if not os.access(root, os.W_OK):
        raise setting.error(f"{root} is not writable")
    return root.absolute()


def _claim_kept(
    stack: contextlib.ExitStack, root: Path, plan: Plan, torch: Torch | None
) -> Path | None:
    # With a dot in its name, setuptools never takes the folder for a namespace package.
    prefix = re.sub(r"\W", "_", plan.spec.name or "project")
    folder = root / f"{prefix}.{_key(plan, torch)}"
    try:
        folder.mkdir(exist_ok=True)
        claimed = stack.enter_context(lock_file(folder / "lock"))
    except OSError:  # it is another user's, or it was removed just now
        claimed = False
    if not claimed:
        print(f"hwconfig: {folder} is busy or read-only, so no objects are kept", file=sys.stderr)
        return None
    os.utime(folder / "lock")  # its date says when the folder was last used
    _remove_oldest(root, prefix)
    return folder


def _key(plan: Plan, torch: Torch | None) -> str:
    """Hashes every input that a project's build steps may cache and never check again."""
    compiled, toolchain = plan.compiled, plan.toolchain
    parts: list[object] = [Path.cwd(), sys.version, sys.base_prefix, sysconfig.get_platform()]
    parts += [plan.target.cpu.arch, compiled.plain, compiled.variants, compiled.code]
    if plan.spec.backend:
        # Ninja and Make do not see what the launcher adds to a command.
        parts += [plan.spec.backend, plan.spec.defines]
        for name, build in compiled.extensions.items():
            parts += [build.binaries, plan.spec.extensions[name].self_dispatch]
    if toolchain.cc:
        parts += [str(toolchain.cc), toolchain.cc.command]
    if toolchain.nvcc:
        parts += [toolchain.nvcc.version, toolchain.nvcc.path, str(toolchain.nvcc.host)]
    if toolchain.hipcc:
        parts += [toolchain.hipcc.version, toolchain.hipcc.path]
    if torch:
        parts += [torch.version, torch.cuda, torch.hip, torch.cxx11_abi, torch.folder]
    for name, value in sorted(os.environ.items()):
        if _COMPILER_VARIABLES.fullmatch(name) and name != "MAKEFLAGS":
            parts.append((name, value))
    text = repr(parts)
    if environment := isolated_environment():
        text = text.replace(str(environment), "")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _remove_oldest(root: Path, prefix: str) -> None:
    with contextlib.suppress(OSError):  # another build may be doing the same
        locks = root.glob(f"{prefix}.{'[0-9a-f]' * 16}/lock")
        newest_first = sorted(locks, key=os.path.getmtime, reverse=True)
        for lock in newest_first[_KEPT_PER_PROJECT:]:
            with lock_file(lock) as claimed:
                if claimed:
                    _remove_locked(lock.parent)


def _forget_old_environment(kept: Path, environment: Path | None) -> None:
    """CMake remembers the paths of tools in a build environment, which is deleted after use."""
    marker, current = kept / "environment.txt", os.fsencode(environment or sys.prefix)
    if marker.exists() and marker.read_bytes() != current:
        for cache in list(kept.rglob("CMakeCache.txt")):
            cache.unlink()
    write_all({marker: current})


def _claim_beside_sources(stack: contextlib.ExitStack, header: str) -> Path | None:
    """Claims a folder with a fixed relative name, since a compiler cache's key includes that name.

    Returns None if the sources are read-only, or if another build is using the folder.
    """
    digest = hashlib.sha256(header.encode()).hexdigest()
    folder = Path("build", f"hwconfig.{sys.implementation.cache_tag}.{digest[:12]}").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not stack.enter_context(lock_file(folder / "lock")):
            return None
    except OSError:
        return None
    stack.callback(_remove_if_empty, folder.parent)
    stack.callback(_remove_locked, folder)
    return folder / "generated"


def _remove_locked(folder: Path) -> None:
    """Removes the lock last, because another build may use the folder once the lock is gone."""
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != "lock":
            path.unlink()
    with contextlib.suppress(OSError):
        (folder / "lock").unlink()
    _remove_if_empty(folder)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _update(folder: Path, files: Mapping[str, str]) -> None:
    """Makes the folder hold these files and no others."""
    wanted = {folder / name: text for name, text in files.items()}
    try:
        for parent, folders, names in os.walk(folder):
            for name in [*folders, *names]:
                path = Path(parent, name)
                if path.is_symlink() or (path.is_file() and path not in wanted):
                    path.unlink()
    except OSError as error:
        raise HwconfigError(f"cannot clear {folder}: {error.strerror}.", "Delete it.") from None
    for path, text in wanted.items():
        # Make and ninja would compile everything again for a header with a new date.
        if not path.is_file() or path.read_bytes() != text.encode():
            write_all({path: text.encode()})
