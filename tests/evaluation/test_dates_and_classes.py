import os

import pytest

from tests.seasons.tables import as_csv, day, predictions
from tests.support import TREE, put, run, to_csv

DATES = """site,year,species,phase,doy,date,earliest,latest
oak,2020,,greenup,102,2020-04-11,2020-04-09,2020-04-13
oak,2021,,greenup,106,2021-04-16,2021-04-15,2021-04-17
oak,2021,,senescence,,,,
oak,2022,,greenup,99,2022-04-09,2022-04-08,2022-04-10
"""
# Of ten frames the first four flower; the model finds three of them, and two others.
FRAMES = predictions(range(10), {0, 1, 2, 4, 5})
LABELS = ["Flowering"] * 4 + ["green"] * 6


def scores(predicted, truth):
    rows = run("evaluate", "-", truth, stdin=predicted).rows
    return {row["metric"]: float(row["value"]) for row in rows if row["value"]}


def test_dates_are_scored_by_site_phase_and_year(tmp_path):
    truth = "site,year,species,phase,doy\nOak,2020,Q,greenup,100\nOak,2021,Q,greenup,110\n"
    truth += "Oak,2021,Q,senescence,290\nash,2021,Q,greenup,120\n"
    expected = {"n": 2, "mae": 3, "rmse": 10**0.5, "bias": -1, "r2": 1 - 20 / 50, "coverage": 0.5}
    expected |= {"interval_days": 3, "missed": 1, "truth_only": 1, "predicted_only": 1}
    assert scores(DATES, put(tmp_path / "truth.csv", truth)) == pytest.approx(expected, abs=1e-4)


def test_dates_pair_across_new_year_and_by_cycle(tmp_path):
    predicted = "year,phase,doy\n2021,greenup,2\n2021,greenup_2,200\n"
    truth = put(tmp_path / "truth.csv", "phase,date\ngreenup,2020-12-30\ngreenup,2021-07-20\n")
    found = scores(predicted, truth)
    assert (found["n"], found["mae"], found["bias"]) == (2, 2, 1)


def test_the_nearest_of_several_thresholds_is_not_picked(tmp_path):
    predicted = "year,phase,doy,threshold\n2021,greenup,100,25\n2021,greenup,106,50\n"
    truth = put(tmp_path / "truth.csv", "year,phase,doy\n2021,greenup,106\n")
    assert scores(predicted, truth)["bias"] == -6
    assert scores(predicted, put(tmp_path / "own.csv", predicted))["mae_greenup_50pct"] == 0


def test_tables_with_nothing_in_common_are_refused(tmp_path):
    truth = put(tmp_path / "truth.csv", "site,year,phase,doy\noak,2020,leaf_out,100\n")
    assert run("evaluate", "-", truth, stdin=DATES).fails(1, "share no", "greenup", "leaf_out")
    labels = put(tmp_path / "labels.csv", "path,label\nother.jpg,green\n")
    assert run("evaluate", "-", labels, stdin=as_csv(FRAMES)).fails(1, "No kept frame")
    assert run("evaluate", "-", "-", stdin=DATES).fails(2, "Only one")


@pytest.mark.parametrize("form", ["paths", "names", "folders", "notes"])
def test_classes_are_scored_against_each_form_of_labels(tmp_path, form):
    paths = [row["path"] if form == "paths" else os.path.basename(row["path"]) for row in FRAMES]
    truth = put(
        tmp_path / "truth.csv", to_csv([("path", "label"), *zip(paths, LABELS, strict=True)])
    )
    if form == "notes":
        put(truth, f"start,end,label\n{day(0)},{day(3)},flowering\n")
    elif form == "folders":
        truth = tmp_path / "sorted"
        for name, label in zip(paths, LABELS, strict=True):
            put(truth / label / name, TREE)
    found = {name.lower(): value for name, value in scores(as_csv(FRAMES), truth).items()}
    expected = {"n": 10, "accuracy": 0.7, "balanced_accuracy": (3 / 4 + 4 / 6) / 2}
    expected |= {"mcc": 10 / 600**0.5, "precision_flowering": 0.6, "f1_flowering": 6 / 9}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_rejected_frames_are_counted_and_not_scored(tmp_path):
    rows = predictions(range(10), {0, 1, 2, 4, 5}, keep=lambda n: n not in (3, 4, 5))
    notes = put(tmp_path / "notes.csv", f"start,end,label\n{day(0)},{day(3)},flowering\n")
    found = scores(as_csv(rows), notes)
    assert (found["n"], found["rejected"], found["accuracy"]) == (7, 3, 1)
