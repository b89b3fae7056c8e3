"""What the fit check reports."""

from __future__ import annotations

#: How much a misfit matters. The package does not work; it leaves a GPU or a package unused, which
#: fails a strict check; or it is merely worth knowing.
PROBLEM, UNUSED, HINT = range(3)

#: Remedies that the caller spells out as a command. Any other remedy is words.
FREEZE, REBUILD = "freeze", "rebuild"


class Misfit:
    def __init__(
        self, severity: int, message: str, *, subject: str, frozen: str, found: str, remedy: str
    ) -> None:
        self.severity = severity
        self.message = message  # all but the remedy, as one sentence
        self.subject = subject
        self.frozen = frozen
        self.found = found
        self.remedy = remedy
