"""Which site-years train, validate and test, as in Garnot et al.'s PhenoFormer study."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError, UsageError
from phenocli.numeric import Indices
from phenocli.tables.cells import name_key
from phenocli.tables.reader import Source, Table, read_table

SplitName = Literal["random", "spatial", "temporal", "structured"]
Chosen = NDArray[np.bool_]

_NO_PART, _TRAIN, _VALIDATION, _TEST = range(4)
_PART_NAMES = {
    "train": _TRAIN,
    "training": _TRAIN,
    "val": _VALIDATION,
    "valid": _VALIDATION,
    "validation": _VALIDATION,
    "test": _TEST,
    "testing": _TEST,
}
_UNNAMED_SPLIT = "custom"
_PUBLISHED_TRAIN_UNTIL, _PUBLISHED_TEST_FROM = 2002, 2013
# The years that training, validation and test must each have for the published bounds to be used.
_YEARS_FOR_PUBLISHED = (10, 5, 5)
_LATE_SHARE = 0.15  # as in the paper's shuffled splits


@dataclass(frozen=True)
class Parts:
    """One run of a split. Each array has a flag for every site-year."""

    split: str
    run: int  # from 1
    train: Chosen
    validation: Chosen
    test: Chosen


def make_parts(
    sites: NDArray[np.str_],
    years: Indices,
    split: SplitName,
    runs: int,
    seed: int,
    *,
    train_until: int | None = None,
    test_from: int | None = None,
) -> list[Parts]:
    """Divide the site-years `runs` times, or not at all if they have fewer than two units.

    The units are site-years (random), sites (spatial) or years (temporal and structured).
    """
    labels = np.arange(len(years)) if split == "random" else sites if split == "spatial" else years
    units, unit_of = np.unique(labels, return_inverse=True)
    if len(units) < 2:
        return []
    if split == "structured":
        drawn = [_by_date(np.unique(years), train_until, test_from)] * runs
    else:
        generator = np.random.default_rng(seed)
        drawn = [generator.permutation(_in_proportion(len(units))) for _ in range(runs)]
    return [_parts(split, run, part_of[unit_of]) for run, part_of in enumerate(drawn, 1)]


def _parts(split: str, run: int, part_of: Indices) -> Parts:
    return Parts(split, run, part_of == _TRAIN, part_of == _VALIDATION, part_of == _TEST)


def _in_proportion(units: int) -> Indices:
    train = 7 * units // 10
    validation = (units - train) // 2
    return np.repeat([_TRAIN, _VALIDATION, _TEST], [train, validation, units - train - validation])


def _by_date(years: Indices, train_until: int | None, test_from: int | None) -> Indices:
    """Return the part of each of the distinct, ascending `years`."""
    if train_until is None:
        train_until, test_from = (
            _default_bounds(years) if test_from is None else (test_from - 1, test_from)
        )
    elif test_from is None:
        test_from = train_until + 1
    if test_from <= train_until:
        raise UsageError(
            f"Testing from {test_from} overlaps training until {train_until}. "
            "Start the test years after the training years."
        )
    if not years[0] <= train_until < test_from <= years[-1]:
        raise InputError(
            f"Training until {train_until} and testing from {test_from} leaves one of them empty: "
            f"the observations run from {years[0]} to {years[-1]}. Choose years in between."
        )
    return _between(years, train_until, test_from)


def _between(years: Indices, train_until: int, test_from: int) -> Indices:
    return np.select([years <= train_until, years < test_from], [_TRAIN, _VALIDATION], _TEST)


def _default_bounds(years: Indices) -> tuple[int, int]:
    published = _between(years, _PUBLISHED_TRAIN_UNTIL, _PUBLISHED_TEST_FROM)
    if (np.bincount(published, minlength=_TEST + 1)[_TRAIN:] >= _YEARS_FOR_PUBLISHED).all():
        return _PUBLISHED_TRAIN_UNTIL, _PUBLISHED_TEST_FROM
    late = round(_LATE_SHARE * len(years))
    test = max(late, 1)
    return int(years[-test - late - 1]), int(years[-test])


def read_parts(
    source: Source, sites: NDArray[np.str_], years: Indices, runs: int | None
) -> list[Parts]:
    """Read `[split,][fold,]site,year,part`, and keep the first `runs` folds of each split.

    Site-years that a fold does not name are in none of its parts.
    """
    site_years = list(zip(map(name_key, sites.tolist()), years.tolist(), strict=True))
    table = read_table(source, ["site", "year", "part"])
    if not len(table):
        raise InputError(f"{table.name} has no rows. List each site and year with its part.")
    found = []
    for split, folds in _read_folds(table).items():
        # By length first, so that fold 10 follows fold 9.
        for run, fold in enumerate(sorted(folds, key=lambda name: (len(name), name))[:runs], 1):
            part_of = np.array([folds[fold].get(site_year, _NO_PART) for site_year in site_years])
            for name in ("train", "test"):
                if _PART_NAMES[name] not in part_of:
                    raise InputError(
                        f"{table.name}: split {split!r}, fold {fold}, has no observed site-year "
                        f"in its {name} part. Its sites and years must match the observations."
                    )
            found.append(_parts(split, run, part_of))
    return found


def _read_folds(table: Table) -> dict[str, dict[str, dict[tuple[str, int], int]]]:
    """Return the part of each site-year, by split and fold."""
    splits: dict[str, dict[str, dict[tuple[str, int], int]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    columns = (
        table.text(column).fill_null("") for column in ("split", "fold", "site", "year", "part")
    )
    for row, (split, fold, site, year, name) in enumerate(zip(*columns, strict=True)):
        part = _PART_NAMES.get(name.lower())
        if part is None:
            raise table.error(row, f"part is {name!r}. Write train, val or test.")
        year = year.removesuffix(".0")  # as pandas writes a column that had a gap
        if not (len(year) == 4 and year.isdecimal()):
            raise table.error(row, f"year is {year!r}. Write it with four digits.")
        part_of = splits[split or _UNNAMED_SPLIT][fold or "1"]
        if part_of.setdefault((name_key(site), int(year)), part) != part:
            raise table.error(
                row, f"{site} {year} is already in another part of this fold. Keep it in one."
            )
    return splits
