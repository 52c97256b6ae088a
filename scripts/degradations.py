"""Faults of field cameras, and harmless changes, applied to RGB pictures.

Each takes a float picture in 0..255 about 256 px wide, a random generator, and for faults a
severity from 0 (just too bad to use) to 1 (hopeless).
"""

import cv2
import numpy as np


def between(low, high, share):
    """Interpolate on a log scale."""
    return low * (high / low) ** share


def rgb(*values):
    return np.array(values, np.float32)


def tint(random, spread):
    """Return gains of R, G and B. Light varies more from warm to cold than to green."""
    warm, green = random.uniform(-spread, spread, 2)
    return rgb(1 + warm, 1 + green / 2, 1 - warm)


def smooth_field(shape, random, cells=4):
    """Return smooth noise in about -1..1."""
    coarse = random.uniform(-1, 1, (cells, cells)).astype(np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def downwards(picture, top, bottom):
    return np.linspace(top, bottom, len(picture), dtype=np.float32)[:, None, None]


def blurred(picture, deviation):
    return cv2.GaussianBlur(picture, (0, 0), deviation)


def mixed(share, first, second):
    return second + share * (first - second)


def with_noise(picture, random, deviation, *, coloured=True):
    shape = (*picture.shape[:2], 3 if coloured else 1)
    return picture + deviation * random.standard_normal(shape, np.float32)


def lights(shape, random, count):
    """Return street lamps and windows, with their halos."""
    canvas = np.zeros(shape, np.float32)
    for _ in range(count):
        place = int(random.integers(shape[1])), int(random.uniform(0.25, 1) * shape[0])
        colour = (500 * np.array([1, random.uniform(0.6, 1), random.uniform(0.2, 1)])).tolist()
        cv2.circle(canvas, place, int(random.integers(3)), colour, -1)
    return blurred(canvas, 0.6) + 1.5 * blurred(canvas, 3.5)


def dark(picture, random, severity):
    dim = picture * between(27, 3, severity) / picture.mean()
    dim = dim * tint(random, 0.25 * random.integers(2))
    return with_noise(dim + random.uniform(0, 6), random, random.uniform(0, 1.5))


def night(picture, random, severity):
    lit = np.clip(smooth_field(picture.shape, random, 7), 0, 1) ** 2 * downwards(picture, 0, 1)
    scene = picture * (0.05 + lit) * rgb(1.3, random.uniform(0.7, 1.1), random.uniform(0.3, 1))
    scene *= between(32, 7, severity) / scene.mean()
    scene += lights(picture.shape, random, int(random.integers(3, 70)))
    return with_noise(scene + random.uniform(0, 12), random, random.uniform(0, 3))


def overexposed(picture, random, severity):
    """Raise the gain until half of the ground or more is burnt out."""
    level = np.quantile(picture[len(picture) // 2 :: 3, ::3, 1], 0.45 - 0.42 * severity)
    lift = random.uniform(0, 90) * random.integers(2)
    cast = rgb(random.uniform(0.15, 1), 1, 1) ** (random.random() < 0.15)
    return (lift + picture * (255 - lift) / max(level, 8)) * cast


def blur(picture, random, severity):
    radius = between(0.85, 6, severity)
    kind = random.choice(["gaussian", "defocus", "motion"], p=[0.55, 0.3, 0.15])
    if kind == "gaussian":
        return blurred(picture, radius)
    reach = round(radius * (2.2 if kind == "defocus" else 4.5))
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    if kind == "defocus":
        cv2.circle(kernel, (reach, reach), reach, 1, -1)
    else:
        angle = random.uniform(0, np.pi)
        arm = np.round(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        cv2.line(kernel, (reach - arm).tolist(), (reach + arm).tolist(), 1, 1)
    return cv2.filter2D(picture, -1, kernel / kernel.sum())


def veiled(picture, random, clarity):
    return mixed(clarity, picture, random.uniform(130, 245) * tint(random, 0.04))


def fog(picture, random, severity):
    if random.random() < 0.4:
        clarity = between(0.36, 0.03, severity) * (1 + 0.2 * smooth_field(picture.shape, random))
        return veiled(picture, random, clarity)
    # Real fog thickens with distance, and the camera's exposure then darkens the foreground.
    clarity = between(0.55, 0.1, severity) ** downwards(picture, random.uniform(2, 5), 1)
    shading = downwards(picture, random.uniform(1, 1.3), random.uniform(0.35, 1))
    return veiled(blurred(picture, random.uniform(0.3, 0.7)), random, clarity) * shading


def drops(picture, random, severity):
    """Cover most of the lens with drops, which lie far out of focus."""
    height, width = picture.shape[:2]
    wet = np.zeros((height, width), np.float32)
    while wet.mean() < 0.8 + 0.18 * severity:
        place = int(random.integers(width)), int(random.integers(height))
        radius = int(random.uniform(0.06, 0.2) * width)
        cv2.ellipse(wet, place, (radius, int(radius * 1.2)), 0, 0, 360, 1, -1)
    refracted = np.roll(blurred(picture, random.uniform(1.5, 4)), 5, axis=0)
    return mixed(blurred(wet, 2)[..., None], 0.88 * refracted + 28, picture)


def mist(picture, random, severity):
    """Mist a window over: it scatters most of the light, except where water has run down it."""
    scattered = veiled(blurred(picture, random.uniform(2, 6)), random, random.uniform(0.85, 1))
    clear = between(0.6, 0.1, severity) * (1 + 0.5 * smooth_field(picture.shape, random))
    runs = random.random((3, picture.shape[1] // 3)) < random.uniform(-0.1, 0.3)
    runs = cv2.resize(runs.astype(np.float32), picture.shape[1::-1])[..., None]
    seen = blurred(picture, random.uniform(0.5, 0.9))
    return mixed(np.maximum(clear, 0.9 * runs), seen, scattered)


def noise(picture, random, severity):
    return with_noise(picture, random, between(15, 50, severity), coloured=False)


def colour_noise(picture, random, severity):
    """Add specks two pixels wide, which outlast JPEG's coarser colour."""
    height, width = picture.shape[:2]
    specks = with_noise(np.zeros((height // 2, width // 2, 3), np.float32), random, 1)
    grainy = with_noise(picture, random, between(10, 40, severity))
    return grainy + between(5, 20, severity) * cv2.resize(specks, (width, height))


def distance_from_sun(picture, random, lowest):
    """Return each pixel's distance, in picture widths, from a place in the top of the picture."""
    height, width = picture.shape[:2]
    y, x = (axis.astype(np.float32) for axis in np.ogrid[:height, :width])
    place = random.uniform(0.1, 0.9) * width, random.uniform(0, lowest) * height
    return np.hypot(x - place[0], y - place[1])[..., None] / width


def glare(picture, random, severity):
    veil = 1.2 * np.exp(-distance_from_sun(picture, random, 0.4) / between(0.6, 1.6, severity))
    return mixed(veil.clip(0, 1), rgb(262, 255, random.uniform(225, 258)), picture)


def backlight(picture, random, severity):
    """Put the sun in view: a burnt-out blot with a halo, over dim and veiled ground."""
    beyond = distance_from_sun(picture, random, 0.2) - between(0.14, 0.36, severity)
    halo = 255 * np.exp(-np.maximum(beyond, 0) / random.uniform(0.05, 0.16))
    ground = picture * (random.uniform(25, 70) / picture.mean())
    ground *= 2 ** smooth_field(picture.shape, random, 8)
    return ground + random.uniform(25, 60) * tint(random, 0.08) + halo


def smoke(picture, random, severity):
    """Smoke takes the blue out of the light, and veils the distance in the same colour."""
    light = rgb(1, between(0.72, 0.52, severity), between(0.42, 0.15, severity))
    clarity = random.uniform(0.4, 0.95) ** downwards(picture, random.uniform(1, 4), 1)
    airlight = downwards(picture, random.uniform(120, 260), random.uniform(40, 120))
    smoky = mixed(clarity, picture, airlight) * light
    if random.random() < 0.5:  # a camera that exposes for the ground burns the sky out
        skyline = random.uniform(0.15, 0.5) + 0.05 * smooth_field(picture.shape, random, 8)
        smoky = smoky * (1 + 9 * (skyline - downwards(picture, 0, 1)).clip(0, 0.15) / 0.15)
    return smoky * random.uniform(0.9, 1.3) - random.uniform(0, 20)


def infrared_leak(picture, random, severity):
    """Without its filter, a sensor adds near infrared to red and blue, most of all from leaves."""
    red, green, blue = np.split(picture, 3, axis=2)
    leaves = (6 * (green - blue) / (red + green + blue + 30)).clip(0, 1)
    infrared = green * (random.uniform(0.3, 1) + random.uniform(0.5, 1.5) * leaves)
    response = rgb(1, random.uniform(0.1, 0.4), random.uniform(0.6, 1))
    leaked = picture + between(0.8, 3, severity) * infrared * response
    return leaked * (picture.mean() / leaked.mean() * random.uniform(1, 1.3))


def magenta(picture, random, severity):
    """A white balance that has failed takes green out of everything, the highlights too."""
    grey = picture.mean(axis=2, keepdims=True)
    faded = mixed(random.uniform(0.2, 0.8), picture, grey)
    gains = rgb(random.uniform(1.1, 1.35), between(0.92, 0.6, severity), random.uniform(1, 1.2))
    return faded * gains


FAULTS = {
    fault.__name__: fault
    for fault in (
        *(dark, night, overexposed, blur, fog, drops, mist, noise, glare, backlight),
        *(colour_noise, smoke, infrared_leak, magenta),
    )
}


def above_line(picture, random, height, slope):
    """Return 1 above an uneven line at about `height` (0 is the top), and 0 below it."""
    width = picture.shape[1]
    line = height + slope * np.linspace(-0.5, 0.5, width, dtype=np.float32)[None, :, None]
    line = line + random.uniform(0, 0.06) * smooth_field((1, width), random, 12)
    return ((line - downwards(picture, 0, 1)) / random.uniform(0.005, 0.012) + 0.5).clip(0, 1)


def with_sky(picture, random):
    """Put a blue, overcast or burnt-out sky, or sky and sea, over up to 80 % of the picture."""
    skyline = random.uniform(0.1, 0.8)
    top, horizon = [
        ((70, 125, 205), (180, 200, 225)),
        ((165, 170, 178), (205, 205, 208)),
        ((170, 170, 170), (125, 125, 128)),
        ((300, 300, 300), (280, 280, 280)),
    ][random.integers(4)]
    fade = downwards(picture, 0, 1 / skyline).clip(0, 1)
    sky = mixed(fade, rgb(*horizon), rgb(*top)) * random.uniform(0.8, 1.1) * tint(random, 0.03)
    sky = sky + random.uniform(0, 18) * smooth_field(picture.shape, random, random.integers(5, 30))
    if skyline > 0.4 and random.random() < 0.5:
        sea = sky.clip(0, 220) * random.uniform(0.5, 0.9)
        sky = mixed(above_line(picture, random, random.uniform(0.5, 0.8) * skyline, 0), sky, sea)
    # A bright sky makes the camera darken the ground, and far ground is hazy.
    ground = picture * (between(60 - 42 * skyline, 120, random.random()) / picture.mean())
    if random.random() < 0.6:
        distance = ((1 - downwards(picture, 0, 1)) / (1 - skyline)).clip(0, 1) ** 3
        ground = mixed(random.uniform(0, 0.9) * distance, sky.clip(0, 200), ground)
    return mixed(above_line(picture, random, skyline, random.uniform(-0.3, 0.3)), sky, ground)


def in_flat_light(picture, random):
    """Take the shadows away, as an overcast sky does from a sward. Its colour stays."""
    return mixed(random.uniform(0.3, 0.7), picture, picture.mean(axis=(0, 1)))


def in_autumn(picture, random):
    """Turn green leaves yellow, orange or red, crown by crown. The light stays white."""
    red, green, blue = np.split(picture, 3, axis=2)
    leaves = (8 * (green - blue) / (red + green + blue + 30)).clip(0, 1)
    stage = (random.random() + 0.6 * smooth_field(picture.shape, random, 12)).clip(0, 1)
    turned = mixed(stage, rgb(1.5, 0.7, 0.45), rgb(1.25, 1.05, 0.45)) * green
    return mixed(leaves * random.uniform(0.6, 1), turned, picture)


def even_surface(picture, random):
    colour = random.uniform(100, 235) * tint(random, 0.02) * rgb(1, 1, random.uniform(1, 1.15))
    return colour + random.uniform(3, 18) * smooth_field(picture.shape, random)


def with_smooth_ground(picture, random):
    """Cover part of the ground with something even: snow, water or a road."""
    patches = smooth_field(picture.shape, random, int(random.integers(3, 12)))
    covered = patches < np.quantile(patches[::8, ::8], random.uniform(0.15, 0.55))
    texture = random.uniform(0.03, 0.2) * (picture - picture.mean())
    return np.where(covered, even_surface(picture, random) + texture, picture)


def with_snowfield(picture, random):
    """Leave only a strip of far scenery above an even field. It shows that the air is clear."""
    far = above_line(picture, random, random.uniform(0.07, 0.4), random.uniform(-0.2, 0.2))
    field = even_surface(picture, random)
    return mixed(far, mixed(random.uniform(0.45, 1), picture, 0.7 * field), field)


def with_clutter(picture, random):
    """Add what stays sharp and dark in any weather: a post by the camera, or a line of text."""
    height, width = picture.shape[:2]
    picture = picture.clip(0, 255).round().astype(np.uint8, order="C")
    x, shade = int(random.integers(width)), (random.uniform(20, 110) * tint(random, 0.2)).tolist()
    if random.random() < 0.5:
        top = x + int(random.integers(2, 14)), int(random.uniform(0.8, 0.95) * height)
        return cv2.rectangle(picture, (x, height), top, shade, -1)
    place, ink = (x, int(random.choice([7, height - 3]))), (random.choice([0.0, 230.0]),) * 3
    return cv2.putText(picture, "Camera 12:00"[: random.integers(5, 13)], place, 0, 0.25, ink)


def harmless(picture, random):
    """Change what differs between usable frames: light, colour, haze, optics and sensor."""
    grey = picture.mean(axis=2, keepdims=True)
    colour = 0 if random.random() < 0.07 else random.uniform(0.35, 1.35)
    picture = mixed(colour, picture, grey) * tint(random, 0.06 * bool(colour))
    picture = 255 * (picture.clip(0, 255) / 255) ** random.uniform(0.8, 1.2)
    picture *= np.clip(random.uniform(0.6, 1.2), 52 / picture.mean(), 1.6)
    if random.random() < 0.3:
        picture = veiled(picture, random, random.uniform(0.85, 1))
    if random.random() < 0.45:
        picture = blurred(picture, random.uniform(0.3, 0.55))
    elif random.random() < 0.4:  # sharpened, as trail cameras do
        picture = mixed(random.uniform(1, 2.5), picture, blurred(picture, random.uniform(0.8, 4)))
    return with_noise(picture, random, random.uniform(0, 3)) if random.random() < 0.3 else picture


def write_jpeg(path, picture, quality):
    bgr = np.round(picture[..., ::-1]).clip(0, 255).astype(np.uint8)
    cv2.imwrite(str(path), bgr, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
