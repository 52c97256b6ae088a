"""How well regions follow real cameras, and how well they are found. About two CPU minutes.

usage: python benchmarks/views_accuracy.py SHARED
"""

import sys
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np

import phenocli as pc
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.manifest import frames_of
from phenocli.views.breaks import colour_changes
from phenocli.views.following import CameraTrack, FileRecord
from phenocli.views.matching import transform
from phenocli.views.regions import Area, Reference, Region

CAMERAS = "dukehw", "pointreyes", "katkam", "cath08", "cole1", "canadaojp"
NEW_BALANCES = (1.04, 0.92, 1.08), (1, 1.06, 1), (1.15, 1, 1)
WARPED = {
    "dukehw": "dukehw/images/*",
    "katkam": "katkam/images/*-2016????120000.jpg",
    "cath08": "cath08/images/*",
    "cole1": "cole1/images/*",
    "millhaft": "millhaft/images/*",
    "NEON SJER": "neon_smoke/images/*SJER*",
    "NEON CPER": "neon_cper/images/*",
}


def track_of(folder):
    return CameraTrack(FileRecord(frames_of(load_frames(Inputs([folder]))), 1))


def random_move(random, size):
    """Pan and tilt a 60° lens by up to 8°, turn it by up to 10°, and zoom by up to 20 %."""
    lens = np.array([[0.87 * size[0], 0, size[0] / 2], [0, 0.87 * size[0], size[1] / 2], [0, 0, 1]])
    zoomed = lens @ np.diag([*[random.uniform(0.83, 1.2)] * 2, 1])
    turn, _ = cv2.Rodrigues(np.radians(random.uniform(-1, 1, 3) * (8, 8, 10)))
    return zoomed @ turn @ np.linalg.inv(lens)


def errors_px(files, scratch, days_between_moves):
    """Warp the files, as days, and return each day's mean error over the lower half of the view.

    The cameras also move by themselves, so the truth is the warp after the unwarped frame's pose.
    """
    random, move = np.random.default_rng(0), np.eye(3)
    plain, warped, moves = [], [], []
    for day, path in enumerate(files):
        picture = cv2.imread(str(path))
        size, time = picture.shape[1::-1], datetime(2020, 1, 1, 12) + timedelta(day)
        move = random_move(random, size) if day and day % days_between_moves == 0 else move
        moves.append(move)
        plain.append(Frame(str(path), "", time))
        warped.append(Frame(str(scratch / f"{day}.jpg"), "", time))
        cv2.imwrite(warped[-1].path, cv2.warpPerspective(picture, move, size))
    record = FileRecord(plain, 1)
    truth = CameraTrack(record).poses
    view = Reference.of(record.thumbnail(truth[0].shot), plain[0].time)
    region = Region((Area("", (0, 0, *size)),), drawn_on=view)
    CameraTrack(FileRecord(warped, 1)).place(region, "")
    points = np.mgrid[0.1:0.9:9j, 0.5:0.9:5j].reshape(2, -1).T * size
    for frame, move, pose in list(zip(warped, moves, truth, strict=True))[1:]:
        true, placement = (
            transform(move @ pose.matrix_from(truth[0]), points),
            region.placement_of(frame),
        )
        found = transform(placement.matrix, points) if placement else points
        yield np.hypot(*(found - true)[((true > 0) & (true < size)).all(axis=1)].T).mean()


def steps_found(poses, gains):
    """Change the white balance on each of ten days in turn, and count the changes found."""
    for day in np.linspace(4, len(poses) - 5, 10).astype(int):
        later = []
        for pose in poses[day : day + 20]:
            colours = (pose.overview.colours * np.array(gains)).clip(0, 255).astype(np.uint8)
            later.append(replace(pose, overview=pose.overview._replace(colours=colours)))
        changes = colour_changes([*poses[max(day - 20, 0) : day], *later])
        yield any(0 <= (time.date() - poses[day].time.date()).days <= 10 for time in changes)


def main(frames, scratch):
    print("| set | moves | false colour changes | new white balances found, of 10 each |")
    for name in CAMERAS:
        course = track_of(frames / name / "images")
        days = [pose for pose in course.poses if pose.is_daily]
        found = [sum(steps_found(days, gains)) for gains in NEW_BALANCES]
        moves = "; ".join(f"{move.after.time:%Y-%m-%d %H:%M} {move}" for move in course.moves)
        print(f"| {name} | {moves} | {len(course.colour_changes)} | {found} |", flush=True)

    print("\n| set | days | within 3 px, moved every 5th day | moved daily | median px |")
    for name, pattern in WARPED.items():
        files = sorted(frames.glob(pattern))
        files = files[:: len(files) // 50 + 1]
        errors = np.array([list(errors_px(files, scratch, days)) for days in (5, 1)])
        within = " | ".join(map(str, (errors <= 3).sum(axis=1)))
        print(f"| {name} | {errors.shape[1]} | {within} | {np.median(errors):.1f} |", flush=True)

    for name, mask in ("dukehw", "example_DB_0001_01.tif"), ("pointreyes", "slope.png"):
        images, found = frames / name / "images", scratch / f"{name}.json"
        pc.regions(images, out=found)
        ours, theirs = (
            pc.greenness(images, roi=roi)["gcc"] for roi in (found, frames / name / "ROI" / mask)
        )
        print(f"{name}: r = {np.corrcoef(ours, theirs)[0, 1]:.4f}, automatic region against {mask}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]) / "data/frames", Path(folder))
