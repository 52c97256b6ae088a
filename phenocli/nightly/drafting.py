"""A first config for the cameras under a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import yaml

from phenocli.nightly.discovery import Found
from phenocli.tables.cells import readable

_PLAIN = re.compile(r"[\w/][\w./+-]*", re.ASCII)
_TOP = """\
# Fill in tz, and each camera's lat and lon. Then check this file with: phenocli doctor FILE
output: results  # relative paths are read against this file
defaults:  # for every camera that does not say otherwise
  tz:  # the cameras' clock: UTC+1 if it stays on standard time, or a zone such as Europe/Warsaw

# A camera may also have:
#   roi: mask.png                  black inside; or a PhenoCam ROI list, or x,y,w,h
#   species: Tilia cordata
#   model: phases.onnx             from train and export-onnx
#   exposure_model: exposure.json  from train-exposure
#   weather: station.csv           daily weather, for a forecast
#   observations: earlier.csv      dates of the years before the camera
#   forecast_model: dates/         from train-forecast
cameras:"""


def draft_config(cameras: Sequence[Found]) -> str:
    lines = [_TOP + (" {}" if all(camera.is_mixed for camera in cameras) else "")]
    for name, camera in sorted(
        zip(_names(cameras), cameras, strict=True), key=lambda pair: pair[0]
    ):
        lines += _mixed_folder(camera) if camera.is_mixed else _camera(name, camera)
    return "\n".join(lines) + "\n"


def _names(cameras: Sequence[Found]) -> list[str]:
    """Name each after the site in its files' names, else after as much of its path as it takes."""
    names = [next(iter(camera.sites), camera.folder.name or "camera") for camera in cameras]
    for depth in range(1, max(len(camera.folder.parts) for camera in cameras)):
        uses = Counter(name.casefold() for name in names)
        names = [
            name if uses[name.casefold()] == 1 else "-".join(camera.folder.parts[1:][-depth:])
            for name, camera in zip(names, cameras, strict=True)
        ]
    taken: Counter[str] = Counter()
    for index, name in enumerate(names):
        name = readable(name)
        taken[name.casefold()] += 1
        names[index] = name if taken[name.casefold()] == 1 else f"{name}-{taken[name.casefold()]}"
    return names


def _camera(name: str, camera: Found) -> Iterator[str]:
    yield f"  {_quote(name)}:"
    span = f", {camera.span}" if camera.dated else ""
    sample = camera.latest_readable()
    size = "{}x{} px".format(*sample.size) if sample else "the latest are unreadable"
    yield f"    # {camera.frames} frame(s){span}, {size}"
    example = os.path.relpath(sample.path if sample else camera.examples[-1], camera.folder)
    source = "the names" if camera.named else "EXIF" if camera.dated else "neither names nor EXIF"
    yield f"    # times are in {source}; a frame is named like {_quote(example)}"
    yield f"    frames: {_quote(str(camera.folder))}"
    yield "    lat:  # degrees; south is negative"
    yield "    lon:  # degrees; west is negative"
    if camera.names_conflict:
        yield "    time_from:  # name or exif: they are over a day apart, so say which is right"
    if not camera.dated:
        yield '    time_format:  # how the names give the time, such as "%d-%m-%Y_%H%M"'
    masks = sorted(camera.folder.glob("ROI/*roi.csv")) or sorted(camera.folder.glob("ROI/*"))
    for mask in masks[:3]:
        yield f"    # roi: {_quote(str(mask))}"


def _mixed_folder(camera: Found) -> Iterator[str]:
    sites = ", ".join(_quote(site) for site, _ in camera.sites.most_common(8))
    yield f"  # Left out: {camera.frames} frame(s) in {_quote(str(camera.folder))}"
    yield f"  # {sites or 'They'} need a folder each, with no other camera's frames in or under it."


def _quote(text: str) -> str:
    """Spell text on one line, so that YAML reads it back as it is, and a comment cannot end."""
    if _PLAIN.fullmatch(text):
        return text
    is_printable = text.isprintable()
    return yaml.dump(text, default_style='"', width=2**30, allow_unicode=is_printable).strip()
