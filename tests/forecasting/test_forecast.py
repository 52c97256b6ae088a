from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import phenocli as pc
from tests.forecasting.climate import day_of, temperatures, warm_day, write_dates, write_weather
from tests.support import SAMPLES, modules_loaded_by, put, run

DAYS = temperatures(2001, 2020)
TRUTH = {year: warm_day(DAYS, date(year, 1, 1), 200) for year in range(2001, 2021)}


def leaf_dates(path, years):
    return write_dates(path, [("wood", "beech", "leaf", TRUTH[year]) for year in years])


def forecast(folder, days, *options, lat=50):
    return run(
        "forecast", "--weather", write_weather(folder / "w.csv", days), "--lat", lat, *options
    )


@pytest.fixture
def record(tmp_path):
    return "--observations", leaf_dates(tmp_path / "dates.csv", range(2001, 2013))


def test_later_years_follow_the_weather(tmp_path, record):
    rows = forecast(tmp_path, DAYS, *record).rows
    assert list(rows[0])[:8] == [
        "site",
        "year",
        "species",
        "phase",
        "doy",
        "date",
        "earliest",
        "latest",
    ]
    assert [int(row["year"]) for row in rows] == list(TRUTH)
    errors = [(day_of(row) - TRUTH[int(row["year"])]).days for row in rows[12:]]
    assert np.std([day.timetuple().tm_yday for day in TRUTH.values()]) > 7
    assert np.sqrt(np.mean(np.square(errors))) < 3.5
    for row in rows:
        assert row["earliest"] < row["date"] < row["latest"]
        assert int(row["doy"]) == day_of(row).timetuple().tm_yday


def test_one_observation_is_enough(tmp_path):
    rows = forecast(tmp_path, DAYS, "--observations", leaf_dates(tmp_path / "d.csv", [2005])).rows
    assert abs((day_of(rows[4]) - TRUTH[2005]).days) <= 1
    assert (
        np.corrcoef(
            [[int(r["doy"]) for r in rows], [d.timetuple().tm_yday for d in TRUTH.values()]]
        )[0, 1]
        > 0.8
    )


@pytest.mark.parametrize("method", ["auto", "M1"])
def test_nothing_after_as_of_is_used(tmp_path, method):
    as_of = date(2015, 3, 10)
    options = "--as-of", as_of, "--method", method, "--observations", tmp_path / "dates.csv"
    with_gap = {day: t for day, t in DAYS.items() if not 0 <= (as_of - day).days < 3}
    leaf_dates(tmp_path / "dates.csv", range(2001, 2021))
    everything = forecast(tmp_path, with_gap, *options)
    leaf_dates(tmp_path / "dates.csv", range(2001, 2015))
    only_the_past = forecast(tmp_path, {d: t for d, t in with_gap.items() if d <= as_of}, *options)
    assert everything.rows == only_the_past.rows
    assert everything.rows[-1]["weather_until"] == "2015-03-07"


def test_the_interval_narrows_as_the_date_nears(tmp_path, record):
    widths = []
    for lead in (70, 20, -5):
        as_of = TRUTH[2018] - timedelta(lead)
        row = forecast(tmp_path, DAYS, *record, "--year", 2018, "--as-of", as_of).row
        assert day_of(row, "earliest") <= TRUTH[2018] <= day_of(row, "latest")
        widths.append((day_of(row, "latest") - day_of(row, "earliest")).days)
    assert widths[0] > widths[1] > widths[2]


def test_a_season_under_way_needs_past_years(tmp_path):
    def until(last):
        return {day: t for day, t in DAYS.items() if date(2018, 1, 1) <= day <= last}

    assert forecast(tmp_path, until(date(2018, 3, 1))).fails(1, "earlier years", "--weather")
    spring, autumn = forecast(tmp_path, until(date(2018, 7, 1))).rows
    later = forecast(tmp_path, until(date(2018, 12, 31))).rows[0]
    assert abs((day_of(spring) - day_of(later)).days) <= 1
    assert (autumn["date"], autumn["reason"]) == ("", "needs_past_years")


def test_short_gaps_are_filled_and_a_long_one_is_noted(tmp_path, record):
    gaps = (date(2015, 3, 1), 3), (date(2016, 3, 1), 20), (date(2017, 8, 1), 40)
    missing = {start + timedelta(n) for start, length in gaps for n in range(length)}
    years = "--year", 2015, 2016, 2017
    whole = forecast(tmp_path, DAYS, *record, *years).rows
    result = forecast(
        tmp_path, {d: -999 if d in missing else t for d, t in DAYS.items()}, *record, *years
    )
    assert [row["reason"] for row in result.rows] == ["", "", ""]
    assert [bool(row["remark"]) for row in result.rows] == [False, True, False]
    assert [row["date"] for row in result.rows[::2]] == [row["date"] for row in whole[::2]]
    assert "Filled 3 missing" in result.err


def test_the_shipped_model_says_what_it_is_in_both_hemispheres(tmp_path):
    north = forecast(tmp_path, DAYS, "--year", 2010, lat=44)
    south = forecast(tmp_path, temperatures(2001, 2020, south=True), "--year", 2010, lat=-44)
    assert "shipped" in north.err
    assert {(r["species"], r["method"]) for r in north.rows} == {("deciduous_broadleaf", "shipped")}
    for result, months in ((north, ((4, 5), (9, 10))), (south, ((10, 11), (3, 4)))):
        assert [row["phase"] for row in result.rows] == ["greenup", "senescence"]
        for row, expected in zip(result.rows, months, strict=True):
            assert (day_of(row).year, day_of(row).month in expected) == (2010, True)


def test_the_shipped_model_widens_away_from_its_climates_and_then_gives_no_date(tmp_path):
    def greenup(january_c, july_c):
        mean, swing = (july_c + january_c) / 2, (july_c - january_c) / 2
        days = {d: mean - swing * np.cos((d - date(2010, 1, 15)).days / 58.13) for d in DAYS}
        result = forecast(tmp_path, days, "--year", 2010, "--phase", "greenup", "-q", lat=45)
        return result.row, result.err

    (near, quiet), (oceanic, warning), (tropical, _) = (
        greenup(-5, 21),
        greenup(5, 17),
        greenup(20, 28),
    )
    widths = [(day_of(row, "latest") - day_of(row, "earliest")).days for row in (near, oceanic)]
    assert widths[1] > 1.3 * widths[0]
    assert (quiet, "temperate" in warning) == ("", True)
    assert (tropical["date"], tropical["reason"]) == ("", "other_climate")


def test_each_region_of_a_camera_gets_its_own_species(tmp_path):
    regions = (
        ("cam", "oak", 9),
        ("cam/crown", "beech", 0),
        ("cam/hedge", "", -20),
        ("cam/lawn", "", -40),
    )
    rows = [
        (site, species, "greenup", TRUTH[year] + timedelta(later))
        for site, species, later in regions
        for year in (2011, 2012)
    ]
    sites = put(tmp_path / "s.csv", "site,latitude\ncam,50\n")
    files = "--observations", write_dates(tmp_path / "d.csv", rows), "--year", 2012
    found = forecast(tmp_path, DAYS, *files, "--site", "cam").rows
    assert [row["species"] for row in found] == ["oak", "beech", "hedge", "lawn"]
    for row, (site, _, later) in zip(found, regions, strict=True):
        assert row["site"] == site
        assert (day_of(row) - TRUTH[2012]).days == pytest.approx(later, abs=4)
    assert run("forecast", "--weather", tmp_path / "w.csv", "--sites", sites, *files).rows == found


def test_cultivars_get_their_own_dates(tmp_path):
    text = "species,variety,date\nAlmond,Early,2010-03-20\nAlmond,Late,2010-04-17\nPear,,2010-05-01"
    record = "--observations", put(tmp_path / "d.csv", text), "--year", 2010
    rows = forecast(tmp_path, DAYS, *record, "--species", "almond").rows
    assert [row["species"] for row in rows] == ["Almond Early", "Almond Late"]
    assert (day_of(rows[1]) - day_of(rows[0])).days == pytest.approx(28, abs=1)


def test_southern_dates_across_new_year(tmp_path):
    days = temperatures(2001, 2020, south=True)
    truth = [warm_day(days, date(year, 7, 1), 930) for year in range(2001, 2020)]
    assert {day.month for day in truth} == {12, 1}
    dates = write_dates(tmp_path / "d.csv", [("a", "rata", "flowering", day) for day in truth[:12]])
    predicted = [
        day_of(r)
        for r in forecast(tmp_path, days, "--observations", dates, lat=-41).rows
        if r["date"]
    ]
    errors = [min(abs((day - other).days) for other in predicted) for day in truth[12:]]
    assert np.mean(errors) < 4


def test_northern_dates_across_new_year(tmp_path):
    seen = [date(2005, 12, 27), date(2007, 1, 8), date(2008, 1, 15), date(2008, 12, 30)]
    dates = write_dates(tmp_path / "d.csv", [("a", "hazel", "flowering", day) for day in seen])
    row = forecast(tmp_path, DAYS, "--observations", dates, "--year", 2015).row
    assert abs((day_of(row) - date(2015, 1, 4)).days) < 30


def test_the_season_comes_from_the_dates_not_the_name(tmp_path):
    rows = [
        ("a", "Colchicum", "flowering", date(year, 9, 8 + year % 5)) for year in range(2002, 2012)
    ]
    record = "--observations", write_dates(tmp_path / "d.csv", rows), "--year", 2016
    assert day_of(forecast(tmp_path, DAYS, *record).row).month == 9
    assert forecast(tmp_path, DAYS, *record, "--method", "SQ").fails(1, "cannot predict")


def test_sites_have_effects_and_species_inform_each_other(tmp_path):
    effects = dict(zip("abcdefgh", (-9, 9, -6, 6, -3, 3, -8, 8), strict=True))
    rows = [
        (site, species, "leaf", TRUTH[year] + timedelta(effect + later))
        for site, effect in effects.items()
        for year in range(2001, 2013)
        for species, later in (("beech", 0), ("oak", 12))
        if (site, species) != ("b", "oak")
    ]
    record = "--observations", write_dates(tmp_path / "d.csv", rows), "--year", 2013
    found = {(r["site"], r["species"]): r for r in forecast(tmp_path, DAYS, *record).rows}
    (new,) = forecast(tmp_path, DAYS, *record, "--site", "new", "--species", "BEECH").rows

    def gap(first, second, column="date"):
        return (day_of(first, column) - day_of(second)).days

    assert gap(found["b", "beech"], found["a", "beech"]) == pytest.approx(18, abs=2)
    assert gap(found["b", "oak"], found["a", "oak"]) > 13
    assert gap(new, found["a", "beech"]) == pytest.approx(9, abs=2)
    assert gap(new, new, "latest") > gap(found["a", "beech"], found["a", "beech"], "latest")


def test_sites_and_weather_must_match(tmp_path, record):
    table = "site,date,tmean\n" + "".join(
        f"{s},{d},{t}\n" for s in ("x", "y") for d, t in DAYS.items()
    )
    weather = "forecast", "--weather", put(tmp_path / "w.csv", table)
    assert run(*weather, "--lat", 50, *record).fails(1, "'wood'")
    assert run(*weather).fails(2, "--lat")
    assert run(*weather, "--lat", 50, "--as-of", "3/4/15").fails(2, "--as-of")
    assert run(*weather, "--lat", 50, "--out", tmp_path / "w.csv").fails(2, "inputs")
    sites = put(tmp_path / "s.csv", "site,latitude,longitude\nX,40,1\ny,55,1\n")
    assert len(run(*weather, "--sites", sites, "--year", 2010).rows) == 4


def test_config_plot_and_out(tmp_path):
    files = f"weather: {SAMPLES}/weather.csv, observations: {SAMPLES}/dates.csv"
    text = f"cameras:\n  lime: {{lat: 52.43, {files}}}"
    config = "--config", put(tmp_path / "p.yaml", text), "--camera", "lime"
    result = run(
        "forecast", *config, "--plot", tmp_path / "f.svg", "--out", tmp_path / "f.csv", "--quiet"
    )
    assert (result.status, result.out, result.err) == (0, "", "")
    assert "lime,2023,Tilia cordata,flowering_start" in (tmp_path / "f.csv").read_text()
    assert "<svg" in (tmp_path / "f.svg").read_text()


def test_an_operators_forecast_compiles_nothing():
    files = "--weather", SAMPLES / "weather.csv", "--observations", SAMPLES / "dates.csv"
    loaded = modules_loaded_by("forecast", *files, "--lat", 52.43)
    assert loaded & {"numba", "torch", "sklearn", "matplotlib", "cv2"} == set()


def test_a_season_that_is_missing_whole_keeps_its_row(tmp_path, record):
    days = {d: t for d, t in DAYS.items() if not date(2016, 1, 1) <= d < date(2016, 7, 1)}
    reasons = {int(row["year"]): row["reason"] for row in forecast(tmp_path, days, *record).rows}
    assert (reasons[2015], reasons[2016], reasons[2017]) == ("", "weather_gap", "")


def test_one_past_year_does_not_make_the_future_look_known(tmp_path):
    table = put(tmp_path / "p.csv", "parameter,value\nt0,102\nT_base,5\nF_crit,200")
    record = "--method", "TT", "--parameters", table, "--year", 2018
    days = {day: t for day, t in DAYS.items() if day.year >= 2017}
    early, late = (
        forecast(tmp_path, days, *record, "--as-of", as_of).row
        for as_of in ("2018-02-01", "2018-08-01")
    )

    def width(row):
        return (day_of(row, "latest") - day_of(row, "earliest")).days

    assert width(early) > width(late) + 2


def test_a_species_without_weather_does_not_stop_the_others(tmp_path):
    rows = [("a", "beech", "leaf", TRUTH[2005]), ("a", "oak", "leaf", date(1990, 5, 1))]
    record = "--observations", write_dates(tmp_path / "d.csv", rows), "--year", 2015
    result = forecast(tmp_path, DAYS, *record, "--species", "beech", "oak")
    assert result.row["species"] == "beech"
    assert "nothing to learn oak leaf" in result.err


def test_a_saved_model_needs_no_weather_for_old_observations(tmp_path, record):
    weather = "--weather", write_weather(tmp_path / "all.csv", DAYS), "--lat", 50
    assert run("train-forecast", *weather, *record, "--out", tmp_path / "m").status == 0
    recent, model = {d: t for d, t in DAYS.items() if d.year > 2018}, ("--model", tmp_path / "m")
    result = forecast(tmp_path, recent, *model, *record)
    assert result.rows == forecast(tmp_path, recent, *model).rows
    assert "used as it is" in result.err


def test_a_forgotten_minus_sign_is_noticed(tmp_path):
    south = temperatures(2001, 2003, south=True)
    assert "south is negative" in forecast(tmp_path, south, "--quiet", lat=41).err
    assert forecast(tmp_path, south, "--quiet", lat=-41).err == ""


def test_the_plot_keeps_december_beside_january(tmp_path):
    seen = [date(2005, 12, 27), date(2007, 1, 8), date(2008, 1, 15), date(2008, 12, 30)]
    dates = write_dates(tmp_path / "d.csv", [("a", "rata", "flowering", day) for day in seen])
    options = "--observations", dates, "--plot", tmp_path / "f.svg"
    assert forecast(tmp_path, temperatures(2001, 2012, south=True), *options, lat=-41).status == 0
    drawn = (tmp_path / "f.svg").read_text()
    assert ("observed" in drawn, " Jan<" in drawn, " Jul<" in drawn) == (True, True, False)


def test_a_site_keeps_its_effect_under_another_spelling(tmp_path):
    def dates(name, spell):
        rows = [
            (spell(site), spell("beech"), "leaf", TRUTH[year] + timedelta(effect))
            for site, effect in (("early", -9), ("late", 9))
            for year in range(2001, 2011)
        ]
        return "--observations", write_dates(tmp_path / name, rows)

    weather = "--weather", write_weather(tmp_path / "w.csv", DAYS), "--lat", 50
    model, record = tmp_path / "m", dates("d.csv", str.lower)
    assert run("train-forecast", *weather, *record, "--out", model).status == 0
    options = "forecast", *weather, "--model", model, "--year", 2015
    assert run(*options, *dates("upper.csv", str.upper)).rows == run(*options, *record).rows


def test_a_december_date_is_forecast_from_september(tmp_path):
    rows = [("a", "hazel", "flowering", date(year, 12, 5 + year % 9)) for year in range(2002, 2010)]
    record = "--observations", write_dates(tmp_path / "d.csv", rows)
    last = forecast(tmp_path, DAYS, *record, "--as-of", "2015-09-10").rows[-1]
    assert last["date"].startswith("2015-12")


def test_an_interval_stays_within_a_year(tmp_path):
    rows = [("a", "rose", "flowering", day) for day in (date(2005, 4, 1), date(2006, 10, 1))]
    record = "--observations", write_dates(tmp_path / "d.csv", rows)
    row = forecast(tmp_path, DAYS, *record, "--year", 2015).row
    assert (day_of(row, "latest") - day_of(row, "earliest")).days <= 365


def test_a_filter_on_unnamed_dates_says_so(tmp_path):
    record = "--observations", put(tmp_path / "d.csv", "year,doy\n2014,100\n")
    assert forecast(tmp_path, DAYS, *record, "--species", "oak").fails(1, "None is named")


def test_dataframes_give_what_files_do(tmp_path, record):
    weather = pl.DataFrame({"date": list(DAYS), "tmean": list(DAYS.values())})
    seen = pl.read_csv(record[1], try_parse_dates=True)
    table = pc.forecast(weather, seen, lat=50, year=2018, as_of=date(2018, 3, 1))
    flags = *record, "--year", 2018, "--as-of", "2018-03-01"
    assert table.equals(
        pl.read_csv(forecast(tmp_path, DAYS, *flags).out.encode(), schema=table.schema)
    )
    parts = pl.DataFrame({"site": "wood", "year": [2001, 2002], "part": ["train", "test"]})
    scores = pc.train_forecast(
        weather, seen, lat=50, method="null", split=parts, out=tmp_path / "m"
    )
    assert scores["mae"][0] == abs((TRUTH[2002] - TRUTH[2001]).days - 365)


def test_as_of_before_the_weather_and_a_year_from_numpy(tmp_path):
    assert forecast(tmp_path, DAYS, "--as-of", "1999-01-01").fails(1, "begins after --as-of")
    assert set(pc.forecast(tmp_path / "w.csv", lat=50, year=np.int64(2010))["year"]) == {2010}


def test_a_mistyped_date_is_named_and_left_out(tmp_path):
    def result(*more):
        days = *(TRUTH[year] for year in (2010, 2011, 2013)), *more
        dates = write_dates(tmp_path / "d.csv", [("a", "pear", "bloom", day) for day in days])
        return forecast(tmp_path, DAYS, "--observations", dates, "--year", 2015, "-q")

    clean, mistyped = result(), result(date(2012, 1, 12))
    assert (clean.err, mistyped.rows) == ("", clean.rows)
    assert "2012-01-12 for a pear bloom" in mistyped.err


def test_a_long_record_of_many_species_gives_a_year_the_same_date_alone_and_among_all(monkeypatch):
    monkeypatch.setattr("phenocli.forecasting.auto.site_effects._MOST_RECORDS", 8)
    weather = pl.DataFrame({"date": list(DAYS), "tmean": list(DAYS.values())})
    drifting = [day + timedelta(year - 2010) for year, day in TRUTH.items() if year < 2020]
    dates = pl.DataFrame({"phase": "leaf", "date": drifting})
    alone, among_all = (pc.forecast(weather, dates, lat=50, year=y) for y in (2020, None))
    assert among_all.tail(1).equals(alone)
    assert (alone["date"][0] - TRUTH[2020]).days >= 4
