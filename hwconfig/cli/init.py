"""hwconfig init"""

from __future__ import annotations

from argparse import Namespace

from ..adopt import adopt
from ..render.files import write_all


def run(options: Namespace) -> int:
    changes = adopt(options.project, options.package, options.url)
    write_all(changes)
    for path in changes:
        print(f"wrote {path}")
    print("Next: pip install -e ." if changes else "The project is already set up.")
    return 0
