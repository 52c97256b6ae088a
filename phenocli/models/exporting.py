"""Writing a torch network and its record as one ONNX file."""

import io
import json
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxscript import ir, rewriter

from phenocli.errors import InputError, setting
from phenocli.frames.pictures import Pixels
from phenocli.models.int8.quantise import Check, quantise
from phenocli.models.records import RECORD_KEY, Record
from phenocli.models.sessions import Runner
from phenocli.tables.files import write_file

FEWEST_PICTURES = 20  # of a gate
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
    for module in network.modules():
        # No value changes. In-place steps are slow to trace, and fused attention exports badly.
        for shortcut in vars(module).keys() & {"inplace", "fused_attn"}:
            setattr(module, shortcut, False)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with (
            torch.no_grad(),
            redirect_stderr(io.StringIO()),  # the exporter prints its graphs when it fails
            # It would start CUDA for its random state, and fail on a card that is full or too old.
            patch("torch.cuda.is_available", lambda: False),
        ):
            program = torch.onnx.export(
                network.eval(),
                (torch.from_numpy(trial[:_TRACED]),),
                input_names=[input_name],
                output_names=output_names,
                dynamic_shapes=({0: batch_axis},),
                opset_version=18,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"{title} cannot be exported: {cause}") from error
    assert program
    rewriter.rewrite(program.model, [rewriter.RewriteRule(_torchs_gelu, _fusable_gelu)])
    # Each node comes with a stack trace, which names the folders of this computer.
    ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    return with_record(program.model_proto, record)


def _torchs_gelu(op: Any, x: Any, half: Any, scaled: Any, one: Any) -> Any:
    return op.Mul(x, op.Mul(half, op.Add(op.Erf(scaled), one)))


def _fusable_gelu(op: Any, x: Any, half: Any, scaled: Any, one: Any) -> Any:
    """Return the same product in the order in which ONNX Runtime joins it into one kernel."""
    return op.Mul(op.Mul(x, op.Add(op.Erf(scaled), one)), half)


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
    if gate and len(gate.pictures) < FEWEST_PICTURES:
        raise InputError(
            f"{setting('int8')} needs {FEWEST_PICTURES} pictures or more to be checked on, and "
            f"there are {len(gate.pictures)}. Name more with {setting('frames')}."
        )
    with torch.no_grad():
        original = [output.numpy() for output in network(torch.from_numpy(trial))]
    with tracing or nullcontext():
        model = trace(network, trial, record, title=record["backbone"], names=names)
    summary = agreement(model, trial, original, names[1:-1], target)
    if gate:
        model, summary = quantise(model, *gate)
    write_file(target, model)
    return summary
