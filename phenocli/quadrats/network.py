"""The species model in torch, and its model folder."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from phenocli.models.networks import Embedder, loading_network
from phenocli.models.records import (
    SPECIES,
    Record,
    new_record,
)
from phenocli.quadrats.heads import PLANT, Head
from phenocli.quadrats.taxonomy import Flora


class TileEmbedder(Embedder):
    """A frozen backbone, which embeds tiles."""

    def pool(self, images: Tensor) -> Tensor:
        features = self.body.forward_features(images)
        embeddings: Tensor = self.body.forward_head(features)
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


class SpeciesNetwork(nn.Module):
    """From tiles of shape (tiles, height, width, 3), 0 to 255, to the outputs of `Heads`."""

    def __init__(self, embedder: TileEmbedder, heads: Mapping[str, Head], flora: Flora) -> None:
        super().__init__()
        self.embedder, self.heads, self.flora = embedder, Heads(heads, flora), flora
        self._widths = {name: list(head.widths) for name, head in heads.items()}
        self.requires_grad_(False).eval()

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        return self.heads.forward(self.embedder.embed(tiles))

    def describe(self) -> Record:
        """Return a record with all that `load_species_network` needs."""
        record = new_record(SPECIES) | self.embedder.describe()
        return record | {"heads": self._widths} | self.flora.to_record()


def load_species_network(folder: Path) -> tuple[SpeciesNetwork, Record]:
    with loading_network(folder, SPECIES) as (record, backbone, weights):
        with torch.device("meta"):  # so that the record cannot ask for more memory
            heads = {name: Head(widths) for name, widths in record["heads"].items()}
        embedder = TileEmbedder(backbone, pretrained=False)
        network = SpeciesNetwork(embedder, heads, Flora.from_record(record))
        network.load_state_dict(weights, assign=True)
    return network, record
