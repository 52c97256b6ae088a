"""What is to be done for one camera: its settings, with masks and models loaded."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, tzinfo

from phenocli import __version__
from phenocli.config import CameraSettings
from phenocli.errors import InputError
from phenocli.frames.dating import Clock
from phenocli.frames.sun import Site
from phenocli.frames.timestamps import parse_zone
from phenocli.nightly.stages import Keys, steps_of
from phenocli.nightly.store import UNDATED, StoredFrame
from phenocli.tables import schema
from phenocli.tables.files import digest
from phenocli.views.events import CLOCK, read_events
from phenocli.views.following import CameraTrack, view_headers
from phenocli.views.region_files import load_regions
from phenocli.views.regions import Region

_REQUIRED = ("frames", "lat", "lon", "tz")
# Spreadsheets rely on the places of these and of p_<class>, so all other columns follow `stale`.
_FIRST_COLUMNS = frozenset(
    (
        *(*schema.EXPOSURE, *schema.COLOURS, "mask_index", *schema.FRAME_GREENNESS),
        *(*schema.PREDICTION, schema.UNFAMILIAR, schema.OTHERWISE),
    )
)


class CameraPlan:
    def __init__(self, name: str, settings: CameraSettings, device: str = "auto") -> None:
        if lacking := [key for key in _REQUIRED if getattr(settings, key) is None]:
            raise InputError(f"The config gives no {', '.join(lacking)} for {name}. Fill that in.")
        self.name, self.settings, self.root = name, settings, str(settings.frames)
        self.zone: tzinfo = parse_zone(settings.tz or "")
        self.site = Site(settings.lat or 0, settings.lon or 0, self.zone)
        self.clock = Clock.from_settings(
            settings.time_format, settings.time_from, settings.date_order
        )
        self.network_events = read_events(settings.events)
        self.events = self.network_events.of(name)
        self._clock_events = self.events.of(name, CLOCK)
        self.regions = load_regions(settings.roi, settings.roi_frame) or {"": Region()}
        self.steps = steps_of(settings, self.regions, device)
        self.stage_columns = [column for step in self.steps for column in step.stage.columns]
        self.track: CameraTrack | None = None  # once `following` has moved the regions with it
        # What `screening` has found in the record as a whole.
        self.last_unset_day = ""
        self.resets: Sequence[tuple[datetime, datetime]] = ()  # spans of times as stamped
        self.other_sites: Collection[str] = ()

    @property
    def columns(self) -> list[str]:
        """The columns of frames.csv."""
        first = [c for c in self.stage_columns if c in _FIRST_COLUMNS or c.startswith("p_")]
        leading = *schema.IDENTITY, *schema.SUN, *schema.VERDICT, *first, schema.STALE
        return list(dict.fromkeys((*leading, *self.stage_columns, *view_headers(self.regions))))

    @property
    def device(self) -> str | None:
        """Where the classifier runs, if there is one."""
        return getattr(self.steps[-1].stage, "device", None)

    @property
    def masks(self) -> set[str]:
        """Files that may lie among the frames."""
        return {area.name for region in self.regions.values() for area in region.areas}

    @property
    def keys(self) -> dict[str, dict[str, Keys]]:
        """The keys of the results that count, by stage and region."""
        return {
            step.stage.name: {name: part.keys for name, part in step.parts.items()}
            for step in self.steps
        }

    @property
    def fingerprint(self) -> str:
        """Changes with anything that may change every row of frames.csv."""
        stages = self.keys, [step.stage.version for step in self.steps], self.columns
        place = self.settings.lat, self.settings.lon, self.settings.tz
        clocks = [(event.start, event.end, event.shift) for event in self._clock_events]
        return digest(__version__, self.name, self.root, place, stages, clocks)

    @property
    def today(self) -> date:
        return datetime.now(self.zone).date()

    def true_time(self, frame: StoredFrame) -> datetime | None:
        """Return a frame's time after the `clock` events."""
        if not (frame.time and self._clock_events):
            return frame.time
        shift = self._clock_events.clock_shift(self.local(frame.time), frame.file.mtime_ns / 1e9)
        return frame.time + shift

    def day_of(self, frame: StoredFrame) -> str:
        time = self.true_time(frame)
        return self.local(time).date().isoformat() if time else UNDATED

    def local(self, time: datetime) -> datetime:
        """Return a time on the site's clock, without a zone."""
        return time.astimezone(self.zone).replace(tzinfo=None) if time.tzinfo else time
