"""One distribution's verdict, and the line that shows it."""

from __future__ import annotations

from dataclasses import dataclass

from ..runtime.fit.finding import Finding, Topic, Verdict, in_order, worst_verdict

# In a healthy row, these are about a file that the package can do without. One is enough.
_CAVEATS = {Topic.CUDA_VERSION, Topic.NO_CODE, Topic.LOADING}


@dataclass(frozen=True)
class Row:
    name: str
    version: str | None
    findings: tuple[Finding, ...]  # worst first
    required: bool = False
    is_framework: bool = False  # torch or Triton, which the others depend on

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(self.findings)

    @property
    def is_healthy(self) -> bool:
        return self.verdict in (Verdict.PROBABLY, Verdict.RUNS)

    @property
    def reason(self) -> str:
        return "; ".join(map(self._wording, self._shown_findings()))

    @property
    def remedy(self) -> str:
        return next((each.remedy for each in in_order(self._shown_findings()) if each.remedy), "")

    @property
    def cause(self) -> Finding:
        """The row's worst finding, by which failures are grouped.

        torch has its own wording for a CUDA that is too new. That wording must not separate torch
        from the other packages that are built for the same CUDA.
        """
        first = self.findings[0]
        too_new = (e for e in self.findings if e.fails and e.topic is Topic.CUDA_VERSION)
        return next(too_new, first) if first.topic is Topic.TORCH else first

    def position(self) -> tuple[int, bool, bool, str]:
        """Worst first. A broken torch explains most other failures, so it leads."""
        return self.verdict.rank, not self.is_framework, not self.required, self.name

    def _shown_findings(self) -> list[Finding]:
        """What is wrong; else the first finding on each topic that bears on the verdict."""
        if not self.is_healthy:
            return [self.findings[0]]
        first: dict[Topic, Finding] = {}
        for finding in self.findings:
            if finding.topic is Topic.LOADING and finding.verdict is Verdict.RUNS:
                continue  # a plug-in for something that is not installed
            if finding.topic in _CAVEATS and first.keys() & _CAVEATS:
                continue
            first.setdefault(finding.topic, finding)
        if len(first) > 1 and Topic.CPU in first and first[Topic.CPU].verdict is Verdict.RUNS:
            del first[Topic.CPU]
        return sorted(first.values(), key=lambda each: (each.topic in _CAVEATS, each.topic.value))

    def _wording(self, finding: Finding) -> str:
        """Names the file only in a finding that reports a problem."""
        if self.is_healthy and finding.topic in (Topic.SERVES_GPU, Topic.GPU_UNUSED, Topic.CPU):
            return finding.reason
        return str(finding)
