"""Choosing where torch runs."""

import torch

from phenocli.errors import InputError, setting


def torch_device(choice: str) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda`."""
    if choice != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if choice == "cuda":
        raise InputError(
            f"{setting('device', 'cuda')}, but torch finds no usable GPU. Give "
            f"{setting('device', 'cpu')}."
        )
    return torch.device("cpu")
