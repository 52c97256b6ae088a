"""Per-frame greenness tables, ours and the network's, and their summaries."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path

from phenocli.errors import InputError
from phenocli.frames import columns as known
from phenocli.frames.inputs import Inputs, identify_frames
from phenocli.frames.manifest import Manifest, manifest_of
from phenocli.indices import periods
from phenocli.indices.naming import column_of, regions_in
from phenocli.indices.roistats import ROISTATS_SIGNS, as_manifest_table, header_of, is_roistats
from phenocli.indices.samples import Sample, series_of
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table, read_table

log = logging.getLogger(__name__)

_UNUSED = re.compile(
    rf"[rgb]_(\d+_qtl|std)|(p_.*|{'|'.join((*known.SUN_EVENTS, *known.EXPOSURE))})$"
)

Series = Mapping[tuple[str, str], list[Sample]]  # by camera and region


@dataclass
class FrameTables:
    """Reads manifests and roistats files, and remembers what the latter say of their sites."""

    headers: dict[str, dict[str, str]] = field(default_factory=dict)  # by site
    _measured: dict[tuple[str, str], str] = field(default_factory=dict)

    def read(self, source: Path) -> Manifest:
        table = read_table(source, Expected.any_of(["path"], ROISTATS_SIGNS))
        manifest = self.convert(table, source)
        for region in regions_in(manifest.columns):
            column = column_of("gcc", region)
            for frame in manifest.frames:
                gcc = frame.cells.get(column)
                if gcc and self._measured.setdefault((frame.path, region), gcc) != gcc:
                    raise InputError(
                        f"{frame.listed_at}: {frame.path} has another {column} in an earlier "
                        "row. Give the table of one region at a time."
                    )
        return manifest

    def convert(self, table: Table, source: Path) -> Manifest:
        if is_roistats(table):
            header = header_of(table)
            self.headers[header.get("site", "")] = header
            table = as_manifest_table(table)
        return manifest_of(table, source)


def is_per_frame(table: Table) -> bool:
    return is_roistats(table) or (
        table.index("path") is not None and bool(regions_in(table.columns))
    )


def summarise_table(table: Table, days: int) -> Table:
    """Turn a per-frame table into the one that `greenness --days` writes of it."""
    wanted = [n for n, name in enumerate(table.columns) if not _UNUSED.match(name_key(name))]
    pick = itemgetter(*wanted)  # a copy, since reading tidies the cells
    copy = replace(
        table, columns=list(pick(table.columns)), rows=[list(pick(r)) for r in table.rows]
    )
    manifest = FrameTables().convert(copy, Path(table.name))
    identify_frames(manifest, Inputs([]), need="local", classes=())
    series = series_of(manifest.frames, manifest.columns, regions_in(manifest.columns))
    columns, rows = summary_table(series, days)
    return Table(table.name, columns, rows, list(range(2, len(rows) + 2)), ",")


def dated_series(manifest: Manifest) -> Series:
    series = series_of(manifest.frames, manifest.columns, regions_in(manifest.columns))
    if not series:
        raise InputError("No kept frame has both a time and a greenness. See --time-format.")
    if undated := sum(frame.keep and not frame.time for frame in manifest.frames):
        log.info("%d frames have no time, and are left out.", undated)
    return series


def summary_table(
    series: Series, days: int, min_elevation_deg: float = periods.MIN_ELEVATION_DEG
) -> tuple[list[str], list[list[str]]]:
    named = any(region for _, region in series)
    rows = [
        [camera, *[region] * named, *row]
        for (camera, region), samples in series.items()
        for row in periods.summarise(samples, days, min_elevation_deg)
    ]
    return ["camera", *["roi"] * named, *periods.COLUMNS], rows


def check_summarisable(series: Series, min_elevation_deg: float) -> None:
    samples: Sequence[Sample] = [sample for own in series.values() for sample in own]
    if not any(periods.counts(sample, min_elevation_deg) for sample in samples):
        low, high = periods.REGION_BRIGHTNESS
        raise InputError(
            f"None of the {len(samples)} measured frames counts in a summary. That needs a sun "
            f"above --min-elevation {min_elevation_deg:g}, a region's R+G+B from {low} to {high}, "
            "and no automatic white balance."
        )
    if unknown := sum(math.isnan(sample.solar_elevation_deg) for sample in samples):
        log.info(
            "The sun's height is not known for %d frames, so low sun is not left out. "
            "Run sunfilter first, or give --lat, --lon and --tz.",
            unknown,
        )
