"""The verdicts that `doctor`, `audit` and the rule `runs.<module>` share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Verdict(Enum):
    """Worst first."""

    FAILS = "fails"
    UNKNOWN = "unknown"
    PROBABLY = "probably"
    RUNS = "runs"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


class Topic(Enum):
    """Among findings of one verdict, the earlier topic says more."""

    REQUIRED = auto()
    TORCH = auto()
    TRITON = auto()
    CHECK = auto()  # from `hwconfig check`
    CUDA_VERSION = auto()  # too new for the driver, or for the GPU
    NO_CODE = auto()  # none that runs on the GPU
    LOADING = auto()
    GPU_UNUSED = auto()  # it works, and not on the GPU
    SERVES_GPU = auto()
    CPU = auto()
    UNREAD = auto()


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    topic: Topic
    reason: str  # a clause with no full stop
    file: str = ""
    cure: str = ""

    def __str__(self) -> str:
        if self.file:
            return f"{self.file}: {self.reason}"
        return self.reason


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Worst first, without repeats."""
    unique = dict.fromkeys(findings)
    return sorted(unique, key=lambda finding: (finding.verdict.rank, finding.topic.value))


def worst_verdict(findings: Iterable[Finding]) -> Verdict:
    verdicts = [finding.verdict for finding in findings]
    return min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.RUNS)
