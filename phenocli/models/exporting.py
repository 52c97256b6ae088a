"""Writing a torch network and its record as one ONNX file."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.models.records import RECORD_KEY, Record
from phenocli.models.sessions import Runner
from phenocli.tables.files import write_file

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


@contextmanager
def exporting(
    network: torch.nn.Module,
    trial: NDArray[Any],
    record: Record,
    target: Path,
    *,
    title: str,
    names: tuple[str, ...],
) -> Iterator[NDArray[np.float32]]:
    """Yield the file's first output for `trial`. It becomes `target` unless the block raises."""
    model = trace(network, trial, record, title=title, names=names)
    yield Runner(model).run(trial)
    write_file(target, model)
