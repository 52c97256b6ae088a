"""Score `dates` on real PhenoCam records: against phenocamr, and cut, thinned and stepped.

Usage: python benchmarks/dates_accuracy.py SHARED_FOLDER [test|tuning|all] [DISAGREEMENTS.csv]

Cameras are split by place, so that a site's regions and neighbours stay together. Settings were
chosen on the tuning part, which has every place whose faults were known beforehand.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import polars as pl

import phenocli as pc
from phenocli.seasons.calendar import as_ordinals
from phenocli.seasons.greenness import greenness_curve
from phenocli.seasons.series import Greenness

KNOWN = "^(harvard|kempnrs|howland2|usgseros|caryinstitute|dukehw)_"
GROUPS = {
    "deciduous": ["DB", "DN"],
    "evergreen": ["EN", "EB"],
    "crops": ["AG"],
    "grass": ["GR"],
    "shrubs": ["SH"],
    "other": ["TN", "UN", "WL", "XX", "NV"],
}
SAME_SEASON_DAYS = 120
SUMMERS = (91, 304), (121, 273), (135, 319), (91, 243)  # first and last days of the year
STEP = 0.033  # of GCC
IS_FOREST = pl.col("vegetation").is_in(GROUPS["deciduous"])
IS_RISE = pl.col("phase") == "greenup"
ERROR = (pl.col("date") - pl.col("truth")).dt.total_days()
HOLDS = pl.col("truth").is_between("earliest", "latest")
WIDTH = (pl.col("latest") - pl.col("earliest")).dt.total_days()


def sites_of(folder, part):
    sites = pl.read_csv(folder / "sites.csv")
    places = pl.Series([f"{a:.0f},{b:.0f}" for a, b in sites["latitude", "longitude"].rows()])
    known = set(places.filter(sites["site"].str.contains(KNOWN)))
    is_test = pl.Series([zlib.crc32(p.encode()) % 3 == 0 and p not in known for p in places])
    wanted = {"test": is_test, "tuning": ~is_test, "all": True}[part]
    return sites.filter(wanted)["site", "vegetation"]


def paired(truth, found, keys=("site", "phase")):
    """Give each true date the nearest found one of its season, or nulls."""
    return truth.sort("truth").join_asof(
        found.drop_nulls("date").sort("date"),
        left_on="truth",
        right_on="date",
        by=keys,
        strategy="nearest",
        tolerance=f"{SAME_SEASON_DAYS}d",
        check_sortedness=False,
    )


def with_truth(found, final):
    """Give each found date the nearest true one of its season, or nulls."""
    return found.sort("date").join_asof(
        final.drop("year", "cycle").sort("truth"),
        left_on="date",
        right_on="truth",
        by=("site", "phase"),
        strategy="nearest",
        tolerance=f"{SAME_SEASON_DAYS}d",
        check_sortedness=False,
    )


def show(title, pairs, **scores):
    groups = {name: pairs.filter(pl.col("vegetation").is_in(v)) for name, v in GROUPS.items()}
    print(title)
    for name, own in (groups | {"all": pairs}).items():
        row = own.select(n=pl.len(), **scores).row(0, named=True)
        print(f"  {name:10}", ", ".join(f"{k} {round(v or 0, 1)}" for k, v in row.items()))


def percent(holds):
    return 100 * holds.fill_null(False).mean()


def biases():
    near = ERROR.abs() <= 60
    return {
        "rise_bias": ERROR.filter(IS_RISE, near).mean(),
        "fall_bias": ERROR.filter(~IS_RISE, near).mean(),
    }


def against_phenocamr(folder, sites, found):
    truth = pl.read_csv(folder / "phenocamr-dates.csv", try_parse_dates=True).filter("clear")
    pairs = paired(truth.join(sites, "site").rename({"date": "truth"}), found)
    show(
        "against phenocamr's clear dates",
        pairs,
        missing_or_over_20=100 - percent(ERROR.abs() <= 20),
        within_5=percent(ERROR.abs() <= 5),
        median_error=ERROR.abs().median(),
        **biases(),
        holds=100 * HOLDS.mean(),
        width=WIDTH.median(),
    )
    later = found.drop_nulls("date").filter(pl.col("cycle") > 1).join(sites, "site")
    print("  dates of second cycles in deciduous forests:", len(later.filter(IS_FOREST)))
    return pairs.filter((ERROR.abs() > 20).fill_null(True)).sort("site", "truth")


def night_by_night(series, final):
    """Cut each record every 20 days, and compare each date as first given with its final value."""
    given = []
    for (site,), own in series.group_by("site"):
        days, values = as_ordinals(own["date"]), own["gcc_90"].to_numpy()
        for cut in range(days[0] + 20, days[-1], 20):
            dates = greenness_curve(Greenness(site, days[days <= cut], values[days <= cut])).dates
            given.append(dates.with_columns(cut=cut))
    given = pl.concat(given).drop_nulls("date").sort("cut")
    nearest = with_truth(given, final)
    by_label = given.join(final, ["site", "phase", "year", "cycle"])
    for title, pairs in (("the nearest date", nearest), ("year and cycle", by_label)):
        first = (
            pairs.drop_nulls("truth").sort("cut").unique(["site", "phase", "truth"], keep="first")
        )
        show(
            f"cut every 20 days, matched by {title}",
            first.with_columns(wait=first["cut"] - as_ordinals(first["truth"])),
            holds=percent(HOLDS),
            over_20=percent(ERROR.abs() > 20),
            greenup_wait=pl.col("wait").filter(IS_RISE).median(),
        )


def fortnightly(series, final):
    pairs = []
    for shift in (0, 7):
        fortnight = (pl.col("date").to_physical() + shift) // 14
        thinned = series.filter((fortnight != fortnight.shift().over("site")).fill_null(True))
        pairs.append(paired(final, pc.dates(thinned)))
    scores = {"missing": percent(ERROR.is_null()), "holds": 100 * HOLDS.mean()}
    show("thinned to fortnights", pl.concat(pairs), **scores, **biases(), width=WIDTH.median())


def summers(series, final):
    """Keep only a part of each year, and score the dates that are still given."""
    given = []
    for first, last in SUMMERS:
        given.append(
            pc.dates(series.filter(pl.col("date").dt.ordinal_day().is_between(first, last)))
        )
    pairs = with_truth(pl.concat(given).drop_nulls("date"), final)
    is_wrong = ~HOLDS.fill_null(False)
    is_far = is_wrong & (ERROR.abs() > 30).fill_null(True)
    print("cut to summers")
    for (phase,), own in pairs.sort("phase").group_by("phase", maintain_order=True):
        counts = own.select(
            given=pl.len(),
            within_5=(ERROR.abs() <= 5).sum(),
            outside_interval=is_wrong.sum(),
            and_over_30_days=is_far.sum(),
        )
        print(f"  {phase:10}", counts.row(0, named=True))


def stepped(series, final, gap_days=0):
    """Add a lasting step on a random day, and score the dates within 200 days of it."""
    rng, pairs = np.random.default_rng(0), []
    spans = series.group_by("site").agg(first=pl.min("date"), last=pl.max("date")).sort("site")
    spans = spans.filter(pl.col("last") - pl.col("first") > pl.duration(days=700))
    for size in (STEP, -STEP):
        share = pl.Series(rng.uniform(0.1, 0.95, len(spans)))
        offset = ((pl.col("last") - pl.col("first")).dt.total_days() * share).cast(int)
        steps = spans.select("site", step=pl.col("first") + pl.duration(days=offset))
        changed = series.join(steps, "site").with_columns(
            pl.col("gcc_90") + size * (pl.col("date") >= pl.col("step"))
        )
        changed = changed.filter(
            (pl.col("date") - pl.col("step")).dt.total_days().abs() >= gap_days / 2
        )
        is_near = (pl.col("truth") - pl.col("step")).dt.total_days().abs() < 200
        pairs.append(paired(final.join(steps, "site").filter(is_near), pc.dates(changed)))
    is_silent = (ERROR.abs() > 3) & ~HOLDS & pl.col("reason").is_null()
    scores = {"within_3": percent(ERROR.abs() <= 3), "wrong_without_reason": percent(is_silent)}
    show(f"with a lasting step of {STEP}, in a gap of {gap_days} days", pl.concat(pairs), **scores)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "data/greenness-series"
    sites = sites_of(folder, sys.argv[2] if len(sys.argv) > 2 else "test")
    series = pl.read_csv(folder / "series.csv.gz", try_parse_dates=True, infer_schema_length=None)
    series = series.join(sites, "site", "semi")["site", "date", "gcc_90"].sort("site", "date")
    print(len(sites), "records")
    found = pc.dates(series)
    disagreements = against_phenocamr(folder, sites, found)
    if len(sys.argv) > 3:
        disagreements.write_csv(sys.argv[3])
    final = found.drop_nulls("date").join(sites, "site")
    final = final.select("site", "vegetation", "phase", "year", "cycle", truth="date")
    fortnightly(series, final)
    summers(series, final)
    stepped(series, final)
    stepped(series, final, gap_days=60)
    night_by_night(series, final)
