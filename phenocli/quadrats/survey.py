"""A survey: from photos of plots to their species."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from phenocli.errors import InputError, UsageError
from phenocli.frames import columns as known
from phenocli.frames.driver import read_outcomes
from phenocli.frames.frame import UNREADABLE, Frame, FrameError
from phenocli.frames.manifest import Manifest
from phenocli.quadrats import plots
from phenocli.quadrats.plots import QUADRAT_ID
from phenocli.quadrats.scoring import SpeciesModel, TileReader
from phenocli.quadrats.selection import Evidence, ListRule, TileRule, select
from phenocli.quadrats.taxonomy import Flora, read_prior
from phenocli.quadrats.tiles import MAX_TILES, TOO_SMALL, TileFilter, Tiling
from phenocli.tables.cells import format_number, name_key
from phenocli.tables.writer import write_table

log = logging.getLogger(__name__)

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
    species_list: Path | None = None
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
    frame: Frame
    evidence: Evidence | None = None  # None if the photo is rejected
    finds: Sequence[Find] = ()  # the best score first


@dataclass(frozen=True)
class Survey:
    quadrats: list[Quadrat]
    flora: Flora
    tiling: Tiling
    threshold: float
    origins: Counter[str]  # photos by where their scores came from


def run_survey(
    manifest: Manifest, models: Sequence[SpeciesModel], settings: SurveySettings
) -> Survey:
    frames = sorted(manifest.frames, key=lambda frame: frame.path)
    quadrats = list(map(Quadrat, plots.quadrat_ids(frames), frames))
    _visits(quadrats, settings)  # a wrong pattern should not have to wait for the network
    reader = _reader(models, settings)
    origins = _score(quadrats, reader, settings.workers)
    scored = [quadrat for quadrat in quadrats if quadrat.evidence]
    evidence = [quadrat.evidence for quadrat in quadrats if quadrat.evidence]
    threshold = settings.threshold
    if threshold is None:
        threshold = fmean(model.threshold for model in models)
    visits, rule = _visits(scored, settings), settings.list_rule
    if (rule.blend or rule.merge) and len(visits) == len(scored):
        log.warning("No plot has two visits. Name photos PLOT-YYYYMMDD, or give --plot-pattern.")
    listed, threshold = select(evidence, threshold, rule, visits)
    for quadrat, photo, row in zip(scored, evidence, listed, strict=True):
        named = Counter(photo.naming(threshold).tolist())
        finds = (
            Find(species, float(photo.peak[species]), named[species] / len(photo.tile_score))
            for species in np.flatnonzero(row).tolist()
        )
        quadrat.finds = sorted(finds, key=lambda find: -find.score)
    return Survey(quadrats, models[0].flora, reader.tilings[0], threshold, origins)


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
            f"--scales and --overlap give {tilings[0].count} tiles, and the limit is {MAX_TILES}."
        )
    pooling = settings.pooling
    if pooling is None:
        is_papers = rule.kernel or rule.z_score or settings.list_rule.mean_species is not None
        pooling = 0.0 if is_papers else first.pooling
    if settings.species_list:
        prior = read_prior(settings.species_list, first.flora, settings.unlisted_weight)
        rule = replace(rule, prior=prior)
    if settings.tile_filter:
        settings.tile_filter.forest()
    sources = [(model.source, model.size_px) for model in models]
    rule = replace(rule, pooling=pooling)
    return TileReader(sources, tilings, rule, settings.tile_filter, settings.use_cache)


def _score(quadrats: Sequence[Quadrat], reader: TileReader, workers: int | None) -> Counter[str]:
    due = [quadrat for quadrat in quadrats if quadrat.frame.awaits(_OWN_REASONS)]
    origins: Counter[str] = Counter()
    failures = []
    outcomes = read_outcomes([quadrat.frame for quadrat in due], [reader], workers)
    for quadrat, (outcome,) in zip(due, outcomes, strict=True):
        if isinstance(outcome, FrameError):
            quadrat.frame.judge(outcome.reason, _OWN_REASONS)
            failures.append(f"{quadrat.frame.path}: {outcome.detail}.")
        else:
            quadrat.frame.judge(None, _OWN_REASONS)
            quadrat.evidence = outcome.evidence if quadrat.frame.keep else None
            origins.update(outcome.origins)
    if not any(quadrat.evidence for quadrat in quadrats):
        cause = failures[0] if failures else "The table rejects them all."
        raise InputError(f"No photo could be surveyed. {cause}")
    for failure in failures[:_FAILURES_SHOWN]:
        log.warning("Not surveyed: %s", failure)
    if len(failures) > _FAILURES_SHOWN:
        log.warning("%d more photos were not surveyed.", len(failures) - _FAILURES_SHOWN)
    return origins


def _visits(quadrats: Sequence[Quadrat], settings: SurveySettings) -> list[list[int]]:
    names = [quadrat.id for quadrat in quadrats]
    given = [plots.cell(quadrat.frame, "plot") for quadrat in quadrats]
    return plots.visits(names, given, settings.plot_pattern, by_year=settings.by_year)


_COLUMNS = ("path", QUADRAT_ID, "species", "score", "cover", "genus", "family")


def write_long(survey: Survey, given: Sequence[str], target: Path | None) -> None:
    """`given` are the manifest's columns, which are passed on. Every photo gets a row."""
    ids = ["species_id"] * any(taxon.id for taxon in survey.flora.taxa)
    own = (*_COLUMNS, "species_id", *known.VERDICT, known.LATER_REASONS)
    passed = [name for name in given if name_key(name) not in own]
    columns = [*_COLUMNS, *ids, *known.VERDICT, *passed]
    rows = []
    for quadrat in survey.quadrats:
        frame = quadrat.frame
        photo = frame.cells | {
            **dict.fromkeys(own, ""),
            "path": frame.path,
            QUADRAT_ID: quadrat.id,
            "camera": frame.camera,
            "time_source": frame.time_source,
            "keep": "true" if frame.keep else "false",
            "reason": frame.reason,
        }
        for cells in [_cells(survey, find) for find in quadrat.finds] or [{}]:
            rows.append([cells.get(name) or photo.get(name, "") for name in columns])
    write_table(columns, rows, target)


def _cells(survey: Survey, find: Find) -> dict[str, str]:
    taxon = survey.flora.taxa[find.species]
    numbers = {"score": format_number(find.score), "cover": format_number(find.cover)}
    return taxon._asdict() | numbers | {"species_id": taxon.id}


def write_wide(survey: Survey, values: str, target: Path | None) -> None:
    """`values` is presence, cover or score. A photo that was not surveyed has empty cells."""
    taxa = survey.flora.taxa
    seen = {find.species for quadrat in survey.quadrats for find in quadrat.finds}
    order = sorted(seen, key=taxa.__getitem__)
    rows = []
    for quadrat in survey.quadrats:
        cells = {
            find.species: "1" if values == "presence" else format_number(getattr(find, values))
            for find in quadrat.finds
        }
        absent = "0" if quadrat.evidence else ""
        rows.append([quadrat.id, *(cells.get(species, absent) for species in order)])
    write_table([QUADRAT_ID, *(taxa[species].species for species in order)], rows, target)


def write_plantclef(survey: Survey, target: Path | None) -> None:
    rows = []
    for quadrat in survey.quadrats:
        ids = sorted(int(survey.flora.taxa[find.species].id) for find in quadrat.finds)
        rows.append([quadrat.id, str(ids)])
    write_table((QUADRAT_ID, "species_ids"), rows, target, quote_all=True)
