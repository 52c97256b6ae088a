"""The dates of any series, and a few lines that tell what was found."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from phenocli.seasons.series import Curve, Greenness, Probabilities

log = logging.getLogger(__name__)

_MOST_NAMED = 6


def curves_of(
    series: Iterable[Greenness | Probabilities],
    *,
    threshold_percent: float = 25,
    smooth_days: int = 1,
) -> list[Curve]:
    curves = []
    for one in series:
        if isinstance(one, Greenness):
            from phenocli.seasons.greenness import greenness_curve  # SciPy is slow to import

            curves.append(greenness_curve(one, threshold_percent=threshold_percent))
        else:
            from phenocli.seasons.phases import phase_curves

            curves += phase_curves(one, smooth_days=smooth_days)
    return curves


def log_findings(curves: Sequence[Curve]) -> None:
    found = [(curve.site, one) for curve in curves for one in curve.dates]
    by_reason = defaultdict(list)
    for site, one in found:
        if one.reason:
            by_reason[bool(one.day), one.reason].append(f"{site} {one.phase} {one.year}")
    outliers = sum(int(curve.is_outlier.sum()) for curve in curves)
    log.info(
        "Found %d date(s) for %d site(s).%s",
        sum(bool(one.day) for _, one in found),
        len({curve.site for curve in curves}),
        f" Left out {outliers} day(s) as snow, fog or other outliers." * bool(outliers),
    )
    for (is_dated, reason), names in sorted(by_reason.items()):
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        listed = ", ".join(names[:_MOST_NAMED]) + more
        log.info("%s for %s: %s.", "Wide interval" if is_dated else "No date", listed, reason)
