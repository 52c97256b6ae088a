"""A frame's region as a person should see it, and the font for writing on it."""

from functools import cache
from pathlib import Path

from PIL import ImageFont

from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.views.regions import Area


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


@cache
def font(size_px: int) -> ImageFont.FreeTypeFont:
    """Return the font for text in pictures. It comes with matplotlib, and has most scripts."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size_px)
