"""The labelling page: pictures, classes and script in one file."""

import base64
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simplejpeg

from phenocli.classify.labelling import Choice
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture
from phenocli.reports.pages import write_page
from phenocli.reports.views import region_view
from phenocli.views.regions import Region


@dataclass
class _ThumbnailReader(Reader[bytes, str]):
    region: Region
    size_px: int

    def measure(self, picture: Picture, frame: Frame) -> bytes:
        area = self.region.area_for(frame.time, picture.size)
        view = np.ascontiguousarray(region_view(picture, area, self.size_px))
        return bytes(simplejpeg.encode_jpeg(view, quality=80, colorsubsampling="420"))

    def conclude(self, measurements: list[bytes]) -> list[str]:
        return [base64.b64encode(jpeg).decode("ascii") for jpeg in measurements]


def write_labelling_page(
    target: Path, choice: Choice, region: Region, size_px: int, workers: int | None
) -> list[Frame]:
    """Return the frames that the page shows: those of `choice` that can be read."""
    shown = list(read_frames(choice.frames, _ThumbnailReader(region, size_px), workers))
    paths = [frame.path for frame, _ in shown]
    cameras = sorted({frame.camera for frame in choice.frames})
    job = {
        # Browsers give all local files one store, so each page needs a key of its own.
        "key": _digest([str(target.resolve()), sorted(choice.classes), cameras]),
        "picks": _digest(paths),
        "name": target.stem,
        "classes": choice.classes,
        "paths": paths,
        "earlier": list(choice.earlier.items()),
    }
    cards = [
        {
            "jpeg": jpeg,
            "path": frame.path,
            "camera": frame.camera,
            "caption": f"{frame.time:%Y-%m-%d %H:%M}" if frame.time else Path(frame.path).name,
        }
        for frame, jpeg in shown
    ]
    title = f"Label {len(cards)} frames"
    write_page("labelling.html", target, title=title, cards=cards, job=job)
    return [frame for frame, _ in shown]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
