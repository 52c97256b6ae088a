"""Telling an infrared frame by its pixels."""

import cv2
import numpy as np

from phenocli.frames.pictures import Pixels, every_nth


def is_grey(frame: Pixels, step: int, bounds: tuple[int, int, int, int] = (0, 0, 0, 0)) -> bool:
    """Tell from every `step`th pixel that a frame shows something, and shows it without colour.

    `bounds` are the widths of a border or banner at the left, top, right and bottom.
    """
    left, top, right, bottom = bounds
    height, width = frame.shape[:2]
    margin = height // 7  # a banner that was not found lies in there
    middle = frame[max(top, margin) : height - max(bottom, margin), left : width - right]
    red, green, blue = cv2.split(every_nth(middle, step))
    chroma = cv2.max(cv2.absdiff(red, green), cv2.absdiff(blue, green))
    midtones = (green > 16) & (green < 240)  # clipped pixels have no colour in any frame
    count = np.count_nonzero(midtones)
    if count < 0.1 * green.size or np.count_nonzero(midtones & (chroma > 2)) > 0.05 * count:
        return False
    return bool(green.std() > 4)
