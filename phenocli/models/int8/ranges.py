"""What a float ONNX graph's layers see on real pictures, and the 8-bit codes that fit it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import permutations
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from phenocli.models.sessions import Runner

Values = NDArray[np.float32]

# These commute with a positive scale for each channel, so they can work on coded tensors.
PASSING = ("Relu", "MaxPool", "Add")
_LARGE_WEIGHTS = 4_000_000
_SAMPLES, _SAMPLES_PER_INPUT = 2048, 16  # or those of depthwise layers would take gigabytes
_FLAT_BELOW = {"Relu": 0, "HardSwish": -3}  # lower values need no codes
_QUIET = 0.25  # of the mean channel's size: one that was quiet so far may speak up later
_HEADROOM = 1.1  # clipping costs far more than rounding


@dataclass(frozen=True)
class Layer:
    """A convolution or a matrix product that is worth running in 8 bits."""

    node: onnx.NodeProto
    weights: Values  # (outputs, inputs of a group, ...), also for a matrix product
    bias: Values
    multiplications: int
    samples: Values  # of what the weights read: (samples, channels, places in the kernel)

    @property
    def is_convolution(self) -> bool:
        return bool(self.node.op_type == "Conv")


@dataclass(frozen=True)
class Code:
    """A tensor is stored as round(value / channel_scales / step) + zero, in 0 to 255."""

    channel_scales: Values  # shaped to broadcast against the tensor
    step: float
    zero: int


def with_outputs(model: onnx.ModelProto, names: Iterable[str]) -> bytes:
    """Return the graph with these tensors as its outputs."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.output[:]
    copy.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return bytes(copy.SerializeToString())


def sole_readers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """Map each tensor that only one node reads to that node."""
    reads = Counter(name for node in graph.node for name in node.input)
    reads.update(output.name for output in graph.output)
    return {name: node for node in graph.node for name in node.input if reads[name] == 1}


def calibrate(
    model: onnx.ModelProto, rows: Sequence[NDArray[Any]]
) -> tuple[list[Layer], dict[str, Code]]:
    """Return the layers in the graph's order, and a code for each tensor around them."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if _has_weights(node, stored)]
    axes = {node.input[0]: 1 if node.op_type == "Conv" else -1 for node in nodes}
    convolved = {node.output[0] for node in nodes if node.op_type == "Conv"}
    passing = []
    for node in model.graph.node:
        if node.op_type in PASSING and convolved.issuperset(node.input):
            convolved.add(node.output[0])
            passing.append(node)
    axes |= dict.fromkeys(convolved, 1)
    kernels = {node.output[0]: tuple(stored[node.input[1]].dims[2:]) for node in nodes}
    runner, random = Runner(with_outputs(model, axes)), np.random.default_rng(0)
    seen: dict[str, _Seen] = {}
    samples = defaultdict(list)
    for row in rows:
        tensors = dict(zip(axes, runner.outputs(row[None]), strict=True))
        for name, tensor in tensors.items():
            seen[name] = _widened(seen.get(name), tensor, axes[name])
        for node in nodes:
            windows = _windows(tensors[node.input[0]], kernels[node.output[0]])
            inputs = np.prod(stored[node.input[1]].dims[1:]) if node.op_type == "Conv" else _SAMPLES
            count = min(_SAMPLES, _SAMPLES_PER_INPUT * inputs) // len(rows) + 1
            drawn = random.integers(windows.shape[:2], size=(count, 2))
            samples[node.output[0]].append(windows[*drawn.T])

    _drop_unused_lows(model.graph, passing, seen)
    layers = []
    for node in nodes:
        weights, *bias = (numpy_helper.to_array(stored[name]) for name in node.input[1:])
        weights = weights if node.op_type == "Conv" else weights.T
        places = seen[node.output[0] if node.op_type == "Conv" else node.input[0]].places
        read = np.concatenate(samples.pop(node.output[0]))
        read = read.reshape(*read.shape[:2], -1)
        # Heads and gates see one place a picture, and the first layer sees three colours. They
        # gain no speed in 8 bits, and decide much.
        if (places > 1 or weights.size > _LARGE_WEIGHTS) and read.shape[1] > 3:
            offsets = bias[0] if bias else np.zeros(len(weights), np.float32)
            layers.append(Layer(node, weights, offsets, weights.size * places, read))
    return layers, _choose_codes(passing, seen)


def _has_weights(node: onnx.NodeProto, stored: dict[str, onnx.TensorProto]) -> bool:
    if node.op_type not in ("Conv", "MatMul") or not all(n in stored for n in node.input[1:]):
        return False
    return len(stored[node.input[1]].dims) == (4 if node.op_type == "Conv" else 2)


@dataclass(frozen=True)
class _Seen:
    low: Values  # for each channel, shaped to broadcast against the tensor
    high: Values
    places: int


def _widened(seen: _Seen | None, tensor: Values, axis: int) -> _Seen:
    others = tuple(np.delete(np.arange(tensor.ndim), axis))
    low, high = tensor.min(others, keepdims=True), tensor.max(others, keepdims=True)
    if seen:
        low, high = np.minimum(low, seen.low), np.maximum(high, seen.high)
    return _Seen(low, high, tensor.size // tensor.shape[axis])


def _drop_unused_lows(
    graph: onnx.GraphProto, passing: Sequence[onnx.NodeProto], seen: dict[str, _Seen]
) -> None:
    """Spend no codes on values so low that an activation flattens them anyway."""
    readers = sole_readers(graph)
    floors: dict[str, Values | float] = {
        name: _FLAT_BELOW[node.op_type]
        for name, node in readers.items()
        if node.op_type in _FLAT_BELOW
    }
    for node in passing:
        if node.op_type == "Add" and node.output[0] in floors:
            for name, other in permutations(node.input):
                if name in readers:
                    floors[name] = floors[node.output[0]] - _HEADROOM * seen[other].high
    for name in floors.keys() & seen.keys():
        low = np.maximum(seen[name].low, floors[name])
        seen[name] = _Seen(low, np.maximum(seen[name].high, low), seen[name].places)


def _windows(tensor: Values, kernel: tuple[int, ...]) -> Values:
    """Return a view of all that a kernel can read: (rows, columns, channels, ...)."""
    if not kernel:
        return tensor.reshape(1, -1, tensor.shape[-1])
    lacking = np.maximum(np.subtract(kernel, tensor.shape[2:]), 0)
    maps = np.pad(tensor[0], [(0, 0), *((0, n) for n in lacking)]) if lacking.any() else tensor[0]
    return np.moveaxis(sliding_window_view(maps, kernel, axis=(1, 2)), 0, 2)


def _choose_codes(passing: Sequence[onnx.NodeProto], seen: dict[str, _Seen]) -> dict[str, Code]:
    """Bring all channels to one size, and leave it to the next weights to undo that.

    A few loud channels would otherwise use up all 256 steps. Reference: Xiao et al. (2023),
    SmoothQuant. Tensors that are added or passed on must share their channels' scales.
    """
    family = {name: frozenset([name]) for name in seen}
    for node in passing:
        joined = frozenset().union(*(family[name] for name in (*node.input, node.output[0])))
        family |= dict.fromkeys(joined, joined)
    codes = {}
    for names in set(family.values()):
        sizes = reduce(np.maximum, (np.maximum(seen[n].high, -seen[n].low) for n in names))
        scales = sizes / (sizes.mean() + 1e-20) + _QUIET
        for name in names:
            low = _HEADROOM * min(float((seen[name].low / scales).min()), 0)
            high = _HEADROOM * max(float((seen[name].high / scales).max()), 0)
            step = (high - low) / 255 or 1.0
            codes[name] = Code(scales, step, round(-low / step))
    return codes
