"""An ONNX file from a stranger reaches nothing outside itself."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from phenocli.models.sessions import Runner
from tests.support import TREE, put, run

RECORD = {
    "format_version": 1,
    "kind": "classifier",
    "classes": ["a", "b"],
    "otherwise": None,
    "region": [],
    "preprocessing": {"size_px": 32},
}
ANSWER = np.array([[0.25, 0.75]], np.float32)


def floats(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)


def graph_giving(tensor, place):
    """Return a classifier whose probabilities are `tensor`, which it keeps in `place`."""
    constant = helper.make_node("Constant", [], ["stored"], value=tensor)
    inner = helper.make_graph([constant], "branch", [], [floats("stored")])
    yes = helper.make_node("Constant", [], ["yes"], value=numpy_helper.from_array(np.array(True)))
    nodes = {
        "initializer": [helper.make_node("Identity", [tensor.name], ["probabilities"])],
        "attribute": [constant, helper.make_node("Identity", ["stored"], ["probabilities"])],
        "branch": [
            yes,
            helper.make_node(
                "If", ["yes"], ["probabilities"], then_branch=inner, else_branch=inner
            ),
        ],
    }[place]
    graph = helper.make_graph(
        [*nodes, helper.make_node("Constant", [], ["novelty"], value_floats=[0.0])],
        "stranger",
        [helper.make_tensor_value_info("crops", TensorProto.UINT8, [1, 32, 32, 3])],
        [floats("probabilities"), floats("novelty")],
        [tensor] if place == "initializer" else [],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, {"phenocli": json.dumps(RECORD)})
    return model


@pytest.mark.parametrize("place", ["initializer", "attribute", "branch"])
def test_weights_in_other_files_are_not_read(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    private = put(tmp_path / "private.bin", ANSWER.tobytes())
    tensor = numpy_helper.from_array(ANSWER, "weights")
    honest = put(tmp_path / "honest.onnx", graph_giving(tensor, place).SerializeToString())
    assert run("predict", TREE, "--model", honest).row["p_b"] == "0.750000"
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    entry = tensor.external_data.add(key="location")
    for entry.value in (private.name, str(private), f"..{private}"):
        model = put(tmp_path / "stranger.onnx", graph_giving(tensor, place).SerializeToString())
        assert run("predict", TREE, "--model", model).fails(1, "stranger.onnx")


def test_custom_operators_are_refused(tmp_path):
    model = graph_giving(numpy_helper.from_array(ANSWER, "weights"), "initializer")
    model.graph.node[0].domain = "org.stranger"
    model.opset_import.add(domain="org.stranger", version=1)
    path = put(tmp_path / "stranger.onnx", model.SerializeToString())
    assert run("predict", TREE, "--model", path).fails(1, "stranger.onnx")


def test_weights_at_an_address_in_memory_are_not_read(tmp_path):
    tensor = TensorProto(name="weights", data_type=TensorProto.FLOAT, dims=ANSWER.shape)
    tensor.data_location = TensorProto.EXTERNAL
    place = {"location": "*/_ORT_MEM_ADDR_/*", "offset": ANSWER.ctypes.data, "length": 8}
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    for kind in ("initializer", "attribute", "branch"):
        model = put(tmp_path / "stranger.onnx", graph_giving(tensor, kind).SerializeToString())
        assert run("predict", TREE, "--model", model).fails(1, "stranger.onnx")


def test_a_session_leaves_the_cores_to_the_workers():
    model = graph_giving(numpy_helper.from_array(ANSWER, "weights"), "initializer")
    options = Runner(model.SerializeToString())._session.get_session_options()
    assert (options.intra_op_num_threads, options.execution_mode.name) == (1, "ORT_SEQUENTIAL")
