"""From a Target, a Spec and a Toolchain to a Plan, with no I/O."""

from .build import plan_build
from .by_arch import NO_GPU, per_arch, per_device
from .constants import plan_constants
from .evaluate import evaluator_for

__all__ = ["NO_GPU", "evaluator_for", "per_arch", "per_device", "plan_build", "plan_constants"]
