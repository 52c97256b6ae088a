"""The classifier in torch, and its model folder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phenocli.frames.pictures import Pixels
from phenocli.models.backbones import Backbone
from phenocli.models.folders import read_record, read_weights, write_model
from phenocli.models.records import CLASSIFIER, Record, reading_model


class Network(nn.Module):
    """From crops of shape (frames, height, width, 3), 0 to 255, to the classes' probabilities."""

    def __init__(self, backbone: Backbone, classes: int, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.body = backbone.build(pretrained=pretrained).eval()
        self.mean = nn.Buffer(255 * torch.tensor(backbone.mean_rgb).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(backbone.std_rgb).view(3, 1, 1))
        with torch.no_grad():
            width = self.embed(torch.zeros(1, backbone.size_px, backbone.size_px, 3)).shape[1]
        self.head = nn.Linear(width, classes)
        nn.init.zeros_(self.head.weight)  # a random head would first undo what the body knows
        nn.init.zeros_(self.head.bias)
        self.eval()

    def embed(self, crops: Tensor) -> Tensor:
        embeddings: Tensor = self.body((crops.permute(0, 3, 1, 2).float() - self.mean) / self.std)
        return embeddings

    def logits(self, crops: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(crops))
        return logits

    def forward(self, crops: Tensor) -> Tensor:
        return self.logits(crops).softmax(dim=1)

    def on_device(self, crops: Pixels) -> Tensor:
        return torch.from_numpy(crops).to(self.mean.device)

    @torch.inference_mode()
    def embeddings(self, crops: Pixels) -> NDArray[np.float32]:
        return self.embed(self.on_device(crops)).cpu().numpy()

    @torch.inference_mode()
    def probabilities(self, crops: Pixels) -> NDArray[np.float32]:
        return self.forward(self.on_device(crops)).cpu().numpy()


@dataclass(frozen=True)
class Classifier:
    network: Network
    record: Record

    @staticmethod
    def describe(backbone: Backbone) -> Record:
        """Return the part of the record that `load` rebuilds the network from."""
        preprocessing = asdict(backbone)
        return {"backbone": preprocessing.pop("name"), "preprocessing": preprocessing}

    def save(self, folder: Path) -> None:
        state = {k: v.cpu().contiguous() for k, v in self.network.state_dict().items()}
        write_model(folder, self.record, safetensors.torch.save(state))

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = read_record(folder, CLASSIFIER)
        with reading_model(folder, CLASSIFIER):
            weights = read_weights(folder, record)
            backbone = Backbone(record["backbone"], **record["preprocessing"])
            try:
                network = Network(backbone, len(record["classes"]), pretrained=False)
                network.load_state_dict(safetensors.torch.load(weights))
            except (RuntimeError, AssertionError, safetensors.SafetensorError) as error:
                raise ValueError("the weights do not fit the record") from error
        return cls(network, record)
