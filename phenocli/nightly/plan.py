"""What is to be done for one camera: its settings, with masks and models loaded."""

from datetime import date, datetime, tzinfo

from phenocli import __version__
from phenocli.config import CameraSettings
from phenocli.errors import InputError
from phenocli.frames.dating import Clock
from phenocli.frames.sun import Site
from phenocli.frames.timestamps import parse_zone
from phenocli.nightly.stages import digest, steps_of
from phenocli.tables import schema
from phenocli.views.regions import load_region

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
        self.clock = Clock.from_settings(settings.time_format, settings.time_from)
        self.region = load_region(settings.roi)
        self.steps = steps_of(settings, self.region, device)
        self.stage_columns = [column for step in self.steps for column in step.stage.columns]

    @property
    def columns(self) -> list[str]:
        """The columns of frames.csv."""
        first = [c for c in self.stage_columns if c in _FIRST_COLUMNS or c.startswith("p_")]
        leading = *schema.IDENTITY, *schema.SUN, *schema.VERDICT, *first, schema.STALE
        return list(dict.fromkeys((*leading, *self.stage_columns)))

    @property
    def device(self) -> str | None:
        """Where the classifier runs, if there is one."""
        return getattr(self.steps[-1].stage, "device", None)

    @property
    def masks(self) -> set[str]:
        """Files that may lie among the frames."""
        return {area.name for area in self.region.areas}

    @property
    def fingerprint(self) -> str:
        """Changes with anything that changes every row of frames.csv."""
        stages = [(step.revision, [part.fingerprint for part in step.parts]) for step in self.steps]
        place = self.settings.lat, self.settings.lon, self.settings.tz
        return digest(__version__, self.name, self.root, place, stages, self.columns)

    @property
    def today(self) -> date:
        return datetime.now(self.zone).date()

    def day_of(self, time: datetime) -> date:
        return (time.astimezone(self.zone) if time.tzinfo else time).date()
