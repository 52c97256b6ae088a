"""Pictures of where a classifier looked, and of what a cover model counted."""

import hashlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from phenocli.classify.crops import crop
from phenocli.classify.stage import CoverStage, Predictor
from phenocli.errors import InputError
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.finding import EXPLANATION_SUFFIX
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels
from phenocli.reports.views import class_colour, counted_pixels, font, region_view
from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import write_file
from phenocli.views.regions import areas_in

if TYPE_CHECKING:
    from phenocli.classify.saliency import Evidence, Explainer

_VIEW_PX, _LINE_PX = 640, 24
_MOST_REGIONS = 16  # in one picture
_SIGNATURE = b"Drawn by phenocli explain"

Line = Sequence[tuple[str, str | None]]  # pieces of text, each with the colour behind it
Panel = tuple[Pixels, Line]


class ExplainStage(Stage[Verdict]):
    """Draws a picture for each frame, with a row of panels for each region."""

    name = "explain"
    activity = "Explaining"
    batch_size = 1
    may_travel = False
    screen = Predictor.screen

    def __init__(
        self, model: "Explainer | CoverStage", frames: Sequence[Frame], folder: Path
    ) -> None:
        self._model, self._targets = model, _name_pictures(frames, folder.absolute())
        if len(model.regions) > _MOST_REGIONS:
            raise InputError(f"explain draws up to {_MOST_REGIONS} regions. Name fewer.")
        has_answer = len(model.regions) == 1 and not isinstance(model, CoverStage)
        self.columns = ("explained", "explained_probability", "explanation")[
            0 if has_answer else 2 :
        ]

    def measure(self, picture: Picture, frame: Frame) -> Verdict:
        values: list[Any] = []
        if isinstance(self._model, CoverStage):
            panels = cover_panels(self._model, picture, frame)
        else:
            panels, values = _evidence_panels(self._model, picture, frame)
        target = self._targets[frame.path]
        target.parent.mkdir(parents=True, exist_ok=True)
        write_file(target, _sheet(Path(frame.path).name, panels))
        return Verdict([*values, path_to_cell(str(target))][-len(self.columns) :])


def cover_panels(stage: CoverStage, picture: Picture, frame: Frame) -> list[Panel]:
    """Return each region beside the same in grey, with the counted pixels in colour."""
    panels: list[Panel] = []
    for name, area in areas_in(stage.regions, frame, picture.size).items():
        view = region_view(picture, area, _VIEW_PX, enlarge=True)
        counted = stage.classifier.count(picture.pixels(), area)
        layer = counted_pixels(counted, len(stage.classes), view.shape[1::-1])
        grey, opacity = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)[..., None], layer[..., 3:] / 255
        marked = (opacity * layer[..., :3] + (1 - opacity) * 0.8 * grey).astype(np.uint8)
        shares = zip(stage.classes[:-1], counted.shares(len(stage.classes)), strict=False)
        line = [(f"{one} {share:.1%}", class_colour(n)) for n, (one, share) in enumerate(shares)]
        panels.append((np.hstack([view, marked]), [(name, None), *line]))
    return panels


def _evidence_panels(
    explainer: "Explainer", picture: Picture, frame: Frame
) -> tuple[list[Panel], list[Any]]:
    """Return the panels, and the last one's class and its probability."""
    panels: list[Panel] = []
    classes = explainer.classes
    for name, area in areas_in(explainer.regions, frame, picture.size).items():
        view = region_view(picture, area, _VIEW_PX, enlarge=True)
        (evidence,) = explainer.evidence(np.stack([crop(picture, area, explainer.size_px)]))
        shown, best = evidence.shown, int(evidence.probabilities.argmax())
        probability = float(evidence.probabilities[shown])
        caption = f"Evidence for {classes[shown]} (probability {probability:.2f})."
        if best != shown:
            caption += f" The answer is {classes[best]}."
        if evidence.is_unfamiliar:
            caption += " The frame is unfamiliar."
        heat = _overlay(view, area.mask_at(view.shape[1::-1]), evidence)
        panels.append((np.hstack([view, heat]), [(name, None), (caption, None)]))
    return panels, [classes[shown], probability]


def _overlay(view: Pixels, inside: Pixels | None, evidence: "Evidence") -> Pixels:
    """Colour the evidence over a grey picture, in which nothing else has a colour."""
    heat = cv2.resize(evidence.heat, view.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    if inside is not None:
        heat[inside == 0] = 0
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)[..., None]
    opacity = 0.25 + 0.45 * np.sqrt(heat)[..., None]
    return np.asarray(opacity * colours + (1 - opacity) * 0.8 * grey, np.uint8)


def _sheet(title: str, panels: Sequence[Panel]) -> bytes:
    """Return a JPEG of the panels, each above its line, with `title` at the foot."""
    width = max(_VIEW_PX, *(pixels.shape[1] for pixels, _ in panels))
    height = sum(len(pixels) + _LINE_PX + 6 for pixels, _ in panels) + _LINE_PX
    sheet, top = Image.new("RGB", (width, height), "white"), 0
    pen = ImageDraw.Draw(sheet)

    def write(line: Line, y: int) -> None:
        x = 8.0
        for text, colour in (piece for piece in line if piece[0]):
            plain = "".join(c if c.isprintable() else "?" for c in text[:200])
            length = pen.textlength(plain, font(17))
            if colour:
                pen.rectangle((x - 4, y, x + length + 4, y + _LINE_PX - 3), colour)
            pen.text((x, y), plain, "black", font(17))
            x += length + 14

    for pixels, line in panels:
        sheet.paste(Image.fromarray(pixels), (0, top))
        write(line, top + len(pixels) + 4)
        top += len(pixels) + _LINE_PX + 6
    write([(title, None)], top)
    jpeg = io.BytesIO()
    sheet.save(jpeg, "JPEG", quality=88, comment=_SIGNATURE)
    return jpeg.getvalue()


def _name_pictures(frames: Sequence[Frame], folder: Path) -> dict[str, Path]:
    """Name each picture after its frame. Only an earlier explanation is ever replaced."""
    stems = {f.path: os.fsencode(Path(f.path).stem)[:200].decode(errors="ignore") for f in frames}
    counts = Counter(stem.casefold() for stem in stems.values())
    targets = {}
    for path, stem in stems.items():
        if counts[stem.casefold()] > 1:
            stem += f"_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"
        target = targets[path] = folder / f"{stem}{EXPLANATION_SUFFIX}"
        if os.path.lexists(target) and not _is_explanation(target):
            raise InputError(f"{target} was not drawn by explain. Move it, or name another folder.")
    return targets


def _is_explanation(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return _SIGNATURE in stream.read(256)
