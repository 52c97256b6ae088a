"""From a request to forecasts: choose or fit the model, then run it at each site."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from phenocli.errors import InputError, UsageError
from phenocli.forecasting import outlook
from phenocli.forecasting.auto.model import Auto
from phenocli.forecasting.data import Target
from phenocli.forecasting.datasets import NoUsableDatesError, gather_evidence, spring_days
from phenocli.forecasting.forecaster import DEFAULT_MODEL, Forecaster, SeasonModel
from phenocli.forecasting.inputs import Sources
from phenocli.forecasting.methods import AUTO, FitSettings, resolve_methods
from phenocli.forecasting.observations import Observation
from phenocli.forecasting.outlook_row import Forecast
from phenocli.forecasting.places import Place, make_windows
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.model import ProcessModel, read_parameters
from phenocli.forecasting.process.simulation import usual_spring_rows
from phenocli.seasons.calendar import Season, Timing, year_and_day
from phenocli.tables.cells import name_key

log = logging.getLogger(__name__)

_SHIPPED = "shipped"
_SHIPPED_LATITUDES_DEG = 27, 62
_ADVICE = {
    outlook.NEVER_REACHED: "the weather never reaches the model's threshold",
    outlook.WEATHER_GAP: "the weather before the date has a gap of over 5 days",
    outlook.NO_WEATHER: "the weather does not cover that year",
    outlook.NEEDS_PAST_YEARS: "the season is under way, and completing it takes the weather of "
    "earlier years. Give at least one whole past year, better ten, in --weather",
}


@dataclass(frozen=True)
class ModelChoice:
    """A saved model, or a method to fit to the observations or to run with given parameters."""

    model: Path | None = None
    method: str | None = None
    parameters: Path | None = None


def forecast(
    sources: Sources, choice: ModelChoice, years: Sequence[int], settings: FitSettings
) -> list[Forecast]:
    forecaster = _forecaster(sources, choice, settings)
    if settings.device == "cuda" and forecaster.device != "cuda":
        raise InputError("--device cuda, but only a PhenoFormer's ONNX file forecasts on a GPU.")
    places = sources.places(sources.sites_to_forecast(forecaster.sites), forecaster.sites)
    wanted = {t for model in forecaster.seasons.values() for t in model.wanted}
    if choice.model or not (choice.parameters or sources.observation_files):  # not yet narrowed
        wanted = set(sources.wanted(wanted))
    springs = spring_days(_respelt(sources.observations, forecaster), places)
    rows = [
        replace(row, skips_day_zero=bool(choice.parameters))
        for season, model in forecaster.seasons.items()
        if wanted.intersection(model.wanted)
        for place in places.values()
        for row in outlook.Outlook(model, season, place, springs).forecasts(
            list(dict.fromkeys(years)), is_current=bool(sources.as_of)
        )
        if row.target in wanted
    ]
    _note_unknown_sites(forecaster, list(places))
    if rows and rows[0].method == _SHIPPED:
        _warn_of_other_climates(list(places.values()))
    _report_reasons(rows)
    dated = sum(row.day is not None for row in rows)
    log.info("Forecast %d of %d dates on %s.", dated, len(rows), forecaster.device)
    return sorted(rows, key=lambda row: (row.site, row.year, row.target))


def _forecaster(sources: Sources, choice: ModelChoice, settings: FitSettings) -> Forecaster:
    if choice.model and (choice.method or choice.parameters):
        raise UsageError("Give --model or --method, not both.")
    if choice.model:
        return _brought_up_to_date(Forecaster.load(choice.model, settings.device), sources)
    methods = resolve_methods([choice.method or AUTO])
    if choice.parameters:
        if len(methods) > 1 or methods[0] not in PROCESSES:
            raise UsageError("--parameters needs the --method of a process model, such as TT.")
        return _with_parameters(methods[0], choice.parameters, sources)
    if sources.observation_files:
        from phenocli.forecasting.study import Design, compare, fit_best

        evidence = sources.evidence()
        # `auto` checks itself on later years. Any other method's interval comes from this test.
        held_out = [] if methods == [AUTO] else compare(evidence, methods, Design(), settings)
        return fit_best(evidence, methods, held_out, settings)
    if methods != [AUTO]:
        raise UsageError(f"--method {choice.method} needs --parameters or --observations.")
    log.info(
        "Using the shipped parameters for deciduous broadleaf forest, fitted on PhenoCam dates "
        "from North America. Give --observations to forecast your own plants."
    )
    shipped = Forecaster.load(DEFAULT_MODEL)
    seasons = {season: replace(own, method=_SHIPPED) for season, own in shipped.seasons.items()}
    return replace(shipped, seasons=seasons)


def _brought_up_to_date(forecaster: Forecaster, sources: Sources) -> Forecaster:
    """Have `auto` learn the site effects from the observations, and forget what came too late."""
    as_of, last = sources.as_of, forecaster.last_observation
    is_too_wise = bool(as_of and last and last > as_of)
    if is_too_wise:
        log.warning(
            "The model was fitted on dates up to %s, after --as-of. For an honest hindcast, give "
            "--observations instead of --model.",
            last,
        )
    seasons = dict(forecaster.seasons)
    for season, model in seasons.items():
        if isinstance(auto := model.predictor, Auto):
            if as_of and is_too_wise:
                is_south = any(site.latitude < 0 for site in forecaster.sites.values())
                auto = auto.forgetting(year_and_day(as_of.toordinal(), is_south)[0])
            seasons[season] = replace(
                model, predictor=_with_record(auto, forecaster, season, sources)
            )
    return replace(forecaster, seasons=seasons)


def _respelt(observations: Sequence[Observation], forecaster: Forecaster) -> list[Observation]:
    """Spell each name that the model knows as it does."""
    targets = [target for model in forecaster.seasons.values() for target in model.targets]
    known = {
        "site": {name_key(name): name for name in forecaster.sites},
        "species": {name_key(target.species): target.species for target in targets},
        "phase": {name_key(target.phase): target.phase for target in targets},
    }

    @cache
    def spelt(field: str, name: str) -> str:
        return known[field].get(name_key(name), name)

    return [
        replace(
            seen,
            site=spelt("site", seen.site),
            species=spelt("species", seen.species),
            phase=spelt("phase", seen.phase),
        )
        for seen in observations
    ]


def _with_record(auto: Auto, forecaster: Forecaster, season: Season, sources: Sources) -> Auto:
    model = forecaster.seasons[season]
    observations = [
        seen
        for seen in _respelt(sources.observations, forecaster)
        if (seen.species, seen.phase) in model.targets
    ]
    if not observations:
        if sources.observations:
            log.info("No observation is of a species and phase that the %s model knows.", season)
        return auto
    places = sources.places({seen.site for seen in observations}, forecaster.sites)
    timings = dict(zip(model.targets, model.timings, strict=True))
    try:
        data = gather_evidence(observations, places, model.targets, timings).datasets[season]
    except NoUsableDatesError:
        log.warning("No %s observation has its weather, so the model is used as it is.", season)
        return auto
    numbers = np.array([model.targets.index(target) for target in data.targets])
    return auto.with_record(replace(data, targets=model.targets, target_of=numbers[data.target_of]))


def _with_parameters(method: str, path: Path, sources: Sources) -> Forecaster:
    process = PROCESSES[method]
    parameters = read_parameters(path, process)
    usual_spring = {}
    if process.reads_spring_anomaly:
        usual_spring = usual_spring_rows(make_windows(_autumn_site_years(sources), "autumn"))
    # Parameters come with no test of their own, so the shipped model's error stands in.
    typical = Forecaster.load(DEFAULT_MODEL).seasons[process.season]
    target = Target(" ".join(sources.species), " ".join(sources.phases) or process.season)
    predictor = ProcessModel(process, [parameters], usual_spring)
    model = SeasonModel(method, predictor, [target], typical.timings[:1], typical.error_days)
    return Forecaster({process.season: model})


def _autumn_site_years(sources: Sources) -> list[tuple[Place, int]]:
    """Return the years that a site's usual spring is taken over: those observed, or else all."""
    places = sources.places(sources.sites_to_forecast({}))
    observed = set()
    for seen in sources.observations:
        if place := places.get(seen.site):
            year, day = year_and_day(seen.day, place.is_south)
            if Timing(day).season == "autumn":
                observed.add((place.name, year))
    return [
        (place, year)
        for place in places.values()
        for year in place.history.years
        if place.history.covers(year, "autumn") and (not observed or (place.name, year) in observed)
    ]


def _note_unknown_sites(forecaster: Forecaster, sites: list[str]) -> None:
    autos = [m.predictor for m in forecaster.seasons.values() if isinstance(m.predictor, Auto)]
    unknown = [site for site in sites if not any(auto.knows(site) for auto in autos)]
    if autos and unknown and forecaster.sites:
        log.info(
            "The model has no record of %d site(s), such as %r, and gives them the population's "
            "date. --site NAME says which of its sites is meant.",
            len(unknown),
            unknown[0],
        )


def _warn_of_other_climates(places: list[Place]) -> None:
    low, high = _SHIPPED_LATITUDES_DEG
    if far := [place for place in places if not low <= abs(place.site.latitude) <= high]:
        log.warning(
            "The shipped parameters are for temperate forest, and say little at latitude %g. "
            "Give --observations.",
            far[0].site.latitude,
        )


def _report_reasons(rows: list[Forecast]) -> None:
    reasons = Counter(row.reason for row in rows)
    if not rows:
        raise InputError(
            "The weather covers no season. Spring needs it from 1 January and autumn from 1 June "
            "(in the south, from July and December)."
        )
    if reasons.keys() <= {outlook.NEEDS_PAST_YEARS, outlook.NO_WEATHER}:
        raise InputError(f"No forecast can be made: {_ADVICE[min(reasons)]}.")
    for reason, count in reasons.items():
        if reason:
            log.info("%d row(s) have no date (%s): %s.", count, reason, _ADVICE[reason])
