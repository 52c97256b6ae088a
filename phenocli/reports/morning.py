"""The morning report of a camera network: one static page, cameras in need first."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Protocol

from phenocli.reports import morning_plots as plots
from phenocli.reports.pages import render_page, write_page

_YEARS_SHOWN = 2  # earlier ones are folded away
_YEARS_DRAWN = 30  # a failing clock can scatter frames over a century


class Trouble(Protocol):
    @property
    def title(self) -> str: ...
    @property
    def since(self) -> date | None: ...
    @property
    def evidence(self) -> str: ...
    @property
    def next_step(self) -> str: ...


@dataclass(frozen=True)
class Shot:
    jpeg: bytes | None  # a thumbnail; None for a frame that cannot be read
    time: datetime | None
    name: str
    reason: str = ""

    @property
    def address(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg or b"").decode()


@dataclass(frozen=True)
class Event:
    """A season date, as seen or as forecast."""

    phase: str
    year: int
    day: date | None
    earliest: date | None
    latest: date | None
    reason: str = ""  # why there is no day


@dataclass(frozen=True)
class CameraStory:
    name: str
    coverage: Mapping[date, tuple[int, int]]  # frames, and kept frames
    latest: Shot | None = None
    outline: str = ""  # of the region: an SVG path in thousandths of the frame's sides
    greenness: Mapping[date, float] = field(default_factory=dict)
    phases: Mapping[str, Mapping[date, float]] = field(default_factory=dict)  # probabilities
    dates: Sequence[Event] = ()
    forecasts: Sequence[Event] = ()
    no_forecast: str = ""  # the reason, if there is none
    rejected: Sequence[Shot] = ()


@dataclass(frozen=True)
class CameraEntry:
    name: str
    findings: Sequence[Trouble]
    section: str  # from `render_section`


@dataclass(frozen=True)
class _Year:
    number: int
    frames: int
    kept: int
    calendar: dict[str, str]
    greenness: plots.Curve | None
    phases: list[plots.Curve | None]
    dates: list[Event]


def render_section(story: CameraStory) -> str:
    """Return a camera's part of the page. It does not depend on the day of the run."""
    scale = plots.scale_for(story.greenness.values())
    greenness = plots.by_year(story.greenness)
    phases = [plots.by_year(series) for series in story.phases.values()]
    years = [
        _Year(
            year,
            sum(frames for frames, _ in days.values()),
            sum(kept for _, kept in days.values()),
            plots.calendar(days),
            plots.curve(greenness.get(year, {}), scale),
            [plots.curve(series.get(year, {}), (0, 1)) for series in phases],
            _in_order([event for event in story.dates if (event.day or event).year == year]),
        )
        for year, days in sorted(plots.by_year(story.coverage).items(), reverse=True)[:_YEARS_DRAWN]
    ]
    return render_page(
        "morning_camera.html",
        story=story,
        forecasts=_in_order(story.forecasts),
        recent=years[:_YEARS_SHOWN],
        earlier=years[_YEARS_SHOWN:],
        scale=scale,
        position=plots.position,
    )


def write_morning_report(target: Path, cameras: Sequence[CameraEntry], today: date) -> None:
    ordered = sorted(cameras, key=lambda one: (not one.findings, one.name.casefold(), one.name))
    write_page("morning.html", target, title="Morning report", cameras=ordered, today=today)


def _in_order(events: Sequence[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.day or date.max, event.year, event.phase))
