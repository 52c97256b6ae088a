import math

import numpy as np
import polars as pl
import pytest

import phenocli as pc
from phenocli.forecasting.observations import read_observations
from phenocli.seasons.greenness import greenness_curve
from phenocli.seasons.series import Greenness
from tests.seasons import simulation
from tests.seasons.tables import (
    LEAD,
    SCALE,
    THREE_YEARS,
    dates_of,
    day,
    gcc_csv,
    greenness,
    holds,
    numbers,
)
from tests.support import DATA, needs_real_data, put, read_csv, run, to_csv

UP, DOWN = pytest.approx(120 - LEAD, abs=1.5), pytest.approx(290 + LEAD, abs=1.5)
LATE, UNDER_WAY = "the record starts too late", "still under way when the record ends"


@pytest.mark.parametrize("percent", [10, 25, 50])
@pytest.mark.parametrize("step", [1, 3, 7])
def test_dates_are_where_the_curve_passes_the_threshold(percent, step):
    rows = dates_of(gcc_csv(greenness(range(0, 365, step), noise=0.001)), "--threshold", percent)
    lead = SCALE * math.log(100 / percent - 1)
    assert [row["phase"] for row in rows] == ["greenup", "senescence"]
    assert numbers(rows) == pytest.approx([120 - lead, 290 + lead], abs=2)
    assert [int(row["doy"]) - 1 for row in rows] == numbers(rows)
    assert all(row["earliest"] < row["date"] < row["latest"] for row in rows)


def test_snow_and_fog_move_no_date():
    values = greenness(range(365))
    for n in (*range(20, 70), *range(95, 105), 118, 200, 201, 280, *range(330, 345)):
        values[n] -= 0.04
    assert numbers(dates_of(gcc_csv(values))) == [UP, DOWN]


def test_a_whole_winter_of_snow_is_not_the_base():
    values = greenness(range(730), ((120, 290), (485, 655)))
    values = {n: value - 0.04 * (not 80 < n % 365 < 335) for n, value in values.items()}
    assert [n % 365 for n in numbers(dates_of(gcc_csv(values)))] == [UP, DOWN, UP, DOWN]


def test_winters_flagged_as_snow_from_end_to_end_cost_no_season():
    values = greenness(range(1095), THREE_YEARS)
    rows = [
        (day(n), *((value, 0) if 105 < n % 365 < 305 else (0.3, 1))) for n, value in values.items()
    ]
    found = dates_of(to_csv([("date", "gcc", "snow_flag"), *rows]))
    assert [n % 365 for n in numbers(found)] == [UP, DOWN] * 3


def test_snow_that_melts_slowly_widens_the_interval_to_hold_both_readings():
    values = {
        n: value - 0.03 * (np.clip((85 - n % 365) / 28, 0, 1) + np.clip((n % 365 - 330) / 14, 0, 1))
        for n, value in greenness(range(1095), THREE_YEARS, amplitude=0.07).items()
    }
    rows = dates_of(gcc_csv(values))[2:4]
    assert holds(rows[0], 485 - LEAD)
    assert holds(rows[1], 655 + LEAD)
    assert {row["reason"] for row in rows} == {"the change comes in two stages"}


def test_a_spring_flush_is_not_the_whole_season():
    summer = greenness(range(0, 1095, 3), THREE_YEARS, amplitude=0.03)
    values = {n: v + 0.05 * math.exp(-(((n % 365 - 135) / 12) ** 2)) for n, v in summer.items()}
    rows = dates_of(gcc_csv(values))
    assert [row["date"][5:7] for row in rows] == ["04", "10"] * 3
    assert {row["cycle"] for row in rows} == {"1"}


def test_the_red_dip_of_autumn_is_kept_and_is_not_the_base(tmp_path):
    values = {
        n: value - 0.03 * math.exp(-(((n - 308) / 6) ** 2))
        for n, value in greenness(range(0, 420, 3), noise=0.001).items()
    }
    rows = dates_of(gcc_csv(values), "--series", tmp_path / "daily.csv")
    assert (numbers(rows)[1], rows[1]["reason"]) == (DOWN, "")
    assert "true" not in {row["outlier"] for row in read_csv(tmp_path / "daily.csv")[280:340]}


def test_fortnightly_values_are_not_early():
    """The rise takes under a fortnight, so a straight line between two values is 3 days early."""
    errors = []
    for first in range(14):
        t = np.arange(first, 365, 14)
        values = 0.34 + 0.1 * simulation.logistic(t, 120, 2.5) * simulation.logistic(-t, -290, 6)
        row = pc.dates(pl.DataFrame({"date": list(map(day, t)), "gcc": values})).row(0, named=True)
        errors.append(row["doy"] - 1 - (120 - 2.5 * math.log(3)))
        assert row["earliest"] <= day(117) <= row["latest"]
    assert abs(np.mean(errors)) < 1.5


def test_night_by_night_a_date_comes_soon_and_stays_in_its_first_interval():
    values = greenness(range(1095), THREE_YEARS)
    table = pl.DataFrame({"date": list(map(day, values)), "gcc": list(values.values())})
    final = pc.dates(table).filter(year=2023)
    assert not final["provisional"].any()
    given = {"greenup": [], "senescence": []}
    for night in range(830, 1095, 4):
        for row in pc.dates(table[:night]).filter(year=2023).iter_rows(named=True):
            assert row["date"] or not given[row["phase"]], "a date was taken back"
            given[row["phase"]] += [(day(night), row)] if row["date"] else []
    for phase, when in final["phase", "date"].rows():
        night, first = given[phase][0]
        assert (night - when).days <= 14
        assert first["provisional"]
        assert all(row["earliest"] <= when <= row["latest"] for _, row in given[phase])


def test_a_poor_year_has_its_season():
    good, poor = (greenness(range(365), amplitude=size, noise=0.001) for size in (0.1, 0.025))
    values = good | {n + 365: value for n, value in poor.items()}
    assert numbers(dates_of(gcc_csv(values)))[2] == pytest.approx(485 - LEAD, abs=3)


def test_a_date_in_a_long_gap_is_that_of_other_years():
    values = greenness([*range(270), *range(440, 730)], ((120, 290), (485, 655)))
    rows = dates_of(gcc_csv(values))
    assert (rows[1]["year"], numbers(rows)[1], numbers(rows, "latest")[1]) == ("2021", DOWN, 440)


def test_an_evergreen_has_a_season():
    t = np.arange(850)
    values = (
        0.36
        + 0.01 * np.sin((t - 110) * 2 * np.pi / 365)
        + np.random.default_rng(0).normal(0, 0.0015, 850)
    )
    rows = dates_of(gcc_csv(dict(zip(t, values, strict=True))))
    # The base of a sine is at -45 degrees and its top at 81, so a quarter is at -16.4 degrees.
    assert numbers(rows)[:4] == pytest.approx([93, 309, 458, 674], abs=6)


@pytest.mark.parametrize(
    ("days", "expected", "reasons"),
    [
        (range(152, 365), [None, DOWN], [LATE, ""]),
        (range(116, 365), [None, DOWN], [LATE, ""]),
        (range(230), [UP, None], ["", UNDER_WAY]),
        (range(293), [UP, None], ["", UNDER_WAY]),
        (range(122), [None, None], [UNDER_WAY, UNDER_WAY]),
        (range(288, 365), [None, None], [LATE, LATE]),
        (range(150, 260), [None, None], ["no season stands out"] * 2),
        (range(0, 100, 30), [None, None], ["too few days with data"] * 2),
    ],
)
def test_no_date_is_invented_at_an_end_of_the_record(days, expected, reasons):
    result = run("dates", "-", stdin=gcc_csv(greenness(days)))
    assert numbers(result.rows) == expected
    assert [row["reason"] for row in result.rows] == reasons
    assert all(reason in result.err for reason in reasons)


@pytest.mark.parametrize("first", [0, 112, 150])
def test_the_fading_of_summer_is_no_senescence(first):
    values = {
        n: v - 0.035 * (n > 180) * min((n - 180) / 15, 1)
        for n, v in greenness(range(first, 270)).items()
    }
    assert numbers(dates_of(gcc_csv(values)))[1] is None


@pytest.mark.parametrize(("noise", "drift"), [(0, 0), (0.002, 0), (0.01, 0), (0.002, 0.00003)])
def test_a_flat_or_drifting_series_has_no_date(noise, drift):
    values = {n: v + drift * n for n, v in greenness(range(730), (), noise=noise).items()}
    rows = dates_of(gcc_csv(values))
    assert rows
    assert all(row["reason"] and not row["date"] for row in rows)


def test_snow_and_fog_alone_make_no_season():
    for seed in range(60):
        dates = greenness_curve(Greenness("flat", *simulation.simulate_flat(seed))).dates
        assert not dates["date"].count(), seed


def test_a_date_in_a_gap_gets_the_gap():
    rows = dates_of(gcc_csv(greenness([*range(96), *range(140, 365)])))
    assert (numbers(rows, "earliest")[0], numbers(rows, "latest")[0]) == (95, 140)
    assert [row["reason"] for row in rows] == ["in a gap of the record", ""]


def test_a_camera_taken_in_for_winter_must_have_seen_the_base():
    values = greenness(range(1095), THREE_YEARS)
    seen = {n: value for n, value in values.items() if 70 < n % 365 < 340}
    assert [n % 365 for n in numbers(dates_of(gcc_csv(seen)))] == [UP, DOWN] * 3
    fading = {n: v - 0.0004 * max(n % 365 - 150, 0) for n, v in seen.items() if 112 < n % 365 < 296}
    rows = dates_of(gcc_csv(fading))
    assert rows
    assert all(row["reason"] and not row["date"] for row in rows)


@pytest.mark.parametrize("years", [1, 3])
@pytest.mark.parametrize("regrowth", [0, 0.04])
def test_a_dry_spell_in_a_record_of_summers_is_no_senescence(years, regrowth):
    values = greenness(range(1095), THREE_YEARS, amplitude=0.12)
    summers = {
        n: value - np.interp(n % 365, (205, 220, 245, 260), (0, 0.07, 0.07, 0.07 - regrowth))
        for n, value in values.items()
        if 135 < n % 365 < 265 and n < 365 * years
    }
    rows = dates_of(gcc_csv(summers))
    assert rows
    assert all(row["reason"] and not row["date"] for row in rows)


def test_the_long_summer_after_a_spring_flush_is_no_base():
    t = np.arange(110, 290)
    values = np.interp(t, (110, 135, 165), (0.33, 0.46, 0.39))
    assert numbers(dates_of(gcc_csv(dict(zip(t, values, strict=True))))) == [None, None]


def test_the_top_of_an_evergreens_year_is_no_season():
    t = np.array([n for n in range(1095) if 90 < n % 365 < 304])
    values = 0.36 + 0.02 * np.sin((t - 110) * 2 * np.pi / 365).clip(0.3)
    assert set(numbers(dates_of(gcc_csv(dict(zip(t, values, strict=True)))))) == {None}


def test_blossom_that_hides_the_young_leaves_does_not_delay_greenup():
    t, corners = np.arange(0, 365, 6), (100, 112, 125, 140, 180, 260, 300)
    values = np.interp(t, corners, (0.34, 0.44, 0.46, 0.32, 0.49, 0.49, 0.34))
    rows = dates_of(gcc_csv(dict(zip(t, values, strict=True))))
    assert numbers(rows) == pytest.approx([104.5, 290], abs=1.5)


@pytest.mark.parametrize("seed", range(3))
def test_snow_flags_on_days_without_snow_move_no_date(seed):
    values, random = greenness(range(1095), THREE_YEARS), np.random.default_rng(seed)
    rows = [(day(n), value, int(random.random() < 0.15)) for n, value in values.items()]
    found = dates_of(to_csv([("date", "gcc", "snow_flag"), *rows]))
    assert [n % 365 for n in numbers(found)] == [UP, DOWN] * 3


def test_nothing_is_dated_across_a_lost_winter():
    values = greenness([*range(240), *range(530, 730)], ((120, 290), (485, 655)))
    rows = dates_of(gcc_csv(values))
    assert numbers(rows) == [UP, None, None, pytest.approx(655 + LEAD, abs=1.5)]
    assert [row["year"] for row in rows] == ["2021", "2021", "2022", "2022"]


def test_a_southern_season_is_reported_in_calendar_years():
    rows = dates_of(gcc_csv(greenness(range(730), ((-85, 110), (280, 475), (645, 840)))))
    assert [(row["year"], row["phase"], bool(row["date"])) for row in rows] == [
        (year, phase, True) for year in ("2021", "2022") for phase in ("senescence", "greenup")
    ]


def test_dates_round_new_year_keep_one_year_each(tmp_path):
    seasons = (380, 500), (728, 860), (1112, 1230)
    result = run("dates", "-", stdin=gcc_csv(greenness(range(250, 1300), seasons)))
    rows = [row for row in result.rows if row["phase"] == "greenup"]
    assert [row["year"] for row in rows] == ["2022", "2023", "2024"]
    assert [int(row["doy"]) for row in rows] == pytest.approx([9, -8, 11], abs=1.5)
    seen = read_observations([put(tmp_path / "dates.csv", result.out)])
    assert list(map(str, seen["date"])) == [row["date"] for row in result.rows]


def test_a_second_crop_keeps_its_number_and_is_forecast_apart(tmp_path):
    crops = [(up + 365 * year, up + 365 * year + 75) for year in range(3) for up in (75, 220)]
    result = run("dates", "-", stdin=gcc_csv(greenness(range(180, 1095), crops)))
    rows = [row for row in result.rows if row["phase"] == "greenup" and row["date"]]
    assert [row["cycle"] for row in rows] == list("21212")
    assert numbers(rows) == pytest.approx([up - LEAD for up, _ in crops[1:]], abs=2)
    seen = read_observations([put(tmp_path / "dates.csv", result.out)])
    months = {(phase, day.month) for phase, day in seen["phase", "date"].rows() if "up" in phase}
    assert months == {("greenup", 3), ("greenup_2", 8)}


def test_intervals_hold_about_nine_in_ten_simulated_dates():
    held, count = [], 0
    for shape in simulation.SHAPES:
        for seed in range(5000, 5012):
            made = simulation.simulate(shape, seed)
            dates = greenness_curve(Greenness(shape, made.days, made.values)).dates
            count += len(made.truth)
            held += [
                first.toordinal() <= round(day) <= last.toordinal()
                for phase, day in made.truth
                for name, found, first, last in dates["phase", "date", "earliest", "latest"].rows()
                if found and name == phase and abs(found.toordinal() - day) < 50
            ]
    assert len(held) > 0.97 * count
    assert np.mean(held) > 0.85


def test_any_series_gives_dates_within_it_or_reasons():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        size = rng.choice([1, 2, 6, 7, 15, 150])
        days = (
            simulation.START
            + rng.choice([[1], [1, 3, 8], [30], [1, 1, 1, 300]][seed % 4], size).cumsum()
        )
        values = (
            0.35
            + [rng.normal(0, 0.01, size).cumsum(), 0.1 * (np.sin(days / 30) > 0), days * np.nan][
                seed % 3
            ]
        )
        dates = greenness_curve(Greenness("any", days, values)).dates
        assert len(dates)
        for found, reason in dates["date", "reason"].rows():
            assert days[0] < found.toordinal() < days[-1] if found else reason


@needs_real_data
@pytest.mark.parametrize("harvard", ["1day", "3day"])
def test_published_dates_are_met(harvard):
    rows = run(
        "dates",
        DATA / f"frames/vegindex/harvard/ROI/harvard_DB_0001_{harvard}.csv",
        DATA / "frames/vegindex/dukehw/ROI/dukehw_DB_1000_ndvi_3day.csv",
    ).rows
    found = {(row["site"], row["year"], row["phase"]): row["doy"] for row in rows}
    errors = [
        abs(int(doy) - int(row["doy"]))
        for row in read_csv(DATA / "phenology/phenocam/observations.csv")
        if (doy := found.get((row["site"], row["year"], row["phase"])))
    ]
    assert len(errors) == 7
    assert np.mean(errors) <= 2
    assert found["dukehw", "2013", "greenup"] == found["dukehw", "2020", "senescence"] == ""


@needs_real_data
def test_a_camera_put_up_just_after_leaf_out_has_no_dates_by_september():
    lines = (DATA / "frames/vegindex/harvard/ROI/harvard_DB_0001_1day.csv").read_text().splitlines()
    summer = [line for line in lines if line[0] == "d" or "2009-05-10" < line < "2009-09-29"]
    assert {row["date"] for row in run("dates", "-", stdin="\n".join(summer)).rows} == {""}


@needs_real_data
def test_textbook_forests_have_phenocamrs_dates_in_every_year():
    folder = DATA / "greenness-series"
    names = "harvard", "kempnrs", "howland2", "usgseros", "caryinstitute"
    is_named = pl.col("site").is_in([f"{name}_DB_1000" for name in names])
    found = pc.dates(pl.read_csv(folder / "series.csv.gz", infer_schema=False).filter(is_named))
    truth = pl.read_csv(folder / "phenocamr-dates.csv").filter(is_named, "clear")
    scores = dict(pc.evaluate(found, truth["site", "phase", "date"]).rows())
    assert (scores["n"], found["cycle"].max()) == (len(truth), 1)
    assert scores["rmse"] < 3
