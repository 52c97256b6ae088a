"""The events file in `run`, the findings that point to it, and the network's own files."""

import hashlib
import json
import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from phenocli.views.events import HEADER
from tests.nightly.networks import findings_of, frames_of, make_network, night
from tests.support import SAMPLES, TREE, put, read_csv, run

NOONS = sorted((SAMPLES / "dump").glob("lime_*_120000.jpg"))


def with_events(tmp_path, more="", **options):
    put(tmp_path / "events.csv", HEADER + "\n")
    return make_network(tmp_path, more + "events: events.csv\n", **options)


def add(config, line):
    events = config.parent / "events.csv"
    put(events, f"{events.read_text()}{line}\n")


def finding(config, kind):
    rows = read_csv(config.parent / "results/health.csv")
    return next(row for row in rows if row["finding"] == kind)


def take_advice(config, kind):
    add(config, line := finding(config, kind)["next_step"].rpartition("events.csv: ")[2])
    return line


def days_of(config, table="lime/daily.csv"):
    return [row["date"] for row in read_csv(config.parent / "results" / table) if row["gcc_90"]]


def pictured_days(config):
    return sorted(path.name[:10] for path in (config.parent / "results/lime").rglob("2023-*"))


def test_excluded_days_are_not_read_and_come_back_as_measured(tmp_path):
    config = with_events(tmp_path)
    add(config, "lime,2023-06-12,2023-06-12,exclude,,")
    assert "lime_20230612_120000.jpg" not in night(config)
    add(config, ",2023-06-14,,exclude,,")
    assert night(config) == []
    assert days_of(config) == ["2023-06-13"]
    assert [row["reason"] for row in frames_of(config)[:4]] == ["excluded", "", "night", "excluded"]
    put(tmp_path / "events.csv", HEADER)
    assert run("run", config, "--dry-run").row["read"] == "1"
    assert "lime_20230612_120000.jpg" in night(config)
    assert days_of(config) == pictured_days(config) == ["2023-06-12", "2023-06-13", "2023-06-14"]


def test_days_that_are_excluded_from_now_on_are_no_sign_of_a_wrong_clock(tmp_path):
    config = with_events(tmp_path)
    add(config, "lime,2023-06-12,,exclude,,scaffolding")
    night(config)
    assert read_csv(tmp_path / "results/health.csv") == []


def test_the_line_for_a_reset_clock_dates_its_archived_frames(tmp_path):
    config = with_events(tmp_path)
    for day in (0, 1):  # stamped in the night, and taken at noon
        frame = put(tmp_path / f"lime/reset/lime_2000010{day + 1}_021000.jpg", NOONS[20 + day])
        os.utime(frame, (datetime(2023, 6, 15 + day, 10, tzinfo=UTC).timestamp(),) * 2)
    night(config)
    assert read_csv(tmp_path / "results/lime/daily.csv")[0]["date"] == "2023-06-12"
    shutil.rmtree(tmp_path / "lime/reset")
    assert take_advice(config, "clock_reset") == "lime,2000-01-01,2000-01-02,clock,+8566d 09:50,"
    assert night(config) == []
    last = frames_of(config)[-1]
    assert (last["time_local"], last["time_source"]) == ("2023-06-16 12:00:00", "name+clock")
    assert days_of(config)[-2:] == pictured_days(config)[-2:] == ["2023-06-15", "2023-06-16"]
    assert findings_of(config) == {("lime", "silent")}
    before = frames_of(config)
    (tmp_path / "results/lime/store.sqlite").unlink()
    night(config)
    assert frames_of(config) == before


def test_a_record_that_truly_begins_in_2000_can_be_vouched_for(tmp_path):
    config = with_events(tmp_path)
    put(tmp_path / "lime/lime_20000601_120000.jpg", TREE)
    for line, reason in (",,,seen,clock_reset,", "clock_reset"), (",,2000-12-31,clock,+00:00,", ""):
        add(config, line)
        night(config)
        piped = run("sunfilter", tmp_path / "lime", "--config", config, "--camera", "lime")
        assert frames_of(config)[0]["reason"] == piped.rows[0]["reason"] == reason


def test_a_retired_camera_is_quiet_and_keeps_its_tables(tmp_path):
    night(config := with_events(tmp_path))
    before = frames_of(config)
    assert take_advice(config, "silent") == "lime,2023-06-15,,retired,,"
    shutil.rmtree(tmp_path / "lime")
    assert run("run", config, "--quiet").status == 0
    assert (findings_of(config), frames_of(config)) == (set(), before)


def test_frames_that_give_no_value_are_a_finding_until_seen(tmp_path):
    config = with_events(tmp_path)
    for frame in (tmp_path / "lime/tonight").iterdir():
        put(frame.with_suffix(".meta"), "balance=1\n")
    night(config)
    assert "balance=1" in finding(config, "no_values")["evidence"]
    assert take_advice(config, "no_values") == "lime,2023-06-12,2023-06-12,seen,no_values,"
    night(config)
    assert findings_of(config) == {("lime", "silent")}


def test_two_sites_in_one_folder_are_never_pooled(tmp_path):
    config = with_events(tmp_path)
    oak = put(tmp_path / "lime/oak_20230613_120500.jpg", NOONS[0])
    night(config)
    counts = [row["image_count"] for row in read_csv(tmp_path / "results/lime/daily.csv")]
    assert counts[1] == "1"
    assert "1 frame(s)" in finding(config, "other_camera")["evidence"]
    take_advice(config, "other_camera")  # marking it as seen changes no result
    night(config)
    assert frames_of(config)[2]["reason"] == "other_camera"
    night(put(tmp_path / "both.yaml", config.read_text().replace("roi:", "aliases: oak\n    roi:")))
    assert frames_of(config)[2]["reason"] == ""
    night(put(config, config.read_text().replace("cameras:", "cameras:\n  oak: {frames: lime}")))
    assert [row["path"] for row in frames_of(config, "oak") if row["keep"] == "true"] == [str(oak)]
    assert {kind for _, kind in findings_of(config)} == {"silent"}


def test_a_mistyped_camera_or_line_is_told(tmp_path):
    config = with_events(tmp_path)
    add(config, "limes,2023-06-12,,exclude,,")
    night(config)
    assert "Did you mean lime?" in finding(config, "unknown_camera")["next_step"]
    add(config, "lime,2023-06-12,,exlude,,")
    assert run("run", config).fails(1, "events.csv, line 3")


def test_a_new_region_costs_the_archived_frames_of_the_others_nothing(tmp_path):
    night(config := make_network(tmp_path))
    before = [row["gcc"] for row in frames_of(config)]
    shutil.rmtree(tmp_path / "lime/tonight")
    put(tmp_path / "lime/lime_20230615_120000.jpg", TREE)
    regions = "{tree: crown.png, grass: '0,400,600,60'}"
    night(put(config, config.read_text().replace("crown.png", regions)))
    assert [row["gcc_tree"] for row in frames_of(config)[:-1]] == before
    daily = read_csv(tmp_path / "results/daily.csv")
    assert [row["roi"] for row in daily] == ["tree"] * 4 + ["grass"]
    assert findings_of(config) == {("lime", "silent")}


@pytest.mark.parametrize(
    ("grass", "findings"), [("", {"silent"}), ("grass: '0,0,90,60'", {"silent", "stale_results"})]
)
def test_archived_frames_are_stale_for_a_changed_region_and_not_a_deleted_one(
    tmp_path, grass, findings
):
    config, first = make_network(tmp_path), "grass: '0,400,600,60'"
    night(put(config, config.read_text().replace("crown.png", f"{{tree: crown.png, {first}}}")))
    before = read_csv(tmp_path / "results/daily.csv")
    shutil.rmtree(tmp_path / "lime/tonight")
    night(put(config, config.read_text().replace(first, grass)))
    assert read_csv(tmp_path / "results/daily.csv") == [r for r in before if r["roi"] == "tree"]
    assert {kind for _, kind in findings_of(config)} == findings


def test_the_network_s_tables_and_their_data_package(tmp_path):
    config = make_network(tmp_path, "  Żubr 2: {frames: oak, species: Quercus}\n")
    for day in range(2):
        put(tmp_path / f"oak/{datetime(2023, 7, 1, 12) + timedelta(day):%Y%m%d_%H%M%S}.jpg", TREE)
    night(config)
    results = tmp_path / "results"
    for name in ("daily.csv", "dates.csv", "forecast.csv"):
        parts = [read_csv(results / camera / name) for camera in ("lime", "Żubr 2")]
        assert read_csv(results / name) == parts[0] + parts[1] != []

    package = json.loads((results / "datapackage.json").read_text())
    for resource in package["resources"]:
        header = (results / resource["path"]).read_text().partition("\n")[0]
        assert [field["name"] for field in resource["schema"]["fields"]] == header.split(",")
    frames = next(one for one in package["resources"] if one["path"] == "lime/frames.csv")
    assert {"name": "sun_elevation", "type": "number", "unit": "degrees"} in frames["schema"][
        "fields"
    ]
    lime, mask = package["phenocli"]["cameras"]["lime"], tmp_path / "crown.png"
    assert lime["settings"]["lat"] == 52.43
    assert lime["sha256"][str(mask)] == hashlib.sha256(mask.read_bytes()).hexdigest()
