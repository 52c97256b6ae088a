"""The demo's park gives what scripts/render_samples.py drew."""

import re
from datetime import date

from tests.support import SAMPLES, run

PARK, TREES = SAMPLES / "park", SAMPLES / "park.json"


def dates_of(table):
    rows = run("dates", "-", stdin=table.out).rows
    return {(r["site"], r["phase"]): date.fromisoformat(r["date"]) for r in rows if r["date"]}


def test_each_tree_is_followed_through_the_knock_to_its_own_dates():
    measured = run("greenness", PARK, "--roi", TREES, "--days", 3, "--workers", 1)
    left, down = re.search(r"2022-05-16 moved .*\((\d+) left, (\d+) down", measured.err).groups()
    assert abs(int(left) - 26) <= 3
    assert abs(int(down) - 13) <= 3
    found = dates_of(measured)
    hawthorn, ash = found["park/hawthorn", "greenup"], found["park/ash", "greenup"]
    assert date(2022, 4, 12) <= hawthorn <= date(2022, 4, 22)  # the first leaves open on the 12th
    assert abs((ash - hawthorn).days - 21) <= 3


def test_only_the_hawthorn_flowers_and_on_the_days_that_were_drawn(tmp_path):
    assert run("train", SAMPLES / "park-points.csv", "--out", tmp_path, "--workers", 1).status == 0
    found = dates_of(run("predict", PARK, "--model", tmp_path, "--roi", TREES, "--workers", 1))
    # Cover rises from 6 May to 20 May and is gone on 7 June; a season's ends are at a tenth of it.
    drawn = {"start": date(2022, 5, 7), "peak": date(2022, 5, 20), "end": date(2022, 6, 5)}
    assert found.keys() == {("park/hawthorn", f"pink_{part}") for part in drawn}
    for part, day in drawn.items():
        assert abs((found["park/hawthorn", f"pink_{part}"] - day).days) <= 2
