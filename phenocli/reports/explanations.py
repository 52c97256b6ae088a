"""Pictures of where a classifier looked, as a frame stage."""

import hashlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from phenocli.classify.saliency import Evidence, Explainer
from phenocli.classify.stage import PredictStage
from phenocli.errors import InputError
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.finding import EXPLANATION_SUFFIX
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels
from phenocli.reports.views import font, region_view
from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import write_file

_VIEW_PX, _CAPTION_PX = 640, 54
_SIGNATURE = b"Drawn by phenocli explain"


@dataclass(frozen=True)
class _Seen:
    path: str
    crop: Pixels
    view: Pixels
    inside: Pixels | None


class ExplainStage(Stage[_Seen]):
    name = "explain"
    activity = "Explaining"
    batch_size = 2
    may_travel = False
    columns = ("explained", "explained_probability", "explanation")

    def __init__(self, explainer: Explainer, frames: Sequence[Frame], folder: Path) -> None:
        self._explainer = explainer
        self._targets = _name_pictures(frames, folder.absolute())

    screen = PredictStage.screen

    def measure(self, picture: Picture, frame: Frame) -> _Seen:
        cropper = self._explainer.cropper
        area = cropper.region.area_for(frame.time, picture.size)
        view = region_view(picture, area, _VIEW_PX, enlarge=True)
        inside = area.mask_at((view.shape[1], view.shape[0]))
        return _Seen(frame.path, cropper.crop(picture, frame), view, inside)

    def conclude(self, measurements: list[_Seen]) -> list[Verdict]:
        found = self._explainer.evidence(np.stack([seen.crop for seen in measurements]))
        return list(map(self._draw, measurements, found))

    def _draw(self, seen: _Seen, evidence: Evidence) -> Verdict:
        classes, probabilities = self._explainer.classes, evidence.probabilities
        shown, best = evidence.shown, int(probabilities.argmax())
        caption = f"Evidence for {classes[shown]} (probability {probabilities[shown]:.2f})."
        if best != shown:
            caption += f" The answer is {classes[best]}."
        if evidence.is_unfamiliar:
            caption += " The frame is unfamiliar."
        panels = np.hstack([seen.view, _overlay(seen, evidence)])
        target = self._targets[seen.path]
        target.parent.mkdir(parents=True, exist_ok=True)
        write_file(target, _captioned(panels, Path(seen.path).name, caption))
        return Verdict([classes[shown], float(probabilities[shown]), path_to_cell(str(target))])


def _overlay(seen: _Seen, evidence: Evidence) -> Pixels:
    """Colour the evidence over a grey picture, in which nothing else has a colour."""
    size = seen.view.shape[1::-1]
    heat = cv2.resize(evidence.heat, size, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    if seen.inside is not None:
        heat[seen.inside == 0] = 0
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    grey = cv2.cvtColor(seen.view, cv2.COLOR_RGB2GRAY)[..., None]
    opacity = 0.25 + 0.45 * np.sqrt(heat)[..., None]
    return np.asarray(opacity * colours + (1 - opacity) * 0.8 * grey, np.uint8)


def _captioned(panels: Pixels, *lines: str) -> bytes:
    height, width = panels.shape[:2]
    sheet = Image.new("RGB", (max(width, _VIEW_PX), height + _CAPTION_PX), "white")
    sheet.paste(Image.fromarray(panels))
    text = "\n".join("".join(c if c.isprintable() else "?" for c in line[:200]) for line in lines)
    ImageDraw.Draw(sheet).text((8, height + 6), text, "black", font(17))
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
