"""hwconfig render"""

from __future__ import annotations

from argparse import Namespace

from ..api import Configuration
from ..pipeline import plan_for_build
from ..probe.build_environment import BuildEnvironment
from . import output
from .parser import overrides
from .shared import project_spec


def run(options: Namespace) -> int:
    spec = project_spec(options.project)
    build_env = BuildEnvironment.open(overrides(options), options.project, standalone=True)
    plan = plan_for_build(build_env, spec)
    for path in Configuration(plan).write(options.out):
        print(path)
    output.notes(plan.notes)
    return 0
