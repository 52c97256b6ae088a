"""From `INPUT...` to a manifest of named, dated and ordered frames."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from phenocli.errors import InputError, UsageError, setting
from phenocli.frames.cameras import camera_name, commonest_spellings, without_counters
from phenocli.frames.dating import Clock, TimeNeed, date_frames, read_stamps, warn_of_unset_clocks
from phenocli.frames.finding import (
    ADVICE,
    FILM,
    OTHER_FILE,
    RAW,
    count_files,
    find_frames,
    has_image_suffix,
    is_junk_folder,
    kind_of_non_frame,
)
from phenocli.frames.manifest import (
    FOLDER,
    LINE,
    OFFSET,
    ROOT,
    TABLE,
    TIME_FORMAT,
    completed,
    given_columns,
    in_order,
    listed_at,
    path_column,
    paths_of,
    read_manifest,
    spread,
    with_instants,
)
from phenocli.tables.cells import cell_to_path, name_key, readable
from phenocli.tables.reader import STANDARD_INPUT, Source, is_path, name_of
from phenocli.tables.schema import IDENTITY, LATER_REASONS, VERDICT

# What a shell's `dump/*` brings along beside frames and manifests.
_SIDECAR_SUFFIXES = (".meta", ".part", ".filepart", ".tmp", ".thumb", ".db", ".ini", ".log")


@dataclass(frozen=True)
class Inputs:
    """Any mix of folders, image files, manifests and `-`, and how to name and date them."""

    sources: Sequence[Source]
    camera: str | None = None
    clock: Clock = field(default_factory=Clock)
    exclude: Sequence[Path] = ()  # masks and output folders that may lie among the frames
    workers: int | None = None  # None is one for each core
    read: Callable[[Source], pl.DataFrame] = read_manifest
    # What is done to the frames once they are dated and named, such as applying events.
    amend: Callable[[pl.DataFrame, TimeNeed], pl.DataFrame] = lambda manifest, need: manifest
    skipped: Counter[str] = field(default_factory=Counter)  # listing counts other files, by kind

    @property
    def paths(self) -> list[Path]:
        return [Path(source) for source in self.sources if is_path(source)]


def load_frames(
    inputs: Inputs,
    *,
    need: TimeNeed = "optional",
    classes: Collection[str] = (),
    columns: Sequence[str] = (),
) -> pl.DataFrame:
    """List, date, name and order the frames. Folders named as `classes` are not cameras."""
    return identify_frames(list_frames(inputs, columns), inputs, need=need, classes=classes)


def list_frames(inputs: Inputs, columns: Sequence[str] = ()) -> pl.DataFrame:
    """List each frame once, however many inputs lead to it.

    Those of `columns` that no input has are added, empty, before `keep` and `reason`.
    """
    found, tables = _find(inputs)
    names = [name for table in tables for name in given_columns(table)]
    if len(tables) == 1:
        parts = [_merged(tables[0])]
    else:
        parts = [_merged(pl.concat(tables, how="diagonal_relaxed"))] if tables else []
    if found:
        files = pl.DataFrame({"path": path_column(found), ROOT: path_column(found.values())})
        unlisted = (
            files.filter(~pl.col("path").is_in(parts[0]["path"].implode())) if parts else files
        )
        parts.insert(0, unlisted)
    manifest = completed(pl.concat(parts, how="diagonal"), columns) if parts else pl.DataFrame()
    if manifest.is_empty():
        others = "".join(
            f" There are {text}." for kind, text in ADVICE.items() if inputs.skipped[kind]
        )
        named = ", ".join(map(name_of, inputs.sources[:3]))
        raise InputError(f"No frames in {named}.{others}")
    order = [*names, ROOT, *IDENTITY, *columns, "time_source", *VERDICT, *manifest.columns]
    return manifest[list(dict.fromkeys(order))]


def _find(inputs: Inputs) -> tuple[dict[str, str], list[pl.DataFrame]]:
    """Return the image files, each with the input folder that it lies under, and the tables."""
    exclude = {os.path.abspath(path) for path in inputs.exclude}
    found: dict[str, str] = {}
    tables = []
    is_alone = len(inputs.sources) == 1
    for given in inputs.sources:
        if not is_path(given) or (source := Path(given)) == STANDARD_INPUT:
            tables.append(inputs.read(given))
            continue
        path = os.path.abspath(source)
        if source.is_dir():
            # `dump/*` brings junk folders along, but a hidden folder was named on purpose.
            if not is_alone and is_junk_folder(source.name) and source.name[0] != ".":
                inputs.skipped[OTHER_FILE] += count_files(path)
                continue
            for file in find_frames(path, inputs.skipped, exclude - {path}):
                found.setdefault(file, path)
        elif not os.path.lexists(path):
            raise InputError(f"{source} does not exist.")
        elif _is_table(source, is_alone):
            tables.append(inputs.read(source))
        elif kind := kind_of_non_frame(source.name):
            inputs.skipped[kind] += 1
        elif path not in exclude:
            found.setdefault(path, os.path.dirname(path))
    return found, tables


def _is_table(source: Path, is_alone: bool) -> bool:
    if has_image_suffix(source.name) or kind_of_non_frame(source.name) in (FILM, RAW):
        return False
    return is_alone or source.suffix.lower() not in _SIDECAR_SUFFIXES


def _merged(listed: pl.DataFrame) -> pl.DataFrame:
    """Join the rows of each frame: a rejection in any stands, and labels must agree."""
    if listed["path"].n_unique() == listed.height:
        return listed
    if "label" in listed.columns:
        _check_labels_agree(listed)
    together = {
        (*VERDICT, LATER_REASONS): ~pl.col("keep"),
        ("time_local", OFFSET, "time_source"): pl.col("time_local").is_not_null(),
        (ROOT, TABLE, LINE): pl.col(ROOT).is_not_null(),
    }
    chosen = {name: has_it for names, has_it in together.items() for name in names}
    merged = listed.group_by("path", maintain_order=True).agg(
        pl.nth(place).get(chosen.get(name, pl.nth(place).is_not_null()).arg_max())
        for place, name in enumerate(listed.columns)
        if name != "path"
    )
    return merged[listed.columns]


def _check_labels_agree(listed: pl.DataFrame) -> None:
    repeated = listed.filter(pl.col("label").is_not_null()).filter(pl.col("path").is_duplicated())
    first_rows: dict[str, int] = {}
    labels = repeated["label"].to_list()
    for row, path in enumerate(paths_of(repeated)):
        first = first_rows.setdefault(path, row)
        if name_key(labels[row]) != name_key(labels[first]):
            raise InputError(
                f"{listed_at(repeated, row)}: {path} is labelled {labels[row]!r}, "
                f"but {labels[first]!r} at {listed_at(repeated, first)}. Keep one."
            )


def identify_frames(
    manifest: pl.DataFrame, inputs: Inputs, *, need: TimeNeed, classes: Collection[str] = ()
) -> pl.DataFrame:
    """Give the listed frames their times and cameras, and put them in order."""
    stamps = read_stamps(manifest, inputs.clock, need)
    if (codes := inputs.clock.time_format) and not (stamps["time_source"] == TIME_FORMAT).any():
        raise UsageError(
            f"{setting('time_format')} {codes.text!r} matches no frame, "
            f"such as {paths_of(manifest[0])[0]}."
        )
    manifest = date_frames(manifest, inputs.clock, inputs.workers, need, stamps)
    if inputs.camera:
        cameras = pl.lit(readable(inputs.camera))
    else:
        cameras = pl.lit(_cameras(manifest, stamps["prefix"], classes))
    manifest = inputs.amend(with_instants(manifest).with_columns(camera=cameras), need)
    warn_of_unset_clocks(manifest)
    return in_order(manifest)


def _cameras(manifest: pl.DataFrame, prefixes: pl.Series, classes: Collection[str]) -> pl.Series:
    """Name the cameras that the manifest does not, and spell each camera one way."""
    cameras = manifest["camera"]
    if (unnamed := cameras.is_null()).any():
        rows = manifest.select(FOLDER, ROOT, prefixes, "time_local").filter(unnamed)
        keys = rows.select("folder", ROOT, without_counters(rows))
        places = keys.unique()
        names = [
            camera_name(cell_to_path(folder) + os.sep, cell_to_path(root or ""), prefix, classes)
            for folder, root, prefix in places.iter_rows()
        ]
        places = places.with_columns(camera=pl.Series(names, dtype=pl.String))
        named = keys.join(places, keys.columns, "left", nulls_equal=True, maintain_order="left")
        cameras = cameras.fill_null(spread(named.select("camera"), unnamed)["camera"])
    return cameras.replace(commonest_spellings(dict(cameras.value_counts().iter_rows())))
