"""Cover models, from points to dates, on pictures whose cover is known by construction."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import log_softmax

import phenocli as pc
from phenocli.classify.cover import estimate_shares, matching_offsets
from phenocli.exposure.stage import ExposureStage
from phenocli.frames.driver import Verdict
from tests.classify.test_training import record
from tests.support import modules_loaded_by, pixels_of, put, read_csv, run, save, to_csv

LEAF, YELLOW, WHITE = (60, 110, 40), (235, 205, 30), (240, 235, 225)
LEFT, RIGHT = "a=0,0,60,60", "b=60,0,60,60"
SPOTS = [(x, y) for y in range(2, 57, 6) for x in range(2, 57, 6)]  # 100, each of 3 x 3 px
START = date(2024, 5, 1)


def flowers(day):
    """Return the numbers of yellow and of white flowers on the left, and of yellow on the right."""
    knots = {(8, 16, 30): 60, (24, 30, 36): 20, (20, 28, 36): 12}
    return [round(np.interp(day, days, (0, most, 0))) for days, most in knots.items()]


def spots(day):
    yellow, white, right = flowers(day)
    found = [(*spot, "yellow") for spot in SPOTS[:yellow]]
    found += [(*spot, "white") for spot in SPOTS[::-1][:white]]
    return found + [(x + 60, y, "yellow") for x, y in SPOTS[:right]]


def frame_of(folder, day):
    return folder / f"frames/plot_{START + timedelta(day):%Y_%m_%d}_120000.png"


@pytest.fixture(scope="module")
def plot(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("cover"), np.random.default_rng(0)
    points = [("path", "x", "y", "label")]
    for day in range(45):
        pixels = LEAF * random.uniform(0.4, 1.5, (60, 120, 1))
        for x, y, name in spots(day):
            pixels[y : y + 3, x : x + 3] = YELLOW if name == "yellow" else WHITE
        path = save(frame_of(folder, day), pixels * random.uniform(0.8, 1.05))
        if day % 4 == 2:
            left = [spot for spot in spots(day) if spot[0] < 60]
            points += [(path, x + 1, y + 1, name) for x, y, name in left[:5] + left[5:][-12:]]
            points += [(path, x - 1, y - 1, "Other") for x, y in SPOTS[day::19]]
    trained = run("train", put(folder / "points.csv", to_csv(points)), "--out", folder / "model")
    assert trained.status == 0, trained.err
    assert run("export-onnx", folder / "model", "--out", folder / "model.onnx").status == 0
    return folder


def predict(plot, *flags, model="model.onnx", **options):
    source = "-" if options else plot / "frames"
    return run("predict", source, "--model", plot / model, *flags, **options)


@pytest.mark.parametrize("model", ["model", "model.onnx"])
def test_every_flower_is_counted_in_each_region_in_any_light(plot, model):
    rows = predict(plot, "--roi", LEFT, "--roi", RIGHT, model=model).rows
    names = "cover_yellow_a", "cover_white_a", "cover_yellow_b"
    assert [[float(row[name]) for name in names] for row in rows] == [
        pytest.approx([9 * count / 3600 for count in flowers(day)]) for day in range(45)
    ]
    assert float(rows[16]["cover_other_a"]) == 0.85
    assert record(plot / "model")["features"] == "colour"


def test_cover_gives_each_trees_peak_and_amount(plot, tmp_path):
    cover = predict(plot, "--roi", LEFT, "--roi", RIGHT).out
    rows = run("dates", "-", "--seasons", tmp_path / "seasons.csv", stdin=cover).rows
    found = {(row["site"], row["phase"]): row for row in rows}
    assert found["plot/a", "yellow_peak"]["date"] == "2024-05-17"
    assert found["plot/b", "yellow_peak"]["date"] == "2024-05-29"
    assert found["plot/b", "white_peak"]["reason"] == "no season stands out"
    assert not any("other" in phase for _, phase in found)
    amounts = {(r["site"], r["series"]): r["integral"] for r in read_csv(tmp_path / "seasons.csv")}
    triangles = 0.15 * 22 / 2, 0.03 * 16 / 2
    ours = [float(amounts[f"plot/{name}", "cover_yellow"]) for name in "ab"]
    assert ours == pytest.approx(triangles, rel=0.03)


def test_two_trees_tables_join_and_are_never_pooled(plot, tmp_path):
    both = predict(plot, "--roi", RIGHT, stdin=predict(plot, "--roi", LEFT).out)
    assert both.rows == predict(plot, "--roi", LEFT, "--roi", RIGHT).rows
    tables = [
        put(tmp_path / f"{r[0]}.csv", predict(plot, "--roi", r[2:]).out) for r in (LEFT, RIGHT)
    ]
    assert {row["site"] for row in run("dates", *tables).rows} == {
        "plot/0,0,60,60",
        "plot/60,0,60,60",
    }
    assert {row["site"] for row in run("dates", tables[0]).rows} == {"plot"}


def test_a_second_run_replaces_its_own_columns_and_not_the_users(plot):
    table = (
        f"path,cover_percent,keep,cover_pink,cover_other\n{frame_of(plot, 16)},30,true,0.1,0.9\n"
    )
    first = predict(plot, stdin=table)
    assert [name for name in first.row if "cover" in name] == [
        *("cover_percent", "cover_white", "cover_yellow", "cover_other")
    ]
    assert (first.row["cover_percent"], first.row["cover_yellow"]) == ("30", "0.075")
    assert predict(plot, stdin=first.out).out == first.out


def test_explain_draws_the_pixels_that_were_counted(plot, tmp_path):
    flags = "--model", plot / "model.onnx", "--roi", LEFT, "--out", tmp_path
    picture = pixels_of(run("explain", frame_of(plot, 16), *flags).row["explanation"]).astype(int)
    red, _, blue = np.moveaxis(picture[:640, 640:], 2, 0)
    assert np.mean(blue - red > 110) == pytest.approx(0.15, abs=0.01)


def test_a_cover_model_needs_no_torch(plot):
    assert "torch" not in modules_loaded_by("predict", frame_of(plot, 3), "--model", plot / "model")


def test_run_measures_cover_in_each_region_and_dates_it(plot, tmp_path, monkeypatch):
    # The exposure model would reject these drawn frames.
    monkeypatch.setattr(ExposureStage, "conclude", lambda _, frames: [Verdict()] * len(frames))
    config = (
        f"output: out\ncameras:\n  plot:\n    frames: {plot / 'frames'}\n    lat: 52\n    lon: 17\n"
        f"    tz: UTC\n    model: {plot / 'model.onnx'}\n    roi: "
        f"{{a: '0,0,60,60', b: '60,0,60,60'}}\n"
    )
    result = run("run", put(tmp_path / "phenocli.yaml", config))
    assert result.status in (0, 3), result.err
    names = "path", "cover_yellow_a", "cover_white_a", "cover_yellow_b"
    piped = predict(plot, "--roi", LEFT, "--roi", RIGHT).rows
    nightly = read_csv(tmp_path / "out/plot/frames.csv")
    assert [[row[n] for n in names] for row in nightly] == [
        [row[n] for n in names] for row in piped
    ]
    peaks = [r for r in read_csv(tmp_path / "out/plot/dates.csv") if r["phase"] == "yellow_peak"]
    assert {r["site"]: r["date"] for r in peaks} == {"plot/a": "2024-05-17", "plot/b": "2024-05-29"}


def test_texture_is_chosen_where_colour_cannot_tell(tmp_path):
    random, points = np.random.default_rng(0), []
    for number in range(6):
        fine = random.uniform(0.5, 1.5, (96, 192, 1))
        fine[:, :64] = np.linspace(0.5, 1.5, 96)[:, None, None]  # a third is smooth
        path = str(save(tmp_path / f"{number}.png", LEAF * fine))
        for x, y in random.integers((192, 96), size=(30, 2)).tolist():
            points.append({"path": path, "x": x, "y": y, "label": "moss" if x < 64 else "other"})
    assert pc.train(pl.DataFrame(points), out=tmp_path / "m")["arch"][0] == "texture"
    assert pc.predict(path, model=tmp_path / "m")["cover_moss"][0] == pytest.approx(1 / 3, abs=0.04)


def test_look_alikes_that_were_clicked_as_other_do_not_hide_a_class(tmp_path):
    random, points = np.random.default_rng(0), []
    for number in range(4):
        pixels = LEAF * random.uniform(0.4, 1.5, (100, 100, 1))
        pixels[:4], pixels[4:8], pixels[8, :5] = YELLOW, WHITE, WHITE  # the last is a glint
        path = str(save(tmp_path / f"{number}.png", pixels + random.normal(0, 6, pixels.shape)))
        points += [
            (path, 20 * n, y, name) for n in range(5) for y, name in ((0, "yellow"), (5, "white"))
        ]
        points += [(path, 9 * n, 9 * n + 9, "other") for n in range(11)] + [(path, 1, 8, "other")]
    pc.train(pl.DataFrame(points, ["path", "x", "y", "label"], orient="row"), out=tmp_path / "m")
    assert pc.predict(path, model=tmp_path / "m")["cover_white"][0] == pytest.approx(
        0.04, abs=0.008
    )


def test_clicks_in_equal_numbers_give_the_true_shares():
    random = np.random.default_rng(0)
    signs = random.normal(np.where(random.random(20_000) < 0.2, 0.7, -0.7))
    logits = log_softmax(np.column_stack([-0.7 * signs, 0.7 * signs]), axis=1)
    assert np.mean(signs > 0) > 0.33
    assert estimate_shares(logits) == pytest.approx([0.8, 0.2], abs=0.015)
    won = (logits + matching_offsets(logits, np.array([0.8, 0.2]))).argmax(axis=1)
    assert won.mean() == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("{0},1,1,yellow\n{0},2,2,yellow", ("'other'", "have yellow")),
        ("{0},1,1,yellow\n{0},120,2,other", ("line 3", "outside", "120x60")),
        ("{0},1,1,yellow\n{0},,2,other", ("line 3", "pixels from the top left")),
        ("{0},1,1,yellow\n{0},3,3,other\ngone.png,2,2,other", ("line 4", "does not exist")),
    ],
)
def test_faults_in_the_points_are_named(plot, tmp_path, rows, words):
    table = put(tmp_path / "p.csv", "path,x,y,label\n" + rows.format(frame_of(plot, 3)))
    assert run("train", table, "--out", tmp_path / "m").fails(1, *words)
    assert not (tmp_path / "m").exists()


def test_points_take_no_network_and_a_frames_own_x_and_y_are_no_points(plot, tmp_path):
    flags = "--out", tmp_path / "m"
    assert run("train", plot / "points.csv", "--arch", "resnet50", *flags).fails(2, "--arch")
    table = f"path,x,y,label\n{frame_of(plot, 1)},5,5,bare\n{frame_of(plot, 2)},5,5,bare\n"
    assert run("train", "-", *flags, stdin=table).fails(1, "two classes")
