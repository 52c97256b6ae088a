"""Writing a torch network and its record as one ONNX file."""

import io
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.frames.pictures import Pixels
from phenocli.models.int8.quantise import Check, quantise
from phenocli.models.networks import run_network
from phenocli.models.records import RECORD_KEY, Record
from phenocli.models.sessions import Runner
from phenocli.tables.files import write_file

_TRACED = 2  # fewer than a trial has, so that the check meets another batch size
_TOLERANCE = 0.001
_TOLERANCES = {"novelty": 0.01, "logits": 0.01}  # relative: these outputs have no upper end


class Gate(NamedTuple):
    """What an 8-bit file is calibrated and checked on."""

    pictures: Sequence[Pixels]  # an input batch for each
    checks: Sequence[Check]
    workers: int | None


def trace(
    network: torch.nn.Module,
    trial: NDArray[Any],
    record: Record,
    *,
    title: str,
    names: tuple[str, ...],
) -> bytes:
    """Return the ONNX file's bytes. `names` are the input's, each output's and the batch axis's."""
    input_name, *output_names, batch_axis = names
    graph = io.BytesIO()
    try:
        torch.onnx.export(
            network,
            (torch.from_numpy(trial[:_TRACED]),),
            graph,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=output_names,
            dynamic_axes={name: {0: batch_axis} for name in (input_name, *output_names)},
            opset_version=18,
            dynamo=False,  # the newer exporter takes ten times as long, and stores local paths
        )
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{title} cannot be exported: {cause}") from error
    return with_record(onnx.load_from_string(graph.getvalue()), record)


def with_record(model: onnx.ModelProto, record: Record) -> bytes:
    onnx.helper.set_model_props(model, {RECORD_KEY: json.dumps(record)})
    return bytes(model.SerializeToString())


def agreement(
    model: bytes,
    trial: NDArray[Any],
    original: Sequence[NDArray[Any]],
    names: Sequence[str],
    target: Path,
) -> str:
    """Say how near a graph's outputs `names` are to the `original` ones, or refuse it."""
    differences = {
        name: float((np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1)).max())
        for name, ours, theirs in zip(names, Runner(model).outputs(trial), original, strict=True)
    }
    for name, difference in differences.items():
        if not difference <= _TOLERANCES.get(name, _TOLERANCE):
            raise InputError(
                f"{target} was not written: its outputs differ from the original's by "
                f"{difference:.4f}. Use the model's folder, or train another network."
            )
    return f"Its {names[0]} are within {differences[names[0]]:.1e} of the original's."


def export_image_model(
    network: torch.nn.Module,
    record: Record,
    trial: Pixels,
    target: Path,
    *,
    names: tuple[str, ...],
    gate: Gate | None,
    tracing: AbstractContextManager[None] | None = None,
) -> str:
    """Write `network` to `target` if the file agrees with it, and return a sentence on how well.

    `names` are those of `trace`. With a `gate` the file is in 8 bits. `tracing` is entered for the
    trace alone.
    """
    record = record | {"precision": "int8" if gate else "float32"}
    with tracing or nullcontext():
        model = trace(network, trial, record, title=record["backbone"], names=names)
    summary = agreement(model, trial, run_network(network, trial), names[1:-1], target)
    if gate:
        quantised = quantise(model, *gate)
        model, summary = quantised.model, quantised.summary
    write_file(target, model)
    return summary
