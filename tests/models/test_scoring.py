"""Folds and metrics."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from phenocli.frames.frame import Frame
from phenocli.frames.labels import Labelled
from phenocli.models.metrics import assess, overall_scores
from phenocli.models.splits import make_split
from tests.support import FOGGY_TREE, TREE, put, read_csv, run


def labelled(rows):
    """Make frames of (camera, day, class)."""
    frames = [
        Frame(f"/{n}.jpg", camera=camera, time=datetime(2022, 1, 1, n % 24) + timedelta(day))
        for n, (camera, day, _) in enumerate(rows)
    ]
    classes, targets = np.unique([row[2] for row in rows], return_inverse=True)
    return Labelled(frames, targets, tuple(classes))


@given(
    st.lists(st.tuples(st.just("a"), st.integers(0, 40), st.sampled_from("xyz")), min_size=2),
    st.integers(2, 6),
    st.integers(0, 9),
)
def test_no_day_is_on_both_sides_and_tested_classes_are_learnt(rows, folds, seed):
    data = labelled(rows)
    split = make_split(data, "blocked", folds, seed)
    days = np.array([day for _, day, _ in rows])
    for train, test in split:
        assert len(test) > 0
        assert set(days[train]).isdisjoint(days[test])
        assert set(data.targets[test]) <= set(data.targets[train])
    assert split.caveats or (split.fold_of >= 0).all()


def test_a_short_bloom_reaches_every_fold_in_runs_of_days():
    data = labelled([("a", day, "xy"[170 <= day < 185]) for day in range(365) for _ in range(3)])
    split = make_split(data, "blocked", 5, 0)
    assert split.blocks == "runs of 3 days"
    assert [set(data.targets[test]) for _, test in split] == [{0, 1}] * 5


def test_whole_cameras_are_held_out_where_there_are_enough():
    rows = [(camera, day, "xy"[day % 2]) for camera in "abcdef" for day in range(9)]
    cameras = np.array([row[0] for row in rows])
    for train, test in make_split(labelled(rows), "blocked", 5, 0):
        assert set(cameras[train]).isdisjoint(cameras[test])


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_equal_scikit_learns(classes):
    random = np.random.default_rng(classes)
    truth = random.integers(classes, size=200)
    probabilities = random.dirichlet(np.ones(classes), 200) + 0.3 * np.eye(classes)[truth]
    pair = truth, probabilities.argmax(axis=1)
    assert overall_scores(truth, probabilities) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(*pair),
            "balanced_accuracy": metrics.balanced_accuracy_score(*pair),
            "precision": metrics.precision_score(*pair, average="macro"),
            "sensitivity": metrics.recall_score(*pair, average="macro"),
            "specificity": np.mean([(pair[1][truth != c] != c).mean() for c in range(classes)]),
            "f1": metrics.f1_score(*pair, average="macro"),
            "mcc": metrics.matthews_corrcoef(*pair),
            "auc_pr": metrics.average_precision_score(np.eye(classes)[truth], probabilities),
        }
    )


def test_a_fold_of_one_class_has_no_auc(tmp_path):
    for month, (label, picture) in enumerate([("a", TREE), ("b", FOGGY_TREE)] * 2, start=1):
        put(tmp_path / f"set/{label}/20220{month}01_120000.jpg", picture)
    assert run("train", tmp_path / "set", "--mode", "probe", "--out", tmp_path / "m").status == 0
    rows = read_csv(tmp_path / "m/metrics.csv")
    assert {row["auc_pr"] for row in rows if row["fold"] != "all"} == {""}
    assert rows[0]["auc_pr"] == "1"


def verdict(*confusion, days=None):
    """Each row counts how a class's frames were answered."""
    truth, answers = np.indices(np.shape(confusion)).reshape(2, -1).repeat(np.ravel(confusion), 1)
    found = assess(truth, answers, ["flowering", "green"], days=days)
    return found.is_sound, " ".join([found.headline, *found.findings])


def test_a_model_that_never_finds_the_rare_class_is_no_better_than_chance():
    is_sound, text = verdict([0, 11], [2, 55])  # an accuracy of 0.809
    assert not is_sound
    assert text.startswith("Do not rely")
    assert "flowering. It found 0 of its 11 frames (expect 0% to 20%)" in text


def test_few_frames_or_days_prove_little_and_many_do():
    assert "too few frames" in verdict([3, 0], [1, 2])[1]
    assert "too few days" in verdict([50, 0], [0, 50], days=[2, 30])[1]
    assert "often wrong about flowering" in verdict([30, 0], [20, 200])[1]
    assert verdict([28, 2], [3, 200], days=[9, 30])[0]
