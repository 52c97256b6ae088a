"""Rewriting a float ONNX graph so that chosen layers run in 8 bits.

The result has only standard operators: each such layer stands between DequantizeLinear and
QuantizeLinear nodes, which ONNX Runtime fuses into one integer kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from phenocli.models.int8.ranges import PASSING, Code, Layer, Values, sole_readers

# Without VNNI, x86 adds two products of a byte and a weight in 16 bits, and saturates. Weights of
# 7 bits cannot reach that limit, so the gate holds on those CPUs too.
LARGEST_WEIGHT = 64
_BLOCK, _PANEL = 576, 32
_DAMPING = 0.02


def round_weights(weights: Values, samples: Values, steps: Values) -> NDArray[np.int8]:
    """Return `weights` in whole `steps`, passing each one's error on to those not yet rounded.

    `weights` is (groups, outputs, inputs), `samples` of what they read (groups, samples, inputs),
    and `steps` (groups, outputs, 1). Reference: Frantar et al. (2023), GPTQ, ICLR.
    """
    blocks = [slice(start, start + _BLOCK) for start in range(0, weights.shape[2], _BLOCK)]
    rounded = [_round_block(weights[..., b] / steps, samples[..., b]) for b in blocks]
    return np.concatenate(rounded, axis=2)


def _round_block(weights: Values, samples: Values) -> NDArray[np.int8]:
    inputs = weights.shape[2]
    moments = (samples.mT @ samples).astype(float)
    power = np.trace(moments, axis1=1, axis2=2)[:, None, None] / inputs
    moments += (_DAMPING * power + 1e-20) * np.eye(inputs)
    shares = np.linalg.cholesky(np.linalg.inv(moments), upper=True)
    shares = (shares / np.diagonal(shares, axis1=1, axis2=2)[..., None]).astype(np.float32)
    rest = np.ascontiguousarray(weights.mT)
    whole = np.empty(rest.shape, np.int8)
    for start in range(0, inputs, _PANEL):
        end = min(start + _PANEL, inputs)
        for row in range(start, end):
            whole[:, row] = np.rint(rest[:, row]).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
            rest[:, row] -= whole[:, row]  # from here on, the row holds its error
            rest[:, row + 1 : end] -= shares[:, row, row + 1 : end, None] * rest[:, row, None]
        rest[:, end:] -= shares[:, start:end, end:].mT @ rest[:, start:end]
    return whole.mT


@dataclass(frozen=True)
class RoundedLayer:
    """A layer that reads its input's code, with weights in whole steps for each output."""

    layer: Layer
    whole: NDArray[np.int8]
    steps: Values

    @classmethod
    def of(cls, layer: Layer, code: Code) -> Self:
        outputs, inputs = layer.weights.shape[:2]
        scales = code.channel_scales.reshape(-1, inputs, 1)
        groups = len(scales)
        weights = layer.weights.reshape(groups, outputs // groups, inputs, -1) * scales[:, None]
        weights = weights.reshape(groups, outputs // groups, -1)
        samples = layer.samples / scales.reshape(-1, 1)
        samples = samples.reshape(len(samples), groups, -1).swapaxes(0, 1)
        steps = np.abs(weights).max(axis=2, keepdims=True) / LARGEST_WEIGHT + np.float32(1e-20)
        # A dead channel's weights are so small that its bias would overflow 32 bits.
        steps = np.maximum(steps, np.abs(layer.bias).reshape(steps.shape) / code.step / 2**29)
        whole = round_weights(weights, samples, steps)
        return cls(layer, whole.reshape(layer.weights.shape), steps.ravel())


def rewrite(
    model: onnx.ModelProto, layers: Sequence[RoundedLayer], codes: dict[str, Code]
) -> onnx.ModelProto:
    """Return the graph with `layers` in 8 bits."""
    graph = _Rewriter(model.graph, codes)
    layer_of = {rounded.layer.node.output[0]: rounded for rounded in layers}
    for node in model.graph.node:
        if layer := layer_of.get(node.output[0]):
            graph.add_layer(layer)
        else:
            graph.add_other(node)
    for output in model.graph.output:
        graph.real(output.name)
    used = {output.name for output in model.graph.output}
    nodes = []
    for node in reversed(graph.nodes):
        if used.intersection(node.output):
            used.update(node.input)
            nodes.append(node)
    body = helper.make_graph(
        nodes[::-1],
        model.graph.name,
        model.graph.input,
        model.graph.output,
        [tensor for tensor in (*model.graph.initializer, *graph.stored) if tensor.name in used],
    )
    result = helper.make_model(body, ir_version=model.ir_version, opset_imports=model.opset_import)
    result.metadata_props.extend(model.metadata_props)
    return result


class _Rewriter:
    """A tensor has a real form, under its own name, and a coded one. Each is made when needed."""

    def __init__(self, graph: onnx.GraphProto, codes: dict[str, Code]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.stored: list[onnx.TensorProto] = []
        self._codes = dict(codes)
        self._bytes: dict[str, str] = {}
        self._born_coded: set[str] = set()
        self._layer_results: set[str] = set()
        self._decoded: set[str] = set()
        self._rectified = {
            name: node.output[0]
            for name, node in sole_readers(graph).items()
            if node.op_type == "Relu"
        }

    def add_layer(self, rounded: RoundedLayer) -> None:
        layer = rounded.layer
        source, result = layer.node.input[0], layer.node.output[0]
        if not layer.is_convolution:
            matrix = self._dequantised(rounded.whole.T, rounded.steps, axis=1)
            self._add("MatMul", [self._coded(source), matrix], result)
            return
        source_step = np.float32(self._codes[source].step)
        bias = np.rint(layer.bias / (rounded.steps * source_step)).astype(np.int32)
        steps = rounded.steps / self._codes[result].channel_scales.ravel()
        inputs = [
            self._coded(source),
            self._dequantised(rounded.whole, steps, axis=0),
            self._dequantised(bias, steps * source_step, axis=0),
        ]
        self._add_coded(layer.node, inputs)
        self._layer_results.add(result)

    def add_other(self, node: onnx.NodeProto) -> None:
        if node.output[0] in self._born_coded:  # a Relu that the node before it took over
            return
        # A sum follows its branch, so that one float block does not leave all later sums in float.
        leading = self._layer_results if node.op_type == "Add" else self._born_coded
        if node.op_type in PASSING and leading.intersection(node.input) and self._passes(node):
            self._add_coded(node, [self._coded(name) for name in node.input])
            return
        for name in node.input:
            self.real(name)
        self.nodes.append(node)

    def real(self, name: str) -> None:
        if name in self._born_coded and name not in self._decoded:
            scales = self._store(self._codes[name].channel_scales)
            self._add("Mul", [self._coded(name), scales], name)
            self._decoded.add(name)

    def _passes(self, node: onnx.NodeProto) -> bool:
        """Tell whether the node's tensors all have codes, with the same scales."""
        codes = [self._codes.get(name) for name in (*node.input, *node.output)]
        return all(codes) and len({id(code.channel_scales) for code in codes if code}) == 1

    def _coded(self, name: str) -> str:
        if name not in self._bytes:
            inverse = self._store(1 / self._codes[name].channel_scales)
            self._encode(name, self._add("Mul", [name, inverse]))
        return self._add("DequantizeLinear", [self._bytes[name], *self._step_and_zero(name)])

    def _add_coded(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        value = self._add(node.op_type, inputs)
        self.nodes[-1].attribute.extend(node.attribute)
        # A code that starts at zero does a Relu's work.
        name = self._rectified.get(node.output[0], node.output[0])
        if node.op_type == "MaxPool" and name == node.output[0]:
            self._codes[name] = self._codes[node.input[0]]  # it only picks among codes
        self._encode(name, value)
        self._born_coded.add(name)

    def _encode(self, name: str, value: str) -> None:
        self._bytes[name] = self._add("QuantizeLinear", [value, *self._step_and_zero(name)])

    def _step_and_zero(self, name: str) -> list[str]:
        code = self._codes[name]
        return [self._store(np.float32(code.step)), self._store(np.uint8(code.zero))]

    def _dequantised(self, whole: Any, steps: Values, *, axis: int) -> str:
        parts = whole, steps, np.zeros(len(steps), whole.dtype)
        return self._add("DequantizeLinear", list(map(self._store, parts)), axis=axis)

    def _add(self, operator: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or f"int8_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _store(self, values: Any) -> str:
        name = f"int8_stored_{len(self.stored)}"
        self.stored.append(numpy_helper.from_array(np.asarray(values), name))
        return name
