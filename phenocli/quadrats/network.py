"""The species model in torch, from a model folder or from the PlantCLEF 2024 checkpoint.

The checkpoint is doi:10.5281/zenodo.10848263.
"""

import argparse
import math
import pickle
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import safetensors.torch
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from phenocli.errors import InputError, logger_of, setting
from phenocli.models.networks import Embedder, find_backbone, loading_network
from phenocli.models.records import SPECIES, Record, new_record
from phenocli.quadrats.heads import PLANT, Head
from phenocli.quadrats.taxonomy import Flora, Taxon, read_taxonomy
from phenocli.quadrats.tiles import Tiling
from phenocli.tables.cells import tidy_name
from phenocli.tables.reader import Source, name_of, read_lines, read_table

log = logger_of(__name__)
FAMILIARITY = "familiarity"
_COSINE_SOFTNESS = 0.005  # so that rounding cannot flip a score
# Choices: a tile is no bare ground if this share of it has an excess green of this many levels.
_GREEN_SHARE, _EXCESS_GREEN = 0.25, 25
MAPPING_FILE, NAMES_FILE = "class_mapping.txt", "species_id_to_name.txt"
_SIZES = {384: "small", 768: "base", 1024: "large"}  # of DINOv2, by the embedding's width
_PATCH_PX = 14
_THRESHOLD = 0.15  # the best of Herasimchyk et al. (2025) with a species head alone
State = dict[str, torch.Tensor]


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


class Familiarity(nn.Module):
    """Tells for each species whether a tile is like its training views.

    The measure is the cosine between the tile's embedding and the species' mean one.
    """

    def __init__(self, means: Tensor, least_cosine: float) -> None:
        super().__init__()
        self.directions = nn.Buffer(nn.functional.normalize(means))
        self.least_cosine = least_cosine

    def cosines(self, embeddings: Tensor) -> Tensor:
        return nn.functional.linear(nn.functional.normalize(embeddings), self.directions)

    def forward(self, embeddings: Tensor) -> Tensor:
        return ((self.cosines(embeddings) - self.least_cosine) / _COSINE_SOFTNESS).sigmoid()


class Heads(nn.ModuleDict):
    """From embeddings to each species' score, and the probability that a plant is in view.

    With a `familiarity` the scores of unlike species are cut, and a third output is the
    probability that the tile shows a plant of none that was learnt.
    """

    def __init__(
        self, heads: Mapping[str, Head], flora: Flora, familiarity: Familiarity | None = None
    ) -> None:
        super().__init__(heads)
        self._levels = [level for level in ("genus", "family") if level in heads]
        for level in self._levels:
            groups = torch.from_numpy(flora.groups(level))
            self.register_buffer(f"{level}_of", groups, persistent=False)
        if familiarity:
            self[FAMILIARITY] = familiarity

    def forward(self, embeddings: Tensor, is_green: Tensor | None = None) -> tuple[Tensor, ...]:
        scores = species = self["species"](embeddings).softmax(dim=1)
        # The product is not normalised again, so that levels that disagree lower the score.
        for level in self._levels:
            groups = self.get_buffer(f"{level}_of")
            scores = scores * self[level](embeddings).softmax(dim=1).index_select(1, groups)
        if PLANT not in self:
            return scores, torch.ones_like(scores[:, 0])
        plant = self[PLANT](embeddings).softmax(dim=1)[:, 1]
        if FAMILIARITY not in self:
            return scores, plant
        plant = plant if is_green is None else torch.maximum(plant, is_green)
        familiar = self[FAMILIARITY](embeddings)
        return scores * familiar, plant, plant * (1 - (species * familiar).sum(dim=1))


class SpeciesNetwork(nn.Module):
    """From tiles of shape (tiles, height, width, 3), 0 to 255, to the outputs of `Heads`."""

    def __init__(
        self,
        embedder: TileEmbedder,
        heads: Mapping[str, Head],
        flora: Flora,
        familiarity: Familiarity | None = None,
    ) -> None:
        super().__init__()
        self.embedder, self.heads, self.flora = embedder, Heads(heads, flora, familiarity), flora
        self._shape: Record = {"heads": {name: list(head.widths) for name, head in heads.items()}}
        if familiarity:
            self._shape["least_cosine"] = familiarity.least_cosine
        self.requires_grad_(False).eval()

    def forward(self, tiles: Tensor) -> tuple[Tensor, ...]:
        # A sward is unlike the single plants of training, and the plant head may call it ground.
        red, green, blue = tiles[:, ::4, ::4].float().unbind(dim=3)
        share = (2 * green - red - blue > _EXCESS_GREEN).float().mean(dim=(1, 2))
        is_green = (share / _GREEN_SHARE - 0.5).clamp(0, 1)
        return self.heads.forward(self.embedder.embed(tiles), is_green)

    def describe(self) -> Record:
        """Return a record with all that `load_species_network` needs."""
        record = new_record(SPECIES) | self.embedder.describe()
        return record | self._shape | self.flora.to_record()


def load_species_network(folder: Path) -> tuple[SpeciesNetwork, Record]:
    with loading_network(folder, SPECIES) as (record, backbone, weights):
        with torch.device("meta"):  # so that the record cannot ask for more memory
            heads = {name: Head(widths) for name, widths in record["heads"].items()}
        embedder, familiarity = TileEmbedder(backbone, pretrained=False), None
        if "least_cosine" in record:
            means = weights[f"heads.{FAMILIARITY}.directions"]
            familiarity = Familiarity(means, float(record["least_cosine"]))
        network = SpeciesNetwork(embedder, heads, Flora.from_record(record), familiarity)
        network.load_state_dict(weights, assign=True)
    return network, record


def import_plantclef(
    checkpoint: Path,
    mapping: Path | None = None,
    names: Source | None = None,
    taxonomy: Source | None = None,
) -> tuple[SpeciesNetwork, Record]:
    """The mapping and the names are looked for beside the checkpoint and one folder up."""
    if not checkpoint.is_file():
        raise InputError(f"The checkpoint {checkpoint} does not exist, or is a folder.")
    mapping = mapping or _beside(checkpoint, MAPPING_FILE, "class_mapping")
    ids = _read_mapping(mapping)
    if taxonomy is not None and names is None:
        flora = _named(ids, {t.id: t for t in read_taxonomy(taxonomy)[0].taxa}, taxonomy)
    else:
        names = _beside(checkpoint, NAMES_FILE, "names") if names is None else names
        flora = _named(ids, _read_names(names, taxonomy), names)
    state = _read_state(checkpoint)
    try:
        outputs, width = state["head.weight"].shape
        size_px = _PATCH_PX * math.isqrt(state["pos_embed"].shape[1])
        backbone = find_backbone(f"vit_{_SIZES[width]}_patch14_reg4_dinov2.lvd142m", size_px)
        embedder, head = TileEmbedder(backbone, pretrained=False), Head([width, outputs])
        head.load_state_dict({f"0.{n}": state.pop(f"head.{n}") for n in ("weight", "bias")})
        embedder.body.load_state_dict(state)
    except (LookupError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{checkpoint} is not a DINOv2 ViT/14 with registers and a linear head, as the "
            "PlantCLEF 2024 checkpoint is."
        ) from error
    if outputs != len(ids):
        raise InputError(f"{checkpoint} has {outputs} outputs, but {mapping} lists {len(ids)} ids.")
    network = SpeciesNetwork(embedder, {"species": head}, flora)
    return network, network.describe() | {
        "survey": {"scales": list(Tiling().scales), "pooling": 0, "threshold": _THRESHOLD},
        "imported_from": checkpoint.name,
    }


def _beside(checkpoint: Path, name: str, parameter: str) -> Path:
    for folder in checkpoint.absolute().parents[:2]:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"There is no {name} beside {checkpoint}. Name it with {setting(parameter)}.")


def _read_mapping(source: Path) -> list[str]:
    ids = [tidy_name(line).strip('"') for line in read_lines(source) if line]
    if ids[:1] == ["species_id"]:  # species_ids.csv has the same order
        del ids[0]
    if wrong := next((word for word in ids if not word.isdecimal()), None):
        raise InputError(f"{source} needs one species id on each line, and has {wrong[:60]!r}.")
    if len(set(ids)) < len(ids):
        raise InputError(f"{source} lists a species id twice. Fetch it again.")
    return ids


def _read_names(source: Source, taxonomy: Source | None) -> dict[str, Taxon]:
    """Without a taxonomy, the genus is the name's first word and the family is unknown."""
    table = read_table(source, ["species_id", "species"])
    flora = Flora([]) if taxonomy is None else read_taxonomy(taxonomy)[0]
    families = {taxon.genus: taxon.family for taxon in flora.taxa}
    taxa = {}
    listed = pl.DataFrame([table.names("species_id"), table.names("species")]).drop_nulls()
    for species_id, name in listed.rows():
        taxon = Taxon(name, name.partition(" ")[0], "", species_id)
        found = flora.find_taxon(taxon)
        genus = taxon.genus if found is None else flora.taxa[found].genus
        taxa[species_id] = taxon._replace(genus=genus, family=families.get(genus, ""))
    return taxa


def _named(ids: list[str], taxa: Mapping[str, Taxon], source: Source) -> Flora:
    if unnamed := [species_id for species_id in ids if species_id not in taxa]:
        raise InputError(
            f"{name_of(source)} has no name for {len(unnamed)} species id(s): {unnamed[0]}."
        )
    return Flora([taxa[species_id] for species_id in ids])


def _read_state(path: Path) -> State:
    """Read the averaged weights if there are any. No code in the file is run."""
    content: Any
    try:
        if path.suffix == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):  # timm's training flags
                content = torch.load(path, "cpu", weights_only=True)
        state = content.get("state_dict_ema") or content.get("state_dict") or content
        return {name.removeprefix("module."): value.float() for name, value in state.items()}
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds more than weights. It is not loaded: it could run code."
        ) from error
    except PermissionError:
        raise
    except Exception as error:  # torch's errors for a foreign file have no common base
        raise InputError(f"{path} is damaged, or is not a checkpoint. Fetch it again.") from error
