import pickle

import numpy as np
import pytest

from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture
from phenocli.quadrats.scoring import TileReader, open_model
from phenocli.quadrats.selection import TileRule
from phenocli.quadrats.tiles import Tiling
from tests.quadrats.plants import BLUE, GREEN, RED, SOIL, TAXA, lists, plot, write_colour_model
from tests.support import modules_loaded_by, pixels_of, put, run, save

FAINT_BLUE = 0, 0, 102  # scores 0.4


def test_a_row_per_species_with_score_and_share_of_tiles(tmp_path, survey):
    photo = plot(tmp_path / "plots/a.png", RED, (204, 0, 0), (0, 153, 0), FAINT_BLUE)
    result = survey()
    assert result.out.splitlines() == [
        "path,quadrat_id,species,score,cover,genus,family,species_id,keep,reason",
        f"{photo},a,{RED},1,0.5,Rosa,Rosaceae,30,true,",
        f"{photo},a,{GREEN},0.6,0.25,Rosa,Rosaceae,10,true,",
    ]
    assert "Cover is the share of tiles" in result.err


def test_a_list_is_the_same_alone_and_in_a_batch_but_not_by_the_papers_rule(tmp_path, survey):
    plot(tmp_path / "plots/mono.png", RED, RED, RED, FAINT_BLUE)
    plot(tmp_path / "plots/rich.png", RED, GREEN, BLUE, BLUE)
    alone = survey("--no-cache", photos="plots/mono.png").rows
    assert [row["species"] for row in alone] == [RED]
    assert survey("--no-cache", "--workers", 2).rows[:1] == alone
    assert lists(survey("--mean-species", 2.5))["mono"] == [RED, BLUE]
    assert "out of reach" in survey("--mean-species", 4).err


def test_no_photo_vanishes(tmp_path, survey):
    plot(tmp_path / "plots/bare.png", *[SOIL] * 4)
    plot(tmp_path / "plots/faint.png", FAINT_BLUE, SOIL, SOIL, SOIL)
    save(tmp_path / "plots/tiny.png", np.zeros((30, 400, 3)))
    put(tmp_path / "plots/torn.jpg", b"\xff\xd8")
    result = survey("--quiet")
    assert [(row["species"], row["keep"], row["reason"]) for row in result.rows] == [
        ("", "true", ""),
        (BLUE, "true", ""),
        ("", "false", "too_small"),
        ("", "false", "unreadable"),
    ]
    assert "400x30 px it is too small to tile" in result.err
    assert survey("--format", "wide").out == f"quadrat_id,{BLUE}\nbare,0\nfaint,1\ntiny,\ntorn,\n"
    assert survey(photos="plots/tiny.png").fails(1, "tiny.png", "too small")


def test_wide_and_submission_formats(tmp_path, survey):
    plot(tmp_path / "plots/=a.png", RED, RED, GREEN, SOIL)
    plot(tmp_path / "plots/b.png", BLUE, SOIL, SOIL, SOIL)
    assert survey("--format", "wide", "--values", "cover").out.splitlines() == [
        f"quadrat_id,{BLUE},{RED},{GREEN}",
        "'=a,0,0.5,0.25",
        "b,0.25,0,0",
    ]
    assert survey("--format", "plantclef").out == (
        '"quadrat_id","species_ids"\n"\'=a","[10, 30]"\n"b","[20]"\n'
    )
    nameless = write_colour_model(tmp_path / "m.onnx", taxa=[(*t[:3], "") for t in TAXA])
    refused = run("survey", tmp_path / "plots", "--model", nameless, "--format", "plantclef")
    assert refused.fails(2, "species_id")


def test_a_table_gives_ids_and_passes_its_columns_on(tmp_path, survey):
    plot(tmp_path / "plots/june/a.png", *[RED] * 4)
    plot(tmp_path / "plots/july/a.png", *[BLUE] * 4)
    assert survey().fails(1, "quadrat id 'a'", "june/a.png", "july/a.png")
    rows = "plots/june/a.png;a1;wet;TRUE\nplots/july/a.png;a2;dry;FALSE\n"
    put(tmp_path / "list.csv", f"Path;Quadrat ID;soil;keep\n{rows}")
    first = survey(photos="list.csv")
    assert [(r["quadrat_id"], r["species"], r["soil"]) for r in first.rows] == [
        ("a2", "", "dry"),
        ("a1", RED, "wet"),
    ]
    put(tmp_path / "again.csv", first.out)
    assert survey(photos="again.csv").out == first.out


def test_scores_are_cached_by_photo_model_and_tiles(tmp_path, survey, colour_model):
    plot(tmp_path / "plots/a.png", (201, 7, 3), SOIL, SOIL, SOIL)
    assert "1 on cpu" in survey().err
    assert "1 from the cache" in survey("--threshold", 0.1, "--top-k", 2).err
    assert "1 on cpu" in survey("--scales", 1).err
    plot(tmp_path / "plots/a.png", (3, 7, 201), SOIL, SOIL, SOIL)
    assert lists(survey()) == {"a": [BLUE]}
    write_colour_model(colour_model, channels=(2, 1, 0))
    assert lists(survey()) == {"a": [RED]}


def test_the_crop_takes_half_its_share_from_each_side(tmp_path, survey):
    pixels = np.full((400, 600, 3), (0, 0, 255))
    pixels[20:380, 30:570] = 255, 0, 0
    save(tmp_path / "plots/a.png", pixels)
    assert survey("--crop", 0.1, "--scales", "4,5").row["cover"] == "1"
    flags = "--scales", "4,5", "--max-over-tiles", "--threshold", 0.001, "--resize", "bilinear"
    assert lists(survey("--crop", 0.1, *flags)) == {"a": [RED]}
    assert lists(survey("--crop", 0.09, *flags)) == {"a": [RED, BLUE]}
    assert "41 tiles" in survey("--scales", "4,5").err
    assert "49 tiles" in survey("--scales", 4, "--overlap", 0.5).err


def test_bagging_averages_models_and_crops(tmp_path, survey):
    plot(tmp_path / "plots/a.png", *[(255, 0, 51)] * 4)
    mirrored = write_colour_model(tmp_path / "m.onnx", channels=(2, 1, 1))
    assert float(survey("--model", mirrored).row["score"]) == pytest.approx(0.6)
    plot(tmp_path / "plots/a.png", *[SOIL] * 4, RED, *[SOIL] * 4)
    bagged = survey("--crop", "0,0.7", "--scales", 1).row
    assert float(bagged["score"]) == pytest.approx((1 / 9 + 1) / 2, abs=0.01)
    other = write_colour_model(tmp_path / "o.onnx", taxa=TAXA[::-1])
    assert survey("--model", other).fails(1, "same species")


@pytest.mark.parametrize("flags", ["bilinear", "lanczos --jpeg-quality 85"])
def test_other_resampling_sees_the_same_plants(tmp_path, survey, flags):
    plot(tmp_path / "plots/a.png", RED, RED, (0, 200, 0), SOIL)
    scores = [float(row["score"]) for row in survey("--resize", *flags.split()).rows]
    assert scores == pytest.approx([1, 200 / 255], abs=0.02)


def test_the_tile_filter_drops_ground_but_keeps_the_best_two(tmp_path, survey):
    for number in range(6):
        plot(tmp_path / f"examples/plant/{number}.png", RED)
        plot(tmp_path / f"examples/non-plant/{number}.png", BLUE)
    plot(tmp_path / "plots/mixed.png", BLUE, BLUE, RED, RED)
    plot(tmp_path / "plots/rock.png", *[BLUE] * 4)
    rows = survey("--tile-filter", tmp_path / "examples").rows
    assert [(row["species"], row["cover"]) for row in rows] == [(RED, "0.5"), (BLUE, "0.5")]
    assert survey("--tile-filter", tmp_path / "examples/plant").fails(1, "non-plant")


def test_overlays_mark_the_tiles_and_are_never_surveyed(tmp_path, survey):
    photo = plot(tmp_path / "plots/a.png", SOIL, SOIL, SOIL, BLUE)
    before = photo.read_bytes()
    first = survey("--overlay", photo.parent)
    assert survey("--overlay", photo.parent).out == first.out
    assert photo.read_bytes() == before
    picture = pixels_of(photo.with_name("a.overlay.jpg"))[:790].astype(int)
    rows, columns = np.nonzero((picture[..., :2].min(axis=2) > 190) & (picture[..., 2] < 110))
    assert min(rows) > 400
    assert min(columns) > 350
    assert survey("--overlay", photo).fails(1, "a.png")


def test_onnx_needs_no_torch(tmp_path, colour_model):
    photo = plot(tmp_path / "a.png", *[RED] * 4)
    loaded = modules_loaded_by("survey", photo, "--model", colour_model, "--no-cache")
    assert loaded.isdisjoint({"torch", "timm", "onnx", "sklearn", "matplotlib"})


def test_the_reader_pickles_without_its_network(tmp_path, colour_model):
    source = open_model(colour_model, "cpu").source
    sent = pickle.dumps(TileReader([(source, 16)], [Tiling(0, (2,))], TileRule(), use_cache=False))
    photo = str(plot(tmp_path / "a.png", BLUE, RED, RED, GREEN))
    scored = pickle.loads(sent).measure(Picture(photo), Frame(photo))
    assert scored.evidence.tile_species.tolist() == [2, 0, 0, 1]
    assert len(sent) < 1000


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--z-score", "--threshold"),
        ("--kernel --overlap 0.5 --threshold 1", "--overlap"),
        ("--threshold 1 --mean-species 4", "--threshold"),
        ("--threshold nan", "--threshold"),
        ("--scales 4,x", "--scales"),
        ("--scales 30 --overlap 0.9", "limit"),
        ("--crop 1", "--crop"),
        ("--min-species 3 --max-species 2", "--min-species"),
        ("--plot-pattern (", "regular expression"),
    ],
)
def test_wrong_flags_are_named(tmp_path, survey, flags, word):
    plot(tmp_path / "plots/a.png", *[RED] * 4)
    assert survey(*flags.split()).fails(2, word)


def test_a_wrong_model_is_named(tmp_path):
    photo = plot(tmp_path / "a.png", *[RED] * 4)
    assert run("survey", photo, "--model", put(tmp_path / "m.onnx", "x")).fails(1, "species model")
    checkpoint = put(tmp_path / "model_best.pth.tar", "x")
    assert run("survey", photo, "--model", checkpoint).fails(1, "import-checkpoint")
