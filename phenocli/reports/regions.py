"""Pictures of a camera's view: its regions, the page on which they are drawn, and a season map."""

import base64
import hashlib
import json
from datetime import date
from pathlib import Path

import numpy as np
import simplejpeg

from phenocli.frames.pictures import Pixels, resize
from phenocli.numeric import Floats
from phenocli.reports.pages import write_page
from phenocli.views.aligning import Alignment
from phenocli.views.region_files import RegionsFile
from phenocli.views.regions import clock_time

_PAGE_PX, _PLOT_PX = 1080, 1296  # the longer side of a frame
_CURVE_PX = 288
# Bright against leaves, and from the palette of Okabe and Ito, which any colour vision tells apart.
_COLOURS = "#cc79a7", "#56b4e9", "#e69f00", "#d55e00", "#0072b2", "#f0e442"
_MOST_NAMED = 24


def write_drawing_page(
    target: Path, found: RegionsFile, sample: Alignment, file_name: str, workers: int | None
) -> None:
    frames = [
        {
            "day": clock_time(frame).toordinal(),
            "caption": f"{frame.time:%Y-%m-%d}" if found.view.time else Path(frame.path).name,
            "jpeg": base64.b64encode(
                simplejpeg.encode_jpeg(_bytes(rgb), 75, "RGB", "420")
            ).decode(),
        }
        for frame, rgb in sample.colours(sample.size_of(_PAGE_PX), workers)
    ]
    record = found.to_record()
    job = {
        # Browsers give all local files one store, so each page needs a key of its own.
        "key": hashlib.sha256(json.dumps([str(target.resolve()), record]).encode()).hexdigest(),
        "name": file_name,
        "file": record,
        "frames": frames,
        "first": sample.frames.index(sample.frame_of_view),
        "colours": _COLOURS,
    }
    write_page("drawing.html", target, title=f"Regions of {sample.frames[0].camera}", job=job)


def regions_picture(
    found: RegionsFile, sample: Alignment, file_format: str, workers: int | None
) -> bytes:
    """Draw the regions on their view, above each one's greenness in the sample."""
    from matplotlib import rcParams
    from matplotlib.patheffects import withStroke

    from phenocli.reports.figures import drawing, label, render

    size, (width, height) = sample.size_of(_CURVE_PX), found.view.size
    frames, pictures = zip(*sample.colours(size, workers), strict=True)
    colours = np.nan_to_num(np.array(pictures))
    times = [clock_time(frame) if found.view.time else n for n, frame in enumerate(frames, 1)]
    with drawing(7, 7 * min(height / width, 1.4) + 2.2) as figure:
        rcParams["date.converter"] = "concise"  # `drawing` sets it back
        view, curves = figure.subplots(2, height_ratios=[7 * min(height / width, 1.4), 1.9])
        view.imshow(_backdrop(sample), extent=(0, width, height, 0))
        view.set_axis_off()
        for number, (name, region) in enumerate(found.regions(Path())):
            colour, inside = _COLOURS[number % len(_COLOURS)], np.zeros((height, width), np.uint8)
            x, y, wide, tall = region.areas[0].box
            inside[y : y + tall, x : x + wide] = region.areas[0].inside
            weights = resize(inside, size).astype(np.float64)
            for polygon in found.outlines[number].polygons:
                edge = [withStroke(linewidth=4, foreground="white")]
                view.fill(*polygon.T, fill=False, color=colour, linewidth=2.2, path_effects=edge)
            view.imshow(_tint(weights, colour), extent=(0, width, height, 0))
            sums = np.tensordot(colours, weights, ((1, 2), (0, 1)))
            gcc = sums[:, 1] / np.where(sums.any(axis=1), sums.sum(axis=1), np.nan)
            curves.plot(np.array(times), gcc, ".-", color=colour, label=label(name, 24))
        curves.set_ylabel("GCC at noon")
        if len(found.outlines) <= _MOST_NAMED:
            figure.legend(loc="outside lower center", ncols=6)
        return render(figure, file_format)


def season_picture(aligned: Alignment, days: Floats, title: str, file_format: str) -> bytes:
    """Draw each block's date, given as an ordinal, over a pale picture of the view."""
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    from phenocli.reports.figures import drawing, label, render

    width, height = aligned.view.size
    earliest, latest = np.nanquantile(days, [0.04, 0.96]) + np.array([-0.5, 0.5])
    with drawing(7, 6 * min(height / width, 1.4) + 0.4) as figure:
        view, extent = figure.add_subplot(), (0, width, height, 0)
        view.imshow(_backdrop(aligned).mean(axis=2), "gray", vmin=-150, vmax=255, extent=extent)
        blocks = view.imshow(days, vmin=earliest, vmax=latest, extent=extent, interpolation="none")
        view.set(title=label(title, 90), xticks=[], yticks=[])
        view.spines[:].set_visible(False)
        figure.colorbar(
            blocks,
            fraction=0.04 * min(height / width, 1.4),
            aspect=25,
            pad=0.02,
            extend="both",
            ticks=MaxNLocator(7, integer=True),
            format=FuncFormatter(lambda day, _: f"{date.fromordinal(int(day)):%d %b}".lstrip("0")),
        )
        return render(figure, file_format)


def _backdrop(aligned: Alignment) -> Pixels:
    ((_, rgb),) = aligned.colours(aligned.size_of(_PLOT_PX), 1, [aligned.frame_of_view])
    return _bytes(rgb)


def _tint(weights: Floats, colour: str) -> Pixels:
    rgba = np.full((*weights.shape, 4), [*bytes.fromhex(colour[1:]), 0], np.uint8)
    rgba[..., 3] = weights / 4
    return rgba


def _bytes(rgb: Floats) -> Pixels:
    return np.ascontiguousarray(np.nan_to_num(rgb).round(), np.uint8)
