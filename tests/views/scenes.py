"""A small made-up camera whose season and moves are known."""

from datetime import datetime, timedelta

import cv2
import numpy as np

from tests.support import save

SIZE = 320, 240
START = datetime(2021, 3, 1, 12)
OAK, ASH = (60, 110, 60, 60), (200, 110, 60, 60)  # x, y, width, height
BOX = ",".join(map(str, OAK))
SKY, GROUND, BARE, LEAFY = (150, 175, 220), (125, 115, 105), (120, 100, 80), (80, 130, 60)
SKY_ROWS = 70


def scene(oak=1.0, ash=1.0, seed=0):
    """Sky over rough ground, and two square crowns that are bare at 0 and in leaf at 1."""
    picture = np.full((*SIZE[::-1], 3), GROUND, float)
    for (x, y, width, height), leaves in (OAK, oak), (ASH, ash):
        picture[y : y + height, x : x + width] = np.add(BARE, np.subtract(LEAFY, BARE) * leaves)
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 1, SIZE[::-1]), (0, 0), 1.3)
    picture *= 1 + 0.7 * grain[..., None]
    picture[:SKY_ROWS] = SKY
    return picture


def moved(picture, right=0, down=0, turn_deg=0, zoom=1):
    matrix = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), turn_deg, zoom)
    matrix[:, 2] += right, down
    return cv2.warpAffine(picture, matrix, SIZE, borderValue=SKY)


def shoot(folder, pictures, every=timedelta(days=1), start=START):
    return [
        save(folder / f"cam_{start + n * every:%Y_%m_%d_%H%M%S}.jpg", picture, quality=92)
        for n, picture in enumerate(pictures)
    ]


def leaves(day, greenup, senescence=240):
    """Rise from 0 to 1 in 20 days, and pass a quarter on those two days after START."""
    return np.interp(
        day, [greenup - 5, greenup + 15, senescence - 15, senescence + 5], [0, 1, 1, 0]
    )
