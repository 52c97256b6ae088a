"""One row of a manifest, and the rules for keeping or rejecting it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

UNREADABLE, INFRARED = "unreadable", "infrared"
WRONG_SIZE, NO_REGION = "wrong_size", "no_region"


class FrameError(Exception):
    """One frame cannot be measured. It gets `reason`, and the batch goes on."""

    def __init__(self, reason: str, detail: str, may_pass: bool = False) -> None:
        super().__init__(reason, detail, may_pass)
        self.may_pass = may_pass  # the fault is the disk's or a permission's, and not the file's
        self.reason = reason
        self.detail = detail


@dataclass(slots=True)
class Frame:
    path: str  # absolute
    root: str  # the input folder that it was found under
    cells: dict[str, str] = field(default_factory=dict)  # its other columns
    listed_at: str = ""  # the table and line that named it, for messages
    camera: str = ""
    time: datetime | None = None  # naive for a wall clock, aware where the stamp has an offset
    time_source: str = ""
    # Rejections, first one first. A user's bare keep=false is the empty reason.
    reasons: tuple[str, ...] = ()

    @property
    def keep(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str:
        return self.reasons[0] if self.reasons else ""

    def awaits(self, own_reasons: Collection[str]) -> bool:
        """Tell whether a stage that gives `own_reasons` is to look at this frame."""
        return not self.reasons or self.reasons[0] in own_reasons

    def judge(self, reason: str | None, own_reasons: Collection[str]) -> None:
        """Replace a stage's earlier verdict, and leave those of others in their place."""
        fresh = (reason,) if reason else ()
        if not self.reasons:
            self.reasons = fresh
            return
        others = tuple(earlier for earlier in self.reasons if earlier not in own_reasons)
        self.reasons = fresh + others if self.reasons[0] in own_reasons else others + fresh
