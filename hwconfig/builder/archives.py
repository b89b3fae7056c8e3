"""What hwconfig adds to the sdist and to the editable wheel that a back end makes."""

from __future__ import annotations

import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..data.distributions import DECODER_REQUIREMENT, OWN_REQUIREMENTS
from ..errors import HwconfigError, quoted
from ..project import layout
from ..project.layout import in_package
from ..project.options import ORIGIN
from ..project.requirements import has_audit_extra, is_hwconfig
from ..project.spec import Spec
from ..project.toml_edit import TomlEditor, UnusualFormError
from ..runtime.loader import unbuilt
from .project_folder import BUNDLE, HOME, Project, SourceTree
from .wheels import Wheel


class SdistContents:
    """An sdist holds the author's templates, and nothing that was generated for some machine.

    With `bundle = true` it also carries hwconfig, and so needs only packages from an index.
    """

    def __init__(self, project: Project, spec: Spec, tree: SourceTree) -> None:
        self._project = project
        self._templates = [os.path.normpath(template.source) for template in spec.templates]
        generated = [*tree.leftovers(spec.package), in_package(spec.package, layout.ADAPTIVE)]
        unwanted = [Path(BUNDLE), *map(tree.locate, generated)]
        self._unwanted = {Path(os.path.abspath(path)) for path in unwanted}
        self._pyproject = None
        if spec.bundle:
            self._pyproject = _bundled_pyproject((project.folder / ORIGIN).read_bytes().decode())

    def choose(self, listed: list[str]) -> list[str]:
        """Returns the project's files for the sdist, given those that the back end has listed."""
        files = []
        for file in listed:
            path = Path(os.path.abspath(file))
            if self._unwanted.isdisjoint([path, *path.parents]):
                files.append(file)
        return list(dict.fromkeys([*files, *self._templates]))

    def finish(self, release: Path) -> None:
        """Completes the folder that becomes the sdist."""
        if self._pyproject is None:
            _warn_of_local_requirement(self._project)
            return
        (release / ORIGIN).unlink(missing_ok=True)  # it may be a hard link to the author's file
        (release / ORIGIN).write_bytes(self._pyproject.encode())
        for folder, place in _own_folders():
            for source in _own_files(folder):
                copy = release / BUNDLE / "hwconfig" / place / source.relative_to(folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)

    def revise(self, sdist: Path) -> None:
        """Makes the same changes as `choose` and `finish` to an sdist that is already packed."""
        with tempfile.TemporaryDirectory(prefix="hwconfig-") as scratch:
            self.finish(Path(scratch))
            files = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
            added = {path.relative_to(scratch).as_posix(): path for path in files}
            with tarfile.open(sdist) as old:
                top = old.getnames()[0].partition("/")[0]
                members = {each.name.partition("/")[2]: each for each in old}
                chosen = self.choose(list(members))
                if chosen == list(members) and not added:
                    return
                added |= {name: Path(name) for name in chosen if name not in members}
                with tarfile.open(Path(scratch, sdist.name), "w:gz", dereference=True) as new:
                    for member in (members[name] for name in chosen if name not in added):
                        new.addfile(member, old.extractfile(member) if member.isfile() else None)
                    for name, path in added.items():
                        new.add(path, f"{top}/{Path(name).as_posix()}")
            shutil.move(Path(scratch, sdist.name), sdist)


def _warn_of_local_requirement(project: Project) -> None:
    for line in project.document.get("build-system", {}).get("requires", ()):
        url = line.partition("@")[2].strip()
        if is_hwconfig(line) and url.removeprefix("git+").startswith(("file:", "/", ".")):
            sys.stdout.flush()
            print(
                f"hwconfig: warning: the sdist requires {quoted(line)} (from {ORIGIN}),"
                " so it builds only on this machine.\n"
                "  Set bundle = true in [tool.hwconfig], or name hwconfig by a public URL.",
                file=sys.stderr,
            )


def _bundled_pyproject(text: str) -> str:
    """Requires hwconfig's dependencies in place of hwconfig, and puts the bundle on the path."""
    editor = TomlEditor(text)
    system = editor.table("build-system")
    requires = [line for line in system.get("requires", ()) if not is_hwconfig(line)]
    requires += [line for line in OWN_REQUIREMENTS if line not in requires]
    if any(map(has_audit_extra, system.get("requires", ()))):
        requires.append(DECODER_REQUIREMENT)
    path = list(dict.fromkeys([*system.get("backend-path", ()), BUNDLE]))
    try:
        editor.set("build-system", "requires", requires)
        editor.set("build-system", "backend-path", path)
    except UnusualFormError:
        raise HwconfigError(
            f"cannot bundle hwconfig, since build-system ({ORIGIN}) is written in an unusual form.",
            "Write it as a table under a [build-system] heading.",
        ) from None
    return editor.text


def _own_folders() -> Iterator[tuple[Path, str]]:
    """Each folder of the running hwconfig, with its place in an installed one."""
    yield HOME, ""
    for name in ("build_hooks", "templates"):
        if not (HOME / name).is_dir():  # a checkout has them beside the package
            yield HOME.parent / name, name


def _own_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if not path.is_file() or "__pycache__" in path.relative_to(folder).parts:
            continue
        # hwconfig's own constants describe this machine.
        if path.parent != HOME or path.name not in layout.GENERATED:
            yield path


def add_unbuilt_notice(project: Project, spec: Spec, tree: SourceTree, wheel: Path) -> None:
    """Adds a module that says how to rebuild. Python loads it only if the constants are missing.

    An editable wheel outlives the files that its build wrote into the source tree: `git clean`
    removes those, and uv then installs the same wheel from its cache.
    """
    if project.is_hwconfig:
        return
    constants = project.folder / tree.locate(in_package(spec.package, layout.CONSTANTS))
    with tempfile.TemporaryDirectory(prefix="hwconfig-") as scratch:
        unpacked = Wheel.unpack(wheel, Path(scratch, "unpacked"))
        module = f"_{unpacked.distribution}_unbuilt"
        is_built = f"os.path.exists({str(constants.absolute())!a})"
        arguments = f"{unpacked.distribution!r}, {list(spec.extensions)!a}"
        explain = f"__import__({module!r}).explain_missing_modules({arguments})"
        line = f"import os; {is_built} or {explain}\n"
        (unpacked.folder / f"{module}.pth").write_bytes(line.encode())
        shutil.copyfile(unbuilt.__file__, unpacked.folder / f"{module}.py")
        unpacked.pack(wheel.parent, platform=None)
