"""Plants of plain colours, plots of them, and a model that reads a tile's colour."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support import save

RED, GREEN, BLUE, SOIL = "Rosa rubra", "Rosa viridis L.", "Iris caerulea", None
COLOURS = {RED: (255, 0, 0), GREEN: (0, 255, 0), BLUE: (0, 0, 255), SOIL: (0, 0, 0)}
TAXA = [(RED, "Rosa", "Rosaceae", "30"), (GREEN, "Rosa", "Rosaceae", "10")]
TAXA += [(BLUE, "Iris", "Iridaceae", "20")]
TAXONOMY = "species,genus,family,species_id\n" + "".join(",".join(t) + "\n" for t in TAXA)


def write_colour_model(path, channels=(0, 1, 2), taxa=TAXA, **survey):
    """A species' score is one channel's mean, 0 to 1. Only a black tile shows no plant."""
    constants = {
        "full": np.float32(255),
        "sides": np.array([1, 2]),
        "across": np.array([1]),
        "channels": np.array(channels),
    }
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats", "sides"], ["means"], keepdims=0),
        helper.make_node("Div", ["means", "full"], ["shares"]),
        helper.make_node("Gather", ["shares", "channels"], ["scores"], axis=1),
        helper.make_node("ReduceMax", ["scores", "across"], ["best"], keepdims=0),
        helper.make_node("Sign", ["best"], ["plant"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", 16, 16, 3])],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("scores", "plant")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    record = {
        "format_version": 1,
        "kind": "species",
        "weights": str(channels),
        "backbone": "colours",
        "heads": {},
        "preprocessing": {"size_px": 16},
        "taxa": [dict(zip(("species", "genus", "family", "id"), t, strict=True)) for t in taxa],
        "survey": {"scales": [2], "pooling": 0, "threshold": 0.5} | survey,
    }
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"phenocli": json.dumps(record)})
    onnx.save(model, path)
    return path


def plot(path, *tiles):
    """Save a square grid of tiles, row by row. Each is a species or a colour."""
    side = round(len(tiles) ** 0.5)
    grid = np.array([COLOURS.get(tile, tile) for tile in tiles]).reshape(side, side, 3)
    return save(path, grid.repeat(60, axis=0).repeat(60, axis=1))


def lists(result):
    found = {}
    for row in result.rows:
        found.setdefault(row["quadrat_id"], []).extend(filter(None, [row["species"]]))
    return found
