"""One thing that is wrong with a camera."""

import re
from dataclasses import dataclass
from datetime import date

COLUMNS = ("finding", "since", "evidence", "next_step")
WRONG_CLOCK, SILENT, RUN_FAILED = "wrong_clock", "silent", "run_failed"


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
        if self.kind == RUN_FAILED:  # another failure is news, but not another frame's name in it
            return " ".join(re.sub(r"\S*\d\S*", "", self.evidence).split())
        # Later frames may move the day on which these two began.
        has_fixed_start = self.since and self.kind not in (WRONG_CLOCK, SILENT)
        return f"{self.kind} {self.since}" if has_fixed_start else self.kind

    def cells(self) -> list[str]:
        return [self.kind, str(self.since or ""), self.evidence, self.next_step]
