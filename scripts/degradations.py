"""Faults of field cameras, and harmless changes, applied to RGB pictures.

Each takes a float picture in 0..255 about 640 px wide, a random generator, and for faults a
severity from 0 (just too bad to use) to 1 (hopeless).
"""

import cv2
import numpy as np


def between(low, high, share):
    """Interpolate on a log scale."""
    return low * (high / low) ** share


def smooth_field(shape, random, cells=4):
    """Return smooth noise in about -1..1."""
    coarse = random.uniform(-1, 1, (cells, cells)).astype(np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def with_noise(picture, random, deviation, *, coloured=True):
    shape = (*picture.shape[:2], 3 if coloured else 1)
    return picture + deviation * random.standard_normal(shape, np.float32)


def lights(shape, random, count):
    """Return street lamps and windows, with their halos."""
    canvas = np.zeros(shape, np.float32)
    for _ in range(count):
        place = int(random.integers(shape[1])), int(random.uniform(0.25, 1) * shape[0])
        colour = (400 * np.array([1, random.uniform(0.6, 1), random.uniform(0.2, 1)])).tolist()
        cv2.circle(canvas, place, int(random.integers(1, 5)), colour, -1)
    return cv2.GaussianBlur(canvas, (0, 0), 1) + 1.5 * cv2.GaussianBlur(canvas, (0, 0), 9)


def dark(picture, random, severity):
    dim = picture * between(26, 3, severity) / picture.mean()
    dim = dim * random.uniform(0.75, 1.25, 3).astype(np.float32) ** random.integers(2)
    return with_noise(dim + random.uniform(0, 6), random, random.uniform(0, 3))


def night(picture, random, severity):
    lit = np.clip(smooth_field(picture.shape, random, 7), 0, 1) ** 2
    lit *= np.linspace(0, 1, len(lit), dtype=np.float32)[:, None, None] ** 0.7
    tint = np.array([1.3, random.uniform(0.7, 1.1), random.uniform(0.3, 1)], np.float32)
    scene = picture * (0.05 + lit) * tint
    scene *= between(32, 7, severity) / scene.mean()
    scene += lights(picture.shape, random, int(random.integers(3, 70)))
    return with_noise(scene + random.uniform(0, 12), random, random.uniform(0, 6))


def overexposed(picture, random, severity):
    """Raise the gain until half of the ground or more is burnt out."""
    ground = picture[len(picture) // 3 :].mean(axis=2)
    level = np.quantile(ground, 0.45 - 0.42 * severity)
    lift = random.uniform(0, 90) * random.integers(2)
    cast = np.array([random.uniform(0.15, 1), 1, 1], np.float32) ** (random.random() < 0.15)
    return (lift + picture * (255 - lift) / max(level, 8)) * cast


def blur(picture, random, severity):
    radius = between(1.9, 12, severity)
    kind = random.choice(["gaussian", "defocus", "motion"], p=[0.55, 0.3, 0.15])
    if kind == "gaussian":
        return cv2.GaussianBlur(picture, (0, 0), radius)
    reach = round(radius * (2 if kind == "defocus" else 3.5))
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    if kind == "defocus":
        cv2.circle(kernel, (reach, reach), reach, 1, -1)
    else:
        angle = random.uniform(0, np.pi)
        arm = np.round(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        cv2.line(kernel, (reach - arm).tolist(), (reach + arm).tolist(), 1, 1)
    return cv2.filter2D(picture, -1, kernel / kernel.sum())


def veiled(picture, random, clarity):
    airlight = random.uniform(150, 245) * random.uniform(0.96, 1.04, 3).astype(np.float32)
    return picture * clarity + airlight * (1 - clarity)


def fog(picture, random, severity):
    if random.random() < 0.5:
        clarity = between(0.36, 0.04, severity) * (1 + 0.2 * smooth_field(picture.shape, random))
        return veiled(picture, random, clarity)
    # Real fog thickens with distance, and the camera's exposure then darkens the foreground.
    distance = np.linspace(random.uniform(2, 5), 1, len(picture), dtype=np.float32)[:, None, None]
    clarity = between(0.55, 0.15, severity) ** distance
    soft = cv2.GaussianBlur(picture, (0, 0), random.uniform(0.4, 1.2))
    shading = np.linspace(random.uniform(1, 1.3), random.uniform(0.4, 1), len(picture))
    return veiled(soft, random, clarity) * shading.astype(np.float32)[:, None, None]


def drops(picture, random, severity):
    """Cover most of the lens with drops, which lie far out of focus."""
    height, width = picture.shape[:2]
    wet = np.zeros((height, width), np.float32)
    while wet.mean() < 0.6 + 0.35 * severity:
        place = int(random.integers(width)), int(random.integers(height))
        radius = int(random.uniform(0.04, 0.16) * width)
        cv2.ellipse(wet, place, (radius, int(radius * 1.2)), 0, 0, 360, 1, -1)
    wet = cv2.GaussianBlur(wet, (0, 0), 5)[..., None]
    refracted = np.roll(cv2.GaussianBlur(picture, (0, 0), random.uniform(4, 10)), 12, axis=0)
    return picture * (1 - wet) + wet * (0.88 * refracted + 28)


def noise(picture, random, severity):
    return with_noise(picture, random, between(28, 70, severity), coloured=random.random() < 0.7)


def glare(picture, random, severity):
    height, width = picture.shape[:2]
    y, x = np.ogrid[:height, :width]
    distance = np.hypot(x - random.uniform(0.1, 0.9) * width, y - random.uniform(0, 0.4) * height)
    veil = 1.2 * np.exp(-distance / (between(0.6, 1.6, severity) * width))
    veil = np.clip(veil, 0, 1).astype(np.float32)[..., None]
    return picture * (1 - veil) + veil * np.array([262, 255, random.uniform(225, 258)], np.float32)


def backlight(picture, random, severity):
    """Put the sun in view: a burnt-out blot with a halo, over dim and veiled ground."""
    height, width = picture.shape[:2]
    y, x = np.ogrid[:height, :width]
    distance = np.hypot(x - random.uniform(0.15, 0.85) * width, y - random.uniform(0, 0.2) * height)
    beyond = np.maximum(distance / width - between(0.14, 0.36, severity), 0)
    halo = 255 * np.exp(-beyond / random.uniform(0.05, 0.16)).astype(np.float32)[..., None]
    ground = (
        picture
        * random.uniform(25, 70)
        / picture.mean()
        * 2 ** smooth_field(picture.shape, random, 8)
    )
    veil = random.uniform(25, 60) * random.uniform(0.92, 1.08, 3).astype(np.float32)
    return ground + veil + halo


FAULTS = {
    fault.__name__: fault
    for fault in (dark, night, overexposed, blur, fog, drops, noise, glare, backlight)
}


def with_sky(picture, random):
    """Put a blue, overcast or burnt-out sky over up to 60 % of the picture."""
    height, width = picture.shape[:2]
    skyline = random.uniform(0.1, 0.6) + 0.06 * smooth_field((1, width), random, 12)[..., 0]
    rows = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    top, horizon = [
        ((90, 140, 215), (190, 210, 230)),
        ((165, 170, 178), (205, 205, 208)),
        ((300, 300, 300), (280, 280, 280)),
    ][random.integers(3)]
    fade = (rows / skyline.mean()).clip(0, 1)[..., None]
    sky = (np.float32(top) * (1 - fade) + np.float32(horizon) * fade) * random.uniform(0.8, 1.1)
    sky = sky + random.uniform(0, 18) * smooth_field(picture.shape, random, 9)
    # A bright sky makes the camera darken the ground, and distance softens the skyline.
    ground = picture * np.clip(random.uniform(0.5, 1.2), 55 / picture.mean(), None)
    share = ((skyline - rows) / random.uniform(0.002, 0.03) + 0.5).clip(0, 1)[..., None]
    return (sky * share + ground * (1 - share)).astype(np.float32)


def with_smooth_ground(picture, random):
    """Cover part of the ground with something even: snow, water or a road."""
    patches = smooth_field(picture.shape, random, int(random.integers(3, 12)))
    covered = patches < np.quantile(patches[::8, ::8], random.uniform(0.15, 0.55))
    colour = random.uniform(90, 235) * random.uniform(0.94, 1.04, 3).astype(np.float32)
    texture = random.uniform(0.03, 0.2) * (picture - picture.mean())
    return np.where(covered, colour + texture + 10 * smooth_field(picture.shape, random), picture)


def harmless(picture, random):
    """Change what differs between usable frames: light, colour, haze, optics and sensor."""
    grey = picture.mean(axis=2, keepdims=True)
    colour = 0 if random.random() < 0.07 else random.uniform(0.35, 1.3)
    picture = grey + colour * (picture * random.uniform(0.92, 1.08, 3).astype(np.float32) - grey)
    picture = 255 * (picture.clip(0, 255) / 255) ** random.uniform(0.8, 1.25)
    picture *= np.clip(random.uniform(0.6, 1.2), 52 / picture.mean(), 1.6)
    if random.random() < 0.3:
        picture = veiled(picture, random, random.uniform(0.75, 1))
    if random.random() < 0.4:
        picture = cv2.GaussianBlur(picture, (0, 0), random.uniform(0.3, 0.8))
    elif random.random() < 0.25:
        picture = cv2.addWeighted(picture, 1.6, cv2.GaussianBlur(picture, (0, 0), 1), -0.6, 0)
    return with_noise(picture, random, random.uniform(0, 5)) if random.random() < 0.3 else picture
