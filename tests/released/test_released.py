"""Files that release 0.1.0 wrote open whole, and give what it gave. See README.md here."""

import hashlib
import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import SAMPLES, put, read_csv, run

WRITTEN_UNDER = "/srv/cameras"
FRAME_MTIME_S = 1_686_700_000
QUICK = "--workers", 1


def unpack(folder, *frame_folders):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    for file in [*folder.rglob("*.csv"), folder / "expected/fingerprint.json"]:
        file.write_bytes(file.read_bytes().replace(WRITTEN_UNDER.encode(), bytes(folder)))
    for frame in (frame for name in frame_folders for frame in (SAMPLES / name).iterdir()):
        copy = put(folder / "lime" / frame.relative_to(SAMPLES), frame)
        os.utime(copy, (FRAME_MTIME_S, FRAME_MTIME_S))
    return folder


def as_if_never_moved(folder):
    """Put the new place into the store, so that only the upgrade can make `run` redo a day."""
    digest = hashlib.sha256((folder / "expected/fingerprint.json").read_bytes()).hexdigest()[:16]
    with closing(sqlite3.connect(folder / "results/lime/store.sqlite")) as store, store:
        for name, value in ("root", str(folder / "lime")), ("settings", digest):
            store.execute("REPLACE INTO fact VALUES (?, ?)", (name, json.dumps(value)))
        moved = "UPDATE csv SET rows = CAST(replace(rows, ?, ?) AS BLOB)"
        store.execute(moved, (WRITTEN_UNDER, str(folder)))


def assert_same(rows, released, tolerance=0):
    """Compare in the released columns, which must come first and in their order."""
    assert len(rows) == len(released) > 0
    columns = list(released[0])
    assert list(rows[0])[: len(columns)] == columns
    for row, old in zip(rows, released, strict=True):
        for name in (name for name in columns if row[name] != old[name]):
            assert tolerance, (name, row, old)
            assert float(row[name]) == pytest.approx(float(old[name]), abs=tolerance), (name, old)


def assert_same_seasons(rows, released):
    """Later releases may smooth a record differently, but must not lose or move its seasons."""
    days = {(row["year"], row["phase"]): row["doy"] for row in rows}
    assert len(released) == 5
    for old in released:
        assert int(days[old["year"], old["phase"]]) == pytest.approx(int(old["doy"]), abs=3), old


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released"), "dump", "tonight")


def test_an_exposure_model_gives_its_scores(old):
    scored = run("score-exposure", old / "lime", "--model", old / "models/exposure.json", *QUICK)
    assert_same(scored.rows, read_csv(old / "expected/exposure.csv"), tolerance=0.02)


@pytest.mark.parametrize("model", ["classifier", "classifier.onnx"])
def test_a_classifier_gives_its_probabilities(old, model):
    predicted = run("predict", old / "lime/tonight", "--model", old / "models" / model, *QUICK)
    assert_same(predicted.rows, read_csv(old / "expected/classifier.csv"), tolerance=1e-3)


@pytest.mark.parametrize("model", ["species", "species.onnx"])
def test_a_species_model_gives_its_lists(old, model):
    released = read_csv(old / "expected/species.csv")
    photos = sorted({row["path"] for row in released})
    listed = run("survey", *photos, "--model", old / "models" / model, "--no-cache", *QUICK)
    assert_same(listed.rows, released, tolerance=1e-3)


@pytest.mark.parametrize("model", ["auto", "process", "forest", "phenoformer", "phenoformer.onnx"])
def test_a_date_model_gives_its_dates(old, model):
    flags = "--weather", old / "weather.csv", "--lat", 52.43, "--year", 2021, 2022, 2023
    forecast = run("forecast", *flags, "--model", old / "models" / model, *QUICK)
    released = read_csv(old / f"expected/{Path(model).stem}.csv")
    for row, before in zip(forecast.rows, released, strict=True):
        if before["weather_until"]:  # the past years that complete a season are now warmed
            assert int(row["doy"]) == pytest.approx(int(before["doy"]), abs=3)
        else:
            assert_same([row], [before])


def test_a_manifest_passes_through_a_stage_with_the_users_column(old):
    manifest = old / "manifests/lit.csv"
    site = "--config", old / "phenocli.yaml", "--camera", "lime"
    assert_same(run("sunfilter", manifest, *site, *QUICK).rows, read_csv(manifest))


def test_a_manifest_gives_its_periods_and_dates_without_the_frames(tmp_path):
    tables = unpack(tmp_path) / "manifests"
    periods = run("greenness", tables / "measured.csv", "--days", 3)
    assert_same(periods.rows, read_csv(tables / "3day.csv"), tolerance=1.1e-5)  # ties
    assert_same_seasons(run("dates", tables / "measured.csv").rows, read_csv(tables / "dates.csv"))
    assert {"greenup", "senescence"} <= {
        row["phase"] for row in run("dates", tables / "3day.csv").rows if row["date"]
    }


def test_released_dates_are_observations(old):
    flags = "--weather", old / "weather.csv", "--lat", 52.43, "--year", 2023, "--method", "null"
    forecast = run("forecast", *flags, "--observations", old / "manifests/dates.csv")
    seen = read_csv(old / "manifests/dates.csv")
    assert {row["phase"] for row in forecast.rows if row["date"]} == {row["phase"] for row in seen}


def of_2022(path, column):
    """Return the rows of the season whose frames are archived."""
    return [row for row in read_csv(path) if row[column].startswith("2022")]


@pytest.mark.parametrize("is_moved", [False, True], ids=["in place", "moved"])
def test_a_store_keeps_the_results_and_dates_of_archived_frames(tmp_path, is_moved):
    results = unpack(tmp_path, "tonight") / "results/lime"
    released = shutil.copytree(results, tmp_path / "released")
    if is_moved:  # its table still names the old place
        table = (results / "frames.csv").read_bytes()
        put(results / "frames.csv", table.replace(bytes(tmp_path), WRITTEN_UNDER.encode()))
    else:
        as_if_never_moved(tmp_path)
    put(tmp_path / "lime/lime_20230615_120000.jpg", SAMPLES / "tonight/lime_20230614_120000.jpg")

    night = run("run", tmp_path / "phenocli.yaml", *QUICK)
    assert night.status in (0, 3), night.err
    frames = read_csv(results / "frames.csv")
    assert len(frames) == 77
    assert all(frames[-1][name] for name in ("exposure_score", "gcc", "predicted"))
    assert not any(row["stale"] for row in frames)
    for table, column in ("frames.csv", "time_local"), ("daily.csv", "date"):
        assert_same(of_2022(results / table, column), of_2022(released / table, column))
    assert_same_seasons(read_csv(results / "dates.csv"), read_csv(released / "dates.csv"))
    assert any(row["date"] for row in read_csv(results / "forecast.csv"))
    findings = {row["finding"] for row in read_csv(tmp_path / "results/health.csv")}
    assert findings == {"silent", "weather_stopped"}  # the samples end long ago, the weather first

    written = (results / "frames.csv").read_bytes()
    assert ", 0 read" in run("run", tmp_path / "phenocli.yaml", *QUICK).err
    assert (results / "frames.csv").read_bytes() == written
