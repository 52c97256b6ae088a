"""Writing a torch network and its record as one ONNX file."""

import io
import json
from typing import Any

import onnx
import torch
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.models.records import RECORD_KEY, Record

_TRACED = 2  # fewer than a trial has, so that the check meets another batch size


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
    model = onnx.load_from_string(graph.getvalue())
    onnx.helper.set_model_props(model, {RECORD_KEY: json.dumps(record)})
    return bytes(model.SerializeToString())
