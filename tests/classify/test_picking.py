import json
import re
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phenocli.classify.labelling import Opinion, pick_spread, pick_uncertain
from phenocli.frames.frame import Frame
from tests.support import SAMPLES, TREE, modules_loaded_by, put, read_csv, run


def season_of(frames_a_day):
    start = datetime(2022, 3, 1)
    return [
        Frame(f"/{day}/{n}.jpg", time=start + timedelta(days=day, minutes=n))
        for day, count in enumerate(frames_a_day)
        for n in range(count)
    ]


def job_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.read_text())[1])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(1, 60), st.integers(0, 9))
def test_days_share_the_picks_evenly(frames_a_day, count, seed):
    frames = season_of(frames_a_day)
    picks = pick_spread(frames, count, seed)
    assert len({frame.path for frame in picks}) == len(picks) == min(count, len(frames))
    assert picks == sorted(picks, key=lambda frame: frame.time)
    given = Counter(int(Path(frame.path).parent.name) for frame in picks)
    for day, available in enumerate(frames_a_day):
        assert given[day] >= min(available, max(given.values()) - 1)
    gaps = np.diff([-1, *sorted(given), len(frames_a_day)])
    assert gaps.max() <= len(frames_a_day) // count + 1


def test_days_that_have_a_label_wait():
    frames = season_of([2] * 10)
    picks = pick_spread(frames[1::2], 4, labelled=frames[:12:2])
    assert [frame.time.day for frame in picks] == [7, 8, 9, 10]


def test_doubt_is_picked_but_not_twice_for_twins():
    frames = season_of([1] * 5 + [5] + [1] * 5)
    p = [0.999] * 5 + [0.5] * 5 + [0.999, 0.999, 0.7, 0.999, 0.999]
    opinions = [
        Opinion(np.array([x, 1 - x]), index == 1, np.array([x])) for index, x in enumerate(p)
    ]
    assert pick_uncertain(frames, opinions, 3) == [frames[1], frames[5], frames[12]]


def test_a_model_picks_what_it_has_never_seen(lime_onnx, season, tmp_path):
    page = tmp_path / "next.html"
    fog, seen = SAMPLES / "dump/lime_20220404_080000.jpg", read_csv(season)
    frames = [row["path"] for row in seen if row["keep"] == "true"][::5]
    arguments = "label", *frames, fog, "--model", lime_onnx, "--count", 2, "--out", page
    assert "torch" not in modules_loaded_by(*arguments)
    assert str(fog) in dict(job_of(page)["cards"])
    assert job_of(page)["classes"] == ["flowering", "not_flowering"]


def test_rejected_and_unreadable_frames_are_not_shown(season, tmp_path):
    page, broken = tmp_path / "page.html", put(tmp_path / "broken.jpg", "not a picture")
    result = run("label", season, broken, "--picture-size", 64, "--out", page)
    assert "broken.jpg" in result.err
    assert list(dict(job_of(page)["cards"])) == [
        r["path"] for r in read_csv(season) if r["keep"] == "true"
    ]


def test_mistakes_are_named(tmp_path):
    labels = put(tmp_path / "labels.csv", f"path,label\n{TREE},green\n")
    assert run("label", TREE, "--out", labels).fails(2, ".html")
    assert run("label", labels, "--out", tmp_path / "x.html").fails(1, "Nothing is left")
    assert list(tmp_path.iterdir()) == [labels]
