"""Writing a species model as one ONNX file, checked against the original."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from phenocli.errors import InputError
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, list_frames
from phenocli.frames.pictures import Picture, Pixels
from phenocli.models.exporting import trace
from phenocli.models.int8.quantise import FEWEST_PICTURES, Check, quantise
from phenocli.models.records import FRAMES_FILE
from phenocli.models.sessions import Outputs, Runner
from phenocli.quadrats.calibration import draw_mosaic
from phenocli.quadrats.evidence import TileRule, TileScores
from phenocli.quadrats.ground import draw_ground
from phenocli.quadrats.loading import Model, open_model
from phenocli.quadrats.network import SpeciesModel
from phenocli.quadrats.selection import ListRule, f1_scores, select
from phenocli.quadrats.tiles import Tiling
from phenocli.tables.files import write_file
from phenocli.tables.reader import read_table

_TOLERANCE = 0.001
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
    network, random = SpeciesModel.load(folder), np.random.default_rng(0)
    tiles = np.stack([draw_ground(random, model.source.size_px) for _ in range(3)])
    record = network.record | {"precision": "int8" if int8 else "float32"}
    # Scores are cached under this name, and those in 8 bits depend on what calibrated them.
    calibrated_on = hashlib.sha256(b"".join(photo[0].tobytes() for photo in photos)).hexdigest()
    record["weights"] += f" as ONNX {calibrated_on[:12]}"
    names = "pixels", "scores", "plant", "tiles"
    with network.embedder.sparing_patches():
        exported = trace(network, tiles, record, title=record["backbone"], names=names)
    runner = Runner(exported)
    pairs = zip(runner.outputs(tiles), network.outputs(tiles), strict=True)
    difference = max(float(np.abs(ours - theirs).max()) for ours, theirs in pairs)
    if not difference <= _TOLERANCE:
        raise InputError(
            f"{target} was not written: its scores differ from those of {folder} by "
            f"{difference:.4f}. Survey from the folder, or train another --arch."
        )
    summary = f"Its scores are within {difference:.1e} of the original's."
    if int8:
        del network, runner
        quantised = quantise(exported, photos, _checks(model), workers)
        exported, summary = quantised.model, quantised.summary
    write_file(target, exported)
    return summary


def _checks(model: Model) -> list[Check]:
    def changed(*versions: Outputs) -> float:
        rule, tiling = TileRule(model.pooling), Tiling(scales=model.scales)
        evidence = [rule.weigh(TileScores(*outputs), tiling) for outputs in versions]
        (before, after), _ = select(evidence, model.threshold, ListRule())
        return 1 - float(f1_scores(after, before))

    def moved(*versions: Outputs) -> float:
        before, after = (scores * plant[:, None] for scores, plant in versions)
        return float(np.abs(before - after).sum(axis=1).mean() / 2)

    return [
        Check("of the listed species change", _LISTS_MAY_CHANGE, changed),
        Check("of the tile scores move", _SCORES_MAY_MOVE, moved),
    ]


class _TileCutter(Reader[Pixels, Pixels]):
    batch_size = 1

    def __init__(self, model: Model) -> None:
        self.tiling, self.size_px = Tiling(scales=model.scales), model.source.size_px

    def cut(self, pixels: Pixels) -> Pixels:
        return np.stack(list(self.tiling.cut(pixels, self.size_px)))

    def measure(self, picture: Picture, frame: Frame) -> Pixels:
        return self.cut(self.tiling.decode(picture, self.size_px))

    def conclude(self, measurements: list[Pixels]) -> list[Pixels]:
        return measurements


def _trial_photos(model: Model, frames: Inputs | None, workers: int | None) -> list[Pixels]:
    """Return the tiles of the user's photos, or of mosaics of the pictures that were held out."""
    cutter = _TileCutter(model)
    affordable = _TRIAL_BYTES // (3 * cutter.size_px**2 * cutter.tiling.count)
    count = int(np.clip(affordable, FEWEST_PICTURES, _MOST_TRIAL_PHOTOS))
    if frames:
        photos = [frame for frame in list_frames(frames).frames if frame.keep]
        spread = sorted({number * len(photos) // count for number in range(count)})
        chosen = [photos[number] for number in spread if photos]
        return [tiles for _, tiles in read_frames(chosen, cutter, workers)]
    paths = _held_out_pictures(model)
    side_px, random = cutter.tiling.photo_side_px(cutter.size_px), np.random.default_rng(0)
    return [cutter.cut(draw_mosaic(paths, n, side_px, random).pixels) for n in range(count)]


def _held_out_pictures(model: Model) -> dict[int, list[str]]:
    source, paths = model.source.path / FRAMES_FILE, defaultdict(list)
    if source.is_file():
        table = read_table(source, ["path", "label"])
        for path, label in zip(table.cells("path"), table.cells("label"), strict=True):
            if os.path.isfile(path) and (species := model.flora.find(label)) is not None:
                paths[species].append(path)
    if len(paths) < 2:
        raise InputError(
            f"--int8 is checked on pictures, and those that {model.source.path} was trained on "
            f"are not at hand. Name {FEWEST_PICTURES} photos of plots or more with --frames."
        )
    return paths
