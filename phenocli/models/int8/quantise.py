"""From a float ONNX graph to one in 8 bits that has shown that it gives the same answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of, setting
from phenocli.frames.parallel import parallel_map, with_progress
from phenocli.models.int8.graph import RoundedLayer, rewrite
from phenocli.models.int8.ranges import Code, calibrate, with_outputs
from phenocli.models.sessions import Outputs, Runner

log = logger_of(__name__)

Batch = NDArray[Any]

# Neighbours may be near twins, and stay together. Runs are short, so that a brief phase reaches
# every part.
_FEWEST_RUNS, _LONGEST_RUN = 32, 8
_CALIBRATION_ROWS, _SENSITIVITY_ROWS = 96, 8
_SEGMENTS = 12
_MOST_FLOAT = 0.5  # of the multiplications
_MARGIN = 0.6  # of each limit while picking, so that the gate is not left to luck


@dataclass(frozen=True)
class Check:
    """`measure` compares one picture's outputs, float and 8-bit. Its mean may reach `limit`."""

    what: str  # follows a percentage
    limit: float
    measure: Callable[[Outputs, Outputs], float]


CHANGED_ANSWERS = Check(
    "of the answers change",
    0.005,
    lambda before, after: float(np.mean(before[0].argmax(-1) != after[0].argmax(-1))),
)
MOVED_PROBABILITIES = Check(
    "of the probability moves",
    0.02,
    lambda before, after: float(np.abs(before[0] - after[0]).sum(-1).mean() / 2),
)


class Int8Model(NamedTuple):
    model: bytes
    summary: str


def deal_pictures(count: int) -> tuple[list[int], list[int], list[int]]:
    """Return the pictures that calibrate, that pick the float layers, and that judge."""
    run = np.clip(count // _FEWEST_RUNS, 1, _LONGEST_RUN)
    roles = np.array([0, 2, 1, 2])[np.arange(count) // run % 4]
    calibrating, picking, judging = (np.flatnonzero(roles == role).tolist() for role in range(3))
    return calibrating, picking, judging


def quantise(
    model: bytes, pictures: Sequence[Batch], checks: Sequence[Check], workers: int | None = None
) -> Int8Model:
    """`pictures` holds an input batch for each picture, in order of camera and time.

    Half of them are the gate. They are looked at once, after every choice has been made.
    """
    calibrating, picking, judging = ([pictures[i] for i in p] for p in deal_pictures(len(pictures)))
    graph = onnx.load_from_string(model)
    rows = [row for picture in calibrating for row in picture]
    layers, codes = calibrate(graph, _evenly(rows, _CALIBRATION_ROWS))
    if not layers:
        raise InputError(
            f"This network has no layer that can run in 8 bits. Leave out {setting('int8')}."
        )
    rounding = parallel_map(lambda x: RoundedLayer.of(x, codes[x.node.input[0]]), layers, workers)
    rounded = list(with_progress(rounding, len(layers), "Rounding"))
    work = _multiplications(rounded)

    before = _outputs(model, picking, workers)
    for chosen in _ever_fewer(graph, rounded, codes, _evenly(rows, _SENSITIVITY_ROWS), workers):
        candidate = rewrite(graph, chosen, codes).SerializeToString()
        figures = _figures(checks, before, _outputs(candidate, picking, workers))
        share = _multiplications(chosen) / work
        log.debug("%.0f%% in 8 bits: %s", 100 * share, _spell(figures))
        if all(figure <= _MARGIN * check.limit for check, figure in figures.items()):
            break

    before, after = (_outputs(version, judging, workers) for version in (model, candidate))
    figures = _figures(checks, before, after)
    where = f"With {share:.0%} of the work in 8 bits, on {len(judging)} further pictures"
    for check, figure in figures.items():
        if not figure <= check.limit:
            raise InputError(
                f"{where}, {_spell({check: figure})}, and the limit is {100 * check.limit:g} %. "
                f"Nothing was written. Export without {setting('int8')}."
            )
    return Int8Model(candidate, f"{where}, {_spell(figures)}.")


def _ever_fewer(
    graph: onnx.ModelProto,
    layers: Sequence[RoundedLayer],
    codes: dict[str, Code],
    rows: Sequence[Batch],
    workers: int | None,
) -> Iterator[list[RoundedLayer]]:
    """Yield the layers to run in 8 bits: all, then without those that harm most for their work.

    Neighbours go together, since each change between floats and bytes costs time.
    """
    yield list(layers)
    parts = np.array_split(np.arange(len(layers)), min(_SEGMENTS, len(layers)))
    segments = [[layers[index] for index in part] for part in parts]
    # Probabilities near 0 and 1 hide an error that their logits show.
    squashed = {n.output[0]: n.input[0] for n in graph.graph.node if n.op_type == "Softmax"}
    watched = [squashed.get(output.name, output.name) for output in graph.graph.output]
    exact = Runner(with_outputs(graph, watched)).outputs(np.stack(rows))

    def harm(segment: list[RoundedLayer]) -> float:
        found = Runner(with_outputs(rewrite(graph, segment, codes), watched)).outputs(
            np.stack(rows)
        )
        errors = (
            np.mean((a - b) ** 2) / (a.var() + 1e-12) for a, b in zip(exact, found, strict=True)
        )
        return float(sum(errors))

    trials = parallel_map(harm, segments, workers)
    harms = np.array(list(with_progress(trials, len(segments), "Finding sensitive layers")))
    costs = np.array([_multiplications(segment) for segment in segments]) / _multiplications(layers)
    is_float = np.zeros(len(segments), bool)
    for index in np.argsort(-harms / costs):
        if costs[is_float].sum() + costs[index] <= _MOST_FLOAT:
            is_float[index] = True
            yield [layer for kept in np.flatnonzero(~is_float) for layer in segments[kept]]


def _multiplications(layers: Sequence[RoundedLayer]) -> int:
    return sum(rounded.layer.multiplications for rounded in layers)


def _evenly(rows: Sequence[Batch], count: int) -> list[Batch]:
    return [rows[i] for i in np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]


def _outputs(model: bytes, pictures: Sequence[Batch], workers: int | None) -> list[Outputs]:
    outputs = parallel_map(Runner(model).outputs, pictures, workers)
    return list(with_progress(outputs, len(pictures), "Comparing"))


def _figures(
    checks: Sequence[Check], before: Sequence[Outputs], after: Sequence[Outputs]
) -> dict[Check, float]:
    return {check: float(np.mean(list(map(check.measure, before, after)))) for check in checks}


def _spell(figures: dict[Check, float]) -> str:
    return ", ".join(f"{100 * figure:.2f} % {check.what}" for check, figure in figures.items())
