import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phenocli as pc
from tests.support import DATA, POZNAN, SAMPLES, TREE, needs_real_data, pixels_of, put, run, save

HARVARD = DATA / "frames/vegindex/harvard"
GREEN, BROWN = (40, 120, 40), (120, 80, 50)


def plain_statistics(pixels):
    """The columns as NumPy gives them, for (n, 3) pixels."""
    channels = pixels.T.astype(float)
    red, green, blue = means = channels.mean(axis=1)
    expected = dict(zip(("rcc", "gcc", "bcc"), means / means.sum(), strict=True))
    expected["exg"] = 2 * green - red - blue
    for name, values in zip("rgb", channels, strict=True):
        expected |= {f"{name}_mean": values.mean(), f"{name}_std": values.std()}
        expected |= {
            f"{name}_{q}_qtl": np.percentile(values, q) for q in (5, 10, 25, 50, 75, 90, 95)
        }
    matrix = np.corrcoef(channels)
    pairs = {"r_g": (0, 1), "g_b": (1, 2), "b_r": (2, 0)}
    return expected | {f"{name}_correl": matrix[pair] for name, pair in pairs.items()}


def agrees(row, expected):
    return {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=5.1e-6)


def halves(path):
    return save(path, np.repeat([[GREEN] * 20 + [BROWN] * 20], 30, axis=0))


def half_mask(path, side):
    return save(path, np.repeat([[255 * side] * 20 + [255 * (1 - side)] * 20], 30, axis=0))


@needs_real_data
def test_harvard_frame_gives_the_published_values():
    frame = HARVARD / "2009/06/harvard_2009_06_30_120138.jpg"
    row = run("greenness", HARVARD, "--roi", HARVARD / "ROI/harvard_DB_0001_roi.csv").row
    assert (row["gcc"], row["rcc"], row["g_mean"]) == ("0.43026", "0.30344", "69.22894")
    inside = pixels_of(HARVARD / "ROI/harvard_DB_0001_01.tif")[..., 0] == 0
    assert agrees(row, plain_statistics(pixels_of(frame)[inside]))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(5, 70), st.integers(5, 70), st.floats(0.3, 1))
def test_any_mask_gives_numpys_statistics(tmp_path_factory, seed, height, width, share):
    folder, random = tmp_path_factory.mktemp("any"), np.random.default_rng(seed)
    pixels = random.integers(256, size=(height, width, 3))
    inside = random.random((height, width)) < share
    inside[0, :3] = True
    mask = save(folder / "mask.png", ~inside * 255)
    row = run("greenness", save(folder / "a.png", pixels), "--roi", mask).row
    assert agrees(row, plain_statistics(pixels[inside]))


def test_without_a_region_the_whole_frame_is_used_and_that_is_said():
    result = run("greenness", TREE)
    assert agrees(result.row, plain_statistics(pixels_of(TREE).reshape(-1, 3)))
    assert "whole frame" in result.err


def test_black_and_flat_regions_leave_undefined_values_empty(tmp_path):
    save(tmp_path / "black.png", np.zeros((9, 9, 3)))
    result = run("greenness", tmp_path, halves(tmp_path / "flat.png"), "--roi", "0,0,5,5")
    assert result.column("gcc") == {"black.png": "", "flat.png": "0.60000"}
    assert set(result.column("r_g_correl").values()) == {""}


def test_named_regions_get_their_own_columns_and_replace_earlier_ones(tmp_path):
    frame, mask = halves(tmp_path / "a.png"), half_mask(tmp_path / "oak.png", 0)
    table = put(tmp_path / "m.csv", f"path,gcc_notes\n{frame},mine\n")
    both = run("greenness", table, "--roi", mask, "--roi", "soil=20,0,20,30")
    assert (both.row["gcc_oak"], both.row["gcc_soil"]) == ("0.60000", "0.32000")
    again = run("greenness", "-", "--roi", mask, stdin=both.out).row
    assert [name for name in again if "gcc" in name] == ["gcc_notes", "gcc"]
    assert run("greenness", frame, "--roi", f"a={mask}", "--roi", "A=0,0,1,1").fails(2, "Two")


def test_a_roi_list_changes_the_mask_by_date(tmp_path):
    for day in ("2020_04_30", "2020_05_01", "2020_06_01"):
        halves(tmp_path / f"frames/c_{day}_120000.png")
    half_mask(tmp_path / "left.png", 0), half_mask(tmp_path / "right.png", 1)
    listed = put(
        tmp_path / "roi.csv",
        "start_date,start_time,end_date,end_time,maskfile\n"
        "2020-05-01,00:00:00,2020-06-01,12:00:00,left.png\n"
        "2020-06-01,12:00:00,9999-12-31,00:00:00,right.png\n",
    )
    rows = run("greenness", tmp_path / "frames", "--roi", listed).rows
    assert [(row["gcc"], row["mask_index"], row["reason"]) for row in rows] == [
        ("", "", "no_region"),
        ("0.60000", "1", ""),
        ("0.32000", "2", ""),
    ]
    first = run("greenness", tmp_path / "frames", "--roi", listed, "--roi", "0,0,5,5").rows[0]
    assert (first["gcc_roi"], first["gcc_roi2"], first["keep"]) == ("", "0.60000", "true")


def test_a_frame_of_another_size_is_never_measured(tmp_path):
    frames = halves(tmp_path / "a.png"), TREE
    result = run("greenness", *frames, "--roi", half_mask(tmp_path / "mask.png", 0))
    assert result.column("reason") == {"a.png": "", TREE.name: "wrong_size"}
    assert result.column("gcc")[TREE.name] == ""


def test_infrared_frames_never_get_a_gcc(tmp_path):
    put(tmp_path / "c_IR_2020_05_01_120000.jpg", TREE)
    save(tmp_path / "c_2020_05_01_130000.jpg", pixels_of(TREE)[..., 1])
    kept = run("score-exposure", tmp_path, "--keep-infrared", "--threshold", "0")
    for result in (run("greenness", tmp_path), run("greenness", "-", stdin=kept.out)):
        assert [(row["gcc"], row["reason"]) for row in result.rows] == [("", "infrared")] * 2


def test_rejected_rows_pass_and_workers_change_nothing():
    lit = run("sunfilter", SAMPLES / "dump", *POZNAN)
    one, two = (run("greenness", "-", "--workers", n, stdin=lit.out) for n in (1, 2))
    assert one.out == two.out
    assert {row["gcc"] for row in one.rows if row["reason"] == "night"} == {""}
    assert len(one.rows) == len(lit.rows)


def test_many_regions_keep_their_own_colours_and_share_snow_with_neighbours(tmp_path):
    picture = np.random.default_rng(0).normal(GREEN, 12, (120, 160, 3))
    picture[80:, 80:] = np.random.default_rng(1).normal((205, 210, 225), 2, (40, 80, 3))
    frame = save(tmp_path / "a.png", picture)
    row = pc.greenness(frame, roi={f"n{x}": (x, 90, 10, 15) for x in range(0, 160, 10)})
    assert row["gcc_n70"].item() == pytest.approx(0.6, abs=0.02)
    assert row["gcc_n80"].item() == pytest.approx(210 / 640, abs=0.002)
    assert row["snow_n70"].item() < 0.5 < row["snow_n80"].item()


def test_a_users_own_snow_column_is_kept():
    once = run("greenness", "-", stdin=f"path,Snow\n{TREE},12 cm\n")
    assert once.row["user_snow"] == "12 cm"
    assert float(once.row["snow"]) < 0.5
    assert run("greenness", "-", stdin=once.out).out == once.out
