"""The phase classifier in torch: its backbone and head, and the score of unfamiliar frames."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from phenocli.classify.crops import MAX_SIZE_PX, MIN_SIZE_PX, OUTSIDE_RGB
from phenocli.models.networks import Backbone, Embedder, loading_network
from phenocli.models.records import CLASSIFIER, Record
from phenocli.numeric import Indices

Rows = NDArray[np.float32]

_POOLED_BLOCKS = 4
_SHADES_OF_GREY = 6  # the norm that Finlayson and Trezzi (2004) found best
# Choices for the novelty score.
_EXAMPLES = 512
_NEIGHBOURS = 3  # so that one stray training frame does not make its like familiar
_GRID_PX, _CELL_PX = 56, 7
_PATTERN_WIDTH = 3 * (_GRID_PX // _CELL_PX) ** 2
_WEIGHT_OF_LIGHT = 0.3  # which makes it count about as much as the edges
_FAINT_LAYOUT = 0.02
_SAME_VIEW = 0.8  # other light and small shifts stay below it; a turn of the camera does not
_USUAL_SPREAD = 1.6  # times the median distance
_NO_LIMIT = 4.0  # unit vectors are at most 2 apart


class Novelty(nn.Module):
    """Scores how unlike the training frames a frame is. Above 1 is unfamiliar.

    Three signs are scored, each against a limit from held-out frames, and the worst counts: other
    content (the embedding), another view (where light and edges lie), and no detail (a covered
    lens).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.contents = nn.Buffer(torch.zeros(_EXAMPLES, width))
        self.views = nn.Buffer(torch.zeros(_EXAMPLES, _PATTERN_WIDTH + 1))
        self.limits = nn.Buffer(torch.tensor([_NO_LIMIT, _NO_LIMIT]))
        self.least_detail = nn.Buffer(torch.zeros(()))

    def forward(self, embeddings: Tensor, crops: Tensor) -> Tensor:
        layout = layouts(crops)
        content = _distances(embeddings, self.contents) / self.limits[0]
        view = _distances(layout[:, :-1], self.views) / self.limits[1]
        blank = self.least_detail / (layout[:, -1] + 1e-6)
        return torch.maximum(torch.maximum(content, view), blank)

    def fit(
        self, embeddings: Rows, layouts: Rows, targets: Indices, fold_of: Indices, held_out: Rows
    ) -> None:
        """Remember the training frames, and set the limits by how far apart the folds lie.

        `held_out` has the `distances` that the folds' networks found, and NaN for untested frames.
        """
        self.contents.copy_(_examples(embeddings[spread_over(targets)]))
        self.views.copy_(_examples(layouts[spread_over(targets), :-1]))
        self.least_detail.fill_(0.5 * float(np.quantile(layouts[:, -1], 0.01)))
        in_turn = np.arange(len(fold_of)) % 5
        fold_of = fold_of if len(set(fold_of)) > 1 else in_turn
        if np.isnan(held_out).all():
            held_out = _between_folds(embeddings, targets, fold_of)
        tested = ~np.isnan(held_out)
        contents = held_out[tested]
        # A few days of like weather lie close together, and must not make the next one strange.
        lenient = min(4 * float(np.median(contents)), 1.0)
        # One odd day, far from all others, must not pass every view: most frames have to differ.
        apart, mixed = (
            _between_folds(layouts[:, :-1], targets, folds) for folds in (fold_of, in_turn)
        )
        usual = min(_limit(apart, targets), _USUAL_SPREAD * float(np.median(apart)))
        limits = (
            max(_limit(contents, targets[tested]), lenient),
            max(_limit(mixed, targets), usual, _SAME_VIEW),
        )
        self.limits.copy_(torch.tensor(limits))


def distances(rows: Rows, seen: Rows) -> Rows:
    """Return how far each row is from its nearest among the `spread_over` rows `seen`, 0 to 2."""
    return _distances(torch.tensor(rows), _examples(seen)).numpy()


def spread_over(targets: Indices) -> Indices:
    """Choose the frames to remember, so that a rare class has as many as a common one if it can."""
    chosen: list[int] = []
    classes = sorted((np.flatnonzero(targets == one) for one in np.unique(targets)), key=len)
    for done, own in enumerate(classes):
        count = min(len(own), (_EXAMPLES - len(chosen)) // (len(classes) - done))
        chosen += own[np.linspace(0, len(own) - 1, count).astype(np.intp)].tolist()
    return np.sort(chosen)


def layouts(crops: Tensor) -> Tensor:
    """Describe where each crop's light and edges lie. The last column is its amount of detail."""
    small = functional.avg_pool2d(
        crops.permute(0, 3, 1, 2).float(), max(int(crops.shape[1]) // _GRID_PX, 1)
    )
    small = functional.interpolate(small, (_GRID_PX + 1, _GRID_PX + 1), mode="bilinear")
    # A mask's outline is the same in every frame, wherever the camera points.
    blanked = (small - small.new_tensor(OUTSIDE_RGB).view(3, 1, 1)).abs().sum(1, keepdim=True) < 0.1
    inside = 1 - functional.max_pool2d(blanked.float(), 5, 1, 2)[..., 1:, 1:]
    grey = small.mean(1, keepdim=True)
    corner = grey[..., 1:, 1:]
    steps = torch.cat([corner - grey[..., 1:, :-1], corner - grey[..., :-1, 1:]], 1).abs()
    level = _mean_within(corner, inside) + 30  # the constant keeps a dark frame's noise small
    steps = steps / level
    share = functional.avg_pool2d(inside, _CELL_PX)
    edges, light = (
        functional.avg_pool2d(planes * inside, _CELL_PX) / (share + 1e-6)
        for planes in (steps, _WEIGHT_OF_LIGHT * corner / level)
    )
    centred = [planes - _mean_within(planes, share) for planes in (edges.sqrt(), light)]
    pattern = (torch.cat(centred, 1) * share).flatten(1) / _PATTERN_WIDTH**0.5
    detail = _mean_within(steps, inside).flatten(1)
    # With the constant, frames that have hardly any pattern are all alike.
    return torch.cat([pattern, torch.full_like(detail, _FAINT_LAYOUT), detail], 1)


def _mean_within(planes: Tensor, weights: Tensor) -> Tensor:
    axes = 1, 2, 3
    return (planes * weights).mean(axes, keepdim=True) / (weights.mean(axes, keepdim=True) + 1e-6)


def _examples(rows: Rows) -> Tensor:
    """Return `rows` as unit vectors. Spare places hold zeros, which are near nothing."""
    return functional.pad(
        functional.normalize(torch.tensor(rows)), (0, 0, 0, _EXAMPLES - len(rows))
    )


def _distances(rows: Tensor, examples: Tensor) -> Tensor:
    cosines = (functional.normalize(rows) @ examples.T).topk(_NEIGHBOURS).values
    return (2 - 2 * cosines).clamp(min=1e-6).sqrt().mean(1)


def _between_folds(rows: Rows, targets: Indices, fold_of: Indices) -> Rows:
    apart = np.zeros(len(rows), np.float32)
    for own in (fold_of == fold for fold in set(fold_of)):
        apart[own] = distances(rows[own], rows[~own][spread_over(targets[~own])])
    return apart


def _limit(held_out: Rows, targets: Indices) -> float:
    """Most frames of every class must pass, however rare it is."""
    by_class = (np.quantile(held_out[targets == one], 0.9) for one in np.unique(targets))
    return 1.1 * float(max(np.quantile(held_out, 0.97), *by_class))


@dataclass(frozen=True)
class Design:
    """What a network does around its backbone."""

    pooling: Literal["standard", "patches"] = "standard"  # `patches` is for vision transformers
    colour_constancy: bool = False


class PhaseNetwork(Embedder):
    """From crops of shape (frames, height, width, 3), 0 to 255, to probabilities and novelty."""

    def __init__(
        self, backbone: Backbone, classes: int, *, pretrained: bool, design: Design | None = None
    ) -> None:
        super().__init__(backbone, pretrained=pretrained)
        self.design = design or Design()
        self.outside = nn.Buffer(torch.tensor(OUTSIDE_RGB).view(3, 1, 1).float(), persistent=False)
        with torch.no_grad():
            width = self.pool(torch.zeros(1, 3, backbone.size_px, backbone.size_px)).shape[1]
        self.head = nn.Linear(width, classes)
        nn.init.zeros_(self.head.weight)  # a random head would first undo what the body knows
        nn.init.zeros_(self.head.bias)
        self.novelty = Novelty(width)
        self.eval()

    def logits(self, crops: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(crops))
        return logits

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self.embed(crops)
        return self.head(embeddings).softmax(dim=1), self.novelty(embeddings, crops)

    def pool(self, images: Tensor) -> Tensor:
        if self.design.pooling == "standard":
            return super().pool(images)
        # A small plant is lost in the class token, but shows in the spread of the patches.
        blocks = self.body.forward_intermediates(
            images, _POOLED_BLOCKS, return_prefix_tokens=True, norm=True, output_fmt="NLC"
        )[1]
        pooled = [(prefix[:, 0], p.amax(1), p.amin(1), p.std(1)) for p, prefix in blocks]
        return torch.cat([part for block in pooled for part in block], dim=1)

    def adjust(self, images: Tensor) -> Tensor:
        """Divide out the light's colour, estimated as shades of grey within the region's mask."""
        if not self.design.colour_constancy:
            return images
        inside = (images - self.outside).abs().sum(1, keepdim=True) > 0.5
        powers = ((images / 255) ** _SHADES_OF_GREY * inside).mean((2, 3), keepdim=True)
        light = (powers + 1e-9) ** (1 / _SHADES_OF_GREY)
        balanced = (images * light.mean(1, keepdim=True) / light).clamp(max=255)
        return torch.where(inside, balanced, images)

    def describe(self) -> Record:
        return super().describe() | {"design": asdict(self.design)}


def load_classifier(folder: Path) -> tuple[PhaseNetwork, Record]:
    with loading_network(folder, CLASSIFIER) as (record, backbone, weights):
        if not MIN_SIZE_PX <= backbone.size_px <= MAX_SIZE_PX:
            raise ValueError("no such size")
        design = Design(**record["design"])
        network = PhaseNetwork(backbone, len(record["classes"]), pretrained=False, design=design)
        network.load_state_dict(weights)
    return network, record
