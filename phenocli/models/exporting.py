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
from phenocli.models.sessions import Session
from phenocli.tables.files import replacing

_TRACED = 2  # fewer than a trial has, so that the check meets another batch size


@contextmanager
def exporting(
    network: torch.nn.Module,
    trial: NDArray[Any],
    record: Record,
    target: Path,
    *,
    title: str,
    names: tuple[str, str, str],
) -> Iterator[NDArray[np.float32]]:
    """Yield the file's outputs for `trial`. It becomes `target` unless the block raises.

    `names` are those of the input, the output and their batch axis.
    """
    input_name, output_name, batch_axis = names
    graph = io.BytesIO()
    try:
        torch.onnx.export(
            network,
            (torch.from_numpy(trial[:_TRACED]),),
            graph,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=[output_name],
            dynamic_axes={input_name: {0: batch_axis}, output_name: {0: batch_axis}},
            opset_version=18,
            dynamo=False,  # the newer exporter takes ten times as long, and stores local paths
        )
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{title} cannot be exported: {cause}") from error
    model = onnx.load_from_string(graph.getvalue())
    onnx.helper.set_model_props(model, {RECORD_KEY: json.dumps(record)})
    with replacing(target) as draft:
        draft.write_bytes(model.SerializeToString())
        yield Session(draft, record["kind"], "cpu").run(trial)
