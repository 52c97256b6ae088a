"""Scoring exposure as a frame stage."""

from dataclasses import dataclass, field

from phenocli.exposure.measuring import Measurement, feature_rows, measure_exposure
from phenocli.exposure.model import ExposureModel
from phenocli.frames import columns as known
from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.pictures import Picture
from phenocli.tables.cells import format_number, format_probability
from phenocli.views.regions import Region

BAD_EXPOSURE = "bad_exposure"
CLASSES = ("bad", "good")


@dataclass(frozen=True)
class _Measured:
    shown: Measurement
    scored: Measurement  # always at the size that the model was trained at
    is_infrared: bool


@dataclass
class ExposureStage(Stage[_Measured]):
    model: ExposureModel = field(default_factory=ExposureModel)
    region: Region | None = None  # None is the model's own
    threshold: float = 0.5
    full_size: bool = False
    keep_infrared: bool = False

    name = known.EXPOSURE_STAGE
    activity = "Scoring"
    may_fork = True
    columns = known.EXPOSURE
    reasons = frozenset((BAD_EXPOSURE, INFRARED))

    def measure(self, picture: Picture, frame: Frame) -> _Measured:
        area = (self.region or self.model.region).area_for(frame.time, picture.size)
        shown = scored = measure_exposure(picture, area, self.model.size_px)
        if self.full_size and scored.is_reduced:
            shown = measure_exposure(picture, area, None)
        return _Measured(shown, scored, scored.is_grey or is_infrared_twin(frame.path))

    def conclude(self, measurements: list[_Measured]) -> list[Verdict]:
        rows = feature_rows([measured.scored for measured in measurements])
        scores = self.model.probabilities(rows)
        if self.full_size:
            rows = feature_rows([measured.shown for measured in measurements])
        verdicts = []
        for measured, row, score in zip(measurements, rows, scores, strict=True):
            reason = None if score > self.threshold else BAD_EXPOSURE
            if measured.is_infrared and not self.keep_infrared:
                reason = INFRARED
            cells = [format_number(row[name]) for name in known.EXPOSURE_FEATURES]
            verdicts.append(Verdict([*cells, format_probability(score)], reason))
        return verdicts
