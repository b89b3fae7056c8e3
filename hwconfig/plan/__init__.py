"""From a Target, a Spec and a Toolchain to a Plan, with no I/O."""

from .by_arch import NO_GPU, per_arch, per_device
from .evaluate import evaluator_for
from .planner import plan_build, plan_constants

__all__ = ["NO_GPU", "evaluator_for", "per_arch", "per_device", "plan_build", "plan_constants"]
