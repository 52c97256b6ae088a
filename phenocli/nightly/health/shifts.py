"""Changes that leave the region on the wrong part of the picture: a new view, or a new size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from phenocli.nightly.health.days import History
from phenocli.nightly.health.findings import Finding

Compare = Callable[[date, date], Sequence[float] | None]

SIZE_CHANGED = "size_changed"
# A change is forgotten after this many days with frames, or this long where those are few.
_REMEMBERED_DAYS, _REMEMBERED_SPAN = 365, timedelta(2 * 365)
_MIN_SHIFT_PX, _MIN_SHIFT_SHARE = 7.0, 0.003  # whichever is more; the share is of the width
_REFERENCES = 3  # earlier days to try, since fog hides any one of them
_BLOCK_DAYS = 10
_MAX_GAP_DAYS = 366  # over longer, trees outgrow their places
_OTHER_VIEW_UNLIKENESS, _OTHER_VIEW_GAP_DAYS = 0.5, 7
_NEW_MASK = "draw a new mask and give it a row that starts on that day in the ROI list"


class Match(NamedTuple):
    """Where the later of two pictures has the earlier one's scene. Lengths are in frame widths."""

    tiles: float = 0  # that were found again; 0 if too few were to tell
    right: float = 0
    down: float = 0
    distance: float = 0  # of the median tile, so a turn counts too
    unlikeness: float = 0  # where nothing was found: 0 for the same layout, 1 for an unrelated one


class _Shift(NamedTuple):
    before: date
    since: date
    match: Match
    width: int


@dataclass
class _Tracker:
    """Follows the view from day to day, and so through every slow change of the seasons."""

    compare: Compare
    shifts: list[_Shift] = field(default_factory=list)
    placed: list[date] = field(default_factory=list)  # the latest days known to show the view
    strangers: list[date] = field(default_factory=list)  # days since, which match only each other

    def follow(self, day: date, width: int) -> None:
        self.placed = [old for old in self.placed if (day - old).days <= _MAX_GAP_DAYS]
        for earlier in reversed(self.placed):
            if (match := self._match(earlier, day)).tiles:
                self._step(_Shift(earlier, day, match, width))
                return
        if self.strangers:
            match = self._match(self.strangers[-1], day)
            if match.distance > _limit(width):
                self._step(_Shift(self.strangers[-1], day, match, width))
                return
            if not match.tiles:
                self.strangers = []
        self.strangers.append(day)
        if len(self.strangers) == _REFERENCES or len(self.placed) < _REFERENCES:
            self._adopt_strangers(width)

    def is_unmoved(self, day: date, width: int) -> bool:
        """Tell that `day` still shows the view, so that the days up to it need no look."""
        if not self.placed or self.strangers:
            return False
        match = self._match(self.placed[-1], day)
        return bool(match.tiles) and match.distance < _limit(width) / 2

    def _match(self, earlier: date, later: date) -> Match:
        return Match(*self.compare(earlier, later) or ())

    def _step(self, step: _Shift) -> None:
        limit = _limit(step.width)
        if step.match.distance > limit / 2 and self._is_return(step, limit / 2):
            self.shifts.pop()
            self.placed = []
        elif step.match.distance > limit:
            self.shifts.append(step)
            self.placed = []
        self.placed, self.strangers = [*self.placed, step.since][-_REFERENCES:], []

    def _is_return(self, step: _Shift, tolerance: float) -> bool:
        if not self.shifts:
            return False
        away, back = self.shifts[-1].match, step.match
        if (home := self._match(self.shifts[-1].before, step.since)).tiles:
            return home.distance < tolerance
        left_over = math.hypot(away.right + back.right, away.down + back.down)
        return left_over < tolerance < math.hypot(away.right, away.down)

    def _adopt_strangers(self, width: int) -> None:
        """Go on from days that match no earlier one: snow has come, or the camera has fallen."""
        since = self.strangers[0]
        if len(self.strangers) < _REFERENCES:  # too early to tell which days are the odd ones
            self.placed.append(self.strangers.pop())
            return
        if self.shifts and self._match(self.shifts[-1].before, since).tiles:
            home = self.shifts.pop().before
            self._step(_Shift(home, since, self._match(home, since), width))
        elif self.placed and (since - self.placed[-1]).days <= _OTHER_VIEW_GAP_DAYS:
            pairs = [(old, new) for old in self.placed for new in self.strangers]
            if all(self._match(*pair).unlikeness > _OTHER_VIEW_UNLIKENESS for pair in pairs):
                self.shifts.append(_Shift(self.placed[-1], since, Match(), width))
        self.placed, self.strangers = self.strangers, []


def _remembered(days: History) -> History:
    return [one for one in days[-_REMEMBERED_DAYS:] if days[-1][0] - one[0] <= _REMEMBERED_SPAN]


def _limit(width: int) -> float:
    return max(_MIN_SHIFT_PX / width, _MIN_SHIFT_SHARE)


def shifted_view(history: History, compare: Compare, masks_from: date) -> Finding | None:
    """Report the latest shift that has been neither undone nor given a mask."""
    tracker, size = _Tracker(compare), (0, 0)
    days = _remembered([entry for entry in history if entry[1].kept])
    # Blocks are fixed in the calendar, so that each night asks for the comparisons it has stored.
    for _, in_block in groupby(days, lambda entry: entry[0].toordinal() // _BLOCK_DAYS):
        block = list(in_block)
        end, newest = block[-1]
        is_past = (days[-1][0] - end).days > _BLOCK_DAYS and size == (newest.width, newest.height)
        for when, day in block[-1:] if is_past and tracker.is_unmoved(end, newest.width) else block:
            if math.dist(size, (day.width, day.height)) > _MIN_SHIFT_PX / 2:
                tracker.placed, tracker.strangers, size = [], [], (day.width, day.height)
            if day.width:
                tracker.follow(when, day.width)
    shifts = [shift for shift in tracker.shifts if masks_from <= shift.before]
    if not shifts:
        return None
    *earlier, last = shifts
    evidence = f"Between {last.before} and {last.since} the scene {_describe(last)}."
    if earlier:
        others = (f"{_describe(shift)} by {shift.since}" for shift in earlier[-3:])
        evidence += f" Before that, it {', and '.join(others)}."
    return Finding(
        "view_shifted", last.since, evidence, f"Aim the camera as before, or {_NEW_MASK}."
    )


def _describe(shift: _Shift) -> str:
    if not shift.match.tiles:
        return "became a different one"
    right, down, distance = (round(length * shift.width) for length in shift.match[1:4])
    if math.hypot(right, down) < distance / 2:
        return f"moved {distance} px (turned or zoomed)"
    ways = (right, "right" if right > 0 else "left"), (down, "down" if down > 0 else "up")
    return f"moved {distance} px ({', '.join(f'{abs(px)} {way}' for px, way in ways if px)})"


def changed_size(history: History, masks_from: date) -> Finding | None:
    """Report the latest change of frame size, unless it ended a brief one or has its mask."""
    opened = _remembered([entry for entry in history if entry[1].width])
    sizes = [(when, f"{day.width}x{day.height}") for when, day in opened]
    changes = []
    for (before, old), (since, new) in pairwise(sizes):
        if old == new or before < masks_from:
            continue
        changes.append((since, old, new))
        if new == changes[0][1]:
            changes = []
    if not changes:
        return None
    since, old, new = changes[-1]
    return Finding(
        SIZE_CHANGED,
        since,
        f"Frames were {old} px, and are {new} px from {since}.",
        f"Set the camera back to {old}, or {_NEW_MASK}.",
    )
