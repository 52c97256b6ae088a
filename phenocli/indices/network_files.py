"""Writing roistats, 1day and 3day files as the PhenoCam Network has them."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from phenocli.errors import InputError, UsageError
from phenocli.frames import columns as known
from phenocli.frames.sunfilter import Site
from phenocli.indices import periods
from phenocli.indices.naming import column_of, network_code
from phenocli.indices.samples import Sample
from phenocli.tables.cells import is_number, name_key
from phenocli.tables.reader import read_table
from phenocli.tables.times import read_times
from phenocli.tables.writer import write_table

log = logging.getLogger(__name__)

_STATISTICS = [name for name in known.COLOURS if name not in ("bcc", "exg")]
_FRAME_COLUMNS = [
    "date",
    "local_std_time",
    "doy",
    "filename",
    "solar_elev",
    "exposure",
    "awbflag",
    "mask_index",
]
_FLAGS = ("snow_flag", *(f"outlierflag_gcc_{name}" for name in ("mean", 50, 75, 90)))
_SITE_KEYS = ("Lat", "Lon", "Elev", "UTC Offset")


@dataclass
class NetworkSeries:
    """One region of one camera. `site` holds header values, by keys such as `utc_offset`."""

    camera: str
    region: str
    code: tuple[str, str]  # vegetation type and ROI number
    samples: Sequence[Sample]
    site: Mapping[str, str]
    zone: tzinfo | None = None

    def __post_init__(self) -> None:
        if any(math.isnan(sample.solar_elevation_deg) for sample in self.samples):
            raise UsageError(
                "--format phenocam needs the sun's height. Run sunfilter first, or give --lat, "
                "--lon and --tz."
            )
        instants = [sample.frame.cells.get("time_utc") for sample in self.samples]
        if all(instants):
            self._use_standard_time([datetime.fromisoformat(str(cell)) for cell in instants])

    def _use_standard_time(self, instants: list[datetime]) -> None:
        """The network's files know no daylight saving."""
        offset = min(s.time - utc for s, utc in zip(self.samples, instants, strict=True))
        if self.zone:
            year = instants[0].year
            seasons = (
                datetime(year, month, 15, tzinfo=UTC).astimezone(self.zone) for month in (1, 7)
            )
            offset = min(moment.utcoffset() or timedelta() for moment in seasons)
        moved = (
            replace(s, time=utc + offset) for s, utc in zip(self.samples, instants, strict=True)
        )
        self.samples = sorted(moved, key=lambda sample: sample.time)
        self.site = {**self.site, "utc_offset": f"{offset / timedelta(hours=1):g}"}

    @property
    def name(self) -> str:
        """The camera's name, as it can stand in a file's name and in a comment."""
        return re.sub(r"[^\w.-]+", "-", self.camera).lstrip(".-") or "site"

    def file_name(self, days: int | None) -> str:
        return f"{self.name}_{'_'.join(self.code)}_{f'{days}day' if days else 'roistats'}.csv"

    def write(self, days: int | None, min_elevation_deg: float, target: Path | None) -> None:
        """Write the summary of `days`, or for None the per-frame file."""
        if days is None:
            settings = {"Resize Flag": "False", "Version": "1"}
            comments = self._header("ROI color statistics timeseries", settings)
            write_table([*_FRAME_COLUMNS, *_STATISTICS], self._frames(), target, comments=comments)
            return
        settings = {
            "Image Count Threshold": "1",
            "Aggregation Period": str(days),
            "Solar Elevation Min": str(min_elevation_deg),
            "Time of Day Min": "00:00:00",
            "Time of Day Max": "23:59:59",
            "ROI Brightness Min": str(periods.REGION_BRIGHTNESS[0]),
            "ROI Brightness Max": str(periods.REGION_BRIGHTNESS[1]),
        }
        rows = (
            [*row[:4], row[4] or "None", *(cell or "NA" for cell in row[5:]), *["NA"] * len(_FLAGS)]
            for row in periods.summarise(self.samples, days, min_elevation_deg)
        )
        # phenocamr takes any 3 in the title for the period, so the site's name stays out of it.
        comments = self._header(f"{days}-day summary product time series", settings)
        write_table([*periods.COLUMNS, *_FLAGS], rows, target, comments=comments)

    def _header(self, title: str, settings: Mapping[str, str]) -> list[str]:
        now = datetime.now()
        place = {key: self.site.get(name_key(key), "") for key in _SITE_KEYS}
        values = {"Site": self.name, "Veg Type": self.code[0], "ROI ID Number": self.code[1]}
        values |= {key: value if is_number(value) else "" for key, value in place.items()}
        values |= settings
        for event in ("Creation", "Update"):
            values |= {f"{event} Date": f"{now:%Y-%m-%d}", f"{event} Time": f"{now:%H:%M:%S}"}
        return ["", title, "", *(f"{key}: {value}" for key, value in values.items()), ""]

    def _frames(self) -> Iterator[list[str]]:
        keys = [name_key(column_of(name, self.region)) for name in ("mask_index", *_STATISTICS)]
        spelling = {name_key(column): column for column in self.samples[0].frame.cells}
        index, *columns = (spelling.get(key, key) for key in keys)
        formats = [".0f" if name.endswith("_qtl") else ".5f" for name in _STATISTICS]
        for sample in self.samples:
            cells = sample.frame.cells
            numbers = (cells.get(column, "") if sample.is_well_lit else "" for column in columns)
            yield [
                *sample.time.isoformat(" ", "seconds").split(),
                str(sample.time.timetuple().tm_yday),
                sample.filename,
                f"{sample.solar_elevation_deg:.5f}",
                *(cells.get(column) or "NA" for column in ("camera_exposure", "awbflag", index)),
                *(
                    format(float(cell), form) if is_number(cell) and float(cell) > -9999 else "NA"
                    for cell, form in zip(numbers, formats, strict=True)
                ),
            ]


def network_series(
    series: Mapping[tuple[str, str], list[Sample]],
    region_files: Mapping[str, str],
    headers: Mapping[str, Mapping[str, str]],
    site: Site | None,
) -> list[NetworkSeries]:
    """Give each series the code in its region's name or file, or else a free `XX` number."""
    found: dict[tuple[str, tuple[str, str]], NetworkSeries] = {}
    for number, ((camera, region), samples) in enumerate(series.items(), 1):
        code = network_code(region) or network_code(Path(region_files.get(region, "")).stem)
        values = dict(headers.get(camera, {}))
        if site:
            values |= {"lat": str(site.latitude_deg), "lon": str(site.longitude_deg)}
        one = NetworkSeries(
            camera, region, code or ("XX", "0001"), samples, values, site.zone if site else None
        )
        while (one.name, one.code) in found:
            one.code, number = ("XX", f"{number:04}"), number + 1
        found[one.name, one.code] = one
    return list(found.values())


def write_network_files(
    series: Sequence[NetworkSeries],
    days: int | None,
    min_elevation_deg: float,
    folder: Path,
    inputs: Sequence[Path],
) -> None:
    """Write the summaries of `days` or, for None, all three files. An input is left as it is."""
    sources = {path.resolve() for path in inputs}
    lengths = [days] if days else [None, 1, 3]
    targets = {folder / one.file_name(n): (one, n) for one in series for n in lengths}
    targets = {target: job for target, job in targets.items() if target.resolve() not in sources}
    for target, (one, _) in targets.items():
        if target.exists():
            _check_covered(target, one.samples)
    for target, (one, length) in targets.items():
        one.write(length, min_elevation_deg, target)
        log.info("Wrote %s%s.", target, f" for {one.region}" if one.region else "")


def _check_covered(earlier: Path, samples: Sequence[Sample]) -> None:
    """The name is the network's own, so a few frames could replace a published record."""
    days = [time for time in read_times(read_table(earlier, ["date"]), ["date"])[0] if time]
    slack = timedelta(3)
    if days and (min(days) < samples[0].time - slack or max(days) > samples[-1].time + slack):
        raise InputError(
            f"{earlier} runs from {min(days).date()} to {max(days).date()}, beyond these frames, "
            "and that would be lost. Name another folder."
        )
