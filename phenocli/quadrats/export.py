"""Writing a species model as one ONNX file, checked against the original."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.errors import InputError, setting
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, list_frames
from phenocli.frames.manifest import frames_of
from phenocli.frames.pictures import Picture, Pixels
from phenocli.models.exporting import FEWEST_PICTURES, Gate, export_image_model
from phenocli.models.int8.quantise import Check
from phenocli.models.records import FRAMES_FILE
from phenocli.models.sessions import Outputs
from phenocli.quadrats.augmentation import draw_ground, draw_mosaic
from phenocli.quadrats.network import load_species_network
from phenocli.quadrats.scoring import SpeciesModel, open_model
from phenocli.quadrats.selection import ListRule, TileRule, TileScores, f1_scores, select
from phenocli.quadrats.tiles import Tiling
from phenocli.tables.cells import cell_to_path
from phenocli.tables.reader import read_table

_TRIAL_BYTES = 2**28
_MOST_TRIAL_PHOTOS = 48
_LISTS_MAY_CHANGE, _SCORES_MAY_MOVE = 0.02, 0.05


def export_species(
    folder: Path,
    target: Path,
    *,
    int8: bool = False,
    frames: Inputs | None = None,
    workers: int | None = None,
) -> str:
    """Return a sentence on how well the file agrees. `frames` are plots for the 8-bit gate."""
    model = open_model(folder, "cpu")
    photos = _trial_photos(model, frames, workers) if int8 else []
    network, record = load_species_network(folder)
    # Scores are cached under the record, and those in 8 bits depend on what calibrated them.
    calibrated_on = hashlib.sha256(b"".join(photo[0].tobytes() for photo in photos)).hexdigest()
    record["weights"] += f" as ONNX {calibrated_on[:12]}"
    random = np.random.default_rng(0)
    return export_image_model(
        network,
        record,
        np.stack([draw_ground(random, model.size_px) for _ in range(3)]),
        target,
        names=(
            "pixels",
            "scores",
            "plant",
            *(["unknown"] if "least_cosine" in record else []),
            "tiles",
        ),
        gate=Gate(photos, _checks(model), workers) if int8 else None,
        tracing=network.embedder.sparing_patches(),
    )


def _checks(model: SpeciesModel) -> list[Check]:
    def changed(*versions: Outputs) -> float:
        rule, tiling = TileRule(model.pooling), Tiling(scales=model.scales)
        evidence = [rule.weigh(TileScores(*outputs), tiling) for outputs in versions]
        (before, after), _ = select(evidence, model.threshold, ListRule())
        return 1 - float(f1_scores(after, before))

    def moved(*versions: Outputs) -> float:
        before, after = (scores * plant[:, None] for scores, plant, *_ in versions)
        return float(np.abs(before - after).sum(axis=1).mean() / 2)

    return [
        Check("of the listed species change", _LISTS_MAY_CHANGE, changed),
        Check("of the tile scores move", _SCORES_MAY_MOVE, moved),
    ]


class _TileCutter(Reader[Pixels, Pixels]):
    batch_size = 1

    def __init__(self, model: SpeciesModel) -> None:
        self.tiling, self.size_px = Tiling(scales=model.scales), model.size_px

    def cut(self, pixels: Pixels) -> Pixels:
        return np.stack(list(self.tiling.cut(pixels, self.size_px)))

    def measure(self, picture: Picture, frame: Frame) -> Pixels:
        return self.cut(self.tiling.decode(picture, self.size_px))


def _trial_photos(model: SpeciesModel, frames: Inputs | None, workers: int | None) -> list[Pixels]:
    """Return the tiles of the user's photos, or of mosaics of the pictures that were held out."""
    cutter = _TileCutter(model)
    affordable = _TRIAL_BYTES // (3 * cutter.size_px**2 * cutter.tiling.count)
    count = int(np.clip(affordable, FEWEST_PICTURES, _MOST_TRIAL_PHOTOS))
    if frames:
        photos = frames_of(list_frames(frames).filter("keep"))
        spread = sorted({number * len(photos) // count for number in range(count)})
        chosen = [photos[number] for number in spread if photos]
        return [tiles for _, tiles in read_frames(chosen, cutter, workers)]
    paths = _held_out_pictures(model)
    side_px, random = cutter.tiling.photo_side_px(cutter.size_px), np.random.default_rng(0)
    return [cutter.cut(draw_mosaic(paths, n, side_px, random).pixels) for n in range(count)]


def _held_out_pictures(model: SpeciesModel) -> dict[int, list[str]]:
    source, paths = model.source.path / FRAMES_FILE, defaultdict(list)
    if source.is_file():
        table = read_table(source, ["path", "label"])
        listed = pl.DataFrame([table.text("path"), table.text("label")]).drop_nulls()
        for path, label in zip(map(cell_to_path, listed[:, 0]), listed[:, 1], strict=True):
            if os.path.isfile(path) and (species := model.flora.find(label)) is not None:
                paths[species].append(path)
    if len(paths) < 2:
        raise InputError(
            f"{setting('int8')} is checked on pictures, and those that {model.source.path} was "
            f"trained on are not at hand. Name {FEWEST_PICTURES} photos of plots or more with "
            f"{setting('frames')}."
        )
    return paths
