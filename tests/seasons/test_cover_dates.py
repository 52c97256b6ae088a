"""Dates from cover, on triangles whose start, peak and end are known."""

from datetime import date, timedelta

import numpy as np
import polars as pl

import phenocli as pc

DAYS = np.arange(120)
PHASES = "start", "peak", "end"


def triangle(start=40, peak=50, end=80, height=0.3):
    return np.interp(DAYS, (start, peak, end), (0, height, 0))


def dates_of(cover, rows=slice(None)):
    days = [date(2023, 1, 1) + timedelta(int(day) - 1) for day in DAYS]
    table = pl.DataFrame({"date": days, "cover_flower": np.clip(cover, 0, 1)})[1:][rows]
    return pc.dates(table)


def noisy(cover, seed):
    """Add false cover of about 0.3 %, and let the light change what is counted by a tenth."""
    random = np.random.default_rng(seed)
    return cover * random.lognormal(0, 0.1, len(DAYS)) + random.exponential(0.003, len(DAYS))


def test_a_season_runs_between_a_tenth_of_its_height():
    found = dates_of(triangle())
    assert found["phase"].to_list() == [f"flower_{phase}" for phase in PHASES]
    assert found["doy"].to_list() == [41, 50, 77]


def test_intervals_hold_the_truth_nine_times_in_ten():
    found = pl.concat(dates_of(noisy(triangle(), seed)) for seed in range(30))
    truth = pl.Series([41, 50, 77] * 30)
    first, last = (found[side].dt.ordinal_day() for side in ("earliest", "latest"))
    assert truth.is_between(first, last).mean() >= 0.9
    assert (last - first).mean() < 10
    assert (found["doy"] - truth).abs().mean() < 1.5


def test_noise_and_a_day_of_glare_get_no_dates():
    covers = (np.where(seed + 10 == DAYS, 0.4, noisy(0 * DAYS, seed)) for seed in range(40))
    assert not pl.concat(map(dates_of, covers))["date"].count()


def test_false_cover_that_comes_with_the_weather_seldom_gets_dates():
    dated = 0
    for seed in range(20):
        weather = np.random.default_rng(seed).normal(0, 0.5, 394)
        cover = 0.01 * np.exp(np.convolve(weather, 0.7 ** np.arange(30), "valid"))
        days = pl.date_range(date(2023, 1, 1), date(2023, 12, 31), eager=True)
        dated += pc.dates(pl.DataFrame({"date": days, "cover_flower": cover}))["date"].count() > 0
    assert dated <= 2


def test_a_season_that_glints_could_give_gets_no_dates():
    found = dates_of(triangle(height=0.013))
    assert (
        found["date", "reason"].rows() == [(None, "so little cover that glare could give it")] * 3
    )
    assert dates_of(triangle(height=0.03))["doy"].to_list() == [41, 50, 77]


def test_glare_within_a_season_is_not_its_peak():
    cover = triangle()
    cover[70] = 0.6
    assert dates_of(cover)["doy"].to_list() == [41, 50, 77]


def test_a_peak_waits_until_the_cover_has_clearly_fallen():
    rising, falling = (dates_of(triangle(), slice(stop)) for stop in (53, 70))
    assert rising["doy"].to_list() == [41, None, None]
    assert falling["doy"].to_list() == [41, 50, None]
    assert falling["reason"][2] == "still under way when the record ends"


def test_a_record_of_the_flowering_weeks_alone_takes_no_base_from_their_slopes():
    assert dates_of(triangle(), slice(39, 80))["doy"].to_list() == [41, 50, 77]
    assert dates_of(triangle(), slice(42, 74))["doy"].to_list() == [None, 50, None]


def test_a_gap_at_the_peak_is_within_its_interval():
    peak = dates_of(triangle(), [*range(44), *range(58, 119)]).row(1, named=True)
    assert peak["earliest"] < date(2023, 2, 19) < peak["latest"]
    assert peak["reason"] == "in a gap of the record"


def test_two_flushes_are_two_cycles_and_weekly_photos_suffice():
    twice = dates_of(triangle(10, 20, 30) + triangle(70, 80, 90, 0.1))
    assert twice.filter(phase="flower_peak").select("cycle", "doy").rows() == [(1, 20), (2, 80)]
    weekly = dates_of(triangle(), slice(0, None, 7))
    assert np.abs(weekly["doy"].to_numpy() - (41, 50, 77)).max() <= 2
