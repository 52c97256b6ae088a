"""Score the shipped exposure and snow models on real archives that they were not fitted on.

Usage: python benchmarks/exposure_accuracy.py SHARED_FOLDER
"""

import sys
import tempfile
from pathlib import Path

from accuracy import phenocli, read, write

KATKAM = "--lat", 49.277, "--lon", -123.134, "--tz", "America/Vancouver"
KATKAM_TREES = "--roi", "212,142,40,38"


def show(name, answers):
    print(f"| {name} | {sum(answers)} of {len(answers)} |", flush=True)


def show_labelled(name, rows, good):
    """Print the share of good frames that were kept, and of the others that were rejected."""
    show(f"{name}: good, kept", [row["keep"] == "true" for row in rows if row["label"] == good])
    show(f"{name}: bad, rejected", [row["keep"] == "false" for row in rows if row["label"] != good])


def exposure(data, films, scratch):
    frames = data / "frames"
    print("| exposure | right |\n|---|---|")
    labels, slope = frames / "pointreyes/exposure_labels.csv", frames / "pointreyes/ROI/slope.png"
    show_labelled("pointreyes", phenocli("score-exposure", labels), "good")
    show_labelled("with its mask", phenocli("score-exposure", labels, "--roi", slope), "good")
    show_labelled("smoke", phenocli("score-exposure", frames / "neon_smoke/labels.csv"), "clear")

    lit = scratch / "katkam.csv"
    phenocli("sunfilter", frames / "katkam/images", *KATKAM, "--min-elevation", 10, "--out", lit)
    rows = [row for row in phenocli("score-exposure", lit, *KATKAM_TREES) if row["exposure_score"]]
    clear = [row for row in rows if row["time_local"] < "2017"]
    misted = [row for row in rows if "2017-03-31" < row["time_local"] < "2017-05"]
    show("katkam, June to December: kept", [row["keep"] == "true" for row in clear])
    show("katkam, misted window: rejected", [row["keep"] == "false" for row in misted])

    rows = [row for row in phenocli("score-exposure", films) if row["film_frame"] != "0"]
    is_noisy = [("cam0013" in row["film"] and int(row["film_frame"]) >= 7) for row in rows]
    for name, expected in ("with a band of noise: corrupt", "corrupt"), ("the others: kept", ""):
        own = [row for row, noisy in zip(rows, is_noisy, strict=True) if noisy == bool(expected)]
        show(f"tundra films, {name}", [row["reason"] == expected for row in own])
    noons = sorted(frames.glob("cole1/images/*_12*"))
    for name, paths in ("cole1 at noon", noons), ("cath08", [frames / "cath08/images"]):
        show(f"{name}: kept", [row["keep"] == "true" for row in phenocli("score-exposure", *paths)])
    show(
        "beach: kept", [row["keep"] == "true" for row in in_colour(data / "films/browning_banner")]
    )


def in_colour(folder):
    return [row for row in phenocli("score-exposure", folder) if row["reason"] != "infrared"]


def snow(data, films):
    frames = data / "frames"
    coast = frames / "pointreyes/exposure_labels.csv"
    good = [coast.parent / row["path"] for row in read(coast) if row["label"] == "good"]
    print("\n| snow | right |\n|---|---|")
    for name, has_snow, arguments in (
        ("two snow-pole cameras", True, sorted(data.glob("cameras/wingscapes*"))),
        ("pointreyes, with its mask", False, [*good, "--roi", coast.parent / "ROI/slope.png"]),
        ("pointreyes, with the sea", False, good),
        (
            "cole1, its mask",
            False,
            [frames / "cole1/images", "--roi", frames / "cole1/ROI/sedge.png"],
        ),
        ("cole1, with the lake", False, [frames / "cole1/images"]),
        ("tundra films", False, [films]),
        ("cath08", False, [frames / "cath08/images"]),
        ("beach", False, [data / "films/browning_banner/images"]),
        ("cwfid", False, [data / "plants/cwfid/images"]),
    ):
        values = [row["snow"] for row in phenocli("greenness", *arguments)]
        show(name, [(float(value) > 0.5) == has_snow for value in values if value])


if __name__ == "__main__":
    shared = Path(sys.argv[1], "data").resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = "--start", "2022-07-22 05:00", "--interval", "30m", "--out", folder / "frames"
        films = sorted(shared.glob("films/garibaldi/*/*.AVI"))
        rows = [row for film in films for row in phenocli("extract-frames", film, *flags)]
        columns = "path", "film", "film_frame"
        table = write(folder / "films.csv", [columns, *(map(row.get, columns) for row in rows)])
        exposure(shared, table, folder)
        snow(shared, table)
