"""Reading and writing the PhenoCam Network's roistats, 1day and 3day files, with NDVI."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import takewhile
from pathlib import Path
from typing import Self

import polars as pl

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.frames.inputs import Inputs, identify_frames
from phenocli.frames.manifest import listed_at, manifest_of
from phenocli.frames.sun import Site
from phenocli.indices import summaries
from phenocli.indices.ndvi import VISIBLE_SHARES
from phenocli.tables.cells import NUMBER, match_names, name_key, readable
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Source, Table, read_table
from phenocli.tables.schema import (
    COLOURS,
    DAILY,
    FRAMES,
    NDVI_AND_SNOW,
    REGION_GREENNESS,
    column_of,
    regions_in,
)
from phenocli.tables.writer import rounded, write_table
from phenocli.views.events import Events

log = logger_of(__name__)

ROISTATS_SIGNS = ("date", "local_std_time", "filename")
STATISTICS = tuple(name for name in COLOURS if name not in ("bcc", "exg"))
_OUR_NAMES = {"filename": "path", "date": "time_local", "exposure": "camera_exposure"}
MEASURED = (*STATISTICS, *NDVI_AND_SNOW)
INFRARED, NDVI = "IR", "ndvi"  # the products beside greenness, as file names have them
_SUMMARY = list(takewhile(lambda name: name != "max_solar_elev", DAILY.columns))[2:]
_SITE_KEYS = ("Lat", "Lon", "Elev", "UTC Offset")
_HEADER_LINE = re.compile(r'"?#\s*([^:]+):\s*([^"\r\n]*)')
_CODE = re.compile(r"(?:^|_)([A-Z]{2})_(\d{4})(?:_\d\d|_roi)?$", re.IGNORECASE)
_OLD_MISSING_VALUE = -9999


def header_of(table: Table) -> dict[str, str]:
    """Return the `# Key: value` lines above a network file, with keys such as `utc_offset`."""
    lines = (_HEADER_LINE.match(line) for line in table.preamble)
    return {name_key(line[1]): line[2].strip(" ,;\t") for line in lines if line}


def is_per_frame(table: Table) -> bool:
    """Tell a roistats file, or a manifest that has greenness."""
    return _is_roistats(table) or bool(table.find("path") and regions_in(table.columns))


def summarise_table(table: Table, days: int = 1) -> pl.DataFrame:
    """Turn a per-frame table into the one that `greenness --days` writes of it."""
    manifest = identify_frames(_manifest_of(table), Inputs([]), need="local")
    return summaries.summarise(manifest, days)


@dataclass
class FrameTables:
    """Reads manifests and roistats files, and remembers what the latter say of their sites."""

    headers: dict[str, dict[str, str]] = field(default_factory=dict)  # by site
    _measured: dict[str, pl.DataFrame] = field(default_factory=dict)  # path and gcc, by region

    def read(self, source: Source) -> pl.DataFrame:
        table = read_table(source, Expected.any_of(["path"], ROISTATS_SIGNS), FRAMES)
        if _is_roistats(table):
            header = header_of(table)
            self.headers[header.get("site", "")] = header
        manifest = _manifest_of(table)
        for region in regions_in(manifest.columns):
            self._check_agrees(manifest, region)
        return manifest

    def has_measured(self, manifest: pl.DataFrame) -> bool:
        """Tell that the frames come from tables with greenness. A mix with others is refused."""
        if not self._measured:
            return False
        paths = pl.concat([rows["path"] for rows in self._measured.values()])
        for path in manifest.filter("keep", ~pl.col("path").is_in(paths.implode()))["path"].head(1):
            raise UsageError(
                f"Some inputs have greenness and {readable(path)} has none. "
                f"Give {setting('roi')} to measure them all."
            )
        return True

    def _check_agrees(self, manifest: pl.DataFrame, region: str) -> None:
        """Refuse two measurements of one frame, of which one would be dropped."""
        (column,) = match_names([column_of("gcc", region)], manifest.columns).values()
        rows = manifest.select("path", gcc=column)
        if region in self._measured:
            rows = pl.concat([self._measured[region], rows], how="vertical_relaxed")
        self._measured[region] = rows
        if rows["path"].is_unique().all():
            return
        differs = pl.col("gcc") != pl.col("gcc").first(ignore_nulls=True).over("path")
        for row in rows.select(differs).to_series().tail(len(manifest)).arg_true().head(1):
            raise InputError(
                f"{listed_at(manifest, row)}: {readable(manifest['path'][row])} has another "
                f"{column} in an earlier row. Give the table of one region at a time."
            )


def _is_roistats(table: Table) -> bool:
    return all(map(table.find, ROISTATS_SIGNS))


def _manifest_of(table: Table) -> pl.DataFrame:
    """Make a manifest of a per-frame table. A roistats file's region is named as in `DB_1000`."""
    if not _is_roistats(table):
        greenness = (table.numbers(column_of("gcc", name)) for name in regions_in(table.columns))
        return manifest_of(replace(table, data=table.data.with_columns(greenness)))
    if not table.find("gcc"):
        raise InputError(f"{table.name} has no gcc column. Infrared statistics have no greenness.")
    header = header_of(table)
    code = header.get("veg_type"), header.get("roi_id_number")
    region = f"{code[0]}_{code[1]}" if all(code) else ""
    columns = {}
    for name in table.columns:
        key, cells = name_key(name), table.data[name]
        if key in (*REGION_GREENNESS, "solar_elev", "exposure", "awbflag"):
            cells = table.numbers(name).replace(_OLD_MISSING_VALUE, None)
        if key == "date":
            cells = table.text(name) + " " + table.text("local_std_time")
        ours = column_of(key, region) if key in REGION_GREENNESS else _OUR_NAMES.get(key, key)
        columns[ours] = cells
    data = pl.DataFrame(columns).with_columns(camera=pl.lit(header.get("site") or None, pl.String))
    return manifest_of(replace(table, data=data, headers=data.columns))


@dataclass
class NetworkSeries:
    """One region of one camera. `site` holds header values, by keys such as `utc_offset`."""

    camera: str
    region: str
    code: tuple[str, str]  # vegetation type and ROI number
    measured: pl.DataFrame  # as `summaries.measurements` gives them, with MEASURED
    site: Mapping[str, str]
    zone: tzinfo | None = None
    events: Events = field(default_factory=Events)
    product: str = ""

    def __post_init__(self) -> None:
        if self.measured["solar_elev"].has_nulls():
            raise UsageError(
                f"{setting('format', 'phenocam')} needs the sun's height. Run sunfilter first, or "
                f"give {setting('lat')}, {setting('lon')} and {setting('tz')}."
            )
        if not self.measured["time_utc"].has_nulls():
            self._use_standard_time()

    def _use_standard_time(self) -> None:
        """Take daylight saving out of the times, as the network's files know none."""
        offset = self.measured.select((pl.col("time_local") - pl.col("time_utc")).min()).item()
        if self.zone:
            year = self.measured["time_utc"][0].year
            seasons = (
                datetime(year, month, 15, tzinfo=UTC).astimezone(self.zone) for month in (1, 7)
            )
            offset = min(moment.utcoffset() or timedelta() for moment in seasons)
        moved = self.measured.with_columns(time_local=pl.col("time_utc") + offset)
        self.measured = moved.sort("time_local", maintain_order=True)
        self.site = {**self.site, "utc_offset": f"{offset / timedelta(hours=1):g}"}

    @property
    def name(self) -> str:
        """The camera's name, as it can stand in a file's name and in a comment."""
        return file_safe(self.camera)

    def file_name(self, days: int | None) -> str:
        parts = self.name, *self.code, self.product, f"{days}day" if days else "roistats"
        return f"{'_'.join(filter(None, parts))}.csv"

    def with_ndvi(self) -> list[Self]:
        """Return this series and, if some of its frames have NDVI, the series of those."""
        paired = self.measured.drop_nulls("ndvi")
        return [self, replace(self, measured=paired, product=NDVI)] if len(paired) else [self]

    def write(self, days: int | None, min_elevation_deg: float, target: Path) -> None:
        """Write the summary of `days`, or for None the per-frame file."""
        if days is None:
            title = {"": "ROI color", INFRARED: "ROI IR", NDVI: "NDVI"}[self.product]
            settings = {"Resize Flag": "False", "Version": "1"}
            comments = self._header(f"{title} statistics timeseries", settings)
            write_table(_spelt(self._roistats()), target, comments=comments)
            return
        settings = {
            "Image Count Threshold": "1",
            "Aggregation Period": str(days),
            "Solar Elevation Min": str(float(min_elevation_deg)),
            "Time of Day Min": "00:00:00",
            "Time of Day Max": "23:59:59",
            "ROI Brightness Min": str(summaries.REGION_BRIGHTNESS[0]),
            "ROI Brightness Max": str(summaries.REGION_BRIGHTNESS[1]),
        }
        # phenocamr takes any 3 in the title for the period, so the site's name stays out of it.
        title = "NDVI summary timeseries" if self.product else "summary product time series"
        comments = self._header(f"{days}-day {title}", settings)
        write_table(_spelt(self._summary(days, min_elevation_deg)), target, comments=comments)

    def _summary(self, days: int, min_elevation_deg: float) -> pl.DataFrame:
        pooled = summaries.pool(self.measured, days, min_elevation_deg)
        periods = summaries.with_logged_snow(
            summaries.with_empty_periods(pooled, days), self.events
        )
        midday = pl.col("midday_filename").fill_null("None")
        index, columns = "gcc", [midday if n == "midday_filename" else pl.col(n) for n in _SUMMARY]
        if self.product == NDVI:
            twins = dict(
                self.measured.select(summaries.file_name(pl.col("path")), "ir_file").rows()
            )
            index, columns = (
                NDVI,
                [
                    pl.col("date", "year", "doy", "image_count"),
                    midday.alias("midday_rgb_filename"),
                    midday.replace(twins).alias("midday_ir_filename"),
                    pl.col("midday_ndvi", "gcc_90", "ndvi_mean", "ndvi_std"),
                    pl.col("ndvi_50", "ndvi_75", "ndvi_90"),
                ],
            )
        outliers = dict.fromkeys(f"outlierflag_{index}_{name}" for name in ("mean", 50, 75, 90))
        return periods.select(*columns, "max_solar_elev", "snow_flag", **outliers)

    def _header(self, title: str, settings: Mapping[str, str]) -> list[str]:
        now = datetime.now()
        place = {key: self.site.get(name_key(key), "") for key in _SITE_KEYS}
        values = {"Site": self.name, "Veg Type": self.code[0], "ROI ID Number": self.code[1]}
        values |= {key: value if re.match(NUMBER, value) else "" for key, value in place.items()}
        values |= settings
        for event in ("Creation", "Update"):
            values |= {f"{event} Date": f"{now:%Y-%m-%d}", f"{event} Time": f"{now:%H:%M:%S}"}
        return ["", title, "", *(f"{key}: {value}" for key, value in values.items()), ""]

    def _roistats(self) -> pl.DataFrame:
        time = pl.col("time_local").dt
        names = {name: name for name in STATISTICS}
        if self.product == INFRARED:
            names = {f"i{name}": name for name in STATISTICS if re.match("r_(?!g_)", name)}
        columns = [
            summaries.file_name(pl.col("path")).alias("filename"),
            pl.col("solar_elev"),
            pl.col("camera_exposure").alias("exposure"),
            pl.col("awbflag", "mask_index"),
            *(pl.when("is_well_lit").then(ours).alias(name) for name, ours in names.items()),
        ]
        rows = self.measured.filter(~pl.col("is_lost")).select(
            time.date().alias("date"),
            time.to_string("%H:%M:%S").alias("local_std_time"),
            time.ordinal_day().alias("doy"),
            *(_ndvi_columns() if self.product == NDVI else columns),
        )
        return rows.with_columns(pl.col("^.*_qtl$").round().cast(pl.Int64))


def _ndvi_columns() -> list[pl.Expr]:
    """Return the columns of vegindex's file of pairs, with the steps of its arithmetic."""
    visible = pl.sum_horizontal(pl.col(f"{c}_mean") * share for c, share in VISIBLE_SHARES.items())
    root = pl.col("camera_exposure").sqrt()
    twin = pl.col("ir_mean") / pl.col("ir_exposure").sqrt()
    columns = {
        "filename_rgb": summaries.file_name(pl.col("path")),
        "filename_ir": pl.col("ir_file"),
        "solar_elev": pl.col("solar_elev"),
        "exposure_rgb": pl.col("camera_exposure"),
        "exposure_ir": pl.col("ir_exposure"),
        **{n: pl.col(n) for n in ("mask_index", "r_mean", "g_mean", "b_mean", "ir_mean", "gcc")},
        "Y": visible,
        "Z_prime": twin,
        "R_prime": pl.col("r_mean") / root,
        "Y_prime": visible / root,
        "X_prime": twin - visible / root,
        "NDVI_c": pl.col("ndvi"),
    }
    return [column.alias(name) for name, column in columns.items()]


def _spelt(rows: pl.DataFrame) -> pl.DataFrame:
    """Spell values as the network does: floats with five decimals, and `NA` for none."""
    floats = (
        pl.Series(cells.name, rounded(cells.to_numpy(), 5), nan_to_null=True).cast(
            pl.Decimal(38, 5)
        )
        for cells in rows
        if cells.dtype.is_float()
    )
    return rows.with_columns(floats).select(pl.all().cast(pl.String).fill_null("NA"))


def network_series(
    measured: pl.DataFrame,
    region_files: Mapping[str, str],
    headers: Mapping[str, Mapping[str, str]],
    site: Site | None,
    events: Events,
) -> list[NetworkSeries]:
    """Give each series the code in its region's name or file, or else a free `XX` number."""
    found: dict[tuple[str, tuple[str, str]], NetworkSeries] = {}
    groups = measured.group_by(summaries.SERIES, maintain_order=True)
    for number, ((camera, region), own) in enumerate(groups, 1):
        code = code_in(region) or code_in(Path(region_files.get(region, "")).stem)
        values = dict(headers.get(camera, {}))
        if site:
            values |= {"lat": str(site.latitude_deg), "lon": str(site.longitude_deg)}
        one = NetworkSeries(
            camera, region, code or ("XX", "0001"), own, values, site.zone if site else None, events
        )
        while (one.name, one.code) in found:
            one.code, number = ("XX", f"{number:04}"), number + 1
        found[one.name, one.code] = one
    return list(found.values())


def file_safe(camera: str) -> str:
    """Spell a camera's name so that it can stand in a file's name and in a comment."""
    return re.sub(r"[^\w.-]+", "-", readable(camera)).lstrip(".-") or "site"


def code_in(name: str) -> tuple[str, str] | None:
    """Find the vegetation type and ROI number in `DB_1000` or `harvard_DB_0001_01`."""
    found = _CODE.search(name)
    return (found[1].upper(), found[2]) if found else None


def write_network_files(
    series: Sequence[NetworkSeries],
    days: int | None,
    min_elevation_deg: float,
    folder: Path,
    inputs: Iterable[Path],
) -> None:
    """Write the summaries of `days` or, for None, all files. An input is left as it is."""
    sources = {path.resolve() for path in inputs}
    lengths = [days] if days else [None, 1, 3]
    targets = {
        folder / one.file_name(length): (one, length)
        for own in series
        for one in own.with_ndvi()
        for length in ([None] if one.product == INFRARED else lengths)
    }
    targets = {target: job for target, job in targets.items() if target.resolve() not in sources}
    for target, (one, _) in targets.items():
        if target.exists():
            _check_covered(target, one.measured["time_local"])
    folder.mkdir(parents=True, exist_ok=True)
    for target, (one, length) in targets.items():
        one.write(length, min_elevation_deg, target)
        log.info("Wrote %s%s.", target, f" for {one.region}" if one.region else "")


def _check_covered(earlier: Path, times: pl.Series) -> None:
    """Refuse to replace a longer record: the name is the network's own, so it may be theirs."""
    days, slack = read_table(earlier, ["date"]).times("date")[0].drop_nulls().sort(), timedelta(3)
    if len(days) and (days[0] < times[0] - slack or days[-1] > times[-1] + slack):
        raise InputError(
            f"{earlier} runs from {days[0].date()} to {days[-1].date()}, beyond these frames, "
            "and that would be lost. Name another folder."
        )
