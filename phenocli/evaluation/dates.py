"""Scores of the dates from `dates` or `forecast` against dates that were seen."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np

from phenocli.errors import InputError
from phenocli.forecasting.observations import Observation, read_observations
from phenocli.forecasting.sites import SITE
from phenocli.models.metrics import mean_of_defined
from phenocli.tables.arrays import check_whole, read_numbers
from phenocli.tables.cells import name_key
from phenocli.tables.reader import Table
from phenocli.tables.times import YEARS, read_times

_HALF_YEAR_DAYS = 182
Key = tuple[str, ...]  # site, species and phase; a name that one table lacks is left empty


@dataclass(frozen=True)
class _Prediction:
    row: int
    year: float
    day: int | None
    interval: tuple[int, int] | None


def score_dates(table: Table, truth: Path) -> list[tuple[str, float]]:
    """Pair each true date with the nearest of its site, species and phase, within half a year."""
    observations = read_observations([truth])
    own = list(zip(table.names(SITE), table.names("species"), table.names("phase"), strict=True))
    true = [(seen.site, seen.species, seen.phase) for seen in observations]
    own_keys, true_keys = _keys(table, own, true)
    predictions: dict[Key, list[_Prediction]] = defaultdict(list)
    for key, prediction in zip(own_keys, _predictions(table), strict=True):
        predictions[key].append(prediction)
    pairs: dict[str, list[tuple[Observation, _Prediction]]] = defaultdict(list)
    missed = 0
    for key, seen in zip(true_keys, observations, strict=True):
        distances = {p: abs(p.day - seen.day) for p in predictions.get(key, ()) if p.day}
        if min(distances.values(), default=math.inf) <= _HALF_YEAR_DAYS:
            pairs[key[2]].append((seen, min(distances, key=distances.__getitem__)))
        else:
            missed += any(p.year == seen.year for p in predictions.get(key, ()))
    every = [pair for of_phase in pairs.values() for pair in of_phase]
    if not (every or missed):
        ours, theirs = (", ".join(keys[0]) if keys else "" for keys in (own, true))
        raise InputError(
            f"{table.name} and {truth} share no site, species, phase and year. "
            f"The one begins with {ours!r}, the other with {theirs!r}."
        )
    dated = sum(bool(p.day) for of_key in predictions.values() for p in of_key)
    scores = [
        *_scores(every).items(),
        ("missed", missed),
        ("truth_only", len(observations) - len(every) - missed),
        ("predicted_only", dated - len({prediction for _, prediction in every})),
    ]
    if len(pairs) > 1:
        for phase in sorted(pairs):
            scores += [(f"{name}_{phase}", value) for name, value in _scores(pairs[phase]).items()]
    return scores


def _keys(table: Table, own: Sequence[Key], true: Sequence[Key]) -> tuple[list[Key], list[Key]]:
    """Compare only the names that both tables give. Nearness tells a year's cycles apart."""
    compared = []
    for index, column in enumerate(("site", "species", "phase")):
        names = [{name_key(key[index]) for key in keys} - {""} for keys in (own, true)]
        compared.append(all(names))
        if own and not all(names) and max(map(len, names)) > 1:
            raise InputError(
                f"{table.name if names[1] else 'The truth'} names no {column}, and the other "
                f"table has several. Fill in its {column} column."
            )
    phases = {name_key(key[2]) for key in {*own, *true}}
    plain = {}
    for key in {*own, *true}:
        site, species, phase = map(name_key, key)
        first_cycle = re.sub(r"_([2-9]|1\d)$", "", phase)  # forecast calls a second one greenup_2
        parts = site, species, first_cycle if first_cycle in phases else phase
        plain[key] = tuple(name * counts for name, counts in zip(parts, compared, strict=True))
    return [plain[key] for key in own], [plain[key] for key in true]


def _predictions(table: Table) -> list[_Prediction]:
    years, doys = read_numbers(table, ["year", "doy"])
    check_whole(table, "year", years, *YEARS)
    times = zip(*read_times(table, ["date", "earliest", "latest"]), strict=True)
    predictions = []
    for row, (year, doy, (when, earliest, latest)) in enumerate(
        zip(years, doys, times, strict=True)
    ):
        day = when.toordinal() if when else None
        if day is None and not math.isnan(doy):
            if math.isnan(year):
                raise table.error(row, "the year is missing. Fill it in.")
            day = date(int(year), 1, 1).toordinal() + round(doy) - 1
        interval = (earliest.toordinal(), latest.toordinal()) if earliest and latest else None
        predictions.append(_Prediction(row, float(year), day, interval))
    return predictions


def _scores(pairs: Sequence[tuple[Observation, _Prediction]]) -> dict[str, float]:
    """Errors are in days, and positive where the prediction is late."""
    errors = np.array([p.day - seen.day for seen, p in pairs if p.day], float)
    by_target = defaultdict(list)
    for seen, _ in pairs:
        by_target[seen.species, seen.phase].append(seen.day - date(seen.year, 1, 1).toordinal())
    # About each phase's own mean: spring against autumn is no achievement.
    variation = sum(len(days) * float(np.var(days)) for days in by_target.values())
    spans = [(seen.day, *p.interval) for seen, p in pairs if p.interval]
    return {
        "n": len(pairs),
        "mae": mean_of_defined(np.abs(errors)),
        "rmse": math.sqrt(mean_of_defined(errors**2)),
        "bias": mean_of_defined(errors),
        "r2": 1 - float(errors @ errors) / variation if variation else math.nan,
        "coverage": mean_of_defined([first <= day <= last for day, first, last in spans]),
        "interval_days": mean_of_defined([last - first for _, first, last in spans]),
    }
