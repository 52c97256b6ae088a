"""The classifier in torch, and its model folder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phenocli.classify.crops import MAX_SIZE_PX, MIN_SIZE_PX, OUTSIDE_RGB
from phenocli.classify.novelty import Novelty
from phenocli.frames.pictures import Pixels
from phenocli.models.backbones import Backbone
from phenocli.models.records import (
    CLASSIFIER,
    Record,
    read_record,
    read_weights,
    reading_model,
    write_model,
)

_POOLED_BLOCKS = 4
_SHADES_OF_GREY = 6  # the norm that Finlayson and Trezzi (2004) found best


@dataclass(frozen=True)
class Design:
    """What a network does around its backbone."""

    pooling: Literal["standard", "patches"] = "standard"  # `patches` is for vision transformers
    colour_constancy: bool = False


class Network(nn.Module):
    """From crops of shape (frames, height, width, 3), 0 to 255, to probabilities and novelty."""

    def __init__(
        self, backbone: Backbone, classes: int, *, pretrained: bool, design: Design | None = None
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.design = design or Design()
        self.body: Any = backbone.build(pretrained=pretrained).eval()
        self.mean = nn.Buffer(255 * torch.tensor(backbone.mean_rgb).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(backbone.std_rgb).view(3, 1, 1))
        self.outside = nn.Buffer(torch.tensor(OUTSIDE_RGB).view(3, 1, 1).float(), persistent=False)
        with torch.no_grad():
            width = self._embed_prepared(
                torch.zeros(1, 3, backbone.size_px, backbone.size_px)
            ).shape[1]
        self.head = nn.Linear(width, classes)
        nn.init.zeros_(self.head.weight)  # a random head would first undo what the body knows
        nn.init.zeros_(self.head.bias)
        self.novelty = Novelty(width)
        self.eval()

    def prepare(self, crops: Tensor) -> Tensor:
        """Return the backbone's input, of shape (frames, 3, height, width)."""
        images = crops.permute(0, 3, 1, 2).float()
        if self.design.colour_constancy:
            images = self._under_white_light(images)
        return (images - self.mean) / self.std

    def embed(self, crops: Tensor) -> Tensor:
        return self._embed_prepared(self.prepare(crops))

    def logits(self, crops: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(crops))
        return logits

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self.embed(crops)
        return self.head(embeddings).softmax(dim=1), self.novelty(embeddings, crops)

    def _embed_prepared(self, images: Tensor) -> Tensor:
        if self.design.pooling == "standard":
            embeddings: Tensor = self.body(images)
            return embeddings
        # A small plant is lost in the class token, but shows in the spread of the patches.
        blocks = self.body.forward_intermediates(
            images, _POOLED_BLOCKS, return_prefix_tokens=True, norm=True, output_fmt="NLC"
        )[1]
        pooled = [(prefix[:, 0], p.amax(1), p.amin(1), p.std(1)) for p, prefix in blocks]
        return torch.cat([part for block in pooled for part in block], dim=1)

    def _under_white_light(self, images: Tensor) -> Tensor:
        """Divide out the light's colour, estimated as shades of grey within the region's mask."""
        inside = (images - self.outside).abs().sum(1, keepdim=True) > 0.5
        powers = ((images / 255) ** _SHADES_OF_GREY * inside).mean((2, 3), keepdim=True)
        light = (powers + 1e-9) ** (1 / _SHADES_OF_GREY)
        balanced = (images * light.mean(1, keepdim=True) / light).clamp(max=255)
        return torch.where(inside, balanced, images)

    def on_device(self, crops: Pixels) -> Tensor:
        return torch.from_numpy(crops).to(self.mean.device)

    @torch.inference_mode()
    def embeddings(self, crops: Pixels) -> NDArray[np.float32]:
        return self.embed(self.on_device(crops)).cpu().numpy()

    @torch.inference_mode()
    def outputs(self, crops: Pixels) -> list[NDArray[np.float32]]:
        return [output.cpu().numpy() for output in self.forward(self.on_device(crops))]

    def probabilities(self, crops: Pixels) -> NDArray[np.float32]:
        return self.outputs(crops)[0]


@dataclass(frozen=True)
class Classifier:
    network: Network
    record: Record

    @staticmethod
    def describe(network: Network) -> Record:
        """Return the part of the record that `load` rebuilds the network from."""
        preprocessing = asdict(network.backbone)
        name = preprocessing.pop("name")
        return {"backbone": name, "preprocessing": preprocessing, "design": asdict(network.design)}

    def save(self, folder: Path) -> None:
        state = {k: v.cpu().contiguous() for k, v in self.network.state_dict().items()}
        write_model(folder, self.record, safetensors.torch.save(state))

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = read_record(folder, CLASSIFIER)
        with reading_model(folder, CLASSIFIER):
            weights = read_weights(folder, record)
            backbone = Backbone(record["backbone"], **record["preprocessing"])
            design = Design(**record["design"])
            if not MIN_SIZE_PX <= backbone.size_px <= MAX_SIZE_PX:
                raise ValueError("no such size")
            try:
                network = Network(backbone, len(record["classes"]), pretrained=False, design=design)
                network.load_state_dict(safetensors.torch.load(weights))
            except (RuntimeError, AssertionError, safetensors.SafetensorError) as error:
                raise ValueError("the weights do not fit the record") from error
        return cls(network, record)
