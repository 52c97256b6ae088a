"""Scoring species lists against a botanist's: F1 per quadrat, per transect and overall."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PureWindowsPath
from statistics import fmean

import polars as pl

from phenocli.errors import InputError, logger_of
from phenocli.quadrats.plots import QUADRAT_ID, transect
from phenocli.quadrats.taxonomy import SPECIES_COLUMNS, without_author
from phenocli.tables.cells import name_key, tidy_name
from phenocli.tables.reader import Source, Table, read_table
from phenocli.tables.table import BOOLEANS

log = logger_of(__name__)

Lists = dict[str, set[str]]

_QUADRAT = f"{QUADRAT_ID}|quadrat|path|plot_id|plot"
_IDS = "species_ids|species_id"
_AMOUNTS = "presence|present|cover|abundance|count"
_SUMS = ("total", "totals", "sum", "grand_total")  # the margins of a vegetation table
_NOT_SPECIES = {
    *f"{_QUADRAT}|{_AMOUNTS}".split("|"),
    *_SUMS,
    *("transect", "site", "date", "year", "observer", "notes", "remarks", "comments", "comment"),
    *("latitude", "longitude", "lat", "lon", "altitude", "elevation", "slope", "aspect", "ph"),
    *("keep", "reason", "unknown"),
}
_MARKS = BOOLEANS | dict.fromkeys(("-", "--", "\N{EN DASH}", ".", "absent"), False)
_MARKS |= dict.fromkeys(("na", "n/a", "#n/a", "nan", "null", "none"), False)
_MARKS |= dict.fromkeys("x+r", True)  # the last two are Braun-Blanquet's marks for a trace


def evaluate_quadrats(
    predicted: Table, truth_source: Source, pattern: str | None = None
) -> list[tuple[str, float]]:
    """Score the quadrats of the truth. Either table may be in any of survey's formats."""
    truth = read_table(truth_source, [_QUADRAT])
    if all(name_key(column) in _NOT_SPECIES for column in truth.columns):
        raise InputError(f"{truth.name} has no column species, nor a column for each species.")
    by_id = _by_id(predicted, truth)
    our_ids, their_ids = _spelt_alike(_quadrats(predicted), _quadrats(truth)), _quadrats(truth)
    ours, theirs = _lists(predicted, our_ids, by_id), _lists(truth, their_ids, by_id)
    _check_overlap(ours, theirs, predicted.name, truth.name)
    given = {
        quadrat: name
        for table, ids in ((predicted, our_ids), (truth, their_ids))
        for quadrat, name in zip(ids, table.names("transect"), strict=True)
        if name and not pattern
    }
    f1, by_transect = {}, defaultdict(list)
    spelling: dict[str, str] = {}
    hits = claimed = 0
    for quadrat, true in sorted(theirs.items()):
        listed = ours.get(quadrat, set())
        f1[quadrat] = 2 * len(listed & true) / (len(listed) + len(true)) if listed | true else 1.0
        name = given.get(quadrat) or transect(quadrat, pattern) or "all"
        by_transect[spelling.setdefault(name_key(name), name)].append(f1[quadrat])
        hits, claimed = hits + len(listed & true), claimed + len(listed)
    transects = {name: fmean(scores) for name, scores in sorted(by_transect.items())}
    return [
        ("f1", fmean(transects.values())),
        ("f1_mean_of_quadrats", fmean(f1.values())),
        ("precision", hits / (claimed or float("nan"))),
        ("recall", hits / (sum(map(len, theirs.values())) or float("nan"))),
        ("quadrats", len(theirs)),
        ("transects", len(transects)),
        ("truth_only", len(theirs.keys() - ours)),
        ("predicted_only", len(ours.keys() - theirs)),
        *((f"f1_transect:{name}", score) for name, score in transects.items()),
        *((f"f1_quadrat:{name}", score) for name, score in f1.items()),
    ]


def _by_id(*tables: Table) -> bool:
    """Compare by species id where both tables have them, and else by name."""
    if all(table.text(_IDS).count() for table in tables):
        return True
    for table in tables:
        if table.find(_IDS) and not table.find(SPECIES_COLUMNS):
            raise InputError(
                f"{table.name} has species ids, and the other table only names. "
                "Add a column species to this one, or species_id to the other."
            )
    return False


def _quadrats(table: Table) -> list[str]:
    names = table.names(_QUADRAT)
    for row in names.is_null().arg_true().head(1):
        raise table.error(row, "the quadrat's id is empty. Fill it in on every row.")
    if name_key(table.find(_QUADRAT) or "") == "path":
        return [PureWindowsPath(name).stem for name in names]  # which knows both slashes
    return [re.sub(r"\.(jpe?g|png|tiff?)$", "", name, flags=re.IGNORECASE) for name in names]


def _spelt_alike(ours: list[str], theirs: list[str]) -> list[str]:
    """Give our ids the truth's letter case, unless that would join two of them."""
    spelling, own = {name.casefold(): name for name in theirs}, set(ours)
    if len(set(map(str.casefold, own))) < len(own) or len(spelling) < len(set(theirs)):
        return ours
    return [spelling.get(name.casefold(), name) for name in ours]


def _lists(table: Table, quadrats: list[str], by_id: bool) -> Lists:
    """A field list may have rows for absent species. In survey's, cover 0 is still listed."""
    amounts = table.text(_AMOUNTS).str.strip_chars_end("% ")
    absences = (~_as_presence(amounts)).fill_null(False)  # a listed species needs no amount
    is_field_list = table.find("score") is None
    lists: Lists = {}
    rows = zip(quadrats, _species(table, by_id), absences, table.booleans("keep"), strict=True)
    for quadrat, species, is_absent, keep in rows:
        if keep is not False and name_key(quadrat) not in _SUMS:
            present = set() if is_absent and is_field_list else set(species).difference(_SUMS)
            lists.setdefault(quadrat, set()).update(present)
    return lists


def _species(table: Table, by_id: bool) -> Iterator[list[str]]:
    """Yield the species of each row."""
    if by_id:
        rows = zip(table.names(_IDS).fill_null(""), table.names(SPECIES_COLUMNS), strict=True)
        for row, (cell, name) in enumerate(rows):
            if name and not cell:
                raise table.error(row, f"{name} has no species_id. Fill it in.")
            yield list(map(tidy_name, re.findall(r"[^\s,;\[\]]+", cell)))
    elif table.find(SPECIES_COLUMNS):
        for cell in table.names(SPECIES_COLUMNS).fill_null(""):
            # A comma also stands between authors, but then no epithet follows.
            names = re.split(r"[;|]|,\s*(?=[A-Z][a-z]+ (?!ex |et |in )[a-z]{3})", cell)
            yield [without_author(name) for name in names if name.strip()]
    else:
        columns = [name for name in table.columns if name_key(name) not in _NOT_SPECIES]
        presence = [_presence(table, name).to_list() for name in columns]
        for row in range(len(table)):
            yield [
                without_author(name)
                for name, own in zip(columns, presence, strict=True)
                if own[row]
            ]


def _presence(table: Table, column: str) -> pl.Series:
    """Read a column of a plot-by-species matrix."""
    is_present = _as_presence(table.text(column).fill_null("0"))
    problem = "is no number. Without a column named species, each column is a species."
    table.refuse(is_present.is_null(), column, problem)
    return is_present


def _as_presence(amounts: pl.Series) -> pl.Series:
    """Tell amounts above 0 and marks of presence. What is neither a number nor a mark is null."""
    cells = amounts.str.to_lowercase().str.replace(",", ".").str.strip_chars_start("'")
    is_positive = cells.cast(pl.Float64, strict=False).fill_nan(None) > 0
    return is_positive.fill_null(cells.replace_strict(_MARKS, default=None))


def _check_overlap(ours: Lists, theirs: Lists, our_name: str, their_name: str) -> None:
    if not ours.keys() & theirs:
        raise InputError(
            f"No quadrat is in both tables: {our_name} has {next(iter(ours), 'none')!r}, "
            f"and {their_name} has {next(iter(theirs), 'none')!r}."
        )
    if missing := sorted(theirs.keys() - ours):
        log.warning(
            "%d quadrat(s) of %s have no prediction and count as empty lists, such as %s.",
            *(len(missing), their_name, missing[0]),
        )
    listed, true = (sorted(set().union(*lists.values())) for lists in (ours, theirs))
    if len(theirs) > 2 and (odd := sorted(set.intersection(*theirs.values()) - set(listed))):
        log.warning(
            "%s is in every quadrat of %s, and never listed. Is it a species?", odd[0], their_name
        )
    if not true:
        log.warning("%s lists no species in any quadrat. Check its columns.", their_name)
    if listed and true and set(listed).isdisjoint(true):
        log.warning("No species is in both tables: one has %s, the other %s.", listed[0], true[0])
