import base64
import re
from datetime import date, timedelta
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from phenocli.api.outputs import check_plot_path
from phenocli.errors import UsageError
from phenocli.forecasting.data import Target
from phenocli.forecasting.forecast import SCHEMA
from phenocli.forecasting.observations import NO_OBSERVATIONS
from phenocli.forecasting.scores import HELD_OUT, metrics_table, ranking
from phenocli.forecasting.season_sums import NO_SUMS
from phenocli.forecasting.study import choose
from phenocli.reports.forecast import plot_forecasts
from phenocli.reports.study import ranking_text, verdicts, write_study_report

OAK, ASH = Target("oak", "leaf_out"), Target("ash", "leaf_out")
AWKWARD = "<b>$\\x$\x01桜"


def held_out(observed, predicted, method="M1", run=1, target=OAK, season="spring"):
    labels = {"season": season, "split": "temporal", "method": method, "run": run, "site": "a"}
    rows = [
        labels
        | target._asdict()
        | {"year": year, "observed": seen, "predicted": day, "doy_shift": 0}
        for year, (seen, day) in enumerate(zip(observed, predicted, strict=True), 2000)
    ]
    return pl.DataFrame(rows, HELD_OUT)


def svg_texts(data):
    return [node.text for node in ElementTree.fromstring(data).iterfind(".//{*}text")]


@given(
    st.lists(
        st.tuples(st.integers(60, 160), st.none() | st.integers(60, 160)),
        min_size=2,
        unique_by=lambda pair: pair[0],
    )
)
def test_metrics_equal_scikit_learns_with_the_last_day_for_never(pairs):
    observed, predicted = zip(*pairs, strict=True)
    [row] = metrics_table(held_out(observed, predicted)).to_dicts()
    penalised = [day or 263 for day in predicted]
    metrics = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
    for name, metric in metrics.items():
        assert float(row[name]) == pytest.approx(metric(observed, penalised), rel=1e-5, abs=1e-9)
    assert (int(row["n"]), int(row["never_reached"])) == (len(pairs), predicted.count(None))


def test_one_observation_has_no_r2():
    assert metrics_table(held_out([100], [103])).rows() == [
        ("M1", "temporal", 1, "oak", "leaf_out", 1, 3, 3, None, 0)
    ]


def test_targets_count_equally_however_many_observations_they_have():
    tests = [
        held_out([100, 110, 120], [102, 112, 122]),
        held_out([100], [104], target=ASH),
        held_out([100], [107], run=2),
    ]
    [row] = ranking(pl.concat(tests)).select("runs", "targets", "n", "rmse", "sd", "r2").rows()
    assert row == pytest.approx((2, 2, 5, 5, 8**0.5, 1 - 12 / 200))


def test_the_terminal_shows_each_season_best_first():
    results = [
        held_out([300], [None], "JM", season="autumn"),
        held_out([100, 120], [110, 110], "null"),
        held_out([100, 120], [101, 121]),
    ]
    assert ranking_text(pl.concat(results)).splitlines() == [
        "Spring, temporal split (1 target, 1 run; errors in days)",
        "method   RMSE  sd    MAE    R2  never reached",
        "M1       1.00   -   1.00  0.99              0",
        "null    10.00   -  10.00  0.00              0",
        "",
        "Autumn, temporal split (1 target, 1 run; errors in days)",
        "method   RMSE  sd    MAE  R2  never reached",
        "JM      65.00   -  65.00   -              1",
    ]


@pytest.mark.parametrize(
    ("errors", "method", "verdict"),
    [
        ([1], "auto", "too few dates"),
        ([1] * 19, "auto", "M1 scored 1.0, which is not clearly better"),
        ([0, 4] * 10, "auto", "so the model is clearly better"),
        ([1] * 20, "M1", "M1 was typically 1.0 days off on 20 dates"),
    ],
)
def test_auto_is_saved_unless_it_is_clearly_beaten(errors, method, verdict):
    seen = np.full(len(errors), 100)
    predicted = {"M1": seen + errors, "auto": seen + 3, "null": seen + 5}
    tests = pl.concat(held_out(seen, days, name) for name, days in predicted.items())
    assert choose(tests, ["M1", "auto"]) == method
    assert verdict in verdicts(tests, {"spring": method})[0]


def test_a_page_opens_with_its_verdict_and_lists_the_worst_predictions(tmp_path):
    tests = pl.concat([held_out([100, 100], [101, 117]), held_out([100, 100], [103, 103], "null")])
    write_study_report("study", tests, {"spring": "M1"}, {}, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("did no better") < page.index("root mean square") < page.index("<table>")
    cells = re.findall(r">([^<>\s]+)</td>", page[page.index("Worst predictions") :])
    assert cells[:7] == ["a", "2001", "oak", "leaf_out", "100", "117", "17"]


def test_a_page_needs_no_results(tmp_path):
    write_study_report("study", held_out([], []), {"spring": "auto"}, {}, tmp_path / "report.html")
    assert "Nothing was held out" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("predicted", [[100], [None], [101, None, 99] * 600])
def test_a_page_is_self_contained_and_keeps_names_as_text(tmp_path, predicted):
    target = Target(AWKWARD, "leaf")
    result = held_out([100] * len(predicted), predicted, target=target)
    result = result.with_columns(
        split=pl.lit(AWKWARD), site=pl.lit(AWKWARD), year=pl.col("year") % 3 + 2000
    )
    results = pl.concat([result, held_out([100], [100], "null")])
    attention = {target: (np.arange(-101, 264), np.full(365, 1 / 365))}
    write_study_report(AWKWARD, results, {"spring": "M1"}, attention, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<b>$" not in page
    assert "&lt;b&gt;$" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    plots = [svg_texts(base64.b64decode(data)) for data in re.findall('base64,(.*?)"', page)]
    assert "<b>$\\x$ 桜, leaf" in plots[-1]
    assert any("never reached" in text for text in plots[0]) == (None in predicted)


def forecast(day, site="garden", year=2024, **more):
    row = OAK._asdict() | {"site": site, "year": year, "method": "auto", "date": day} | more
    return row | ({"earliest": day - timedelta(7), "latest": day + timedelta(7)} if day else {})


def plot(rows, target, observed=NO_OBSERVATIONS):
    plot_forecasts(pl.DataFrame(rows, SCHEMA), observed, NO_SUMS, target)


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")]
)
def test_the_suffix_chooses_the_format(tmp_path, name, start):
    plot([forecast(date(2024, 2, 29), AWKWARD)], tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"\.png, \.svg or \.pdf"):
        check_plot_path(tmp_path / "a.jpg")


def test_a_season_under_way_across_new_year(tmp_path):
    days = date(2023, 12, 28), date(2024, 1, 6)
    under_way = forecast(date(2024, 1, 2), weather_until=date(2023, 12, 15), scenarios=list(days))
    observed = pl.DataFrame([forecast(date(2021, 12, 30), year=2022)])
    plot([forecast(None, year=2023), under_way], tmp_path / "a.svg", observed)
    texts = svg_texts((tmp_path / "a.svg").read_bytes())
    assert "2024: 2 Jan (26 Dec to 9 Jan), as of 15 Dec, auto" in texts
    assert texts.index("20 Dec") < texts.index("1 Jan")
    assert {"observed", "no date", "last measured day"} <= set(texts)


@pytest.mark.parametrize(("sites", "note"), [(13, "The first 12 of 13"), (0, "no forecasts")])
def test_a_plot_says_what_it_leaves_out(tmp_path, sites, note):
    undated = [forecast(None, f"site {number}") for number in range(sites)]
    plot(undated, tmp_path / "a.svg")
    assert note in (tmp_path / "a.svg").read_text("utf-8")
