"""The columns of each table that phenocli writes: their type, format and unit."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from phenocli.tables.cells import name_key


@dataclass(frozen=True)
class Column:
    dtype: pl.DataType
    unit: str = ""
    decimals: int | None = None  # a float without them has six significant digits
    pads_whole_numbers: bool = True  # whether 12 is written 12.00000


@dataclass(frozen=True)
class Schema:
    """One kind of table. Any other column in it is the user's own."""

    columns: Mapping[str, Column]  # in the order of writing
    # Given a table's headers, names the columns that depend on its regions or classes.
    families: Callable[[Sequence[str]], Mapping[str, Column]] = lambda headers: {}

    def of(self, headers: Sequence[str]) -> dict[str, Column]:
        """Return those of `headers` that are ours, whatever their letter case and spacing."""
        ours = {name_key(name): column for name, column in self.families(headers).items()}
        ours |= self.columns
        return {header: ours[name_key(header)] for header in headers if name_key(header) in ours}

    def dtypes(self, names: Iterable[str] | None = None) -> dict[str, pl.DataType]:
        """Return the types of all fixed columns or of `names`, as `pl.DataFrame` takes them."""
        columns = self.columns if names is None else self.of(list(names))
        return {name: column.dtype for name, column in columns.items()}


def number(unit: str = "", decimals: int | None = None) -> Column:
    return Column(pl.Float64(), unit, decimals)


def whole(unit: str) -> Column:
    return Column(pl.Int64(), unit)


TEXT, FLAG, WHOLE = Column(pl.String()), Column(pl.Boolean()), Column(pl.Int64())
DATE, TIME = Column(pl.Date()), Column(pl.Datetime("us"))  # times are on a wall clock
UNUSED = Column(pl.Null())  # the reader may leave its cells empty, to save memory
NUMBER, PROBABILITY = number(), number("0 to 1", 6)
_DIGITAL_NUMBER = "digital number, 0 to 255"

# The manifest: a row for each frame.

IDENTITY = ("path", "camera", "time_local")
SUN_EVENTS = ("dawn", "sunrise", "sunset", "dusk")
SUN = ("time_utc", "time_source", "sun_elevation", *SUN_EVENTS, "light")
VERDICT = ("keep", "reason")
LATER_REASONS = "later_reasons"
STALE = "stale"  # the stages whose results are from earlier settings, and could not be redone
EXPOSURE_FEATURES = (
    *("clip_low", "clip_high", "l_mean", "dynrng", "entropy", "gray_skew", "lap_var"),
    *("sobel_mean", "rms_contrast", "sat_mean", "colorfulness", "brisque"),
)
EXPOSURE = (*EXPOSURE_FEATURES, "exposure_score")
PREDICTION = ("predicted", "confidence")
UNFAMILIAR = "unfamiliar"
OTHERWISE = "otherwise"  # names the class that stands for no phase
OTHER = "other"  # a cover model's class for everything else
_ANSWER = {"predicted": TEXT, "confidence": PROBABILITY, UNFAMILIAR: FLAG, OTHERWISE: TEXT}
_COVER = number("share of the region, 0 to 1")
PERCENTILES = (5, 10, 25, 50, 75, 90, 95)
_CHANNEL_STATISTICS = tuple(
    f"{channel}_{name}"
    for channel in "rgb"
    for name in ("mean", "std", *(f"{percent}_qtl" for percent in PERCENTILES))
)
COLOURS = {
    name: Column(pl.Float64(), unit, 5, pads_whole_numbers=False)
    for names, unit in (
        (("gcc", "rcc", "bcc"), "0 to 1"),
        (("exg",), "digital number"),
        (_CHANNEL_STATISTICS, _DIGITAL_NUMBER),
        (("r_g_correl", "g_b_correl", "b_r_correl"), "-1 to 1"),
    )
    for name in names
}
REGION_GREENNESS = COLOURS | {"mask_index": whole("row of the ROI list, from 1")}
VIEW, VIEW_REASON, ROI_SPECIES = "view", "view_reason", "roi_species"
REGION_VIEW = {VIEW: whole("from 1; changes at a break"), VIEW_REASON: TEXT, ROI_SPECIES: TEXT}
FRAME_GREENNESS = ("frame_brightness", "camera_exposure", "awbflag")
_NDVI = number("-1 to 1", 5)
NDVI_AND_SNOW = {"ndvi": _NDVI, "snow": number("0 to 1", 3), "ir_mean": number(_DIGITAL_NUMBER, 5)}
TWIN = {"ir_file": TEXT, "ir_exposure": WHOLE}


def column_of(statistic: str, region: str) -> str:
    """Name a region's column. The only region of a camera has no name."""
    return f"{statistic}_{region}" if region else statistic


def regions_in(headers: Iterable[str]) -> list[str]:
    """Name the regions that a manifest has greenness of. The unnamed one is ''."""
    spelling = {name_key(header): header for header in headers}
    return [
        header[4:]
        for key, header in spelling.items()
        if key == "gcc" or (key.startswith("gcc_") and f"r_g_correl{key[3:]}" in spelling)
    ]


def class_columns(headers: Sequence[str], kind: str) -> dict[str, dict[str, str]]:
    """Return the header of each class by region, for the kind `p` or `cover`.

    `cover_other` is left out, and so is a capital `P_`, which may be phosphorus.
    """
    start = "(?i)cover[_ ]" if kind == "cover" else "p_"
    regions = sorted(predicted_regions(headers, kind), key=len, reverse=True)
    found: dict[str, dict[str, str]] = {}
    for header in headers:
        if re.match(f"{start}.", header):
            rest = header[len(kind) + 1 :]
            region = next((r for r in regions if name_key(rest).endswith(f"_{name_key(r)}")), "")
            name = rest[: -len(region) - 1] if region else rest
            if kind == "p" or name_key(name) not in (OTHER, "roi"):
                found.setdefault(region, {})[name] = header
    return found


def predicted_regions(headers: Iterable[str], kind: str) -> list[str]:
    """Name the regions that `predict` has written columns of the kind `p` or `cover` for."""
    marks = [f"cover_{OTHER}"] if kind == "cover" else [UNFAMILIAR, "predicted"]
    found = (
        header[len(marks[0]) + 1 :]
        for header in headers
        if name_key(header) in marks or name_key(header).startswith(f"{marks[0]}_")
    )
    return list(dict.fromkeys(found))


def _frame_families(headers: Sequence[str]) -> dict[str, Column]:
    # In a table without the twin's columns, `snow` is the user's own.
    added = NDVI_AND_SNOW if "ir_file" in map(name_key, headers) else {}
    found = {
        column_of(statistic, region): column
        for region in regions_in(headers)
        for statistic, column in (REGION_GREENNESS | added).items()
    }
    for key in map(name_key, headers):  # without `view_reason` beside it, `view` is the user's
        if key.startswith(VIEW_REASON):
            found |= {name + key[len(VIEW_REASON) :]: own for name, own in REGION_VIEW.items()}
    for kind, of_class, others in (
        ("p", PROBABILITY, _ANSWER),
        ("cover", _COVER, {f"cover_{OTHER}": _COVER}),
    ):
        if regions := predicted_regions(headers, kind):
            classes = class_columns(headers, kind)
            for region in regions:
                found |= {column_of(name, region): column for name, column in others.items()}
                found |= dict.fromkeys(classes.get(region, {}).values(), of_class)
    return found


FRAMES = Schema(
    {
        **dict.fromkeys(("path", "camera", "time_source", "light", "label"), TEXT),
        **dict.fromkeys(("time_local", *SUN_EVENTS), Column(TIME.dtype, "the site's clock")),
        "time_utc": Column(TIME.dtype, "UTC"),
        "sun_elevation": number("degrees", 3),
        "keep": FLAG,
        "film": TEXT,
        "film_frame": whole("from 0"),
        **dict.fromkeys(("reason", LATER_REASONS, STALE), TEXT),
        **dict.fromkeys(EXPOSURE_FEATURES, number("unitless")),
        **dict.fromkeys(("clip_low", "clip_high", "sat_mean"), number("0 to 1")),
        **dict.fromkeys(("l_mean", "dynrng", "rms_contrast"), number("L*, 0 to 100")),
        "entropy": number("bits"),
        "lap_var": number("digital number, squared"),
        "colorfulness": number("digital number"),
        "exposure_score": PROBABILITY,
        **REGION_GREENNESS,
        "frame_brightness": whole("digital number, 0 to 765"),
        "camera_exposure": whole("as in the .meta file"),
        "awbflag": whole("1 for automatic white balance"),
        **TWIN,
        **_ANSWER,
        **dict.fromkeys(("predicted_roi", "cover_roi"), TEXT),
        "explained": TEXT,
        "explained_probability": PROBABILITY,
        "explanation": TEXT,
    },
    _frame_families,
)

# Greenness by period of one or three days.

_INDEX, _LEVEL = number("0 to 1", 5), number(_DIGITAL_NUMBER, 5)
DAILY = Schema(
    {
        "camera": TEXT,
        "roi": TEXT,
        "date": DATE,
        "year": whole("year"),
        "doy": whole("days; 1 is 1 January"),
        "image_count": whole("frames"),
        "midday_filename": TEXT,
        **{f"midday_{channel}": _LEVEL for channel in "rgb"},
        **dict.fromkeys(("midday_gcc", "midday_rcc"), _INDEX),
        **{f"{channel}_{name}": _LEVEL for channel in "rgb" for name in ("mean", "std")},
        **{
            f"{index}_{name}": _INDEX
            for index in ("gcc", "rcc")
            for name in ("mean", "std", 50, 75, 90)
        },
        "max_solar_elev": number("degrees", 5),
        "snow_flag": whole("1 is snow, 0 is none"),
        "ndvi_count": WHOLE,
        "midday_ndvi": _NDVI,
        **{f"ndvi_{name}": _NDVI for name in ("mean", "std", 50, 75, 90)},
        **{name: REGION_VIEW[name] for name in (VIEW, VIEW_REASON)},
        "species": TEXT,
    }
)

# Dates, whether seen, found in a series or forecast. Each command writes the columns that it has.

_THRESHOLD = number("percent of the season's amplitude")
DATES = Schema(
    {
        "site": TEXT,
        "year": whole("year"),
        "species": TEXT,
        "phase": TEXT,
        "doy": whole("days; 1 is 1 January of year"),
        **dict.fromkeys(("date", "earliest", "latest"), DATE),
        "cycle": whole("season of that year, from 1"),
        "method": TEXT,
        "weather_until": DATE,
        **dict.fromkeys(("chance_7d", "chance_14d"), number("0 to 1", 2)),
        "remark": TEXT,
        "reason": TEXT,
        "threshold": _THRESHOLD,
        "provisional": FLAG,
    }
)
FORECAST_COLUMNS = (
    *("site", "year", "species", "phase", "doy", "date", "earliest", "latest"),
    *("method", "weather_until", "reason", "chance_7d", "chance_14d", "remark"),
)
SERIES = Schema(
    {
        "site": TEXT,
        "series": TEXT,
        "date": DATE,
        **dict.fromkeys(("value", "smoothed"), number("that of the series")),
        "outlier": FLAG,
    }
)
SEASONS = Schema(
    {
        **{name: DATES.columns[name] for name in ("site", "year", "species")},
        "series": TEXT,
        "cycle": WHOLE,
        "threshold": _THRESHOLD,
        **dict.fromkeys(("start", "peak_date", "end"), DATE),
        "length": whole("days"),
        **dict.fromkeys(("base", "top", "amplitude"), number("that of the series")),
        "fastest_rise": number("that of the series, per day"),
        "fastest_rise_date": DATE,
        "fastest_fall": number("that of the series, per day"),
        "fastest_fall_date": DATE,
        "integral": number("that of the series, times days"),
        "provisional": FLAG,
    }
)

# What `regions` found, and the date of each block of a view.

REGIONS = Schema({"roi": TEXT, "species": TEXT, "share": number("of the frame, 0 to 1", 4)})
SEASON_MAP = Schema(
    {
        **{name: DATES.columns[name] for name in ("site", "year", "phase")},
        **dict.fromkeys(("x", "y", "width", "height"), whole("pixels")),
        **{name: DATES.columns[name] for name in ("doy", "date")},
        "amplitude": number("GCC", 4),
    }
)

# Scores of predictions against the truth.

SCORES = Schema({"metric": TEXT, "value": NUMBER})

# The nightly run: its findings, and what a dry run counts for each camera.

HEALTH = Schema(
    {"camera": TEXT, "finding": TEXT, "since": DATE, "evidence": TEXT, "next_step": TEXT}
)
DRY_RUN = Schema(
    {
        "camera": TEXT,
        **dict.fromkeys(("new", "read", "exposure", "greenness", "predict"), WHOLE),
        **dict.fromkeys(("stale", "forgotten"), WHOLE),
        "problem": TEXT,
    }
)
# Models of pictures: their held-out scores and answers, and the species in plots.

CLASS_METRICS = Schema(
    {
        **dict.fromkeys(("arch", "split", "fold", "class"), TEXT),
        "n": whole("frames"),
        **dict.fromkeys(("accuracy", "balanced_accuracy", "precision", "sensitivity"), NUMBER),
        **dict.fromkeys(("specificity", "f1", "mcc", "auc_pr"), NUMBER),
        **dict.fromkeys(("log_loss", "calibration_error", "epochs", "best_epoch"), NUMBER),
        **dict.fromkeys(("train_s", "test_s"), number("seconds")),
    }
)
HEAD_METRICS = Schema(
    {"level": TEXT, "layers": WHOLE, "chosen": FLAG, "n": WHOLE, "loss": NUMBER, "accuracy": NUMBER}
)
TRAINING_FRAMES = Schema({**FRAMES.columns, "fold": WHOLE, "runner_up": PROBABILITY})
SURVEY = Schema(
    {
        **dict.fromkeys(("path", "quadrat_id", "species"), TEXT),
        "score": NUMBER,
        "cover": number("share of tiles, 0 to 1"),
        **dict.fromkeys(("genus", "family", "species_id"), TEXT),
        "keep": FLAG,
        "reason": TEXT,
        "unknown": number("share of tiles, 0 to 1"),
    },
    FRAMES.of,  # a manifest's columns are passed on
)

# Held-out scores of the methods that predict dates.

DATE_MODEL_SCORES = Schema(
    {
        **dict.fromkeys(("method", "split"), TEXT),
        "run": WHOLE,
        **dict.fromkeys(("species", "phase"), TEXT),
        "n": WHOLE,
        **dict.fromkeys(("rmse", "mae"), number("days")),
        "r2": NUMBER,
        "never_reached": WHOLE,
    }
)

# Daily weather, as it is fetched.

WEATHER = Schema(
    {
        "date": DATE,
        **dict.fromkeys(("tmean", "tmin", "tmax"), number("degrees C")),
        "precip": number("mm"),
        "is_forecast": FLAG,
        "latitude": number("degrees north"),
        "longitude": number("degrees east"),
    }
)
