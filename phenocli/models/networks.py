"""What the torch networks of pictures share: normalisation, running, saving and loading."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phenocli.frames.pictures import Pixels
from phenocli.models.devices import run_on_gpu, torch_device
from phenocli.models.loading import LoadedModel
from phenocli.models.records import Record, read_record, read_weights, reading_model, write_model

if TYPE_CHECKING:  # timm takes seconds to import, and a date model is exported without it
    from phenocli.models.backbones import Backbone


class Embedder(nn.Module):
    """A backbone for pictures of shape (pictures, height, width, 3) and values 0 to 255."""

    def __init__(self, backbone: "Backbone", *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.body: Any = backbone.build(pretrained=pretrained).eval()
        self.mean = nn.Buffer(255 * torch.tensor(backbone.mean_rgb).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(backbone.std_rgb).view(3, 1, 1))

    def prepare(self, pictures: Tensor) -> Tensor:
        """Return the backbone's input, of shape (pictures, 3, height, width)."""
        return (self.adjust(pictures.permute(0, 3, 1, 2).float()) - self.mean) / self.std

    def adjust(self, images: Tensor) -> Tensor:
        """Change the colours, still 0 to 255, before they are normalised."""
        return images

    def pool(self, images: Tensor) -> Tensor:
        """Run the backbone on prepared images, and return a row for each."""
        embeddings: Tensor = self.body(images)
        return embeddings

    def embed(self, pictures: Tensor) -> Tensor:
        return self.pool(self.prepare(pictures))

    def embeddings(self, pictures: Pixels) -> NDArray[np.float32]:
        @torch.inference_mode()
        def run(batch: Pixels) -> list[NDArray[np.float32]]:
            return [self.embed(on_device_of(self, batch)).cpu().numpy()]

        return (run_on_gpu(run, pictures) if self.mean.is_cuda else run(pictures))[0]

    def describe(self) -> Record:
        """Return the part of a model's record that `loading_network` rebuilds the backbone from."""
        preprocessing = asdict(self.backbone)
        return {"backbone": preprocessing.pop("name"), "preprocessing": preprocessing}


def on_device_of(network: nn.Module, pictures: Pixels) -> Tensor:
    return torch.from_numpy(pictures).to(next(network.buffers()).device)


@torch.inference_mode()
def run_network(network: nn.Module, pictures: Pixels) -> list[NDArray[np.float32]]:
    """Return each of the network's outputs for a batch of pictures."""
    return [output.cpu().numpy() for output in network(on_device_of(network, pictures))]


def ready_to_run(
    load: Callable[[Path], tuple[nn.Module, Record]], folder: Path, choice: str
) -> LoadedModel:
    """Load a folder's network onto the device that `choice` names."""
    device = torch_device(choice)
    network, record = load(folder)
    torch.set_num_threads(1)  # each of the driver's workers runs its own batch
    return LoadedModel(record, partial(run_network, network.to(device)), device.type)


def save_network(folder: Path, network: nn.Module, record: Record) -> None:
    state = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    write_model(folder, record, safetensors.torch.save(state))


@contextmanager
def loading_network(
    folder: Path, kind: str
) -> Iterator[tuple[Record, "Backbone", dict[str, Tensor]]]:
    """Yield a folder's record, backbone and weights. Weights that do not fit are a plain error."""
    from phenocli.models.backbones import Backbone

    record = read_record(folder, kind)
    with reading_model(folder, kind):
        try:
            backbone = Backbone(record["backbone"], **record["preprocessing"])
            yield record, backbone, safetensors.torch.load(read_weights(folder, record))
        except (RuntimeError, AssertionError, safetensors.SafetensorError) as error:
            raise ValueError("the weights do not fit the record") from error
