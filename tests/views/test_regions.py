import numpy as np
import pytest

from phenocli.tables.schema import EXPOSURE_FEATURES
from tests.support import SAMPLES, TREE, pixels_of, put, run, save

CROWN = SAMPLES / "ROI/crown.png"


def features(*arguments):
    row = run("score-exposure", *arguments).row
    return [float(row[name]) for name in EXPOSURE_FEATURES]


def test_a_box_equals_its_mask_and_the_cropped_picture(tmp_path):
    mask = np.full((480, 640), 255)
    mask[100:300, 200:450] = 0
    expected = features(save(tmp_path / "crop.png", pixels_of(TREE)[100:300, 200:450]))
    assert features(TREE, "--roi", "200,100,250,200") == pytest.approx(expected)
    assert features(TREE, "--roi", save(tmp_path / "mask.tif", mask)) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1, 3])
def test_nothing_outside_the_mask_counts(tmp_path, scale):
    rgb, mask = (pixels_of(p).repeat(scale, 0).repeat(scale, 1) for p in (TREE, CROWN))
    roi = "--roi", save(tmp_path / "mask.png", mask)
    white, red = (
        features(save(tmp_path / "a.png", np.where(mask == 0, rgb, colour)), *roi)
        for colour in ((255, 255, 255), (200, 0, 0))
    )
    assert white == pytest.approx(red, rel=0.01, abs=0.002)


def test_clear_pixels_of_a_mask_are_outside(tmp_path):
    painted = np.zeros((480, 640, 4))
    painted[100:300, 200:450, 3] = 255
    mask = save(tmp_path / "layer.png", painted)
    assert features(TREE, "--roi", mask) == features(TREE, "--roi", "200,100,250,200")


def test_a_roi_list_changes_the_mask_by_date(tmp_path):
    halves = np.full((40, 40, 3), 255)
    halves[:, 20:] = 119  # L* 50
    for day in ("0501", "0601", "0701"):
        save(tmp_path / f"dump/a_2022{day}_120000.png", halves)
    save(tmp_path / "ROI/left.tif", np.where(halves[..., 0] == 255, 0, 255))
    save(tmp_path / "ROI/right.tif", np.where(halves[..., 0] == 255, 255, 0))
    roi_list = put(
        tmp_path / "ROI/a_roi.csv",
        "# Site: a\n#\nstart_date,start_time,end_date,end_time,maskfile,sample_image\n"
        "2022-05-15,00:00:00,2022-07-01,12:00:00,left.tif,x.jpg\n"
        "2022-07-01,12:00:00,9999-12-31,00:00:00,right.tif,y.jpg\n\n",
    )
    before, left, right = run("score-exposure", tmp_path, "--roi", roi_list).rows
    assert before["reason"] == "no_region"
    assert [float(left["l_mean"]), float(right["l_mean"])] == pytest.approx([100, 50], rel=0.005)


def test_a_frame_of_another_size_is_not_measured(tmp_path):
    small = save(tmp_path / "small.jpg", pixels_of(TREE)[::2, ::2])
    rows = run("score-exposure", TREE, small, "--roi", CROWN)
    assert rows.column("reason") == {TREE.name: "", "small.jpg": "wrong_size"}
    assert run("score-exposure", small, "--roi", CROWN).fails(1, "crown.png", "640x480", "320x240")


def test_bad_regions_are_named(tmp_path):
    white = save(tmp_path / "white.png", np.full((480, 640), 255))
    assert run("score-exposure", TREE, "--roi", white).fails(1, "white.png", "no black")
    assert run("score-exposure", TREE, "--roi", put(tmp_path / "m.png", "x")).fails(1, "m.png")
    assert run("score-exposure", TREE, "--roi", "600,0,50,50").fails(1, "outside")
    assert run("score-exposure", TREE, "--roi", "1,2,3").fails(1, "x,y,width,height")
    assert run("score-exposure", TREE, "--roi", "1,2,0,3").fails(2, "empty")


def test_a_zone_in_a_roi_list_is_the_cameras_own(tmp_path):
    rows = f"start_date,end_date,maskfile\n2022-05-15 00:00Z,2022-07-01,{SAMPLES}/ROI/crown.png\n"
    assert run("greenness", TREE, "--roi", put(tmp_path / "roi.csv", rows)).row["mask_index"] == "1"
