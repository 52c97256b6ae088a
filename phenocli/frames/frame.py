"""What a worker knows of one frame, and the verdicts that it can return."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

UNREADABLE, INFRARED = "unreadable", "infrared"
WRONG_SIZE, NO_REGION = "wrong_size", "no_region"

Value = float | int | str | bool | None


class Frame(NamedTuple):
    path: str  # absolute, as the operating system spells it
    camera: str = ""
    time: datetime | None = None  # naive for a wall clock, aware where the stamp has an offset


@dataclass(frozen=True)
class Verdict:
    """A stage's result for one frame."""

    values: Sequence[Value] = ()  # one for each of the stage's columns, or none at all
    reason: str | None = None  # why the frame is rejected


@dataclass(frozen=True)
class Failure(Verdict):
    """The verdict on a frame that could not be measured."""

    detail: str = ""
    may_pass: bool = False  # the fault is the disk's or a permission's, and not the file's


class FrameError(Exception):
    """One frame cannot be measured. It is rejected for `reason`, and the batch goes on."""

    def __init__(self, reason: str, detail: str, may_pass: bool = False) -> None:
        super().__init__(reason, detail, may_pass)
        self.reason = reason
        self.detail = detail
        self.may_pass = may_pass

    @property
    def verdict(self) -> Failure:
        return Failure((), self.reason, self.detail, self.may_pass)
