"""The frames that the shipped exposure models are fitted on, and versions of them with faults."""

import csv
from pathlib import Path

import cv2
import numpy as np
from degradations import FAULTS, harmless, smooth_field, with_sky, with_smooth_ground

# PhenoCam Network and NEON imagery, CC BY 4.0. No other set may shape a model that ships.
OPEN_SETS = ("canadaojp", "dukehw", "millhaft", "neon_cper", "neon_sites", "vegindex")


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
    """Return the frame without the rows where banners are."""
    rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    return rgb[len(rgb) // 10 : -len(rgb) // 30]


def random_view(scene, random):
    """Return a crop, as another lens or a region would show it, at 150 to 650 px."""
    height, width = scene.shape[:2]
    share = 1 if width < 300 or random.random() < 0.3 else random.uniform(0.3, 1)
    crop_width, crop_height = round(width * share), round(height * random.uniform(share, 1))
    left, top = random.integers(width - crop_width + 1), random.integers(height - crop_height + 1)
    crop = scene[top : top + crop_height, left : left + crop_width]
    long_side = random.choice([160, 320, 480, 648], p=[0.08, 0.12, 0.25, 0.55])
    scale = min(long_side / max(crop.shape), 1)
    view = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return view.astype(np.float32)


def good_version(scene, random):
    view = random_view(scene, random)
    if random.random() < 0.2:  # sunlit and shaded parts
        view *= 1.8 ** smooth_field(view.shape, random, 8)
    # A view that is plain already would be left with nothing to show.
    if cv2.Laplacian(view[..., 1], -1).var() > 400:
        if random.random() < 0.3:
            view = with_smooth_ground(view, random)
        if random.random() < 0.4:
            view = with_sky(view, random)
    return harmless(view, random).astype(np.float32).clip(0, 255)


def bad_version(scene, random, fault):
    return FAULTS[fault](good_version(scene, random), random, random.random() ** 1.4)


def write_jpeg(path, picture, quality):
    bgr = np.round(picture[..., ::-1]).clip(0, 255).astype(np.uint8)
    cv2.imwrite(str(path), bgr, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])


def write_training_set(frames_folder, folder, versions_per_camera, seed=0):
    """Write real frames and their versions, and return the table that train-exposure reads."""
    random = np.random.default_rng(seed)
    real = open_frames(frames_folder)
    rows = [(path.resolve(), camera, label, fault) for path, camera, label, fault in real]
    by_camera = {}
    for path, camera, label, fault in real:
        by_camera.setdefault((camera, label, fault), []).append(path)
    faults = [*FAULTS, "blur", "fog", "fog"]
    for (camera, label, real_fault), paths in sorted(by_camera.items()):
        scenes = [read_scene(path) for path in paths]
        count = round(versions_per_camera * min(len(paths), 16) ** 0.5)
        for number in range(count // {"": 1, "fog": 2}.get(real_fault, 6)):
            scene = scenes[random.integers(len(scenes))]
            if label == "bad":  # a crop might miss the fault, unless that is fog
                if real_fault == "fog":
                    scene = scene[round(random.uniform(0, 0.35) * len(scene)) :]
                scale = min(random.choice([320, 480, 648]) / scene.shape[1], 1)
                picture = cv2.resize(scene, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
                picture, fault = picture * random.uniform(0.9, 1.1, 3), real_fault
            elif number % 2:
                fault = random.choice(faults)
                picture = bad_version(scene, random, fault)
            else:
                picture, fault = good_version(scene, random), ""
            path = folder / f"v{len(rows)}.jpg"
            write_jpeg(path, picture, random.choice([65, 75, 82, 90, 96]))
            rows.append((path, camera, "bad" if fault else "good", fault))
    with (folder / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("path", "camera", "label", "fault"), *rows])
    return folder / "labels.csv"
