"""The frames that the shipped exposure models are fitted on, and versions of them with faults."""

import csv
from pathlib import Path

import cv2
import degradations
import numpy as np
import simplejpeg

from phenocli.exposure.measuring import Overview
from phenocli.exposure.scene import SCENE_SIZE, scene_of
from phenocli.frames.pictures import Picture, largest_shrink, resize

# PhenoCam Network and NEON imagery, CC BY 4.0. No other set may shape a model that ships.
OPEN_SETS = ("canadaojp", "dukehw", "millhaft", "neon_cper", "neon_sites", "vegindex")
VEILS = ("fog", "mist", "drops")  # they would leave nothing at all of a plain view


def labelled_frames(frames_folder):
    """Return path, camera, label and fault of each row of exposure_labels.csv."""
    with (frames_folder / "exposure_labels.csv").open(newline="") as table:
        return [
            (frames_folder / row["path"], camera_of(row["path"]), row["label"], row["reason"])
            for row in csv.DictReader(table)
        ]


def camera_of(relative_path):
    parts = Path(relative_path).parts
    if parts[0] == "neon_sites":
        return f"neon_sites/{parts[-1][:4]}"
    return f"{parts[0]}/{parts[2]}" if parts[0] == "amos_daynight" else parts[0]


def open_frames(frames_folder):
    """Return the labelled frames of the open sets, with the daytime ones that have no row."""
    rows = [row for row in labelled_frames(frames_folder) if row[1].startswith(OPEN_SETS)]
    rows += [
        (path, "neon_sites/CPER", "good", "")
        for path in sorted((frames_folder / "neon_cper/images").glob("*_1[0-4]????.jpg"))
    ]
    rows += [
        (path, path.name.split("_")[0], "good", "")
        for path in sorted((frames_folder / "vegindex").rglob("*.jpg"))
    ]
    return rows


def read_scene(path):
    """Return the frame at about 640 px, without its banners."""
    picture = Picture(str(path))
    overview = Overview(picture.pixels(largest_shrink(max(picture.size) / 580)))
    left, top, right, bottom = overview.bounds
    return overview.rgb[top : -bottom or None, left : -right or None]


def random_view(scene, random):
    """Return a crop, as another lens would show it, at 256 px or less."""
    height, width = scene.shape[:2]
    share = 1 if width < 300 or random.random() < 0.3 else random.uniform(0.4, 1)
    crop_width, crop_height = round(width * share), round(height * share)
    left, top = random.integers(width - crop_width + 1), random.integers(height - crop_height + 1)
    view = scene[top : top + crop_height, left : left + crop_width]
    if width < 300 or random.random() < 0.5:
        view = scene_of(view)
    else:
        view = resize(view, (160, 120) if random.random() < 0.1 else SCENE_SIZE)
    return view[:, :: random.choice([1, -1])].astype(np.float32)


def good_version(scene, random, *, may_be_plain=True):
    view = random_view(scene, random)
    if random.random() < 0.2:  # sunlit and shaded parts
        view *= 1.8 ** degradations.smooth_field(view.shape, random, 8)
    if random.random() < 0.2 and view[..., 1].mean() > view[..., 0].mean():
        view = degradations.in_autumn(view, random)
    # A view that is plain already would be left with nothing to show.
    if cv2.Laplacian(view[..., 1], -1).var() > 300:
        kind = random.random()
        if kind < 0.12 and may_be_plain:
            view = degradations.with_snowfield(view, random)
        elif 0.25 < kind < 0.6 and may_be_plain and view[..., 1].std() > 0.3 * view.mean():
            view = degradations.with_sky(degradations.in_flat_light(view, random), random)
        else:
            view = degradations.with_smooth_ground(view, random) if kind < 0.25 else view
            view = degradations.with_sky(view, random) if random.random() < 0.55 else view
    return degradations.harmless(view, random).astype(np.float32).clip(0, 255)


def as_saved(picture, random):
    """Return 8-bit pixels, some with clutter, and half of them through JPEG at this size."""
    if random.random() < 0.25:
        picture = degradations.with_clutter(picture, random)
    pixels = picture.clip(0, 255).round().astype(np.uint8, order="C")
    if random.random() < 0.5:
        return pixels
    return simplejpeg.decode_jpeg(
        simplejpeg.encode_jpeg(pixels, int(random.integers(70, 96)), colorsubsampling="420")
    )


def training_set(frames_folder, versions_per_camera, seed=0):
    """Yield the scene, the camera, the fault ('' for none) and whether it is a real frame."""
    random, groups = np.random.default_rng(seed), {}
    for path, camera, _, fault in open_frames(frames_folder):
        scene = read_scene(path)
        groups.setdefault((camera, fault), []).append(scene)
        yield scene_of(scene), camera, fault, True
    faults = [*degradations.FAULTS, "blur", "mist", "fog", "fog"]
    for (camera, real_fault), scenes in sorted(groups.items()):
        count = round(versions_per_camera * min(len(scenes), 16) ** 0.5)
        for number in range(count // {"": 1, "fog": 2}.get(real_fault, 6)):
            scene, fault = scenes[random.integers(len(scenes))], real_fault
            if real_fault:  # a crop might miss the fault, unless that is fog
                top = round(random.uniform(0, 0.35) * len(scene)) if fault == "fog" else 0
                gains = degradations.tint(random, 0.08) * random.uniform(0.8, 1.1)
                picture = scene_of(scene[top:]) * gains
            elif number % 2:
                fault = str(random.choice(faults))
                clear = good_version(scene, random, may_be_plain=fault not in VEILS)
                picture = degradations.FAULTS[fault](clear, random, random.random() ** 1.4)
            else:
                picture = good_version(scene, random)
            yield as_saved(picture, random), camera, fault, False
