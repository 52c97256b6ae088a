import pytest

from tests.seasons.tables import as_csv, dates_of, day, numbers, predictions
from tests.support import read_csv, run

BLOOM = set(range(165, 186))


def test_start_peak_and_end():
    rows = dates_of(as_csv(predictions(range(365), BLOOM)), "--species", "Tilia cordata")
    assert [row["phase"] for row in rows] == ["flowering_start", "flowering_peak", "flowering_end"]
    assert numbers(rows) == [165, 175, 185]
    assert (numbers(rows, "earliest")[0], numbers(rows, "latest")[0]) == (164, 166)
    assert {(row["site"], row["year"], row["species"]) for row in rows} == {
        ("lime", "2021", "Tilia cordata")
    }


@pytest.mark.parametrize("header", ["P Flowering", "P_flowering", "P_FLOWERING", "p flowering"])
def test_a_retyped_header_is_a_class_and_phosphorus_is_not(header):
    text = as_csv(predictions(range(365), BLOOM, P_total=lambda _: 4.1))
    rows = dates_of(text.replace("p_flowering", header))
    assert [row["phase"] for row in rows] == ["flowering_start", "flowering_peak", "flowering_end"]
    assert numbers(rows) == [165, 175, 185]


@pytest.mark.parametrize("frames", [1, 6])
def test_a_few_wrong_days_neither_start_nor_split_a_phase(frames):
    seen = BLOOM - {170, 174, 175, 176, 177} | {0, 1, 40, 100, 101, 102, 160, 250, 363, 364}
    start, _, end = numbers(dates_of(as_csv(predictions(range(365), seen, frames=frames))))
    assert (start, end) == (165, 185)


def test_wrong_days_alone_are_no_phase():
    rows = dates_of(as_csv(predictions(range(365), {40, 100, 101, 102, 363, 364})))
    assert [(row["date"], row["reason"]) for row in rows] == [("", "not seen for long enough")] * 3


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (range(170, 300), [None, None, 185]),
        (range(180), [165, None, None]),
        (range(188), [165, None, None]),
    ],
)
def test_a_phase_that_the_record_cuts_off_lacks_that_end(days, expected):
    rows = dates_of(as_csv(predictions(days, BLOOM)))
    assert numbers(rows) == expected
    assert all(bool(row["date"]) != bool(row["reason"]) for row in rows)


@pytest.mark.parametrize(
    "hidden", [{"keep": "false"}, {"unfamiliar": "true"}, {"stale": "predict"}]
)
def test_rows_that_do_not_count_leave_a_gap(hidden):
    ((name, value),) = hidden.items()
    rows = predictions(range(365), BLOOM, **{name: lambda n: value * (150 < n < 170)})
    found = dates_of(as_csv(rows))
    assert [numbers(found, column)[0] for column in ("earliest", "latest")] == [150, 170]
    assert found[0]["reason"] == "in a gap of the record"


def test_years_cameras_and_second_flowerings_stay_apart():
    lime = predictions(range(1095), BLOOM | {n + 740 for n in BLOOM})
    rose = predictions(range(365), BLOOM | set(range(250, 265)), camera="rose")
    rows = [row for row in dates_of(as_csv(rose + lime)) if row["phase"] == "flowering_start"]
    assert [(row["site"], row["year"], row["cycle"], row["doy"]) for row in rows] == [
        ("lime", "2021", "1", "166"),
        ("lime", "2022", "1", ""),
        ("lime", "2023", "1", "176"),
        ("rose", "2021", "1", "166"),
        ("rose", "2021", "2", "251"),
    ]


@pytest.mark.parametrize("absence", ["not_flowering", "No flowers", "nonflowering", "other"])
def test_a_class_that_names_an_absence_gets_no_dates(absence):
    text = as_csv(predictions(range(365), BLOOM, otherwise=lambda n: "")).replace("green", absence)
    assert {row["phase"].rpartition("_")[0] for row in dates_of(text)} == {"flowering"}


def test_frames_that_are_all_unfamiliar_are_said_to_be():
    text = as_csv(predictions(range(100, 300), BLOOM, unfamiliar=lambda n: "true"))
    result = run("dates", "-", "--quiet", stdin=text)
    assert [(row["date"], row["reason"]) for row in result.rows] == [
        ("", "the frames are unfamiliar to the model")
    ] * 3
    assert "unfamiliar" in result.err


def test_an_end_is_provisional_while_the_phase_may_resume():
    for last, expected in ((195, ["false", "true", "true"]), (205, ["false"] * 3)):
        rows = dates_of(as_csv(predictions(range(last), BLOOM)))
        assert [row["provisional"] for row in rows if row["date"]] == expected


def test_every_class_gets_dates_unless_it_is_otherwise():
    rows = dates_of(as_csv(predictions(range(365), BLOOM, otherwise=lambda n: "")))
    green = [(row["phase"], row["doy"]) for row in rows if row["date"] and "green" in row["phase"]]
    assert sorted(green) == [("green_end", "165"), ("green_start", "187")]


@pytest.mark.parametrize(("reach", "expected"), [(1, (0.1 + 0.9 + 0.9) / 3), (2, (0.2 + 2.7) / 5)])
def test_series_is_the_running_mean(tmp_path, reach, expected):
    text = as_csv(predictions(range(365), BLOOM, frames=2))
    dates_of(text, "--series", tmp_path / "daily.csv", "--smooth-days", reach)
    rows = {(row["series"], row["date"]): row for row in read_csv(tmp_path / "daily.csv")}
    first = rows["p_flowering", str(day(165))]
    assert len(rows) == 2 * 365
    assert (float(first["value"]), float(first["smoothed"])) == pytest.approx(
        (0.9, expected), abs=1e-5
    )
