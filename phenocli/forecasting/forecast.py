"""From a request to forecasts: choose or fit the model, then run it at each site."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.forecasting import outlook
from phenocli.forecasting.auto.model import Auto
from phenocli.forecasting.chill import PHENOFLEX_PARAMETERS, PhenoFlex
from phenocli.forecasting.data import Season, Target
from phenocli.forecasting.datasets import gather_evidence, spring_days
from phenocli.forecasting.forecaster import DEFAULT_MODEL, Forecaster, SeasonModel
from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.methods import AUTO, PHENOFLEX, FitSettings, Predictor, resolve_methods
from phenocli.forecasting.observations import NAMES, NoUsableDatesError, respelt
from phenocli.forecasting.places import Place, camera_of, make_windows
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.model import ProcessModel, read_parameters
from phenocli.forecasting.process.simulation import usual_spring_rows
from phenocli.seasons.calendar import Timing, as_ordinals, year_and_day
from phenocli.tables.reader import Source
from phenocli.tables.schema import DATES, FORECAST_COLUMNS
from phenocli.tables.writer import as_written

log = logger_of(__name__)

SCHEMA = DATES.dtypes(FORECAST_COLUMNS) | {
    "scenarios": pl.List(pl.Date),
    "today": pl.Date(),
    "season": pl.String(),
    "window_year": pl.Int64(),
}
_SHIPPED = "shipped"
_NEAR_CLIMATE_C = 3  # chosen: about how far one January strays from the usual
_NO_BETTER = "no better than the mean date in past years"
_ADVICE = {
    outlook.NEVER_REACHED: "the weather never reaches the model's threshold",
    outlook.WEATHER_GAP: "the weather before the date has a gap that other years cannot fill",
    outlook.OTHER_CLIMATE: "the shipped model knows no climate like this one",
    outlook.NO_WEATHER: "the weather does not cover that year",
    outlook.NEEDS_PAST_YEARS: "the season is under way, and completing it takes the weather of "
    f"earlier years. Give at least one whole past year, better ten, in {setting('weather')}",
}


@dataclass(frozen=True)
class ModelChoice:
    """A saved model, or a method to fit to the observations or to run with given parameters."""

    model: Path | None = None
    method: str | None = None
    parameters: Source | None = None


def forecast(
    inputs: Inputs, choice: ModelChoice, years: Sequence[int], settings: FitSettings
) -> pl.DataFrame:
    """Return the forecast's dates table, for `years` or else all that the weather supports.

    For plots it also has `scenarios`: the date under each past year that completed the season,
    the `today` that the chances count from, and the `season` and `window_year` of the weather.
    """
    has_parameters = choice.parameters is not None
    forecaster = _forecaster(inputs, choice, settings)
    if settings.device == "cuda" and forecaster.device != "cuda":
        raise InputError(
            f"{setting('device', 'cuda')}, but only a PhenoFormer's ONNX file runs on a GPU."
        )
    places = inputs.places(inputs.sites_to_forecast(forecaster.sites), forecaster.sites)
    wanted = forecaster.wanted
    if choice.model or not (has_parameters or inputs.observations):  # not yet narrowed
        wanted = set(inputs.wanted(wanted))
    seen = _respelt(inputs.seen, forecaster)
    springs = spring_days(seen, places)
    distances = {name: forecaster.distance_c(p.history.climate_c) for name, p in places.items()}
    with_regions = {camera_of(name) for name in places if camera_of(name) != name}
    wanted_at = {
        name: wanted & _targets_at(name, seen, forecaster)
        if camera_of(name) in with_regions
        else wanted
        for name in places
    }
    rows: list[outlook.Row] = []
    for season, model in forecaster.seasons.items():
        outlooks = (
            outlook.Outlook(model, season, place, sorted({*years}), inputs.as_of, distances[name])
            for name, place in places.items()
            if wanted_at[name].intersection(model.wanted)
        )
        found = outlook.forecast_rows(outlooks, springs)
        rows += [row for row in found if (row["species"], row["phase"]) in wanted_at[row["site"]]]
    _note_unknown_sites(forecaster, list(places))
    _note_weak_models(rows, forecaster, distances)
    _report_reasons(Counter(row.get("reason", "") for row in rows))
    table = pl.DataFrame(rows, SCHEMA)
    log.info("Forecast %d of %d dates on %s.", table["date"].count(), len(rows), forecaster.device)
    doy = (pl.col("date") - pl.date("year", 1, 1)).dt.total_days() + 1
    if has_parameters:  # phenor's labels go from -1, for 31 December, straight to 1
        doy -= doy < 1
    table = _without_chances_if_seen(table.with_columns(doy=doy), inputs)
    return as_written(table.sort("site", "year", *Target._fields), DATES)


def _targets_at(site: str, seen: pl.DataFrame, forecaster: Forecaster) -> set[Target]:
    """Return the targets of the species that were seen at a site or, if none was, all."""
    species = set(seen.filter(site=site)["species"])
    for model, auto in _autos(forecaster):
        species |= {model.targets[target].species for target in auto.targets_seen_at(site)}
    return {t for t in forecaster.wanted if t.species in species} or forecaster.wanted


def _autos(forecaster: Forecaster) -> list[tuple[SeasonModel, Auto]]:
    return [(m, m.predictor) for m in forecaster.seasons.values() if isinstance(m.predictor, Auto)]


def _without_chances_if_seen(table: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    keys = pl.struct(*NAMES, "year")
    is_open = ~keys.is_in(inputs.dates_seen(table).select(keys).to_series().implode())
    return table.with_columns(pl.when(is_open).then(pl.col(*outlook.CHANCE_DAYS)))


def _forecaster(inputs: Inputs, choice: ModelChoice, settings: FitSettings) -> Forecaster:
    if choice.model and (choice.method or choice.parameters is not None):
        raise UsageError(f"Give {setting('model')} or {setting('method')}, not both.")
    if choice.model:
        return _brought_up_to_date(Forecaster.load(choice.model, settings.device), inputs)
    methods = resolve_methods([choice.method or AUTO])
    if choice.parameters is not None:
        if len(methods) > 1 or methods[0] not in (*PROCESSES, PHENOFLEX):
            raise UsageError(
                f"{setting('parameters')} needs the {setting('method')} of a process model, "
                "such as TT."
            )
        return _with_parameters(methods[0], choice.parameters, inputs)
    if inputs.observations:
        from phenocli.forecasting.study import Design, compare, fit_best

        evidence = inputs.evidence()
        if methods == [AUTO]:  # it checks itself on later years; other methods need a test
            return fit_best(evidence, methods, settings)
        return fit_best(evidence, methods, settings, compare(evidence, methods, Design(), settings))
    if methods != [AUTO]:
        raise UsageError(
            f"{setting('method', choice.method)} needs {setting('parameters')} "
            f"or {setting('observations')}."
        )
    log.info(
        "Using the shipped parameters for deciduous broadleaf forest, fitted on PhenoCam dates "
        "from North America. Give %s to forecast your own plants.",
        setting("observations"),
    )
    shipped = Forecaster.load(DEFAULT_MODEL)
    seasons = {season: replace(own, method=_SHIPPED) for season, own in shipped.seasons.items()}
    return replace(shipped, seasons=seasons)


def _brought_up_to_date(forecaster: Forecaster, inputs: Inputs) -> Forecaster:
    """Have `auto` learn the site effects from the observations, and forget what came too late."""
    as_of, last = inputs.as_of, forecaster.last_observation
    is_too_wise = bool(as_of and last and last > as_of)
    if is_too_wise:
        log.warning(
            "The model was fitted on dates up to %s, after %s. For an honest hindcast, give %s "
            "instead of %s.",
            *(last, setting("as_of"), setting("observations"), setting("model")),
        )
    seasons = dict(forecaster.seasons)
    for season, model in seasons.items():
        if isinstance(auto := model.predictor, Auto):
            if as_of and is_too_wise:
                is_south = any(site.latitude < 0 for site in forecaster.sites.values())
                auto = auto.forgetting(year_and_day(as_of.toordinal(), is_south)[0])
            seasons[season] = replace(
                model, predictor=_with_record(auto, forecaster, season, inputs)
            )
    return replace(forecaster, seasons=seasons)


def _respelt(seen: pl.DataFrame, forecaster: Forecaster) -> pl.DataFrame:
    """Spell each name that the model knows as it does."""
    targets = [target for model in forecaster.seasons.values() for target in model.targets]
    return seen.with_columns(
        respelt(seen["site"], forecaster.sites),
        respelt(seen["species"], [target.species for target in targets]),
        respelt(seen["phase"], [target.phase for target in targets]),
    )


def _with_record(auto: Auto, forecaster: Forecaster, season: Season, inputs: Inputs) -> Auto:
    model = forecaster.seasons[season]
    known = pl.DataFrame(model.targets, Target._fields, orient="row")
    observations = _respelt(inputs.seen, forecaster).join(known, Target._fields, "semi")
    if observations.is_empty():
        if len(inputs.seen):
            log.info("No observation is of a species and phase that the %s model knows.", season)
        return auto
    places = inputs.places(observations["site"].unique(), forecaster.sites)
    timings = dict(zip(model.targets, model.timings, strict=True))
    try:
        evidence = gather_evidence(observations, places, model.targets, (season, timings))
    except NoUsableDatesError:
        log.warning("No %s observation has its weather, so the model is used as it is.", season)
        return auto
    data = evidence.datasets[season]
    numbers = np.array([model.targets.index(target) for target in data.targets])
    return auto.with_record(replace(data, targets=model.targets, target_of=numbers[data.target_of]))


def _with_parameters(method: str, source: Source, inputs: Inputs) -> Forecaster:
    predictor: Predictor
    season: Season = "spring"
    if method == PHENOFLEX:
        predictor = PhenoFlex([read_parameters(source, method, PHENOFLEX_PARAMETERS)])
    else:
        process, usual_spring = PROCESSES[method], {}
        parameters, season = read_parameters(source, method, list(process.bounds)), process.season
        if process.reads_spring_anomaly:
            usual_spring = usual_spring_rows(make_windows(_autumn_site_years(inputs), "autumn"))
        predictor = ProcessModel(process, [parameters], usual_spring)
    # Parameters come with no test of their own, so the shipped model's error stands in.
    typical = Forecaster.load(DEFAULT_MODEL).seasons[season]
    target = Target(" ".join(inputs.species), " ".join(inputs.phases) or season)
    model = SeasonModel(method, predictor, [target], typical.timings[:1], typical.error_days)
    return Forecaster({season: model})


def _autumn_site_years(inputs: Inputs) -> list[tuple[Place, int]]:
    """Return the years that a site's usual spring is taken over: those observed, or else all."""
    places = inputs.places(inputs.sites_to_forecast({}))
    observed = set()
    for site, ordinal in zip(
        inputs.seen["site"], as_ordinals(inputs.seen["date"]).tolist(), strict=True
    ):
        if place := places.get(site):
            year, day = year_and_day(ordinal, place.is_south)
            if Timing(day).season == "autumn":
                observed.add((place.name, year))
    return [
        (place, year)
        for place in places.values()
        for year in place.history.years
        if place.history.covers(year, "autumn") and (not observed or (place.name, year) in observed)
    ]


def _note_unknown_sites(forecaster: Forecaster, sites: list[str]) -> None:
    autos = [auto for _, auto in _autos(forecaster)]
    unknown = [site for site in sites if not any(site in auto.site_names for auto in autos)]
    if autos and unknown and forecaster.sites:
        log.info(
            "The model has no record of %d site(s), such as %r, and gives them the population's "
            "date. %s says which of its sites is meant.",
            *(len(unknown), unknown[0], setting("site")),
        )


def _note_weak_models(
    rows: list[outlook.Row], forecaster: Forecaster, distances: dict[str, float]
) -> None:
    """Warn of what speaks against the dates, and add it to their `remark`."""
    weak = [own.targets[t] for own, auto in _autos(forecaster) for t in auto.no_better_than_mean]
    notes: dict[Target | str, str] = dict.fromkeys(weak, _NO_BETTER)
    if asked := sorted(set(weak) & {(row["species"], row["phase"]) for row in rows}):
        names = ", ".join(map(str, asked))
        log.warning("For %s, the forecast did %s.", names, _NO_BETTER)
    if far := [name for name in distances if distances[name] > _NEAR_CLIMATE_C]:
        notes |= {n: f"{distances[n]:.0f} C from the climates that the model knows" for n in far}
        farthest = max(far, key=distances.__getitem__)
        log.warning(
            "The shipped model is for temperate forest, and January and July at %r are %s. "
            "Intervals widen with that, and beyond %g C there is no date. Give %s.",
            *(farthest, notes[farthest], outlook.FARTHEST_CLIMATE_C, setting("observations")),
        )
    for row in rows:
        own = notes.get(Target(row["species"], row["phase"])), notes.get(row["site"])
        row["remark"] = "; ".join(filter(None, (row.get("remark"), *own)))


def _report_reasons(reasons: Counter[str]) -> None:
    if not reasons:
        raise InputError(
            "The weather covers no season. Spring needs it from 1 January, ripening from 1 April "
            "and autumn from 1 June (in the south, half a year on)."
        )
    if reasons.keys() <= {outlook.NEEDS_PAST_YEARS, outlook.NO_WEATHER}:
        raise InputError(f"No forecast can be made: {_ADVICE[min(reasons)]}.")
    for reason, count in reasons.items():
        if reason:
            log.info("%d row(s) have no date (%s): %s.", count, reason, _ADVICE[reason])
