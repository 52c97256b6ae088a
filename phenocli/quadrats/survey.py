"""A survey: from photos of plots to tables of their species."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.frames.driver import Failure, read_outcomes
from phenocli.frames.frame import UNREADABLE
from phenocli.frames.manifest import (
    awaits,
    frames_of,
    given_columns,
    judge,
    paths_of,
)
from phenocli.quadrats import plots
from phenocli.quadrats.plots import QUADRAT_ID
from phenocli.quadrats.scoring import CACHED, SpeciesModel, TileReader
from phenocli.quadrats.selection import Evidence, ListRule, TileRule, select
from phenocli.quadrats.taxonomy import Flora, read_prior
from phenocli.quadrats.tiles import MAX_TILES, TOO_SMALL, TileFilter, Tiling
from phenocli.tables.cells import name_key
from phenocli.tables.reader import Source, Table
from phenocli.tables.schema import LATER_REASONS, SURVEY, VERDICT
from phenocli.tables.writer import as_written

log = logger_of(__name__)

_OWN_REASONS = (UNREADABLE, TOO_SMALL)
_FAILURES_SHOWN = 5


@dataclass(frozen=True)
class SurveySettings:
    """Empty scales, and a pooling or a threshold of None, are the model's own."""

    tilings: Sequence[Tiling] = (Tiling(scales=()),)  # more than one are bagged
    pooling: float | None = None
    tile_rule: TileRule = field(default_factory=TileRule)
    threshold: float | None = None
    list_rule: ListRule = field(default_factory=ListRule)
    species_list: Source | None = None
    unlisted_weight: float = 0.0
    tile_filter: TileFilter | None = None
    plot_pattern: str | None = None
    by_year: bool = False
    use_cache: bool = True
    workers: int | None = None


class Find(NamedTuple):
    species: int
    score: float
    cover: float  # the share of tiles that name it, at or above the threshold


@dataclass
class Quadrat:
    id: str
    path: str
    plot: str | None  # where the manifest names it
    evidence: Evidence | None = None  # None if the photo is rejected
    finds: Sequence[Find] = ()  # the best score first
    unknown: float | None = None  # the share of tiles with plants that the model has not learnt


@dataclass(frozen=True)
class Survey:
    manifest: pl.DataFrame
    quadrats: list[Quadrat]  # one for each of its rows
    flora: Flora
    tiling: Tiling
    threshold: float
    origins: Counter[str]  # photos by where their scores came from

    def long_table(self) -> pl.DataFrame:
        """Return a row for each species of each photo, and one for a photo without any."""
        no_find: list[tuple[object, ...]] = [(None, None, None)]
        rows = [
            (number, quadrat.id, *find, quadrat.unknown)
            for number, quadrat in enumerate(self.quadrats)
            for find in quadrat.finds or no_find
        ]
        numbers = {"photo": pl.Int64, QUADRAT_ID: pl.String, "taxon": pl.Int64}
        finds = pl.DataFrame(
            rows, numbers | SURVEY.dtypes(("score", "cover", "unknown")), orient="row"
        )
        taxa = self.flora.table().select(pl.all().gather(finds["taxon"]))
        photos = self.manifest[finds["photo"]]
        has_ids = any(taxon.id for taxon in self.flora.taxa)
        absent = {"species_id": not has_ids, "unknown": not finds["unknown"].count()}
        own = [name for name in SURVEY.columns if not absent.get(name)]
        passed = [
            photos[name]
            for name in given_columns(self.manifest)
            if name_key(name) not in (*SURVEY.columns, LATER_REASONS)
        ]
        table = as_written(finds).hstack(taxa).hstack(photos.select("path", *VERDICT))
        return table.select(own).hstack(passed)

    def wide_table(self, values: str) -> pl.DataFrame:
        """Return each species' presence, cover or score. Unsurveyed rows are null."""
        found = [{find.species: find for find in quadrat.finds} for quadrat in self.quadrats]
        columns = [pl.Series(QUADRAT_ID, [quadrat.id for quadrat in self.quadrats])]
        for species in sorted(set().union(*found), key=self.flora.taxa.__getitem__):
            cells = [
                (getattr(finds[species], values, 1) if species in finds else 0)
                if quadrat.evidence
                else None
                for quadrat, finds in zip(self.quadrats, found, strict=True)
            ]
            dtype = pl.Int64 if values == "presence" else pl.Float64
            columns.append(pl.Series(self.flora.taxa[species].species, cells, dtype))
        return as_written(pl.DataFrame(columns))

    def plantclef_table(self) -> pl.DataFrame:
        """Return the challenge's submission: each photo's species ids, as `[10, 30]`."""
        rows = [
            (quadrat.id, str(sorted(int(self.flora.taxa[f.species].id) for f in quadrat.finds)))
            for quadrat in self.quadrats
        ]
        return pl.DataFrame(rows, (QUADRAT_ID, "species_ids"), orient="row")

    def summary(self, skipped: int) -> str:
        """`skipped` counts the files that are not photos."""
        lists = [quadrat.finds for quadrat in self.quadrats if quadrat.evidence]
        origins = ", ".join(
            f"{count} from the cache" if origin == CACHED else f"{count} on {origin}"
            for origin, count in sorted(self.origins.items())
        )
        species = {find.species for finds in lists for find in finds}
        text = (
            f"Surveyed {len(lists)} of {len(self.quadrats)} photos with {self.tiling.count} tiles "
            f"each ({origins}): {len(species)} species, {fmean(map(len, lists)):.1f} a photo, at "
            f"the threshold {self.threshold:.6g}."
        )
        if shares := [one.unknown for one in self.quadrats if one.unknown is not None]:
            text += f" {fmean(shares):.0%} of the tiles show plants unlike those of training."
        else:
            text += " This model cannot say unknown: any plant gets the name of one that it knows."
        if empty := sum(not finds for finds in lists):
            text += f" {empty} photo(s) have no species."
        if reasons := Counter(self.manifest.filter(~pl.col("keep"))["reason"].fill_null("by you")):
            text += f" Rejected: {', '.join(f'{n} {name}' for name, n in reasons.most_common())}."
        if skipped:
            text += f" Skipped {skipped} file(s) that are not photos."
        return f"{text} Cover is the share of tiles."


def run_survey(
    manifest: pl.DataFrame, models: Sequence[SpeciesModel], settings: SurveySettings
) -> Survey:
    manifest = manifest.sort("path")
    photos = Table("The table of photos", manifest)
    quadrats = list(
        map(Quadrat, plots.quadrat_ids(photos), paths_of(manifest), photos.names("plot"))
    )
    _visits(quadrats, settings)  # a wrong pattern should not have to wait for the network
    reader = _reader(models, settings)
    manifest, origins = _score(manifest, quadrats, reader, settings.workers)
    scored = [quadrat for quadrat in quadrats if quadrat.evidence]
    evidence = [quadrat.evidence for quadrat in quadrats if quadrat.evidence]
    threshold = settings.threshold
    if threshold is None:
        threshold = fmean(model.threshold for model in models)
    visits, rule = _visits(scored, settings), settings.list_rule
    if (rule.blend or rule.merge) and len(visits) == len(scored):
        log.warning(
            f"No plot has two visits. Name photos PLOT-YYYYMMDD, or give {setting('plot_pattern')}."
        )
    listed, threshold = select(evidence, threshold, rule, visits)
    for quadrat, photo, row in zip(scored, evidence, listed, strict=True):
        named = Counter(photo.naming(threshold).tolist())
        finds = (
            Find(species, float(photo.peak[species]), named[species] / len(photo.tile_score))
            for species in np.flatnonzero(row).tolist()
        )
        quadrat.finds = sorted(finds, key=lambda find: -find.score)
        if (is_unknown := photo.unknown_tiles(threshold)) is not None:
            quadrat.unknown = float(is_unknown.mean())
    return Survey(manifest, quadrats, models[0].flora, reader.tilings[0], threshold, origins)


def _reader(models: Sequence[SpeciesModel], settings: SurveySettings) -> TileReader:
    first, rule = models[0], settings.tile_rule
    for model in models:
        if [t.species for t in model.flora.taxa] != [t.species for t in first.flora.taxa]:
            raise InputError(
                f"{first.source.path} and {model.source.path} do not have the same species in the "
                "same order, so their scores cannot be averaged."
            )
    tilings = [replace(tiling, scales=tiling.scales or first.scales) for tiling in settings.tilings]
    if tilings[0].count > MAX_TILES:
        raise UsageError(
            f"{setting('scales')} and {setting('overlap')} give {tilings[0].count} tiles, and the "
            f"limit is {MAX_TILES}."
        )
    pooling = settings.pooling
    if pooling is None:
        is_papers = rule.kernel or rule.z_score or settings.list_rule.mean_species is not None
        pooling = 0.0 if is_papers else first.pooling
    if settings.species_list is not None:
        prior = read_prior(settings.species_list, first.flora, settings.unlisted_weight)
        rule = replace(rule, prior=prior)
    if settings.tile_filter:
        settings.tile_filter.forest()
    sources = [(model.source, model.size_px) for model in models]
    rule = replace(rule, pooling=pooling)
    return TileReader(sources, tilings, rule, settings.tile_filter, settings.use_cache)


def _score(
    manifest: pl.DataFrame, quadrats: Sequence[Quadrat], reader: TileReader, workers: int | None
) -> tuple[pl.DataFrame, Counter[str]]:
    """Give the quadrats their evidence. Return the judged manifest, and where scores came from."""
    is_due = manifest.select(awaits(_OWN_REASONS)).to_series()
    due = is_due.arg_true().to_list()
    origins: Counter[str] = Counter()
    reasons, failures = pl.Series(dtype=pl.String).clear(len(manifest)), []
    outcomes = read_outcomes(frames_of(manifest[due]), [reader], workers)
    for row, (outcome,) in zip(due, outcomes, strict=True):
        if isinstance(outcome, Failure):
            reasons[row] = outcome.reason
            failures.append(f"{quadrats[row].path}: {outcome.detail}.")
        else:
            quadrats[row].evidence = outcome.evidence
            origins.update(outcome.origins)
    manifest = judge(manifest, reasons, _OWN_REASONS, is_due)
    for row in manifest["keep"].not_().arg_true():
        quadrats[row].evidence = None
    if not any(quadrat.evidence for quadrat in quadrats):
        cause = failures[0] if failures else "The table rejects them all."
        raise InputError(f"No photo could be surveyed. {cause}")
    for failure in failures[:_FAILURES_SHOWN]:
        log.warning("Not surveyed: %s", failure)
    if len(failures) > _FAILURES_SHOWN:
        log.warning("%d more photos were not surveyed.", len(failures) - _FAILURES_SHOWN)
    return manifest, origins


def _visits(quadrats: Sequence[Quadrat], settings: SurveySettings) -> list[list[int]]:
    names = [quadrat.id for quadrat in quadrats]
    given = [quadrat.plot for quadrat in quadrats]
    return plots.visits(names, given, settings.plot_pattern, by_year=settings.by_year)
