import argparse
import json
import os
import shutil

import numpy as np
import pytest
import timm
import torch

from phenocli.frames.inputs import Inputs
from phenocli.models.networks import run_network
from phenocli.models.scratch import ScratchRows
from phenocli.quadrats.heads import Examples, HeadFitter, HeadSearch, Task
from phenocli.quadrats.network import Familiarity, load_species_network
from phenocli.quadrats.specimens import load_specimens
from tests.quadrats.plants import BLUE, COLOURS, GREEN, RED, TAXA, TAXONOMY, lists, plot
from tests.support import pixels_of, put, read_csv, run, save

QUICK = "--arch", "mobilenet_v3_large", "--size", 32, "--views", 3, "--mosaics", 6, "--workers", 1


def plant(species, seed, side=64):
    stripes = np.indices((side, side))[seed % 2, ..., None] // (side // 8) % 2
    return COLOURS[species] * (0.6 + 0.4 * stripes) + np.random.default_rng(seed).normal(0, 9, 3)


def write_plants(folder, count=6):
    """Return PlantCLEF's metadata for the pictures. Two in a row are of one observation."""
    rows = ["image_name;organ;species_id;obs_id;species;genus;family"]
    for species, genus, family, species_id in TAXA:
        for n in range(count):
            name, organ = f"{species_id}-{n}.png", ("leaf", "flower")[n % 2]
            save(folder / species_id / name, plant(species, n))
            rows.append(
                f"{name};{organ};{species_id};{species_id}{n // 2};{species};{genus};{family}"
            )
    put(folder / "30/sheet.png", "a scan is never opened")
    return "\n".join([*rows, f"sheet.png;scan;30;1;{RED};Rosa;Rosaceae"])


@pytest.fixture(scope="module")
def flora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("species")
    metadata = put(folder / "metadata.csv", write_plants(folder / "plants"))
    plot(folder / "rock/a.png", (90, 80, 70))
    flags = "--taxonomy", metadata, "--non-plant", folder / "rock", *QUICK
    result = run("train", folder / "plants", *flags, "--out", folder / "flora")
    assert result.status == 0, result.err
    assert "18 pictures of 3 species. Left out: 1 scans." in result.err
    assert "Warning" not in result.err
    return folder / "flora"


def test_each_level_keeps_its_version_of_least_loss(flora):
    rows, record = read_csv(flora / "metrics.csv"), json.loads((flora / "model.json").read_text())
    assert set(record["heads"]) == {"species", "genus", "family", "organ", "plant"}
    for level, widths in record["heads"].items():
        best, other = sorted(
            (r for r in rows if r["level"] == level), key=lambda r: float(r["loss"])
        )
        assert (best["chosen"], other["chosen"]) == ("true", "false")
        assert len(widths) - 1 == int(best["layers"])
    assert record["held_out"]["mosaics"] == 6
    assert str(record["survey"]["threshold"]) in (flora / "report.html").read_text()


def test_scores_are_the_product_of_the_levels(flora):
    model, _ = load_species_network(flora)
    tiles = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    embeddings = torch.from_numpy(model.embedder.embeddings(tiles))
    species, genus, family = (
        model.heads[level](embeddings).softmax(1).detach().numpy()
        for level in ("species", "genus", "family")
    )
    iris_then_roses = [0, 1, 1]
    expected = species * genus[:, iris_then_roses] * family[:, iris_then_roses]
    expected *= model.heads["familiarity"](embeddings).numpy()
    assert run_network(model, tiles)[0] == pytest.approx(expected, rel=1e-4)


def test_the_folder_and_its_onnx_file_find_the_plants_and_leave_ground_bare(flora, tmp_path):
    halves = [np.tile(plant(species, 8), (4, 2, 1)) for species in (RED, BLUE)]
    save(tmp_path / "plots/two.png", np.hstack(halves))
    save(tmp_path / "plots/one.png", np.tile(plant(GREEN, 9), (4, 4, 1)))
    save(
        tmp_path / "plots/bare.png", np.random.default_rng(0).normal((99, 80, 60), 9, (256, 256, 3))
    )
    assert run("export-onnx", flora, "--out", tmp_path / "flora.onnx").status == 0
    for model in (flora, tmp_path / "flora.onnx"):
        found = lists(run("survey", tmp_path / "plots", "--model", model))
        assert {name: set(species) for name, species in found.items()} == {
            "bare": set(),
            "one": {GREEN},
            "two": {RED, BLUE},
        }
    assert run("predict", tmp_path / "plots", "--model", flora).fails(1, "is a species model")
    few = "--int8", "--frames", tmp_path / "plots", "--out", tmp_path / "small.onnx"
    assert run("export-onnx", flora, *few).fails(1, "20 pictures")


def test_plants_unlike_all_species_are_unknown_and_a_sward_is_no_ground(flora, tmp_path):
    strict = shutil.copytree(flora, tmp_path / "strict")
    record = json.loads((strict / "model.json").read_text())
    put(strict / "model.json", json.dumps(record | {"least_cosine": 1.1}))  # nothing is that near
    grain = np.random.default_rng(0).normal(0, 9, (256, 256, 3))
    save(tmp_path / "plots/bare.png", grain + np.array([99, 80, 60]))
    save(tmp_path / "plots/rose.png", np.tile(plant(RED, 9), (4, 4, 1)))
    save(tmp_path / "plots/sward.png", grain + np.array([99, 100, 60]))
    rows = run("survey", tmp_path / "plots", "--model", strict, "--overlay", tmp_path).rows
    assert [(row["species"], row["unknown"]) for row in rows] == [("", "0"), ("", "1"), ("", "1")]
    red, green, _ = np.moveaxis(pixels_of(tmp_path / "sward.overlay.jpg").astype(int), 2, 0)
    assert np.mean(red - green > 120) > 0.01
    assert float(run("survey", tmp_path / "plots/rose.png", "--model", flora).row["unknown"]) < 0.2


def test_a_tile_is_familiar_by_its_angle_to_a_species_mean():
    familiarity = Familiarity(torch.tensor([[2.0, 0], [0, 5]]), least_cosine=0.7)
    found = familiarity(torch.tensor([[4.0, 3], [-1, 1]]))  # cosines 0.8, 0.6 and -0.71, 0.71
    assert found.round().tolist() == [[1, 0], [0, 1]]


def test_an_observation_stays_on_one_side(flora):
    data = load_specimens(Inputs([flora.parent / "plants"]), flora.parent / "metadata.csv")
    for seed in range(10):
        held_out = data.hold_out(seed)
        assert np.bincount(data.species[held_out]).tolist() == [2, 2, 2]
        assert (held_out[::2] == held_out[1::2]).all()


def test_two_layers_win_where_one_cannot_separate():
    points = np.random.default_rng(0).normal(size=(256, 2))
    store = ScratchRows(np.float16)
    store.append(points.repeat(16, axis=1))
    examples = Examples(np.arange(256), (points.prod(axis=1) > 0).astype(np.intp))
    task = Task(examples, np.arange(256) % 4 == 0, 2)
    _, (one, two) = HeadSearch(HeadFitter(store, torch.device("cpu"), 0), {"genus": task}).compare()
    assert two.is_chosen
    assert one.score.accuracy < 0.7 < 0.85 < two.score.accuracy


@pytest.mark.parametrize(
    ("taxonomy", "words"),
    [
        (TAXONOMY.replace(RED, "Rosa rubens"), ("'Rosa rubra' is missing", "mean Rosa rubens")),
        (TAXONOMY + "Iris alba,Iris,Liliaceae,5", ("line 5", "Iris is in two families", "line 4")),
        (TAXONOMY + f"{RED},Iris,Iridaceae,30", ("line 5", "in Iris here")),
        (TAXONOMY + "Poa annua,Poa,,5", ("line 5", "family is empty")),
        ("species,genus\n", ("'family'",)),
    ],
)
def test_faults_in_the_taxonomy_are_named(tmp_path, taxonomy, words):
    for name in ("Rosa_rubra", "Iris_caerulea"):
        plot(tmp_path / f"plants/images/{name}/a.png", RED)
    flags = "--taxonomy", put(tmp_path / "taxonomy.csv", taxonomy), "--out", tmp_path / "flora"
    assert run("train", tmp_path / "plants", *flags).fails(1, *words)
    assert not (tmp_path / "flora").exists()


def test_flags_of_the_other_kind_of_model_are_refused(tmp_path):
    start = "train", tmp_path, "--out", tmp_path / "flora"
    assert run(*start, "--views", 2).fails(2, "--taxonomy")
    assert run(*start, "--taxonomy", "t.csv", "--mode", "finetune").fails(2, "--mode finetune")


def test_a_checkpoint_of_plantclefs_structure_is_a_model_and_a_backbone(tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("vit_small_patch14_reg4_dinov2", img_size=28, num_classes=3).eval()
    checkpoint = tmp_path / "vit/model_best.pth.tar"
    put(checkpoint)
    content = {"epoch": 9, "args": argparse.Namespace(lr=1), "state_dict": {"a": torch.ones(1)}}
    torch.save(content | {"state_dict_ema": network.state_dict()}, checkpoint)
    put(tmp_path / "class_mapping.txt", "10\n20\n30\n")
    names = "".join(f'"{taxon[3]}";"{taxon[0]}"\n' for taxon in TAXA)
    put(tmp_path / "species_id_to_name.txt", f'"species_id";"species"\n{names}')
    assert run("import-checkpoint", checkpoint, "--out", tmp_path / "ready").status == 0

    photo = plot(tmp_path / "a.png", RED)
    flags = "--model", tmp_path / "ready", "--scales", 1, "--min-species", 3
    found = {row["species"]: float(row["score"]) for row in run("survey", photo, *flags).rows}
    red = (torch.tensor([1.0, 0, 0]) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    expected = network(red.view(1, 3, 1, 1).expand(1, 3, 28, 28)).softmax(1)[0].tolist()
    assert [found[name] for name in (GREEN, BLUE, RED)] == pytest.approx(expected, rel=1e-4)

    metadata = put(tmp_path / "metadata.csv", write_plants(tmp_path / "plants", count=1))
    flags = "--taxonomy", metadata, "--backbone", tmp_path / "ready", "--views", 0, "--workers", 1
    trained = run("train", tmp_path / "plants", *flags, "--out", tmp_path / "flora")
    assert "was not set on mosaics" in trained.err
    body = load_species_network(tmp_path / "flora")[0].embedder.body
    assert torch.equal(body.pos_embed, network.pos_embed)


def test_a_checkpoint_that_holds_code_is_not_loaded(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict_ema": MakesFolder()}, tmp_path / "model.pth.tar")
    start = "import-checkpoint", tmp_path / "model.pth.tar", "--out", tmp_path / "ready"
    assert run(*start).fails(1, "--class-mapping")
    put(tmp_path / "class_mapping.txt", "10\n20\n30\n")
    assert run(*start, "--taxonomy", put(tmp_path / "t.csv", TAXONOMY)).fails(1, "could run code")
    assert not (tmp_path / "ran").exists()
