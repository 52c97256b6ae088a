"""The page of held-out scores and mistakes that every classifier of frames gets."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phenocli.frames.pictures import Picture, Pixels, resize
from phenocli.models.evaluation import Evaluation
from phenocli.models.metrics import METRICS
from phenocli.reports.pages import write_page
from phenocli.reports.views import picture_uri, region_view

if TYPE_CHECKING:  # XGBoost may not share a process with torch
    from phenocli.exposure.training import ExposureFit

_MISTAKES_SHOWN = 25
_THUMBNAIL_PX = 224, 224


def write_exposure_report(fit: "ExposureFit", title: str, target: Path) -> None:
    """Write the page of an exposure model, with the shipped model's scores beside its own."""

    def picture_of(row: int) -> Pixels:
        frame = fit.evaluation.data.frames[row]
        picture = Picture(frame.path)
        area = fit.region.area_for(frame, picture.size)
        return region_view(picture, area, max(_THUMBNAIL_PX), enlarge=True)

    write_page(
        "training_exposure.html",
        target,
        title=title,
        fit=fit,
        gains={name: values[0] for name, values in fit.gains.items()},
        **page_values(fit.evaluation, picture_of),
    )


def page_values(
    evaluation: Evaluation, picture_of: Callable[[int], Pixels] | None = None
) -> dict[str, Any]:
    """Return what training.html shows. `picture_of` shows a row of the evaluation's data."""
    data, mistakes = evaluation.data, evaluation.mistakes()
    return {
        "evaluation": evaluation,
        "training_data": evaluation.to_record()["training_data"],
        "metrics": METRICS,
        "mistake_count": len(mistakes),
        "mistakes": [
            {
                "path": Path(data.frames[index].path),
                "label": data.classes[data.targets[index]],
                "predicted": data.classes[evaluation.probabilities[index].argmax()],
                "confidence": evaluation.probabilities[index].max(),
                "picture": picture_of and picture_uri(resize(picture_of(index), _THUMBNAIL_PX)),
            }
            for index in mistakes[:_MISTAKES_SHOWN]
        ],
    }
