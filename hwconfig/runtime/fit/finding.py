"""What any check reports: the fit check, a build's checks, `audit`, `doctor` and `runs.`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

#: Remedies that the caller spells out as a command. Any other remedy is a sentence.
FREEZE, REBUILD = "freeze", "rebuild"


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

    OVERWRITTEN = auto()  # another distribution has put its own files in their place
    TRIAL = auto()  # from really importing it
    REQUIRED = auto()
    TORCH = auto()
    TRITON = auto()
    CHECK = auto()  # from the fit check
    LEFT_UNUSED = auto()  # from the fit check: a GPU or a package that the build does not use
    CUDA_VERSION = auto()  # too new for the driver, or for the GPU
    NO_CODE = auto()  # none that runs on the GPU
    LOADING = auto()
    GPU_UNUSED = auto()  # it works, and not on the GPU
    SERVES_GPU = auto()
    CPU = auto()
    UNREAD = auto()
    EXECUTABLE_STACK = auto()  # it loads only where glibc allows one


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    topic: Topic
    reason: str  # a clause with no full stop
    subject: str = ""  # a file, an extension, a package or a constant
    remedy: str = ""
    # Only the fit check gives these two.
    frozen: str = ""  # what the build relies on
    message: str = ""  # the subject, what was frozen and the reason, as one sentence

    @property
    def fails(self) -> bool:
        return self.verdict is Verdict.FAILS

    @property
    def needs_a_command(self) -> bool:
        return self.remedy in (FREEZE, REBUILD)

    def __str__(self) -> str:
        if self.subject:
            return f"{self.subject}: {self.reason}"
        return self.reason


#: The fit check's kinds of finding: the package does not work; it leaves something unused, which
#: fails a strict check; or it could do better.
PROBLEM = (Verdict.FAILS, Topic.CHECK)
UNUSED = (Verdict.RUNS, Topic.LEFT_UNUSED)
HINT = (Verdict.RUNS, Topic.CHECK)


def mismatch(
    kind: tuple[Verdict, Topic], message: str, *, subject: str, frozen: str, found: str, remedy: str
) -> Finding:
    """A difference between what a package was built for and what a machine has."""
    return Finding(*kind, found, subject, remedy, frozen, message)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Worst first, without repeats."""
    unique = dict.fromkeys(findings)
    return sorted(unique, key=lambda finding: (finding.verdict.rank, finding.topic.value))


def worst_verdict(findings: Iterable[Finding]) -> Verdict:
    verdicts = [finding.verdict for finding in findings]
    return min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.RUNS)
