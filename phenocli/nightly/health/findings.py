"""One thing that is wrong with a camera."""

from dataclasses import dataclass
from datetime import date

COLUMNS = ("finding", "since", "evidence", "next_step")
WRONG_CLOCK = "wrong_clock"


@dataclass(frozen=True)
class Finding:
    kind: str
    since: date | None
    evidence: str
    next_step: str

    @property
    def title(self) -> str:
        return self.kind.replace("_", " ").capitalize()

    @property
    def identity(self) -> str:
        """What stays the same from night to night while the trouble lasts."""
        # The day that a clock went wrong is an estimate, which later frames may move.
        return self.kind if self.kind == WRONG_CLOCK else f"{self.kind} {self.since or ''}".strip()

    def cells(self) -> list[str]:
        return [self.kind, str(self.since or ""), self.evidence, self.next_step]
