"""hwconfig init"""

from __future__ import annotations

from argparse import Namespace

from ..adopt import adopt
from ..render.files import write_all
from . import output


def run(options: Namespace) -> int:
    adoption = adopt(options.project, options.package, options.url)
    write_all(adoption.changes)
    for path in adoption.changes:
        print(f"wrote {path}")
    output.notes(adoption.notes)
    if adoption.changes:
        print("Next: pip install -e .")
    else:
        print("The project is already set up.")
    return 0
