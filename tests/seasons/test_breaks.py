"""Steps in colour, changes of view and the operator's events."""

import polars as pl
import pytest

import phenocli as pc
from phenocli.seasons.reading import daily_classes
from tests.seasons.tables import (
    LEAD,
    THREE_YEARS,
    as_csv,
    dates_of,
    day,
    gcc_csv,
    greenness,
    holds,
    numbers,
    predictions,
)
from tests.support import put, run, to_csv

YEAR, YEARS = greenness(range(365)), greenness(range(1095), THREE_YEARS)
UP, DOWN = pytest.approx(120 - LEAD, abs=1.5), pytest.approx(290 + LEAD, abs=1.5)
LEVELLED, STEP = "a step in colour was levelled", "a sudden step in colour"


def stepped(values, first, size):
    return {n: value + size * (n >= first) for n, value in values.items()}


def with_views(values, view_of):
    rows = [(day(n), value, *view_of(n)) for n, value in values.items()]
    return to_csv([("date", "gcc_90", "view", "view_reason"), *rows])


def events(tmp_path, *lines):
    text = "\n".join(["camera,start,end,event,value,note", *lines])
    return "--camera", "oak", "--events", put(tmp_path / "events.csv", text)


@pytest.mark.parametrize("size", [0.033, -0.033])
@pytest.mark.parametrize("first", [412, 580, 700])
def test_a_lasting_step_moves_no_date(first, size):
    rows = dates_of(gcc_csv(stepped(YEARS, first, size)))
    assert numbers(rows) == pytest.approx(numbers(dates_of(gcc_csv(YEARS))), abs=1)
    assert {row["reason"] for row in rows} <= {"", LEVELLED}


@pytest.mark.parametrize("size", [0.033, -0.033])
@pytest.mark.parametrize(
    ("first", "gap"), [(484, ()), (492, ()), (650, ()), (570, range(540, 600))]
)
def test_a_step_that_a_transition_or_a_gap_hides_is_allowed_for(first, gap, size):
    values = {n: value for n, value in stepped(YEARS, first, size).items() if n not in gap}
    rise, fall = dates_of(gcc_csv(values))[2:4]
    assert holds(rise, 485 - LEAD)
    assert holds(fall, 655 + LEAD)


def test_a_step_in_the_first_winter_is_no_greenup():
    assert numbers(dates_of(gcc_csv(stepped(YEAR, 50, 0.04)))) == [UP, DOWN]


def test_a_step_that_cannot_be_checked_yet_is_named_and_allowed_for():
    rise, _ = dates_of(gcc_csv(stepped(YEAR, 200, 0.04)))
    assert rise["reason"] == STEP
    assert holds(rise, 120 - LEAD)


def test_a_step_that_is_undone_casts_no_doubt():
    rows = dates_of(gcc_csv(stepped(stepped(YEAR, 170, -0.03), 200, 0.03)))
    assert (numbers(rows), rows[0]["reason"], rows[1]["reason"]) == ([UP, DOWN], "", "")


def test_a_step_alone_is_no_date():
    rows = dates_of(gcc_csv(stepped(greenness(range(365), ()), 150, 0.06)))
    assert (numbers(rows), rows[0]["reason"]) == ([None, None], STEP)


def test_a_month_under_a_tarpaulin_is_no_senescence():
    values = {n: 0.3333 if 545 < n < 580 else YEARS[n] for n in range(0, 1095, 3)}
    assert [n % 365 for n in numbers(dates_of(gcc_csv(values)))] == [UP, DOWN] * 3


def test_a_harvest_is_a_date():
    values = {n: value if n % 365 < 220 else YEARS[n % 80] for n, value in YEARS.items()}
    falls = [n % 365 for n in numbers(dates_of(gcc_csv(values)))[1::2]]
    assert falls == pytest.approx([220] * 3, abs=2)


def test_an_overnight_fall_that_no_other_year_has_carries_a_reason():
    values = {n: YEAR[n] if n < 213 else YEAR[n % 80] for n in YEAR}
    assert dates_of(gcc_csv(values))[1]["reason"] == "a sudden step in colour"


def test_a_move_that_the_region_did_not_follow_is_no_senescence():
    values = {n: YEAR[n] if n < 200 else YEAR[n % 80] for n in YEAR}
    text = with_views(values, lambda n: (1, "") if n < 200 else (2, "camera_moved"))
    result = run("dates", "-", "--quiet", stdin=text)
    assert numbers(result.rows) == [UP, None]
    assert "the camera moved" in result.rows[1]["reason"]
    assert "--roi-frame" in result.err


def test_dates_after_such_a_move_carry_its_reason():
    rows = dates_of(with_views(YEARS, lambda n: (1, "") if n < 400 else (2, "camera_moved")))
    assert [n % 365 for n in numbers(rows)] == [UP, DOWN] * 3
    assert ["moved" in row["reason"] for row in rows] == [False] * 2 + [True] * 4


def test_days_out_of_view_give_no_value_and_no_date():
    values = YEAR | dict.fromkeys(range(100, 140), 0.5)
    text = with_views(values, lambda n: (2, "out_of_view") if 100 <= n < 140 else (1, ""))
    rows = dates_of(text)
    assert (numbers(rows), rows[0]["reason"]) == (
        [None, DOWN],
        "under half of the region is in the picture",
    )


@pytest.mark.parametrize(("first", "expected"), [(200, [UP, DOWN]), (115, [None, DOWN])])
def test_a_known_change_of_colours_is_levelled_unless_the_season_hides_it(first, expected):
    text = with_views(
        stepped(YEAR, first, 0.04), lambda n: (1, "") if n < first else (2, "colour_change")
    )
    rows = dates_of(text)
    assert numbers(rows) == expected
    assert rows[0]["reason"] in (LEVELLED, "the camera's colours changed")


def test_a_move_starts_no_phase():
    views = {"view": lambda n: 1 + (n >= 165), "view_reason": lambda n: "camera_moved" * (n >= 165)}
    start, _, end = dates_of(as_csv(predictions(range(365), range(165, 186), **views)))
    assert numbers([start, end]) == [None, 185]
    assert "moved" in start["reason"]


def test_each_region_has_its_species():
    rows = [
        (roi, species, day(n), value)
        for roi, species in (("left", "Quercus robur"), ("right", ""))
        for n, value in YEAR.items()
    ]
    text = to_csv([("roi", "species", "date", "gcc_90"), *rows])
    found = dates_of(text, "--camera", "park", "--species", "Tilia cordata")
    assert {(row["site"], row["species"]) for row in found} == {
        ("park/left", "Quercus robur"),
        ("park/right", "Tilia cordata"),
    }


def test_events_exclude_days_mark_snow_and_level_a_new_camera(tmp_path):
    values = YEAR | {n: 0.27 + n / 1200 for n in range(85)} | dict.fromkeys(range(150, 190), 0.33)
    flags = events(
        tmp_path,
        f",{day(0)},{day(84)},snow,,",
        f"Oak,{day(150)},{day(189)},exclude,,a web on the lens",
        f"oak,{day(230)},,replaced,,",
        f"ash,{day(100)},{day(130)},exclude,,",
    )
    rows = dates_of(gcc_csv(stepped(values, 230, -0.05)), *flags)
    assert numbers(rows) == [UP, DOWN]


def test_a_clock_event_corrects_frames_once(tmp_path):
    flags = events(tmp_path, f"oak,{day(100)},{day(250)},clock,+10d,")
    for source, start in ("name", 175), ("name+clock", 165):
        rows = predictions(range(365), range(165, 186), time_source=lambda n, text=source: text)
        result = run("dates", "-", "--quiet", *flags, stdin=as_csv(rows))
        assert numbers(result.rows)[0] == start
        assert ("151 frame(s)" in result.err) == (source == "name")


def test_a_clock_event_is_not_applied_to_a_daily_table_and_that_is_said(tmp_path):
    flags = events(tmp_path, f"oak,{day(100)},{day(250)},clock,+10d,")
    result = run("dates", "-", "--quiet", *flags, stdin=gcc_csv(YEAR))
    assert numbers(result.rows) == [UP, DOWN]
    assert f"clock event from {day(100)} is not applied" in result.err


def test_the_nightly_summary_of_classes_keeps_views_and_species():
    rows = predictions(
        range(365),
        range(165, 186),
        frames=2,
        view=lambda n: 1 + (n >= 165),
        view_reason=lambda n: "camera_moved" * (n >= 165),
        roi_species=lambda n: "Tilia cordata",
    )
    found = pc.dates(daily_classes(pl.DataFrame(rows)))
    assert found["species", "doy"].rows() == [("Tilia cordata", doy) for doy in (None, None, 186)]
    assert found.equals(pc.dates(pl.DataFrame(rows)))


def test_excluded_days_leave_a_gap_in_classes(tmp_path):
    flags = events(tmp_path, f"oak,{day(151)},{day(169)},exclude,,")
    rows = dates_of(as_csv(predictions(range(365), range(165, 186))), *flags)
    assert [numbers(rows, column)[0] for column in ("earliest", "latest")] == [150, 170]


def test_two_days_in_another_view_cost_no_date():
    values = YEAR | {130: 0.33, 131: 0.33}
    text = with_views(values, lambda n: (2, "camera_moved") if n in (130, 131) else (1, ""))
    assert numbers(dates_of(text)) == [UP, DOWN]


def test_a_camera_that_keeps_moving_is_the_reason_for_no_dates():
    rows = dates_of(with_views(YEAR, lambda n: (n // 9 + 1, "camera_moved" * (n > 8))))
    assert [(row["date"], "camera moved" in row["reason"]) for row in rows] == [("", True)] * 2
