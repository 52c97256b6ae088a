"""Fit phenocli/indices/snow.json on PhenoCam Network and NEON frames.

Usage: python scripts/fit_snow.py FRAMES_FOLDER

Also prints how often each camera's frames are judged rightly by a model fitted without it.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import cv2
import degradations
import numpy as np
from exposure_frames import camera_of, read_scene
from fit_exposure import fit_regression, save_regressions

from phenocli.frames.pictures import Picture
from phenocli.indices.snow import SNOW_MODEL, Sample, snow_features, snow_samples
from phenocli.models.logistic import Regressions
from phenocli.views.regions import Region

LABELLED_SETS = ("canadaojp", "neon_cper", "neon_sites")
SNOWLESS = ("dukehw/images/*", "millhaft/images/*", "neon_smoke/images/*", "vegindex/h*/*/*/*.jpg")
SNOW_ON_DUKES_GROUND = "2015_03_01"
VERSIONS_PER_CAMERA = 60
# By what it tells snow from: that kind's weight, and the features. Both were chosen by the cameras
# left out in turn, and by the snowless ones of benchmarks/exposure_accuracy.py.
REGRESSIONS = {
    "ground": (1, "near_white bright_warm bright_green white_130 luma_50 luma_90 blue"),
    "sky": (1.8, "near_white near_bright_white even_white bright_rough luma_20"),
    "stones": (3, "leafy green_50 bright_rough luma_90 white_190 bright_green"),
}


def labelled_frames(folder):
    """Yield the path, the camera, and whether snow lies."""
    for name in LABELLED_SETS:
        with (folder / name / "labels.csv").open(newline="") as table:
            for row in (row for row in csv.DictReader(table) if row["label"] != "too_dark"):
                path = Path(name, row["path"])
                yield folder / path, camera_of(path), row["label"] == "snow"
    for path in (path for pattern in SNOWLESS for path in sorted(folder.glob(pattern))):
        if SNOW_ON_DUKES_GROUND not in path.name:
            yield path, path.name.split("_")[0], False


def with_snow(picture, random):
    """Let snow lie in patches, on the brighter parts first, in grey light or in sun and shade."""
    shape, grey = picture.shape, picture.mean(axis=2, keepdims=True)
    patches = degradations.smooth_field(shape, random, int(random.integers(3, 60)))
    height = patches + random.uniform(0, 1.5) * (grey - grey.mean()) / (grey.std() + 1)
    is_covered = height > np.quantile(height[::4, ::4], random.uniform(0.05, 0.75))
    shade = degradations.smooth_field(shape, random, 10).clip(0, 1) * random.integers(2)
    light = degradations.mixed(
        shade, degradations.rgb(0.4, 0.55, 0.8), degradations.rgb(1, 1, 1.03)
    )
    snow = random.uniform(130, 260) * light + 0.15 * (grey - grey.mean())
    winter = degradations.mixed(random.uniform(0.2, 0.8), picture, grey) * random.uniform(0.4, 0.9)
    return np.where(is_covered, snow, winter)


def with_stones(picture, random):
    """Strew grey stones or glints of water among the plants. They are rough, and no brighter."""
    picture = faded(picture, random) * 110 / picture.mean()
    patches = degradations.smooth_field(picture.shape, random, int(random.integers(20, 90)))
    texture = 1 + 0.4 * degradations.smooth_field(picture.shape, random, 70)
    stones = picture.mean() * random.uniform(0.9, 1.6) * texture * degradations.rgb(0.95, 1, 1.15)
    return np.where(patches > random.uniform(-0.4, 0.5), stones, picture)


def faded(picture, random):
    """Bare twigs, dry grass and soil may be nearly grey."""
    return degradations.mixed(random.uniform(0.2, 1), picture, picture.mean(2, keepdims=True))


VERSIONS = {"snow": with_snow, "ground": faded, "sky": degradations.with_sky, "stones": with_stones}


def version(scene, has_snow, random):
    """Return a part of the ground in another light, and its kind: a key of `VERSIONS`."""
    ground = scene[len(scene) * 35 // 100 :]
    height, width = ground.shape[:2]
    share = random.uniform(0.7 if has_snow else 0.2, 1)  # a small part might have no snow
    top, left = (random.integers(side - round(side * share) + 1) for side in (height, width))
    crop = ground[top : top + round(height * share), left : left + round(width * share)]
    picture = cv2.resize(crop, (96, 64), interpolation=cv2.INTER_NEAREST).astype(np.float32)
    kind = "snow" if has_snow else random.choice(["snow", "ground", "sky", "stones"])
    if kind == "stones" and picture[..., 1].mean() < picture[..., 0].mean():
        kind = "ground"  # among brown plants, stones cannot be told from patches of snow
    if not has_snow:
        picture = VERSIONS[kind](picture, random)
    picture = picture * degradations.tint(random, 0.04) * random.uniform(0.7, 1.25)
    return picture.clip(0, 255).astype(np.uint8), str(kind)


def examples(folder):
    """Yield a sample, the camera, the kind, and for a real frame that of its foreground."""
    random, groups = np.random.default_rng(0), {}
    for path, camera, has_snow in labelled_frames(folder):
        picture = Picture(str(path))
        sample, foreground = snow_samples(picture.pixels(), Region().area_for(None, picture.size))
        yield sample, camera, "snow" if has_snow else "ground", foreground
        groups.setdefault((camera, has_snow), []).append(read_scene(path))
    for (camera, has_snow), scenes in groups.items():
        for _ in range(round(VERSIONS_PER_CAMERA * min(len(scenes), 25) ** 0.5)):
            pixels, kind = version(scenes[random.integers(len(scenes))], has_snow, random)
            yield Sample.of(pixels), camera, kind, None


def fit(rows):
    regressions = {}
    for kind, (weight, names) in REGRESSIONS.items():
        own = [row for row in rows if row[2] in ("snow", kind)]
        is_snow = np.array([row[2] == "snow" for row in own])
        features, weights = snow_features([row[0] for row in own]), np.where(is_snow, 1, weight)
        regressions[kind] = fit_regression(features, names.split(), is_snow, weights, freedom=0.4)
    return regressions


def main(folder):
    rows = list(examples(folder))
    right, count = Counter(), Counter()
    for camera in sorted({row[1] for row in rows}):
        save_regressions(fit([row for row in rows if row[1] != camera]), SNOW_MODEL, "fit_snow.py")
        own = [row for row in rows if row[1] == camera and row[3]]
        features = snow_features([sample for row in own for sample in (row[0], row[3])])
        both = Regressions(SNOW_MODEL).probabilities(features).prod(axis=1)
        probabilities = both.reshape(-1, 2).min(axis=1)
        for (_, _, kind, _), probability in zip(own, probabilities, strict=True):
            key = camera.split("/")[0], kind
            right[key] += (probability > 0.5) == (kind == "snow")
            count[key] += 1
    save_regressions(fit(rows), SNOW_MODEL, "fit_snow.py")
    for key in count:
        print(f"{', '.join(key)}: {right[key]} of {count[key]}")
    print(f"all: {right.total()} of {count.total()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
