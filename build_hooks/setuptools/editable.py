"""An editable wheel outlives the files that its build wrote into the source tree.

`git clean` removes those, and uv then installs the same wheel from its cache. So the wheel carries
a module that names the remedy. Python loads it only when the constants are missing.
"""

from __future__ import annotations

import zipfile
from pathlib import Path

from hwconfig.installed.rewrite import record_row
from hwconfig.runtime.loader import unbuilt

from .project import Project


def add_unbuilt_notice(project: Project, wheel: Path) -> None:
    constants = project.constants_file
    if constants is None or project.is_hwconfig:
        return
    distribution = wheel.name.partition("-")[0]
    module = f"_{distribution}_unbuilt"
    is_built = f"os.path.exists({str(constants.absolute())!a})"
    arguments = f"{distribution!r}, {project.extensions!a}"
    explain = f"__import__({module!r}).explain_missing_modules({arguments})"
    added = {
        f"{module}.py": Path(unbuilt.__file__).read_bytes(),
        f"{module}.pth": f"import os; {is_built} or {explain}\n".encode(),
    }

    with zipfile.ZipFile(wheel) as archive:
        members = {info: archive.read(info) for info in archive.infolist()}
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in added.items():
            archive.writestr(name, data)
        for info, data in members.items():
            if info.filename.endswith(".dist-info/RECORD"):
                data = b"".join(_record_row(*item) for item in added.items()) + data
            archive.writestr(info, data)


def _record_row(name: str, data: bytes) -> bytes:
    return (",".join(record_row(name, data)) + "\n").encode()
