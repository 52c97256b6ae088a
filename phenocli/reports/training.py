"""The page of held-out scores and mistakes that every classifier of frames gets."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from phenocli.frames.pictures import Pixels, resize
from phenocli.models.evaluation import Evaluation
from phenocli.models.metrics import METRICS
from phenocli.reports.pages import write_page
from phenocli.reports.views import picture_uri

_MISTAKES_SHOWN = 25
_THUMBNAIL_PX = 224, 224


def write_report(
    title: str, evaluation: Evaluation, target: Path, gains: Mapping[str, Sequence[float]]
) -> None:
    final_gains = {name: values[0] for name, values in gains.items()}
    write_page("training.html", target, title=title, gains=final_gains, **page_values(evaluation))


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
