"""From a Target, a Spec and a Toolchain to a Plan, with no I/O."""

from .evaluate import evaluator_for
from .planner import plan_build, plan_constants

__all__ = ["evaluator_for", "plan_build", "plan_constants"]
