"""What setuptools makes of a project, asked by running its setup.py in a child process."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import HwconfigError
from ..project import layout
from ..project.discovery import Discovered, discover
from ..project.setup_script import SetupScript
from ..runtime.process import run

_SCRIPT = """
import os, runpy, sys
import setuptools
from setuptools.build_meta import no_install_setup_requires

def report(distribution):
    distribution.set_defaults()
    prefix = [distribution.ext_package] if distribution.ext_package else []
    modules = [".".join([*prefix, each.name]) for each in distribution.ext_modules or ()]
    print("\\n" + ascii({
        "name": distribution.metadata.name,
        "packages": list(distribution.packages or ()),
        "package_dir": {k: os.fspath(v) for k, v in (distribution.package_dir or {}).items()},
        "extensions": [name.replace("/", ".") for name in modules],
    }), flush=True)
    os._exit(0)

setuptools.Distribution.run_commands = report
os.chdir(sys.argv[1])
sys.path.append(os.getcwd())
sys.argv = ["setup.py", "egg_info"]
with no_install_setup_requires():
    if os.path.exists("setup.py"):
        runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")
    else:
        setuptools.setup()
"""


@dataclass(frozen=True)
class Survey:
    project: Path
    name: str | None
    tree: Discovered
    extensions: tuple[str, ...] = ()
    failure: str = ""  # why setup.py did not run

    def package(self, stated: str | None) -> str:
        """The package that should receive the generated files."""
        if stated:
            return stated
        own = [name for name in self.tree.packages if self._is_own(name)]
        try:
            chosen = layout.choose_package(None, own or self.tree.packages, self.name)
        except HwconfigError as error:
            shared = sorted(set(self.tree.packages) - set(own))
            if not (own and shared):
                raise
            namespace = f"{shared[0]} is a namespace, which other projects may install into too."
            raise HwconfigError(error.args[0], namespace, *error.args[1:]) from None
        if self.failure and not self.tree.certain and not layout.is_named_after(chosen, self.name):
            raise HwconfigError(
                f"cannot tell which package receives {layout.CONSTANTS}: {self.failure}.",
                "Name it with --package.",
            )
        return chosen

    def folder_of(self, package: str) -> Path:
        folder = self.project / self.tree.folder_of(package)
        if not folder.is_dir():
            raise HwconfigError(
                f"cannot find the folder of the package {package} in {self.project.absolute()}.",
                "Check its name, or create it with an __init__.py.",
                "With setuptools, you can also state its folder in [tool.setuptools.package-dir].",
            )
        return folder

    def _is_own(self, package: str) -> bool:
        """False for a namespace, whose folder other projects install into as well."""
        folder = self.project / self.tree.folder_of(package)
        marker = folder / "__init__.py"
        if not marker.is_file():
            return any(folder.glob("*.py"))
        text = marker.read_bytes()
        shares = b"extend_path" in text or b"declare_namespace" in text
        return not (shares and list(folder.glob("*.py")) == [marker])


def survey(project: Path, document: Mapping[str, Any], runs_setup: bool) -> Survey:
    name = document.get("project", {}).get("name")
    has_setup = (project / "setup.py").exists() or (project / "setup.cfg").exists()
    if not (runs_setup and has_setup):
        return Survey(project, name, discover(project, document))

    result = run([sys.executable, "-B", "-c", _SCRIPT, str(project.absolute())], os.environ)
    report = result.report()
    if report:
        found = Discovered(tuple(report["packages"]), report["package_dir"])
        return Survey(project, report["name"], found, extensions=tuple(report["extensions"]))

    # It often imports what only a build environment has, such as torch.
    failure = ""
    if result.code != 0:
        last_line = result.err.strip().rpartition("\n")[2]
        failure = f"its setup did not run here ({last_line or result.failure})"
    literal_name = SetupScript(project).literal("name")
    if name is None and isinstance(literal_name, str):
        name = literal_name
    return Survey(project, name, discover(project, document), failure=failure)
