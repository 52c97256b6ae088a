"""The verdict that opens a training report: what held-out answers show, in plain words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phenocli.numeric import Indices

_Z = 1.645  # of a 90 % interval, as elsewhere in phenocli
# Choices. With 20 cases, a share near 0.8 is known to about 0.15 either way.
_ENOUGH_CASES, _ENOUGH_DAYS = 20, 5
_GOOD_SHARE, _POOR_SHARE = 0.8, 0.5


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
        f"Guessing gets {chance:.0%}, so it is "
        f"{'better' if beats_chance else 'not clearly better'} than chance."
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
            f"(expect {low:.0%} to {high:.0%}), and gave that name to {claimed[one] - hits[one]} "
            "others."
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
