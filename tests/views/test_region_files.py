import json
from datetime import timedelta

import cv2
import numpy as np
import pytest
from PIL import Image

import phenocli as pc
from phenocli.views.region_files import load_region
from tests.support import DATA, needs_real_data, put, read_csv, run, save
from tests.views.scenes import ASH, BOX, OAK, SIZE, START, leaves, moved, scene, shoot

OAK_PIXELS = np.s_[110:170, 60:120]


def inside(roi):
    (area,) = load_region(roi).areas
    pixels = np.zeros(area.frame_size[::-1], bool)
    x, y, width, height = area.box
    pixels[y : y + height, x : x + width] = area.inside
    return pixels


def share_in(pixels, box):
    x, y, width, height = box
    return pixels[y : y + height, x : x + width].sum() / pixels.sum()


def oak_on(background, paint):
    picture = np.array(np.broadcast_to(background, (*SIZE[::-1], np.size(paint))), float)
    picture[OAK_PIXELS] = paint
    return picture.squeeze()


def trail_frame():
    """A frame with a black banner, and a deep shadow that fades into the ground."""
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    picture = scene() - 170 * np.exp(-((x - 230) ** 2 + (y - 150) ** 2) / 3000)[..., None]
    picture += np.random.default_rng(0).normal(0, 8, (*SIZE[::-1], 1))
    picture[-20:] = 0
    return cv2.putText(
        picture.clip(0, 255).astype("u1"), "12:00 18 C", (9, 235), 0, 0.4, (255,) * 3
    )


MASKS = {
    "soft.png": lambda: cv2.GaussianBlur(oak_on(255, 0), (0, 0), 0.7),
    "plain.jpg": lambda: oak_on(255, 0),
    "palette.png": lambda: Image.fromarray(oak_on(200, (0, 0, 0)).astype("u1")).quantize(2),
    "layer.png": lambda: oak_on(0, (0, 0, 0, 255)),
    "ink.png": lambda: oak_on(255, (35, 31, 32)),
    "frame.png": lambda: oak_on(trail_frame(), (0, 0, 0)),
    "ink-on-frame.png": lambda: oak_on(trail_frame(), (35, 31, 32)),
    "frame.jpg": lambda: oak_on(scene(), (0, 0, 0)),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_as_people_make_it_gives_the_painted_part(tmp_path, name):
    pixels = inside(save(tmp_path / name, MASKS[name]()))
    assert share_in(pixels, OAK) > 0.99
    assert pixels[OAK_PIXELS].mean() > 0.85


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (Image.fromarray(oak_on(0, 1).astype("f4")), "0 and 1"),
        (oak_on(0, 255), "white part"),
        (trail_frame(), "shadow"),
        (cv2.circle(scene(), (90, 140), 50, (0, 0, 0), 7), "not filled"),
    ],
)
def test_a_mask_in_doubt_is_refused(tmp_path, picture, cause):
    (frame,) = shoot(tmp_path, [scene()])
    mask = save(tmp_path / "mask.tif", picture)
    assert run("greenness", frame, "--roi", mask).fails(1, "mask.tif", cause, "phenocli regions")


def test_a_mask_painted_on_a_frame_knows_its_view(tmp_path):
    shoot(tmp_path / "cam", [scene(), moved(scene(), 40)])
    mask = save(tmp_path / "painted.png", oak_on(scene(), (0, 0, 0)))
    first, second = pc.greenness(tmp_path / "cam", roi=mask)["gcc"]
    assert second == pytest.approx(first, abs=0.003)


def test_xroi_polygons_count_from_the_bottom_left(tmp_path):
    corners = "0.25,0.5\n0.5,0.5\n0.5,0.75\n0.25,0.75\nNA,NA\n0,0\n0.1,0\n0.1,0.1\n0,0.1\n"
    pixels = inside(put(tmp_path / "a_01_vector.csv", f"200,400\n{corners}"))
    assert pixels[50:100, 100:200].all()
    assert pixels[180:, :40].all()
    assert pixels.sum() == pytest.approx(50 * 100 + 20 * 40, rel=0.04)


@needs_real_data
def test_xroi_polygons_give_xrois_mask():
    stem = DATA / "frames/dukehw/ROI/example_DB_0001_01"
    ours, theirs = inside(f"{stem}_vector.csv"), inside(f"{stem}.tif")
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.99


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """A frame every fifth day. The oak passes a quarter on 20 April, and the ash on 20 May."""
    folder, days = tmp_path_factory.mktemp("year"), range(0, 300, 5)
    pictures = [moved(scene(leaves(d, 50), leaves(d, 80)), 25 * (d > 150)) for d in days]
    shoot(folder / "cam", pictures, every=timedelta(5))
    assert run("regions", folder / "cam", "--count", 2, "--out", folder / "two.json").status == 0
    return folder


def test_automatic_regions_are_the_plants_and_part_by_season(year):
    parts = [inside(f"plants_{n}={year / 'two.json'}") for n in (1, 2)]
    oak, ash = ((x + 25, *rest) for x, *rest in (OAK, ASH))  # as the camera last pointed
    assert sorted(round(share_in(part, oak), 1) for part in parts) == [0, 1]
    assert sorted(round(share_in(part, ash), 1) for part in parts) == [0, 1]
    assert min(part.sum() for part in parts) > 0.75 * 60 * 60
    assert (year / "two-preview.png").stat().st_size


def test_each_region_of_a_file_gets_its_dates_and_species(year, tmp_path):
    record = json.loads((year / "two.json").read_text())
    record["regions"].sort(key=lambda region: region["polygons"][0][0][0])
    for region, name in zip(record["regions"], ("Old oak", "ash"), strict=True):
        region |= {"name": name, "species": f"={name}"}
    edited = put(tmp_path / "edited.json", "\ufeff" + json.dumps(record))
    daily = run("greenness", year / "cam", "--roi", edited, "--days", 1)
    found = pc.dates(put(tmp_path / "gcc.csv", daily.out))
    assert found.select("site", "species").unique(maintain_order=True).sort("site").rows() == [
        ("cam/Old oak", "=Old oak"),
        ("cam/ash", "=ash"),
    ]
    days = [(day - START.date()).days for day in found.sort("site", "date")["date"]]
    assert days == pytest.approx([50, 240, 80, 240], abs=3)
    assert run("regions", year / "cam", "--out", edited).fails(2, "edited", "lost")


def test_a_bare_box_dates_nothing_at_a_move(year):
    found = pc.dates(pc.greenness(year / "cam", roi=BOX, days=1))
    for day, reason in found.filter(phase="senescence").select("date", "reason").rows():
        assert reason
        assert not day or abs((day - START.date()).days - 240) < 6


def test_one_week_is_enough_and_bare_trees_are_not(tmp_path):
    shoot(tmp_path / "june", [scene()] * 7)
    table = pc.regions(tmp_path / "june", out=tmp_path / "a.json", plot=tmp_path / "a.svg")
    assert table["share"].item() == pytest.approx(2 * 60 * 60 / SIZE[0] / SIZE[1], rel=0.2)
    assert "gcc" in pc.greenness(tmp_path / "june", roi=tmp_path / "a.json").columns
    shoot(tmp_path / "march", [scene(0, 0)] * 2)
    assert run("regions", tmp_path / "march", "--out", tmp_path / "b.json").fails(1, "draw.html")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda record: record.pop("view"), "view"),
        (lambda record: record.update(version=2), "newer"),
        (lambda record: record["view"].update(jpeg="AAAA"), "not a sound"),
        (lambda record: record["regions"][0].update(polygons=[[[1, 2]]]), "three or more"),
        (lambda record: record["regions"][0].update(polygons=[[[-9, 1]] * 3]), "no pixel"),
    ],
)
def test_a_damaged_regions_file_is_named(year, tmp_path, damage, cause):
    record = json.loads((year / "two.json").read_text())
    damage(record)
    damaged = put(tmp_path / "bad.json", json.dumps(record))
    assert run("greenness", year / "cam", "--roi", damaged).fails(1, "bad.json", cause)


def test_season_map_dates_each_crown_and_nothing_else(year, tmp_path):
    table, picture = tmp_path / "blocks.csv", tmp_path / "map.svg"
    result = run("season-map", year / "cam", "--out", picture, "--table", table, "--block", 10)
    assert result.status == 0, result.err
    blocks = np.array([[int(row[name]) for name in ("x", "y", "doy")] for row in read_csv(table)])
    x, y, doy = blocks.T
    assert ((y >= 100) & (y <= 170)).all()
    assert np.median(doy[x < 160]) == pytest.approx(110, abs=2)  # 20 April
    assert np.median(doy[x > 200]) == pytest.approx(140, abs=2)
    assert "May" in picture.read_text()


def test_season_map_says_why_there_is_none(tmp_path):
    shoot(tmp_path, [scene()] * 3)
    assert run("season-map", tmp_path, "--out", tmp_path / "a.png").fails(1, "no greenup")
