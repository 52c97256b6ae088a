import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.nightly.networks import (
    findings_of,
    frames_of,
    make_network,
    night,
    outputs_of,
    tables_of,
)
from tests.support import SAMPLES, TREE, pixels_of, put, read_csv, run, save

NEW = "lime_20230701_120000.jpg"


def names(rows):
    return [Path(row["path"]).name for row in rows]


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def config(tmp_path):
    path = make_network(tmp_path)
    night(path)
    return path


def test_values_equal_those_of_the_piped_commands(tmp_path, lime_onnx):
    more = f"    model: {lime_onnx}\n    species: Tilia cordata\n"
    more += f"    weather: {SAMPLES / 'weather.csv'}\n    observations: {SAMPLES / 'dates.csv'}\n"
    config = make_network(tmp_path, more, ("dump", "tonight"))
    opened = night(config)
    own, results = ("--config", config, "--camera", "lime"), tmp_path / "results/lime"

    piped = run("sunfilter", tmp_path / "lime", *own)
    assert opened == sorted(name for name, keep in piped.column("keep").items() if keep == "true")
    for command in ("score-exposure", "greenness", "predict"):
        piped = run(command, "-", *own, stdin=piped.out)
    named = [row | {"predicted_roi": "crown"} for row in frames_of(config)]  # only a pipe needs it
    assert named == [row | {"stale": "", "predicted_roi": "crown"} for row in piped.rows]
    daily = run("greenness", "-", "--days", "1", stdin=piped.out)
    assert (results / "daily.csv").read_text() == daily.out
    dates = run("dates", "-", *own, "--series", tmp_path / "series.csv", stdin=piped.out)
    assert (results / "dates.csv").read_text() == dates.out
    assert (results / "series.csv").read_text() == (tmp_path / "series.csv").read_text()
    history = results / "dates.csv", SAMPLES / "dates.csv"
    forecast = run("forecast", *own, "--observations", *history).rows
    assert read_csv(results / "forecast.csv")[: len(forecast)] == forecast
    assert {"greenup", "flowering_start"} <= {row["phase"] for row in forecast if row["date"]}


def test_a_first_year_gets_the_shipped_forecast_if_it_is_a_broadleaf(tmp_path):
    weather = SAMPLES / "weather.csv"
    night(config := make_network(tmp_path, f"    weather: {weather}\n    species: Tilia cordata\n"))
    rows = read_csv(tmp_path / "results/lime/forecast.csv")
    shipped = run("forecast", "--weather", weather, "--lat", 52.43, "--year", 2023).rows
    assert [(row["date"], row["method"]) for row in rows] == [
        (r["date"], "shipped") for r in shipped
    ]
    night(put(config, config.read_text().replace("Tilia cordata", "Zea mays")))
    rows = read_csv(tmp_path / "results/lime/forecast.csv")
    assert {(row["date"], row["reason"]) for row in rows} == {("", "no_history")}


def test_the_keys_of_dates_are_its_flags(tmp_path):
    keys = "    threshold: [10, 50]\n    column: gcc_50\n    dates_format: phenocam\n"
    config = make_network(tmp_path, keys, ("dump", "tonight"))
    night(config)
    results, seasons = tmp_path / "results/lime", tmp_path / "seasons.csv"
    flags = "--threshold", "10,50", "--column", "gcc_50", "--seasons", seasons
    dates = run("dates", results / "daily.csv", *flags)
    assert {row["threshold"] for row in dates.rows if row["date"]} == {"10", "50"}
    assert (results / "dates.csv").read_text() == dates.out
    assert (results / "seasons.csv").read_text() == seasons.read_text()
    assert (
        run("dates", results / "daily.csv", "--config", config, "--camera", "lime").out == dates.out
    )
    (transitions,) = results.glob("lime_XX_0001_*day_transition_dates.csv")
    assert ",rising,gcc_50,2022-04-" in transitions.read_text()
    for wrong, word in (("[10, 50]", "percentages"), ("gcc_50", "no such index")):
        mistyped = config.with_name("wrong.yaml")
        mistyped.write_text(config.read_text().replace(wrong, "green"))
        assert run("run", mistyped).fails(1, word)


def test_nothing_new_reads_and_rewrites_nothing(config):
    before = stamps(config.parent / "results/lime")
    assert night(config) == []
    assert stamps(config.parent / "results/lime") == before


def test_late_uploads_give_what_one_run_over_all_gives(config):
    shutil.copytree(SAMPLES / "dump", config.parent / "lime/dump")
    assert all(name.startswith("lime_2022") for name in night(config))
    stepwise = outputs_of(config.parent / "results")
    shutil.rmtree(config.parent / "results")
    night(config)
    assert outputs_of(config.parent / "results") == stepwise


def test_a_half_uploaded_file_is_retried_once_it_changes(config):
    frame = put(config.parent / "lime" / NEW, TREE.read_bytes()[:9000])
    assert night(config) == [NEW]
    assert frames_of(config)[-1]["reason"] == "unreadable"
    assert night(config) == []
    put(frame, TREE)
    assert night(config) == [NEW]
    assert [row["keep"] for row in frames_of(config) if NEW in row["path"]] == ["true"]


def test_the_same_path_with_a_new_time_is_a_new_frame(config):
    for day in (1, 2):
        exif = pytest.importorskip("PIL.Image").Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2023:07:0{day} 12:00:00"
        put(config.parent / "lime/IMG_0001.JPG", b"")
        night(config)
        save(config.parent / "lime/IMG_0001.JPG", pixels_of(TREE) - np.float32(day), exif=exif)
        night(config)
    reused = [row for row in frames_of(config) if "IMG_0001" in row["path"]]
    assert [row["time_local"][:10] for row in reused] == ["2023-07-01", "2023-07-02"]
    assert reused[0]["g_mean"] > reused[1]["g_mean"]


def test_results_outlive_frames_and_are_marked_when_stale(config):
    folder = config.parent
    before = tables_of(folder / "results/lime")
    (folder / "lime").rename(folder / "away")
    assert night(config) == []
    assert tables_of(folder / "results/lime") == before
    assert ("lime", "folder_missing") in findings_of(config)

    put(folder / "lime" / NEW, TREE)
    put(config, config.read_text().replace("crown.png", "200,100,200,200"))
    assert night(config) == [NEW]
    kept = [row for row in frames_of(config) if row["keep"] == "true"]
    assert [row["stale"] for row in kept] == ["exposure greenness"] * (len(kept) - 1) + [""]
    assert all(row["gcc"] for row in kept)
    assert [row["date"] for row in read_csv(folder / "results/lime/daily.csv")] == ["2023-07-01"]
    assert run("greenness", folder / "results/lime/frames.csv", "--days", 1).row["doy"] == "182"
    assert ("lime", "stale_results") in findings_of(config)

    (folder / "away/tonight").rename(folder / "lime/tonight")
    assert len(night(config)) >= len(kept) - 1
    assert {row["stale"] for row in frames_of(config)} == {""}


def test_a_new_model_or_mask_redoes_only_what_depends_on_it(config, lime_onnx):
    put(config, config.read_text() + f"    model: {lime_onnx}\n")
    kept = [row for row in frames_of(config) if row["keep"] == "true"]
    plan = run("run", config, "--dry-run").row
    assert (plan["exposure"], plan["greenness"], plan["predict"]) == ("0", "0", str(len(kept)))
    assert night(config) == names(kept)

    save(config.parent / "moved.png", np.roll(pixels_of(config.parent / "crown.png"), 9, axis=1))
    last = kept[-1]["time_local"].replace(" ", ",")
    rows = f"2000-01-01,00:00:00,{last},crown.png\n{last},9999-12-31,00:00:00,moved.png\n"
    put(config.parent / "roi.csv", "start_date,start_time,end_date,end_time,maskfile\n" + rows)
    put(config, config.read_text().replace("crown.png", "roi.csv"))
    assert night(config) == names(kept[-1:])


def test_a_corrected_clock_brings_frames_back(config):
    dark = [row for row in frames_of(config) if row["reason"] == "night"]
    put(config, config.read_text().replace("Europe/Warsaw", "UTC-9"))
    assert night(config) == [
        *names(dark),
        "lime_20230614_060000.jpg",
    ]  # now the lit one nearest noon

    put(config.parent / "lime/01_02_23 14h.jpg", TREE)
    night(config)
    assert frames_of(config)[-1]["reason"] == "no_timestamp"
    put(config, config.read_text() + '    time_format: "%d_%m_%y %Hh"\n')
    night(config)
    assert frames_of(config)[0]["time_local"] == "2023-02-01 14:00:00"
    assert len(frames_of(config)) == len(list((config.parent / "lime").rglob("*.jpg")))


def test_moving_folders_costs_no_reading_and_doubles_no_row(tmp_path):
    night(config := make_network(tmp_path / "here"))
    before = frames_of(config)
    config = (tmp_path / "here").rename(tmp_path / "there") / config.name
    (config.parent / "lime/tonight").rename(config.parent / "lime/2023")
    assert night(config) == []
    after = frames_of(config)
    assert all(os.path.exists(row["path"]) for row in after)
    assert [row | {"path": ""} for row in after] == [row | {"path": ""} for row in before]


def test_a_dry_run_changes_nothing(tmp_path):
    config = make_network(tmp_path)
    first = run("run", config, "--dry-run").row
    assert not (tmp_path / "results").exists()
    assert int(first["read"]) == len(night(config)) < int(first["new"])
    put(tmp_path / "lime" / NEW, TREE)
    before = stamps(tmp_path / "results/lime")
    assert run("run", config, "--dry-run").row["read"] == "1"
    assert stamps(tmp_path / "results/lime") == before


def test_a_finding_is_told_once_even_under_quiet(tmp_path):
    config = make_network(tmp_path)
    first, second = (run("run", config, "--quiet") for _ in range(2))
    assert (first.status, "lime: Silent" in first.err) == (3, True)
    assert (second.status, second.out, second.err) == (0, "", "")
    assert ("lime", "silent") in findings_of(config)


def without_paths(rows):
    return [row | {"path": ""} for row in rows]


def test_renamed_and_copied_frames_keep_one_row(config):
    before, folder = without_paths(frames_of(config)), config.parent / "lime"
    for frame in list(folder.rglob("*.jpg")):
        frame.rename(frame.with_name(frame.name.replace("lime", "linden")))
    assert night(config) == []
    assert without_paths(frames_of(config)) == before
    shutil.copytree(folder / "tonight", folder / "2023", copy_function=shutil.copy)
    night(config)
    shutil.rmtree(folder / "tonight")
    assert night(config) == []
    assert without_paths(frames_of(config)) == before


def test_stubs_and_dangling_links_cost_no_result(config):
    before = frames_of(config)
    for number, frame in enumerate(sorted((config.parent / "lime").rglob("*.jpg"))):
        frame.unlink()
        frame.symlink_to("nowhere") if number % 2 else frame.touch()
    night(config)
    assert frames_of(config) == before


def test_frames_of_a_wrong_folder_keep_their_paths_until_forgotten(config):
    before, right = frames_of(config), config.read_text()
    oak = put(config.parent / "other/oak_20230701_120000.jpg", TREE)
    night(put(config, right.replace("frames: lime", "frames: other")))
    assert night(put(config, right)) == []
    assert [row["path"] for row in frames_of(config)] == [r["path"] for r in before] + [str(oak)]
    assert run("run", config, "--forget", "*.jpg", "--dry-run").row["forgotten"] == "1"
    night(config, "--forget", "*.jpg")
    assert frames_of(config) == before


def test_a_frame_that_was_gone_before_it_was_read_is_not_called_damaged(config):
    shutil.rmtree(config.parent / "lime/tonight")
    night(put(config, config.read_text().replace("Europe/Warsaw", "UTC-9")))
    assert [bool(row["stale"]) for row in frames_of(config) if row["reason"] == "missing"] == [True]


def test_an_emptied_table_is_written_again(config):
    before = outputs_of(config.parent / "results")
    for name in ("frames.csv", "dates.csv"):
        put(config.parent / "results/lime" / name, "")
        night(config)
        assert outputs_of(config.parent / "results") == before


def test_frames_that_always_come_late_are_told_once(config):
    put(config.parent / "lime" / NEW, TREE)
    assert run("run", config, "--quiet").status == 0
