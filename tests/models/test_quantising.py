"""The quantiser, on small networks whose weak spots are known."""

from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper
from torch import nn

from phenocli.errors import InputError
from phenocli.models.exporting import trace
from phenocli.models.int8.quantise import Check, deal_pictures, quantise
from phenocli.models.sessions import Runner


class Mixed(nn.Module):
    """Has each kind of layer that the backbones have, and channels of very different sizes."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 1), nn.ReLU())
        self.pool = nn.MaxPool2d(2)
        self.branch = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=1, groups=16),
            nn.Hardswish(),
            nn.Conv2d(16, 16, 3, padding=1, groups=2, bias=False),
        )
        self.tokens = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 8))
        loudness = torch.logspace(-0.5, 0.5, 16)
        self.stem[0].weight.data *= loudness.view(-1, 1, 1, 1)
        self.stem[2].weight.data /= loudness.view(1, -1, 1, 1)
        self.stem[2].weight.data[0] = 0  # a dead channel

    def forward(self, pictures):
        maps = self.pool(self.stem(pictures))
        return self.tokens((maps + self.branch(maps)).relu().flatten(2).transpose(1, 2)).mean(1)


class Cancelling(nn.Module):
    """Its answer is a small difference of large values, which 8 bits lose in the second layer."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Conv2d(4, 4, 1, bias=False) for _ in range(6)))
        for layer in self.layers:
            layer.weight.data = torch.eye(4).view(4, 4, 1, 1).clone()
        self.layers[0].weight.data[1, :2, 0, 0] = torch.tensor([1, 0.002])
        self.layers[1].weight.data[1, :2, 0, 0] = torch.tensor([-500.0, 500])

    def forward(self, pictures):
        return self.layers(pictures).mean((2, 3))


@cache
def prepared(kind, channels, count=80):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    colours = random.uniform(-1, 1, (count, 1, channels, 1, 1))
    pictures = (colours + random.normal(0, 0.3, (count, 1, channels, 12, 12))).astype(np.float32)
    names = "pictures", "scores", "count"
    return trace(kind().eval(), pictures[:, 0], {}, title="test", names=names), pictures


def close(limit):
    return Check("error", limit, lambda before, after: float(np.abs(before[0] - after[0]).max()))


def test_every_kind_of_layer_stays_close_and_cannot_saturate():
    model, pictures = prepared(Mixed, 3)
    small = quantise(model, list(pictures[:60]), [close(1)])
    assert "100% of the work" in small.summary
    unseen = pictures[60:, 0]
    before, after = Runner(model).run(unseen), Runner(small.model).run(unseen)
    assert np.abs(before - after).mean() < 0.1 * before.std(axis=0).mean()
    assert Runner(small.model).run(unseen[:1]) == pytest.approx(after[:1], abs=1e-6)
    graph = onnx.load_from_string(small.model)
    onnx.checker.check_model(graph)
    assert {node.domain for node in graph.graph.node} == {""}
    stored = map(numpy_helper.to_array, graph.graph.initializer)
    weights = [
        values.astype(int) for values in stored if values.dtype == np.int8 and values.ndim > 1
    ]
    assert len(weights) == 5
    assert 2 * 255 * max(np.abs(values).max() for values in weights) < 2**15


def test_gelu_is_written_so_that_onnx_runtime_fuses_it(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(prepared(Mixed, 3)[0], options, ["CPUExecutionProvider"])
    operators = [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]
    assert [name for name in operators if name == "Erf" or "Gelu" in name] == ["BiasGelu"]


def test_sensitive_layers_stay_in_float():
    model, pictures = prepared(Cancelling, 4)
    assert "100% of the work" in quantise(model, list(pictures), [close(100)]).summary
    careful = quantise(model, list(pictures), [close(0.01)])
    assert "67% of the work" in careful.summary
    before, after = (Runner(version).run(pictures[:, 0]) for version in (model, careful.model))
    assert np.median(np.abs(before - after)) < 0.003


def test_the_gate_sees_pictures_that_chose_nothing():
    model, pictures = prepared(Mixed, 3)
    pictures = pictures.copy()
    calibrating, picking, judging = deal_pictures(len(pictures))
    assert sorted([*calibrating, *picking, *judging]) == list(range(len(pictures)))
    first = quantise(model, list(pictures), [close(0.01)])
    pictures[judging] = pictures[judging] / 2
    assert quantise(model, list(pictures), [close(0.01)]).model == first.model
    pictures[judging] *= 100
    with pytest.raises(InputError, match=r"on 40 further pictures, [\d.]+ % error, and the limit"):
        quantise(model, list(pictures), [close(0.01)])
