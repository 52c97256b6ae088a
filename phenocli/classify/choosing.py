"""Choosing among networks by their held-out scores, and what that choice adds to the score."""

from collections.abc import Sequence

import numpy as np

from phenocli.models.evaluation import Evaluation
from phenocli.models.metrics import macro_f1
from phenocli.numeric import Indices

_GOOD_ENOUGH_F1 = 0.95
_FEW_MISTAKES = 5  # no other network could show that it is better
_WORTHWHILE_F1 = 0.02
_RESAMPLES = 200


def best_of(evaluations: Sequence[Evaluation], frames: Indices | None = None) -> int:
    """Return the place of the highest macro F1. Of equals, the first wins."""
    return int(np.argmax([_f1(evaluation, frames) for evaluation in evaluations]))


def leaves_room(evaluation: Evaluation) -> bool:
    """Tell whether a slower network is worth a try."""
    return len(evaluation.mistakes()) >= _FEW_MISTAKES and _f1(evaluation) < _GOOD_ENOUGH_F1


def pays(quick: Evaluation, slow: Evaluation, frames: Indices | None = None) -> bool:
    """Tell whether `slow` gains enough, and more than the standard error of that gain."""
    frames = quick.tested if frames is None else frames
    if not len(frames):
        return False
    resamples = np.random.default_rng(0).choice(frames, (_RESAMPLES, len(frames)))
    error = float(np.std([_f1(slow, drawn) - _f1(quick, drawn) for drawn in resamples]))
    return _f1(slow, frames) - _f1(quick, frames) > max(_WORTHWHILE_F1, error)


def choose(evaluations: Sequence[Evaluation], *, prefer_first: bool) -> tuple[int, float]:
    """Return the chosen place, and the macro F1 of the choosing itself.

    The winner's own score is partly the luck that made it win. For the second figure, each fold is
    answered by the network that the other folds would have chosen.
    """

    def chosen_on(frames: Indices) -> int:
        if prefer_first:
            return int(pays(evaluations[0], evaluations[-1], frames)) * (len(evaluations) - 1)
        return best_of(evaluations, frames)

    first = evaluations[0]
    answers = np.zeros(len(first.probabilities), np.intp)
    for others, test in first.split:
        winner = evaluations[chosen_on(np.intersect1d(others, first.tested))]
        answers[test] = winner.probabilities[test].argmax(axis=1)
    truth, classes = first.data.targets[first.tested], len(first.data.classes)
    return chosen_on(first.tested), macro_f1(truth, answers[first.tested], classes)


def _f1(evaluation: Evaluation, frames: Indices | None = None) -> float:
    frames = evaluation.tested if frames is None else frames
    predicted = evaluation.probabilities[frames].argmax(axis=1)
    return macro_f1(evaluation.data.targets[frames], predicted, len(evaluation.data.classes))
