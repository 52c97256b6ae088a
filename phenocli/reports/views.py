"""Frames and regions as pages and pictures show them."""

import base64
import io
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageFont

from phenocli.classify.pixels import Counted
from phenocli.frames.pictures import Picture, Pixels, Size, largest_shrink, resize
from phenocli.views.regions import Area

_CLASS_COLOURS = ("#ff4df0", "#22e3ff", "#ffd600", "#ff6a3d", "#7f9bff", "#5dff8a")  # unlike plants


def region_view(
    picture: Picture, area: Area, long_side_px: int, *, enlarge: bool = False
) -> Pixels:
    """Return the region's box in its own proportions, dimmed outside the mask."""
    spare = max(area.size) / long_side_px
    spare = spare if enlarge else max(spare, 1)
    size = max(round(area.size[0] / spare), 1), max(round(area.size[1] / spare), 1)
    view = resize(area.cut(picture, largest_shrink(min(spare, min(area.size) / 2))), size)
    inside = area.mask_at(size)
    if inside is not None:
        view = view.copy()
        view[inside == 0] //= 3
    return view


def class_colour(place: int) -> str:
    return _CLASS_COLOURS[place % len(_CLASS_COLOURS)]


def counted_pixels(counted: Counted, classes: int, size: Size) -> Pixels:
    """Return an RGBA layer of `size` with each class in its colour, and `other` clear."""
    palette = np.array(
        [(*ImageColor.getrgb(class_colour(n)), 255) for n in range(classes)], np.uint8
    )
    palette[-1, 3] = 0
    layer = palette[counted.labels]
    if counted.inside is not None:
        layer[counted.inside == 0, 3] = 0
    method = Image.Resampling.BOX if layer.shape[1] > size[0] else Image.Resampling.NEAREST
    return np.asarray(Image.fromarray(layer).resize(size, method))


def picture_uri(pixels: Pixels, *, is_sharp: bool = False) -> str:
    """Return a picture as an address to put in a page: JPEG, or PNG if it has transparency."""
    stream, kind = io.BytesIO(), "png" if pixels.shape[2] == 4 else "jpeg"
    options = {"quality": 92, "subsampling": 0} if is_sharp else {"quality": 80}
    Image.fromarray(pixels).save(stream, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"


@cache
def font(size_px: int) -> ImageFont.FreeTypeFont:
    """Return the font for text in pictures. It comes with matplotlib, and has most scripts."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size_px)
