"""Score the times read from banners: on real frames, and on the same frames made hard to read.

Usage: python benchmarks/banners.py SHARED_FOLDER [tuning|test]

The thresholds were chosen on the `tuning` cameras. A time is right if it is within a minute of the
file's name, whose seconds differ from the banner's, or equals the one in times.csv.
"""

import csv
import io
import sys
import time
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageFilter

from phenocli.frames.banners import BannerReader, banner_times
from phenocli.frames.timestamps import stamp_in_path

CAMERAS = {
    "tuning": ("cam0003", "cam0013", "CCAM6", "cath08", "dukehw"),
    "test": ("cam1102", "CCAM12", "cole1", "millhaft", "meidase", "reconyx", "wingscapes"),
}
MOST_FRAMES = 12
# In the two times.csv, with what the pictures show.
MISTAKES = {
    "2023-10-05 06:33:31": "2023-10-05 06:38:31",
    "2022-07-22 09:00:29": "2022-07-22 09:00:30",
}


def rows(path):
    with path.open() as stream:
        return list(csv.DictReader(stream))


def printed_time(row):
    return MISTAKES.get(row["printed_time"], row["printed_time"])


def series(data, camera):
    """Yield each run of a camera's frames: pictures, printed times, and the leeway of those."""
    exact, films = timedelta(), data / "films"
    if own := [r for r in rows(films / "garibaldi/times.csv") if r["path"].startswith(camera)]:
        with av.open(films / "garibaldi" / own[0]["path"]) as film:
            pictures = [frame.to_image() for frame in film.decode(video=0)]
        yield pictures, list(map(printed_time, own)), exact
    elif own := [r for r in rows(films / "browning_banner/times.csv") if camera in r["path"]]:
        pictures = [Image.open(films / "browning_banner" / r["path"]) for r in own]
        yield pictures, list(map(printed_time, own)), exact
    elif own := [r for r in rows(data / "cameras/times.csv") if r["path"].startswith(camera)]:
        for r in own:
            yield [Image.open(data / "cameras" / r["path"])], [r["printed_time"]], exact
    else:
        paths = sorted((data / "frames" / camera / "images").glob("*.jpg"))[:MOST_FRAMES]
        named = [str(stamp_in_path(str(path)).time) for path in paths]
        yield list(map(Image.open, paths)), named, timedelta(minutes=1)


def compressed(picture, _):
    picture.resize((picture.width // 2, picture.height // 2)).save(
        data := io.BytesIO(), "JPEG", quality=12
    )
    return Image.open(data)


def streaked(picture, random):
    """Put noise over some rows near the upper and the lower edge, as a failing card does."""
    pixels = np.array(picture)
    for edge in pixels, pixels[::-1]:
        start = int(random.uniform(0, 0.03) * picture.height)
        rows = edge[start : start + max(picture.height // 200, 2)]
        rows[:] = random.integers(0, 256, rows.shape)
    return Image.fromarray(pixels)


CONDITIONS = {
    "as they are": lambda picture, _: picture,
    "half size, JPEG quality 12": compressed,
    "blurred": lambda picture, _: picture.filter(ImageFilter.GaussianBlur(picture.width / 640)),
    "streaked with noise": streaked,
}


def main(data, part):
    print("| frames | right | empty | wrong | CPU s a frame |\n|---|---|---|---|---|")
    runs = [run for camera in CAMERAS[part] for run in series(data, camera)]
    for title, spoil in CONDITIONS.items():
        counts, spent_s, random = Counter(), 0.0, np.random.default_rng(0)
        for pictures, printed, leeway in runs:
            reader, readings = BannerReader(), []
            for picture in pictures:
                pixels = np.asarray(spoil(picture.convert("RGB"), random))
                start_s = time.process_time()
                readings.append(reader.read(pixels))
                spent_s += time.process_time() - start_s
            times = banner_times({"": readings}, "mdy")[""]
            for found, reading, truth in zip(times, readings, printed, strict=True):
                if found and not (
                    truth
                    and abs(found.replace(tzinfo=None) - datetime.fromisoformat(truth)) <= leeway
                ):
                    counts["wrong"] += 1
                    print(f"{reading.text} ({reading.confidence}) for {truth}", file=sys.stderr)
                elif truth:
                    counts["right" if found else "empty"] += 1
        figures = " | ".join(str(counts[name]) for name in ("right", "empty", "wrong"))
        print(
            f"| {title} | {figures} | {spent_s / sum(len(run[0]) for run in runs):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "data", [*sys.argv, "test"][2])
