"""A model whose files were altered gets a plain error, and reaches nothing outside itself."""

import copy
import json
import os
import random
import shutil

import onnx
import pytest

from phenocli.forecasting.forecaster import DEFAULT_MODEL as DATE_MODEL
from tests.quadrats.plants import write_colour_model
from tests.released.test_released import unpack
from tests.support import SAMPLES, TREE, put, run

WEATHER = "--weather", SAMPLES / "weather.csv", "--lat", "52.43", "--year", "2020"
ODD_VALUES = (None, [], {}, "", "../x", "\ud800", -1, 0, 10**9, 10**400, float("inf"), float("nan"))
TRIES = int(os.environ.get("PHENOCLI_ALTERATIONS", 25))


def alterations(record, count=TRIES):
    """Yield copies of `record`, each with one value replaced, and what was done."""
    generator = random.Random(0)
    for _ in range(count):
        altered = node = copy.deepcopy(record)
        trail = []
        while True:
            trail.append(
                generator.choice(list(node if isinstance(node, dict) else range(len(node))))
            )
            child = node[trail[-1]]
            if not (child and isinstance(child, dict | list)) or generator.random() < 0.1:
                break
            node = child
        node[trail[-1]] = value = generator.choice(ODD_VALUES)
        yield altered, f"{trail} = {value!r:.20}"


def check_each(results):
    """Each alteration is harmless, or refused for what it is."""
    faults = [
        f"{change}: {result.err[-200:]}"
        for change, result in results
        if "bug" in result.err or "Out of memory" in result.err
    ]
    assert faults == []


def with_records(source, target):
    model = onnx.load(source)
    for record, change in alterations(json.loads(model.metadata_props[0].value)):
        model.metadata_props[0].value = json.dumps(record)
        onnx.save(model, target)
        yield change


def test_an_exposure_model(tmp_path):
    learner = json.loads((unpack(tmp_path) / "models/exposure.json").read_bytes())["learner"]
    del learner["gradient_booster"]["model"]["trees"][2:]
    record = json.loads(learner["attributes"]["phenocli"])
    area = {"name": "box", "box": [0, 0, 64, 64], "frame_size": None, "mask_png": None}
    record["region"] = [area | {"start": "2000-01-01", "end": "2100-01-01"}]
    learners = [*alterations(learner)] + [
        (learner | {"attributes": {"phenocli": json.dumps(altered)}}, change)
        for altered, change in alterations(record)
    ]
    path = tmp_path / "model.json"
    check_each(
        (change, run("score-exposure", TREE, "--model", put(path, json.dumps({"learner": one}))))
        for one, change in learners
    )


@pytest.fixture
def date_model(tmp_path):
    return shutil.copytree(DATE_MODEL, tmp_path / "model")


def test_a_date_model(date_model):
    record = json.loads((date_model / "model.json").read_bytes())
    changes = (
        (put(date_model / "model.json", json.dumps(altered)), change)[1]
        for altered, change in [
            *alterations(record),
            *((record | {"seasons": s}, c) for s, c in alterations(record["seasons"])),
        ]
    )
    check_each((change, run("forecast", *WEATHER, "--model", date_model)) for change in changes)


def test_a_species_model(tmp_path):
    path = write_colour_model(tmp_path / "flora.onnx")
    changes = with_records(path, path)
    check_each((change, run("survey", TREE, "--model", path, "--no-cache")) for change in changes)


def test_a_classifier(tmp_path):
    path = write_colour_model(tmp_path / "lime.onnx")  # any graph with two outputs will do
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 32
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 32
    record = {"format_version": 1, "kind": "classifier", "classes": ["r", "g", "b"]}
    record |= {"otherwise": None, "region": [], "preprocessing": {"size_px": 32}}
    model.metadata_props[0].value = json.dumps(record)
    onnx.save(model, path)
    assert run("predict", TREE, "--model", path).row["predicted"] in "rgb"
    changes = with_records(path, path)
    check_each((change, run("predict", TREE, "--model", path)) for change in changes)


def test_deep_nesting(tmp_path):
    path = put(tmp_path / "model.json", "[" * 100_000)
    assert run("score-exposure", TREE, "--model", path).fails(1, "damaged")


@pytest.mark.parametrize("way", ["name", "link"])
def test_weights_outside_the_folder_are_not_read(date_model, way):
    (weights,) = date_model.glob("weights-*")
    outside = weights.rename(date_model.parent / weights.name)
    if way == "link":
        weights.symlink_to(outside)
    else:
        record = json.loads((date_model / "model.json").read_bytes())
        put(date_model / "model.json", json.dumps(record | {"weights": f"../{weights.name}"}))
    assert run("forecast", *WEATHER, "--model", date_model).fails(1, str(date_model))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_in_the_folder_is_not_waited_for(date_model):
    (date_model / "model.json").unlink()
    os.mkfifo(date_model / "model.json")
    assert run("forecast", *WEATHER, "--model", date_model).fails(1, str(date_model))
