"""The species model in torch, and its model folder."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from phenocli.frames.pictures import Pixels
from phenocli.models.backbones import Backbone
from phenocli.models.records import (
    SPECIES,
    Record,
    new_record,
    read_record,
    read_weights,
    reading_model,
    write_model,
)
from phenocli.quadrats.heads import PLANT, Head
from phenocli.quadrats.taxonomy import Flora


class Embedder(nn.Module):
    """A frozen backbone, for tiles of shape (tiles, height, width, 3) and values 0 to 255."""

    def __init__(self, backbone: Backbone, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.body = backbone.build(pretrained=pretrained).requires_grad_(False)
        self.mean = nn.Buffer(255 * torch.tensor(backbone.mean_rgb).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(backbone.std_rgb).view(3, 1, 1))
        self.eval()

    def forward(self, tiles: Tensor) -> Tensor:
        images = (tiles.permute(0, 3, 1, 2).float() - self.mean) / self.std
        features = self.body.forward_features(images)  # type: ignore[operator]
        embeddings: Tensor = self.body.forward_head(features)  # type: ignore[operator]
        if self.backbone.name.startswith("mobilenet"):
            # Its last layer is shaped to ImageNet's classes, and drops detail that plants need.
            return torch.cat([embeddings, features.mean(dim=(2, 3))], dim=1)
        return embeddings

    @contextmanager
    def sparing_patches(self) -> Iterator[None]:
        """Run a transformer's last MLP for the class token alone, since nothing else is read."""
        with ExitStack() as stack:
            if isinstance(self.body, VisionTransformer) and self.body.global_pool == "token":
                norm = self.body.blocks[-1].get_submodule("norm2")
                stack.enter_context(norm.register_forward_pre_hook(lambda _, x: x[0][:, :1]))
            yield

    @torch.inference_mode()
    def embeddings(self, tiles: Pixels) -> NDArray[np.float32]:
        return self.forward(torch.from_numpy(tiles).to(self.mean.device)).cpu().numpy()


class Heads(nn.ModuleDict):
    """From embeddings to each species' score, and the probability that a plant is in view."""

    def __init__(self, heads: Mapping[str, Head], flora: Flora) -> None:
        super().__init__(heads)
        self._levels = [level for level in ("genus", "family") if level in heads]
        for level in self._levels:
            groups = torch.from_numpy(flora.groups(level))
            self.register_buffer(f"{level}_of", groups, persistent=False)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        scores = self["species"](embeddings).softmax(dim=1)
        # The product is not normalised again, so that levels that disagree lower the score.
        for level in self._levels:
            groups = self.get_buffer(f"{level}_of")
            scores = scores * self[level](embeddings).softmax(dim=1).index_select(1, groups)
        if PLANT not in self:
            return scores, torch.ones_like(scores[:, 0])
        return scores, self[PLANT](embeddings).softmax(dim=1)[:, 1]


class SpeciesModel(nn.Module):
    def __init__(self, embedder: Embedder, heads: Heads, record: Record) -> None:
        super().__init__()
        self.embedder, self.heads, self.record = embedder, heads, record
        self.eval()

    @classmethod
    def assemble(cls, embedder: Embedder, heads: Mapping[str, Head], flora: Flora) -> Self:
        """Return a model whose record holds all that `load` needs."""
        preprocessing = asdict(embedder.backbone)
        record = new_record(SPECIES) | {
            "backbone": preprocessing.pop("name"),
            "preprocessing": preprocessing,
            "heads": {name: list(head.widths) for name, head in heads.items()},
        }
        return cls(embedder, Heads(heads, flora), record | flora.to_record())

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        return self.heads.forward(self.embedder(tiles))

    @torch.inference_mode()
    def outputs(self, tiles: Pixels) -> list[NDArray[np.float32]]:
        on_device = torch.from_numpy(tiles).to(self.embedder.mean.device)
        return [output.cpu().numpy() for output in self.forward(on_device)]

    def save(self, folder: Path) -> None:
        state = {k: v.cpu().contiguous() for k, v in self.state_dict().items()}
        write_model(folder, self.record, safetensors.torch.save(state))

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = read_record(folder, SPECIES)
        with reading_model(folder, SPECIES):
            backbone = Backbone(record["backbone"], **record["preprocessing"])
            try:
                state = safetensors.torch.load(read_weights(folder, record))
                with torch.device("meta"):  # so that the record cannot ask for more memory
                    heads = {name: Head(widths) for name, widths in record["heads"].items()}
                embedder = Embedder(backbone, pretrained=False)
                model = cls(embedder, Heads(heads, Flora.from_record(record)), record)
                model.load_state_dict(state, assign=True)
            except (RuntimeError, AssertionError, safetensors.SafetensorError) as error:
                raise ValueError("the weights do not fit the record") from error
        return model
