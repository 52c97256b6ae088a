"""Held-out scores of a classifier, and the verdict on them in plain words."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenocli.numeric import Floats, Indices

METRICS = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "sensitivity",
    "specificity",
    "f1",
    "mcc",
    "auc_pr",
)
CALIBRATION = ("log_loss", "calibration_error")  # lower is better
_CONFIDENCE_BINS = 10
_Z = 1.645  # of a 90 % interval, as elsewhere in phenocli
# Choices. With 20 cases, a share near 0.8 is known to about 0.15 either way.
_ENOUGH_CASES, _ENOUGH_DAYS = 20, 5
_GOOD_SHARE, _POOR_SHARE = 0.8, 0.5


def mean_of_defined(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return float(np.mean(defined)) if defined else math.nan


def deviation_of_defined(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return float(np.std(defined, ddof=1)) if len(defined) > 1 else math.nan


def balancing_weights(targets: Indices) -> Floats:
    """Weigh frames so that every class counts the same. The weights average 1."""
    counts = np.bincount(targets)
    return np.asarray(len(targets) / (np.count_nonzero(counts) * counts[targets]))


def confusion_matrix(truth: Indices, predicted: Indices, classes: int) -> Indices:
    """Rows are the true classes."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def macro_f1(truth: Indices, predicted: Indices, classes: int) -> float:
    """Average over the classes that are in `truth`."""
    confusion = confusion_matrix(truth, predicted, classes)
    actual, claimed = confusion.sum(axis=1), confusion.sum(axis=0)
    return float(np.mean((2 * confusion.diagonal() / np.maximum(actual + claimed, 1))[actual > 0]))


def reliability(truth: Indices, probabilities: Floats) -> tuple[Floats, Floats, Indices]:
    """Return the mean confidence, the share right and the count in each tenth that has answers."""
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.intp)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(bins, confidence) / counts, np.bincount(bins, is_right) / counts, counts


def calibration_scores(truth: Indices, probabilities: Floats) -> dict[str, float]:
    confidence, share_right, counts = reliability(truth, probabilities)
    of_truth = probabilities[np.arange(len(truth)), truth]
    return {
        "log_loss": float(-np.log(of_truth.clip(min=1e-12)).mean()),
        "calibration_error": float(np.abs(confidence - share_right) @ counts / len(truth)),
    }


def class_scores(truth: Indices, probabilities: Floats) -> dict[str, Floats]:
    """Score each class against the rest. A class that is not in `truth` gets NaN."""
    classes = probabilities.shape[1]
    confusion = confusion_matrix(truth, probabilities.argmax(axis=1), classes)
    hits, actual, claimed = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    others = len(truth) - actual
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = {
            "precision": hits / np.maximum(claimed, 1),
            "sensitivity": hits / actual,
            "specificity": (others - (claimed - hits)) / others,
            "f1": 2 * hits / (actual + claimed),
            "auc_pr": np.array(
                [_average_precision(truth == c, probabilities[:, c]) for c in range(classes)]
            ),
        }
    return {name: np.where(actual > 0, values, np.nan) for name, values in scores.items()}


def overall_scores(truth: Indices, probabilities: Floats) -> dict[str, float]:
    """Return METRICS. Those of single classes are averaged over the classes that are present."""
    scores = {
        name: mean_of_defined(values) for name, values in class_scores(truth, probabilities).items()
    }
    confusion = confusion_matrix(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    actual, claimed = (confusion.sum(axis=axis) / len(truth) for axis in (1, 0))
    accuracy = float(confusion.trace() / len(truth))
    spread = float((1 - actual @ actual) * (1 - claimed @ claimed))
    mcc = (accuracy - float(actual @ claimed)) / spread**0.5 if spread > 0 else 0.0
    return scores | {
        "accuracy": accuracy,
        "balanced_accuracy": scores["sensitivity"],
        "mcc": mcc if actual.max() < 1 else np.nan,
    }


def _average_precision(is_positive: NDArray[np.bool_], scores: Floats) -> float:
    from sklearn.metrics import average_precision_score

    if is_positive.all() or not is_positive.any():
        return np.nan  # with nothing to rank against, any model would score 1
    return float(average_precision_score(is_positive, scores))


class Assessment(NamedTuple):
    headline: str
    findings: list[str]  # on chance, on the rarest class, and on the amount of data
    is_sound: bool


def wilson_interval(hits: int, cases: int) -> tuple[float, float]:
    """Return the 90 % interval of a share. Reference: Wilson (1927), JASA 22."""
    middle = (hits + _Z**2 / 2) / (cases + _Z**2)
    reach = _Z * math.sqrt(hits * (cases - hits) / cases + _Z**2 / 4) / (cases + _Z**2)
    return max(middle - reach, 0), min(middle + reach, 1)


def assess(
    truth: Indices,
    answers: Indices,
    classes: Sequence[str],
    unit: str = "frames",
    days: Sequence[int] | None = None,
) -> Assessment:
    """Judge the held-out `answers`. `days` counts the days on which each class was tested."""
    cases, claimed, hits = (
        np.bincount(values, minlength=len(classes))
        for values in (truth, answers, truth[truth == answers])
    )
    tested = np.flatnonzero(cases)
    if len(tested) < 2:
        advice = f"There are too few {unit} to hold any out. Label more, from several days."
        return Assessment("Not tested: nothing shows that this model works.", [advice], False)
    found, chance = hits[tested] / cases[tested], 1 / len(tested)
    # A guesser's balanced accuracy varies by this much, with these numbers of cases.
    luck = math.sqrt(chance * (1 - chance) * (1 / cases[tested]).sum()) / len(tested)
    beats_chance = found.mean() > chance + _Z * luck
    findings = [
        f"Averaged over the classes, it got {found.mean():.0%} of the held-out {unit} right. "
        f"Guessing gets {chance:.0%}."
    ]
    quality = np.minimum(found, hits[tested] / np.maximum(claimed[tested], 1))
    rarest, weakest = tested[cases[tested].argmin()], tested[quality.argmin()]
    remarks = {rarest: "The rarest"}
    if quality.min() < _GOOD_SHARE:
        remarks.setdefault(weakest, "The weakest")
    for one, remark in remarks.items():
        low, high = wilson_interval(hits[one], cases[one])
        findings.append(
            f"{remark} class is {classes[one]}. It found {hits[one]} of its {cases[one]} {unit} "
            f"(expect {low:.0%} to {high:.0%}), and gave that name wrongly to "
            f"{claimed[one] - hits[one] or 'no'} other {unit}."
        )
    few_days = [one for one in tested.tolist() if days and days[one] < _ENOUGH_DAYS]
    few = np.flatnonzero(cases < _ENOUGH_CASES)
    if len(few):
        least = few[cases[few].argmin()]
        more = f" {len(few) - 1} other class(es) have under {_ENOUGH_CASES} too." * (len(few) > 1)
        findings.append(
            f"There are too few {unit} for firm scores: {classes[least]} has {cases[least]} that "
            f"were held out, and each class needs {_ENOUGH_CASES} or more.{more}"
        )
    elif days and few_days:
        findings.append(
            f"There are too few days for firm scores: {classes[few_days[0]]} was tested on "
            f"{days[few_days[0]]}, and each class needs {_ENOUGH_DAYS} or more."
        )
    else:
        findings.append(f"There were enough {unit}: each class has {cases.min()} or more.")

    is_few = bool(len(few) or few_days)
    if not beats_chance:
        headline = "Do not rely on this model: it is not clearly better than chance."
    elif quality.min() < _POOR_SHARE:
        headline = f"Do not rely on this model for {classes[weakest]}: it is mostly wrong there."
    elif is_few:
        headline = "Better than chance, but there is too little data to say how good it is."
    elif quality.min() < _GOOD_SHARE:
        headline = f"Use this model with care: it is often wrong about {classes[weakest]}."
    else:
        headline = f"This model did well on {unit} that it had not seen."
    is_sound = bool(beats_chance and not is_few and quality.min() >= _GOOD_SHARE)
    return Assessment(headline, findings, is_sound)
