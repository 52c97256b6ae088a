"""Tables that may label a frame several times: once for each region, or for each clicked point."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.errors import InputError, setting
from phenocli.frames.cameras import commonest_spellings
from phenocli.frames.inputs import Inputs, list_frames, load_frames
from phenocli.frames.labels import Labelled, label_column
from phenocli.frames.manifest import frames_of, manifest_of, paths_of
from phenocli.tables.cells import match_names, name_key
from phenocli.tables.reader import Source, Table, is_path, read_table
from phenocli.tables.schema import FRAMES, OTHER

CANT_TELL = "cant_tell"  # marks a frame that was looked at, and got no label
_MOST_POINTS, _MOST_CLASSES = 100_000, 50
_ROWS = {"path": pl.String, "roi": pl.String, "label": pl.String, CANT_TELL: pl.Boolean}
_POINTS = {"path": pl.String, "x": pl.Int64, "y": pl.Int64, "label": pl.String, "place": pl.String}


@dataclass(frozen=True)
class Points:
    """Clicked points. `data` lists a frame once for each of its points, and `other` last."""

    data: Labelled
    table: pl.DataFrame  # `x` and `y` in px, and the `place` that lists each


class Annotations:
    """The labels in the tables among some inputs. Each table is read once, a pipe too."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._tables: dict[object, tuple[Table, pl.DataFrame]] = {}
        files = [one for one in inputs.sources if not (is_path(one) and Path(one).is_dir())]
        if files:
            list_frames(replace(self.unlabelled(), sources=files, skipped=Counter()))

    def unlabelled(self) -> Inputs:
        """Return the inputs without their labels."""
        return replace(
            self._inputs, read=lambda one: self._read(one)[1].drop("label", strict=False)
        )

    def by_region(self, regions: Collection[str]) -> Inputs:
        """Return the inputs, with the labels that name a region in that region's own column."""

        def read(source: Source) -> pl.DataFrame:
            table, manifest = self._read(source)
            if "label" not in manifest or not any(regions):
                return manifest
            names = table.names("roi")
            named = names.replace_strict(
                match_names(names.drop_nulls(), regions), default=None, return_dtype=pl.String
            )
            is_unknown = names.is_not_null() & named.is_null() & manifest["label"].is_not_null()
            table.refuse(is_unknown, "roi", f"is not one of the regions in {setting('roi')}.")
            own = {label_column(name): pl.when(named == name).then("label") for name in regions}
            return manifest.with_columns(**own, label=pl.when(named.is_null()).then("label"))

        return replace(self._inputs, read=read)

    def labels(self) -> pl.DataFrame:
        """Return `path roi label cant_tell` for the rows that have a label or were given up on."""
        parts = [
            pl.DataFrame(
                [
                    manifest["path"],
                    table.names("roi"),
                    table.names("label"),
                    table.booleans(CANT_TELL),
                ],
                _ROWS,
            )
            for table, manifest in self._tables.values()
        ]
        rows = pl.concat([pl.DataFrame(schema=_ROWS), *parts])
        return rows.filter(pl.col("label").is_not_null() | CANT_TELL).unique(maintain_order=True)

    def points(self) -> pl.DataFrame:
        """Return `path x y label place` from the tables of points."""
        parts = [_points(*pair) for pair in self._tables.values() if _has_points(*pair)]
        points = pl.concat([pl.DataFrame(schema=_POINTS), *parts])
        return points.unique(("path", "x", "y"), keep="last", maintain_order=True)

    def clicked(self) -> Points:
        """Return the points of the frames that are kept, with `other` as the last class."""
        points = self.points()
        spelling = commonest_spellings(Counter(points["label"]))
        spelling |= {label: OTHER for label in spelling if name_key(label) == OTHER}
        points = points.with_columns(pl.col("label").replace(spelling))
        manifest = load_frames(self.unlabelled()).filter("keep")
        frames = dict(zip(manifest["path"], frames_of(manifest), strict=True))
        points = points.filter(pl.col("path").is_in(list(frames)))
        for path, place in zip(paths_of(points), points["place"], strict=True):
            if not os.path.lexists(path):
                raise InputError(f"{place}: {path} does not exist. Fix or remove it.")
        classes = (*sorted(set(points["label"]) - {OTHER}), OTHER)
        _check_classes(classes, points)
        targets = np.array([classes.index(label) for label in points["label"]])
        return Points(Labelled([frames[p] for p in points["path"]], targets, classes), points)

    def _read(self, source: Source) -> tuple[Table, pl.DataFrame]:
        key = Path(source) if is_path(source) else id(source)
        if key not in self._tables:
            table = read_table(source, ["path"], FRAMES)
            self._tables[key] = table, manifest_of(table)
        return self._tables[key]


def _has_points(table: Table, manifest: pl.DataFrame) -> bool:
    """Tell points from labelled frames whose `x` and `y` are the user's own, one pair a frame."""
    if not all(map(table.find, ("x", "y", "label"))):
        return False
    places = pl.DataFrame([manifest["path"], table.text("x"), table.text("y")])
    return places.n_unique() > places["path"].n_unique() or len(table) < 2


def _points(table: Table, manifest: pl.DataFrame) -> pl.DataFrame:
    if len(table) > _MOST_POINTS:
        raise InputError(f"{table.name} has over {_MOST_POINTS:,} points. Give fewer.")
    labels, columns = table.names("label"), []
    for name in "xy":
        values = table.numbers(name)
        is_wrong = ~values.is_between(0, 2**31).fill_null(False) & labels.is_not_null()
        table.refuse(is_wrong, name, "is no place in a frame. Give pixels from the top left.")
        columns.append(values.floor().cast(pl.Int64, strict=False))
    places = pl.Series([table.place(row) for row in range(len(table))], dtype=pl.String)
    return pl.DataFrame([manifest["path"], *columns, labels, places], _POINTS).drop_nulls("label")


def _check_classes(classes: tuple[str, ...], points: pl.DataFrame) -> None:
    if len(classes) < 2 or OTHER not in points["label"]:
        raise InputError(
            f"A cover model needs points of a class, and points of {OTHER!r} on everything else. "
            f"The kept frames have {', '.join(sorted(set(points['label']))) or 'none'}."
        )
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"The points have over {_MOST_CLASSES} classes. Check the column label.")
    for name in classes[:-1]:
        if name_key(name) == "roi" or name_key(name).startswith(f"{OTHER}_"):
            raise InputError(f"The class {name!r} would be taken for a region. Rename it.")
