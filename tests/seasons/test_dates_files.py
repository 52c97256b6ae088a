import csv
import json
import math
from xml.etree import ElementTree

import pytest

from tests.seasons.tables import (
    LEAD,
    SCALE,
    THREE_YEARS,
    as_csv,
    dates_of,
    day,
    gcc_csv,
    greenness,
    numbers,
    predictions,
)
from tests.support import (
    DATA,
    POZNAN,
    SAMPLES,
    modules_loaded_by,
    needs_real_data,
    put,
    read_csv,
    run,
    to_csv,
)

YEAR = greenness(range(365))
LATER = greenness(range(365), ((150, 260),))
EXPECTED = pytest.approx([120 - LEAD, 290 + LEAD], abs=1.5)


def network_file(values, header="# Site: oak\n# Veg Type: DB\n# ROI ID Number: 1000\n#\n", snow=()):
    rows = [(day(n), 0.3, value, "1" if n in snow else "NA") for n, value in values.items()]
    return header + to_csv([("date", "gcc_mean", "gcc_90", "snow_flag"), *rows])


def sites(*arguments):
    return list(dict.fromkeys(row["site"] for row in run("dates", *arguments).rows))


def test_network_flags_and_missing_values_are_left_out(tmp_path):
    snow = range(5, 100)
    values = YEAR | dict.fromkeys(snow, 0.25) | {200: "NA", 201: -9999, 202: ""}
    rows = dates_of(network_file(values, snow=snow), "--series", tmp_path / "daily.csv")
    daily = read_csv(tmp_path / "daily.csv")
    assert (rows[0]["site"], numbers(rows)) == ("oak", EXPECTED)
    assert [daily[n]["outlier"] for n in (50, 150, 201)] == ["true", "false", ""]
    assert numbers(dates_of(network_file(YEAR), "--column", "gcc_mean")) == [None, None]


def test_a_snow_flag_on_green_summers_is_ignored():
    result = run("dates", "-", "--quiet", stdin=network_file(YEAR, snow=range(365)))
    assert numbers(result.rows) == EXPECTED
    assert "snow_flag" in result.err


def test_sites_come_from_the_table_or_else_its_name(tmp_path):
    broadleaf = put(tmp_path / "oak_DB_1000_1day.csv", network_file(YEAR, ""))
    needles = put(tmp_path / "oak_EN_2000_1day.csv", network_file(LATER, ""))
    plain = put(tmp_path / "meadow.csv", gcc_csv(YEAR))
    assert sites(broadleaf, plain) == ["meadow", "oak"]
    assert sites(broadleaf, needles) == ["oak/DB_1000", "oak/EN_2000"]
    assert sites(plain, "--camera", "north") == ["north"]


def test_files_of_one_camera_are_joined_unless_they_overlap(tmp_path):
    spring = put(tmp_path / "a.csv", network_file({n: YEAR[n] for n in range(116)}))
    rest = put(tmp_path / "b.csv", network_file({n: YEAR[n] for n in range(115, 365)}))
    other = put(tmp_path / "c.csv", network_file(LATER))
    assert numbers(run("dates", rest, spring).rows) == EXPECTED
    assert run("dates", spring, other).fails(1, "a.csv", "c.csv", "116 days")


def test_camera_picks_one_and_config_gives_its_species(tmp_path):
    rows = [(name, day(n), v) for name, own in (("a", LATER), ("b", YEAR)) for n, v in own.items()]
    table = put(tmp_path / "gcc.csv", to_csv([("camera", "date", "gcc_90"), *rows]))
    config = put(tmp_path / "network.yaml", "cameras:\n  b:\n    species: Quercus robur\n")
    found = run("dates", table, "--config", config, "--camera", "b").rows
    assert (numbers(found), found[0]["species"]) == (EXPECTED, "Quercus robur")
    assert run("dates", table, "--camera", "c").fails(2, "no camera 'c'", "a, b")


def test_a_manifest_gives_both_kinds_and_survives_a_spreadsheet():
    text = as_csv(predictions(range(365), range(165, 186), gcc=YEAR.get))
    rows = dates_of(text)
    assert (numbers(rows[:2]), numbers(rows[2:])) == (EXPECTED, [165, 175, 185])
    assert dates_of("\ufeffMy tree\n" + text.replace(",", ";").replace("0.", "0,")) == rows


def test_recased_headers_keep_the_names_of_classes():
    header, body = as_csv(predictions(range(150, 200), range(165, 186))).split("\n", 1)
    for respelt in (header.upper(), header.replace("_", " ")):
        assert dates_of(f"{respelt}\n{body}") == dates_of(f"{header}\n{body}")


def test_frames_give_the_dates_of_their_daily_table_and_feed_a_forecast(tmp_path):
    lit = run("sunfilter", SAMPLES / "dump", *POZNAN).out
    regions = "--roi", f"crown={SAMPLES / 'ROI/crown.png'}", "--roi", "sky=0,0,40,10"
    frames = run("greenness", "-", *regions, "--workers", 1, stdin=lit).out
    daily = run("greenness", put(tmp_path / "frames.csv", frames), "--days", 1).out
    result = run("dates", "-", stdin=frames)
    assert result.rows == dates_of(daily)
    assert {row["site"] for row in result.rows} == {"lime/crown", "lime/sky"}
    assert [row["date"][:7] for row in result.rows[:2]] == ["2022-04", "2022-11"]
    weather = "--weather", SAMPLES / "weather.csv", "--lat", 52.43, "--year", 2023
    forecasts = run(
        "forecast", *weather, "--observations", put(tmp_path / "d.csv", result.out)
    ).rows
    # The record ends too soon after senescence, so that date is provisional and teaches nothing.
    assert {row["phase"] for row in forecasts if row["date"]} == {"greenup"}


def test_the_folder_of_a_nightly_run_gives_its_dates(tmp_path):
    camera = {"frames": str(SAMPLES / "dump"), "roi": str(SAMPLES / "ROI/crown.png")}
    camera |= {"lat": 52.43, "lon": 16.89, "tz": "Europe/Warsaw"}
    config = put(tmp_path / "c.yaml", json.dumps({"output": "results", "cameras": {"a": camera}}))
    run("run", config, "--workers", 1)
    published = read_csv(tmp_path / "results/dates.csv")
    assert all(row["date"] for row in published)
    for folder in tmp_path, tmp_path / "results", tmp_path / "results/a":
        assert run("dates", folder).rows == published


def test_a_missing_date_is_named_with_its_threshold():
    result = run("dates", "-", "--threshold", "10,50", stdin=gcc_csv(greenness(range(230))))
    assert "camera senescence 2021 at 10 %" in result.err


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_a_plot_replaces_an_earlier_one(tmp_path, suffix, start):
    for _ in range(2):
        dates_of(gcc_csv(YEAR), "--plot", tmp_path / f"season.{suffix}")
    assert (tmp_path / f"season.{suffix}").read_bytes().startswith(start)


def test_a_plot_names_the_site_and_the_dates(tmp_path):
    text = as_csv(predictions(range(365), range(165, 186)))
    dates_of(text, "--plot", tmp_path / "season.svg", "--camera", "<b>$x$&")
    words = set(ElementTree.parse(tmp_path / "season.svg").getroot().itertext())
    assert {"<b>$x$&", "15 Jun", "25 Jun", "5 Jul", "P(flowering)"} <= words


def test_a_plot_has_every_series_and_can_overlay_years(tmp_path):
    values = greenness(range(0, 1095, 6), THREE_YEARS)
    rows = [(f"tree {tree}", day(n), value) for tree in range(13) for n, value in values.items()]
    text = to_csv([("camera", "date", "gcc"), *rows])
    dates_of(text, "--plot", tmp_path / "years.svg", "--overlay")
    words = set(ElementTree.parse(tmp_path / "years.svg").getroot().itertext())
    assert {"tree 0", "tree 12", "Jan", "2022"} <= words


def test_several_thresholds_give_the_rows_of_each():
    together = dates_of(gcc_csv(YEAR), "--threshold", "50,10,25")
    assert [row["threshold"] for row in together] == ["10", "25", "50"] * 2
    assert together[2::3] == dates_of(gcc_csv(YEAR), "--threshold", 50)
    assert together[1::3] == dates_of(gcc_csv(YEAR))


def test_a_season_is_measured(tmp_path):
    dates_of(gcc_csv(greenness(range(365), noise=0)), "--seasons", tmp_path / "seasons.csv")
    (season,) = read_csv(tmp_path / "seasons.csv")
    tails = 2 * SCALE * math.log(4 / 3)  # the area of a logistic curve outside its 25 % points
    expected = {"base": 0.34, "top": 0.44, "amplitude": 0.1, "length": 170 + 2 * LEAD}
    expected |= {"integral": 0.1 * (170 - tails), "fastest_rise": 0.1 / 4 / SCALE}
    assert {name: float(season[name]) for name in expected} == pytest.approx(expected, rel=0.01)
    days = [numbers([season], name)[0] for name in ("fastest_rise_date", "fastest_fall_date")]
    assert days == pytest.approx([120, 290], abs=1)
    assert numbers([season], "peak_date") == [pytest.approx(205, abs=25)]  # a plateau


@pytest.mark.parametrize(
    ("column", "scale", "shift", "phases"),
    [
        ("rcc_90", 1, 0, ["rcc_rise", "rcc_fall"]),
        ("ndvi_90", 6, -2.3, ["greenup", "senescence"]),
        ("exg", 500, -165, ["greenup", "senescence"]),
    ],
)
def test_any_index_is_dated_under_its_own_name(column, scale, shift, phases):
    text = gcc_csv({n: value * scale + shift for n, value in YEAR.items()}).replace("gcc", column)
    rows = dates_of(text, "--column", column)
    assert ([row["phase"] for row in rows], numbers(rows)) == (phases, EXPECTED)


def test_a_folder_gives_each_region_once_and_keeps_its_tables(tmp_path):
    put(tmp_path / "oak/oak_DB_1000_3day.csv", network_file(YEAR))
    put(tmp_path / "oak/oak_DB_1000_1day.csv", network_file(LATER))
    put(tmp_path / "weather.csv", "date,tmean\n2021-01-01,3\n")
    meadow = put(tmp_path / "meadow.csv", gcc_csv(LATER))
    for _ in range(2):  # the second time, its own output is there too
        run("dates", tmp_path, "--out", tmp_path / "dates.csv")
    rows = read_csv(tmp_path / "dates.csv")
    assert [row["site"] for row in rows] == ["meadow", "meadow", "oak", "oak"]
    assert numbers(rows[2:]) == EXPECTED
    assert run("dates", tmp_path, "--out", meadow).fails(2, "inputs")
    assert run("dates", tmp_path / "oak", "--column", "ndvi_90").fails(1, "no table", "ndvi_90")


def test_years_that_the_record_does_not_reach_get_no_rows(tmp_path):
    reset = {n - 7671: YEAR[n] for n in range(20)}  # a clock that fell back to 2000
    rows = dates_of(gcc_csv(reset | YEAR), "--series", tmp_path / "daily.csv")
    assert {row["year"] for row in rows} == {"2021"}
    assert len(read_csv(tmp_path / "daily.csv")) == 20 + 365


def transition_rows(text):
    return list(csv.DictReader(line for line in text.splitlines() if line[0] != "#"))


def test_the_networks_transition_file(tmp_path):
    table = put(tmp_path / "oak.csv", network_file(greenness(range(1, 1095, 3), THREE_YEARS)))
    run("dates", table, "--format", "phenocam", "--out", f"{tmp_path}/new/")
    text = (tmp_path / "new/oak_DB_1000_3day_transition_dates.csv").read_text()
    rows = transition_rows(text)
    assert "# Year max: 2023\n" in text
    assert [row["direction"] for row in rows] == ["rising"] * 3 + ["falling"] * 3
    assert numbers(rows, "transition_50") == pytest.approx([120, 485, 850, 1020, 655, 290], abs=1)
    assert rows[0]["transition_25_lower_ci"] < rows[0]["transition_25"] < rows[0]["transition_50"]
    assert rows[3]["transition_25_lower_ci"] > rows[3]["transition_25"] > rows[3]["transition_50"]
    levels = [float(rows[0][name]) for name in ("min_gcc", "threshold_50", "max_gcc")]
    assert levels == pytest.approx([0.34, 0.39, 0.44], abs=0.003)
    other = put(tmp_path / "meadow.csv", network_file(YEAR, ""))
    assert run("dates", table, other, "--format", "phenocam").fails(2, "folder")


@needs_real_data
def test_the_transition_file_is_laid_out_as_the_networks():
    folder = DATA / "greenness-series/as-downloaded"
    ours = run("dates", folder / "kempnrs_DB_1000_3day.csv.gz", "--format", "phenocam").out
    theirs = (folder / "ahwahnee_GR_3000_3day_transition_dates.csv").read_text()
    keys = [[line.split(":")[0] for line in text.splitlines()[2:17]] for text in (ours, theirs)]
    assert keys[0] == keys[1]


def test_inputs_and_pictures_are_never_overwritten(tmp_path):
    table = put(tmp_path / "gcc.csv", gcc_csv(YEAR))
    mask = put(tmp_path / "mask.png", SAMPLES / "ROI/crown.png")
    assert run("dates", table, "--series", table).fails(2, "--series", "inputs")
    assert run("dates", table, "--out", tmp_path / "a", "--series", tmp_path / "a").fails(
        2, "--out"
    )
    assert run("dates", table, "--plot", mask).fails(2, "picture")
    assert mask.read_bytes() == (SAMPLES / "ROI/crown.png").read_bytes()


@pytest.mark.parametrize(
    ("text", "flags", "status", "words"),
    [
        ("date,tmean\n2021-01-01,3\n", (), 1, ("no gcc", "greenness")),
        ("date,gcc\n2021-01-01,34.5\n", (), 1, ("line 2", "percentages")),
        ("date,gcc\n2021-01-01,green\n", (), 1, ("line 2", "not a number")),
        ("date,gcc\n1721-01-01,0.3\n2021-01-01,0.3\n", (), 1, ("1721", "wrong date")),
        ("date,gcc,keep\n2021-01-01,0.3,false\n", (), 1, ("No row", "kept")),
        ("date,p_a,p_b\n2021-01-01,0.3,0.7\n2021-01-02,0.3,\n", (), 1, ("line 3", "missing")),
        ("date,gcc\n2021-01-01,0.3\n", ("--column", "gc"), 1, ("Did you mean gcc",)),
        ("date,gcc\n2021-01-01,0.3\n", ("--threshold", "0.25"), 2, ("percentage",)),
        ("date,gcc\n2021-01-01,0.3\n", ("--threshold", "10,half"), 2, ("10,25,50",)),
        ("date,gcc\n2021-01-01,0.3\n", ("--overlay",), 2, ("--plot",)),
    ],
)
def test_bad_input_is_named(text, flags, status, words):
    assert run("dates", "-", *flags, stdin=text).fails(status, *words)


def test_dates_loads_nothing_heavy(tmp_path):
    loaded = modules_loaded_by("dates", put(tmp_path / "gcc.csv", gcc_csv(YEAR)))
    assert loaded.isdisjoint({"matplotlib", "scipy.interpolate", "scipy.signal", "cv2", "numba"})
