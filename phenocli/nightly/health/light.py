"""Whether a frame was taken in the light, also where it was never opened.

Night files may be smaller than day files, or larger for their noise, so each camera's sizes are
learnt from the dark and the bright frames that were opened.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

from phenocli.nightly.health.days import LightSample

BLACK_LEVEL, DIM_SHARE = 40, 0.55  # the share is of a bright frame's level
_TELLING_SIZE_RATIO = 1.3


@dataclass(frozen=True)
class LightJudge:
    """Tells this camera's frames in the light from those in the dark."""

    dark_below: float
    has_colour: bool
    dark_bytes: float = 0  # 0 if no dark frame was opened
    lit_bytes: float = 0  # 0 if sizes tell nothing

    @classmethod
    def fitted_on(cls, samples: Sequence[LightSample]) -> Self:
        opened = [sample for sample in samples if sample.brightness >= 0]
        levels = sorted(sample.brightness for sample in opened) or [0]
        dark_below = max(BLACK_LEVEL, DIM_SHARE * levels[len(levels) * 9 // 10])
        by_look = cls(dark_below, any(sample.colour for sample in opened))
        dark = [sample.file_bytes for sample in opened if not by_look.is_lit(sample)]
        lit = [sample.file_bytes for sample in opened if by_look.is_lit(sample)]
        if dark and not lit:  # half a day out, the camera's whole day may have gone unopened
            least = _TELLING_SIZE_RATIO * max(dark)
            lit = [sample.file_bytes for sample in samples if sample.file_bytes > least]
        if not lit:
            return by_look
        if not dark:  # then only a size like the day's says anything
            return cls(dark_below, by_look.has_colour, 0, median(lit))
        sizes = median(dark), median(lit)
        is_telling = max(sizes) > _TELLING_SIZE_RATIO * min(sizes)
        return cls(dark_below, by_look.has_colour, *sizes) if is_telling else by_look

    def is_lit(self, sample: LightSample) -> bool | None:
        if sample.brightness >= 0:
            is_night_mode = self.has_colour and not sample.colour
            return sample.brightness >= self.dark_below and not is_night_mode
        if not self.lit_bytes:
            return None
        to_lit = abs(math.log(sample.file_bytes / self.lit_bytes))
        if not self.dark_bytes:
            return to_lit < math.log(_TELLING_SIZE_RATIO)
        return to_lit < abs(math.log(sample.file_bytes / self.dark_bytes))
