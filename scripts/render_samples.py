"""Render sample_images/: a synthetic season of a lime tree, and of two trees in a park.

Usage: python scripts/render_samples.py FOLDER
"""

import json
import sys
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

import cv2
import degradations
import numpy as np

from phenocli.frames.pictures import Picture
from phenocli.views.matching import Thumbnail
from phenocli.views.region_files import Outline, RegionsFile
from phenocli.views.regions import Reference

SIZE = 640, 480
SCALE = 2  # drawn at twice the size, for smooth edges
WIDTH, HEIGHT = SIZE[0] * SCALE, SIZE[1] * SCALE
HORIZON, FOOT = int(0.7 * HEIGHT), np.array([0.5 * WIDTH, 0.88 * HEIGHT])
CROWN, CROWN_RADII = np.array([0.5 * WIDTH, 0.41 * HEIGHT]), np.array([330, 335])
FLOWERING = date(2022, 6, 14), date(2022, 7, 3)

PARK_SIZE = 480, 360
KNOCKED = date(2022, 5, 16)  # the park's camera points elsewhere from this day
HAWTHORN_FLOWERING = date(2022, 5, 6), date(2022, 5, 20), date(2022, 6, 7)  # first, most, last
ASH_DELAY_DAYS = 21  # it leafs this much later than the hawthorn, and falls this much earlier


@dataclass
class Tree:
    limbs: list  # start, end and thickness, each point as x, y and depth
    leaves: np.ndarray  # x, y, depth, from back to front
    light: np.ndarray  # 0 in the crown's shade to 1 in the sun
    chance: np.ndarray  # three numbers for each leaf, which set its timing and tint

    def placed(self, x, scale):
        """Return the tree at another size, with its foot in column `x`."""

        def move(points):
            return (points - [*FOOT, 0]) * scale + [x, FOOT[1], 0]

        limbs = [(move(a), move(b), max(width * scale, 1)) for a, b, width in self.limbs]
        return Tree(limbs, move(self.leaves[::2]), self.light[::2], self.chance[::2])


def grow_tree(random):
    """Grow limbs towards random points in the crown, and hang leaves around their tips."""
    direction = random.normal(size=(520, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    tips = direction * random.uniform(0.25, 1, (520, 1)) ** 0.4 * [*CROWN_RADII, 300]
    tips[:, 0] *= 1 + 0.28 * tips[:, 1] / CROWN_RADII[1]  # a lime is broadest low down
    tips[:, 1] = np.minimum(tips[:, 1], 265 + random.normal(0, 14, len(tips)))
    tips += [*CROWN, 0]
    limbs = []

    def branch(start, served):
        reach = 1 if len(served) == 1 else 0.36
        end = start + reach * (served.mean(axis=0) - start) + random.normal(0, 5, 3)
        limbs.append((start, end, 1.1 * len(served) ** 0.59))
        if len(served) > 1:
            heading = (served - end) / np.linalg.norm(served - end, axis=1, keepdims=True)
            along = heading @ np.linalg.svd(heading - heading.mean(axis=0))[2][0]
            order, cut = np.argsort(along), max(int(len(served) * random.uniform(0.3, 0.5)), 1)
            branch(end, served[order[:cut]])
            branch(end, served[order[cut:]])

    branch(np.array([*FOOT, 0]), tips)
    offsets = random.normal(0, 1, (len(tips), 60, 3)) * [19, 12, 19]
    for tip, spray in zip(tips, offsets, strict=True):
        outwards = 0.05 * (tip - [*FOOT, 0])
        limbs += [(tip, tip + 0.6 * offset + outwards, 1) for offset in spray[:4]]
    leaves = (tips[:, None] + offsets).reshape(-1, 3)
    facing = (leaves - [*CROWN, 0]) @ [-0.45, -0.6, 0.65] / 330
    light = 0.38 + 0.36 * facing + offsets.reshape(-1, 3) @ [-0.004, -0.013, 0.002]
    order = np.argsort(leaves[:, 2])
    chance = random.random((len(leaves), 3))
    chance[:, 0] = 0.5 * chance[:, 0] + 0.5 * np.repeat(random.random(len(tips)), 60)
    light = (light + random.normal(0, 0.08, len(light))).clip(0, 1)
    return Tree(limbs, leaves[order], light[order], chance[order])


def ramp(day, start, end):
    return np.clip((day - start) / (end - start), 0, 1)


def mix(first, second, share):
    share = np.asarray(share, np.float32)[..., None]
    return np.float32(first) * (1 - share) + np.float32(second) * share


def fractal(random, cells, stretch=1):
    total = np.zeros((HEIGHT, WIDTH), np.float32)
    for octave in range(5):
        grid = random.normal(size=(cells * stretch << octave, cells << octave)).astype(np.float32)
        total += cv2.resize(grid, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC) * 0.58**octave
    return total


def draw_landscape(day, cloud, random, shadows=((FOOT[0] + 90, 330),)):
    """Draw sky, wood and grass. `shadows` has the middle and half the width of each tree's."""
    fixed = np.random.default_rng(7)
    rows = np.arange(HEIGHT, dtype=np.float32)[:, None] + np.zeros(WIDTH, np.float32)
    clouds = fractal(random, 3, stretch=2)
    sky = mix((92, 146, 216), (196, 216, 234), (rows / HORIZON).clip(0, 1))
    sky = mix(sky, 222 - 9 * clouds[..., None], (0.6 * clouds + 2.6 * cloud - 1).clip(0, 1))
    summer = ramp(day, 85, 125) * (1 - ramp(day, 275, 325))
    wood = mix((104, 96, 90), (66, 98, 66), summer) * (1 + 0.13 * fractal(fixed, 40))[..., None]
    wood_top = HORIZON - 52 - 13 * fractal(fixed, 14)[0]
    grass = mix((128, 124, 76), (92, 130, 54), summer)
    blades = cv2.GaussianBlur(
        fixed.normal(size=rows.shape).astype(np.float32), (0, 0), 0.7, sigmaY=2
    )
    nearness = ((rows - HORIZON) / (HEIGHT - HORIZON)).clip(0.2, 1)
    grass = grass * (1 + 0.07 * fractal(fixed, 8, stretch=6) + 0.8 * nearness * blades)[..., None]
    shadow = np.zeros_like(rows)
    for x, reach in shadows:
        cv2.ellipse(shadow, (int(x), int(FOOT[1]) - 12), (reach, 48), 0, 0, 360, 1, -1)
    shadow = (cv2.GaussianBlur(shadow, (0, 0), 16) * (1.2 + 0.3 * fractal(fixed, 30, 3))).clip(0, 1)
    grass *= (1 - shadow * (0.1 + 0.35 * summer) * (1.2 - cloud))[..., None]
    scene = np.where((rows > wood_top)[..., None], wood, sky)
    return np.where((rows > HORIZON)[..., None], grass, scene).clip(0, 255).astype(np.uint8)


def draw_tree(canvas, tree, day, in_flower, random):
    timing, tint, bloom = tree.chance.T
    grown = ramp(day, 102 + 16 * timing, 120 + 16 * timing)
    colour = mix((158, 196, 72), (84, 132, 52), ramp(day, 120, 160)) * (0.9 + 0.2 * tint[:, None])
    colour = mix(colour, (226, 188, 58), ramp(day, 255 + 30 * timing, 275 + 30 * timing))
    colour *= 0.3 + 0.95 * tree.light[:, None]
    has_fallen = day > 282 + 38 * timing
    places = (tree.leaves[:, :2] + random.normal(0, 1, (len(grown), 2))).astype(int)

    def leaves(chosen):
        for i in np.flatnonzero(chosen & (grown > 0) & ~has_fallen):
            axes = round(2 + 5 * grown[i]), round(1 + 3 * grown[i])
            shape = places[i].tolist(), axes, 180 * tint[i], 0, 360
            cv2.ellipse(canvas, *shape, colour[i].tolist(), -1)
            if in_flower and bloom[i] < 0.22:
                cream = (np.array([250, 242, 176]) * (0.62 + 0.42 * tree.light[i])).tolist()
                for offset in ((0, 5), (-4, 8), (4, 8)):
                    cv2.circle(canvas, (places[i] + offset).tolist(), 2, cream, -1)

    for i in np.flatnonzero(has_fallen & (bloom < 0.08)):
        place = places[i, 0] + int(160 * (tint[i] - 0.5)), int(FOOT[1] + tree.leaves[i, 2] / 5)
        cv2.ellipse(
            canvas, place, (4, 2), 0, 0, 360, (110 + 100 * tint[i], 80 + 80 * tint[i], 46), -1
        )
    leaves(tree.leaves[:, 2] < -40)
    for start, end, thickness in tree.limbs:
        ends = start[:2].astype(int), end[:2].astype(int)
        cv2.line(canvas, *(p.tolist() for p in ends), (58, 48, 40), round(thickness))
        if thickness > 5:
            lit = ((p - [int(thickness / 4), 0]).tolist() for p in ends)
            cv2.line(canvas, *lit, (92, 79, 64), round(thickness / 3), cv2.LINE_AA)
    leaves(tree.leaves[:, 2] >= -40)


def render(tree, taken, condition):
    random = np.random.default_rng(int(f"{taken:%Y%m%d%H%M}"))
    day, cloud = taken.timetuple().tm_yday, random.random()
    canvas = draw_landscape(day, cloud, random)
    draw_tree(canvas, tree, day, FLOWERING[0] <= taken.date().replace(2022) <= FLOWERING[1], random)
    picture = cv2.resize(canvas, SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    picture *= 1.08 - 0.16 * cloud
    if condition == "night":
        return degradations.with_noise(0.04 * picture + 4, random, 1.5)
    if condition == "twilight":
        return degradations.with_noise(picture * [0.17, 0.18, 0.28], random, 2)
    if condition == "fog":
        airlight = random.uniform(150, 245) * random.uniform(0.96, 1.04, 3).astype(np.float32)
        return degradations.mixed(0.17, cv2.GaussianBlur(picture, (0, 0), 1), airlight)
    if condition == "glare":
        return degradations.glare(picture, random, 0.3)
    return picture


def draw_blossom(canvas, tree, day):
    """Draw the hawthorn's pink clusters on its near side, and return where they are."""
    open_share = np.interp(day.toordinal(), [d.toordinal() for d in HAWTHORN_FLOWERING], [0, 1, 0])
    is_open = (tree.leaves[:, 2] > 0) & (tree.chance[:, 2] < 0.015 * open_share)
    blossom = np.zeros(canvas.shape[:2], np.uint8)
    for i in np.flatnonzero(is_open):
        place = tree.leaves[i, :2].astype(int).tolist()
        pink = np.array([236, 112, 150]) * (0.66 + 0.4 * tree.light[i])
        cv2.circle(canvas, place, 7, pink.tolist(), -1)
        cv2.circle(blossom, place, 7, 255, -1)
    return blossom


def park_view(day):
    """Return the affine map from the drawing to the park camera's frame of that day."""
    turn_deg, shift = (2, (-26, 13)) if day >= KNOCKED else (0, (0, 0))
    middle = np.array([WIDTH, HEIGHT]) / 2
    view = cv2.getRotationMatrix2D(middle.tolist(), turn_deg, 1.16 * PARK_SIZE[0] / WIDTH)
    view[:, 2] += np.array(PARK_SIZE) / 2 - middle + shift + (0, -8)
    return view


def render_park(hawthorn, ash, day):
    """Return the noon frame, and the share of each of its pixels that is blossom."""
    random = np.random.default_rng(int(f"{day:%Y%m%d}"))
    doy, cloud = day.timetuple().tm_yday, random.random()
    canvas = draw_landscape(doy, cloud, random, shadows=((460, 190), (930, 220)))
    draw_tree(canvas, ash, doy + (ASH_DELAY_DAYS if doy > 200 else -ASH_DELAY_DAYS), False, random)
    draw_tree(canvas, hawthorn, doy, False, random)
    blossom = draw_blossom(canvas, hawthorn, day)
    twice = 2 * park_view(day), (2 * PARK_SIZE[0], 2 * PARK_SIZE[1])  # for smooth edges
    picture, blossom = (
        cv2.resize(cv2.warpAffine(layer, *twice), PARK_SIZE, interpolation=cv2.INTER_AREA)
        for layer in (canvas, blossom)
    )
    return picture.astype(np.float32) * (1.08 - 0.16 * cloud), blossom / 255


def schedule():
    """Yield folder, time on the Warsaw clock, and condition."""
    days = {date(2022, 3, 10) + timedelta(5 * n) for n in range(53)}
    days |= {FLOWERING[0] + timedelta(2 * n) for n in range(10)}
    for day in sorted(days):
        yield "dump", datetime(day.year, day.month, day.day, 12), "clear"
    for folder, text, condition in (
        ("dump", "2022-04-04 08:00", "fog"),
        ("dump", "2022-04-19 05:20", "twilight"),
        ("dump", "2022-05-09 00:00", "night"),
        ("dump", "2022-06-18 23:30", "night"),
        ("dump", "2022-07-23 06:30", "glare"),
        ("dump", "2022-08-12 14:00", "cut off"),
        ("dump", "2022-09-16 19:25", "twilight"),
        ("dump", "2022-10-11 09:00", "fog"),
        ("dump", "2022-11-05 20:00", "night"),
        ("tonight", "2023-06-12 12:00", "clear"),
        ("tonight", "2023-06-13 12:00", "clear"),
        ("tonight", "2023-06-14 01:00", "night"),
        ("tonight", "2023-06-14 06:00", "fog"),
        ("tonight", "2023-06-14 12:00", "clear"),
        ("tonight", "2023-06-14 16:00", "clear"),
    ):
        yield folder, datetime.fromisoformat(text), condition


def outline_of(points):
    return cv2.convexHull(points.astype(np.int32))[:, 0]


def write_regions(outlines, frame, target):
    """Write the file that the drawing page would save of these outlines on this frame."""
    taken = datetime.strptime(frame.stem.partition("_")[2], "%Y%m%d_%H%M%S")
    view = Reference.of(Thumbnail.of(Picture(str(frame))), taken)
    target.write_text(json.dumps(RegionsFile(view, outlines).to_record()) + "\n")


def write_lime(target):
    tree = grow_tree(np.random.default_rng(3))
    for folder, taken, condition in schedule():
        path = target / folder / f"lime_{taken:%Y%m%d_%H%M%S}.jpg"
        degradations.write_jpeg(path, render(tree, taken, condition), 72)
        if condition == "cut off":
            path.write_bytes(path.read_bytes()[:20_000])
    crown, mask = outline_of(tree.leaves[::40, :2] / SCALE), np.full(SIZE[::-1], 255, np.uint8)
    cv2.imwrite(str(target / "ROI/crown.png"), cv2.fillConvexPoly(mask, crown, 0))
    outlines = [Outline("crown", "Tilia cordata", [crown + 0.5])]
    write_regions(outlines, target / "dump/lime_20220529_120000.jpg", target / "crown.json")
    notes = f"start,end,label\n{FLOWERING[0]},{FLOWERING[1]},flowering\n"
    (target / "field-notes.csv").write_text(notes)


def park_trees():
    hawthorn = grow_tree(np.random.default_rng(5)).placed(420, 0.52)
    return hawthorn, grow_tree(np.random.default_rng(8)).placed(870, 0.66)


def clicks(blossom, random):
    """Yield x, y and label of points that lie wholly on blossom, or well away from it."""
    is_clear = cv2.dilate(blossom, np.ones((5, 5))) == 0
    for label, allowed, count in (("pink", blossom == 1, 12), ("other", is_clear, 20)):
        for y, x in random.permutation(np.argwhere(allowed))[:count]:
            yield x, y, label


def write_park(target):
    hawthorn, ash = park_trees()
    days = {date(2022, 3, 7) + timedelta(7 * n) for n in range(42)}
    days |= {date(2022, 4, 15) + timedelta(7 * n) for n in range(9)}
    points, random = ["path,x,y,label"], np.random.default_rng(0)
    for number, day in enumerate(sorted(days)):
        name = f"park/park_{day:%Y%m%d}_120000.jpg"
        picture, blossom = render_park(hawthorn, ash, day)
        degradations.write_jpeg(target / name, picture, 70)
        if blossom.any() or number % 8 == 0:
            points += [f"{name},{x},{y},{label}" for x, y, label in clicks(blossom, random)]
    (target / "park-points.csv").write_text("\n".join(points) + "\n")
    drawn_on = date(2022, 5, 13)
    trees = ("hawthorn", "Crataegus laevigata", hawthorn), ("ash", "Fraxinus excelsior", ash)
    outlines = []
    for name, species, tree in trees:
        leaves = cv2.transform(tree.leaves[None, ::60, :2], park_view(drawn_on))[0]
        outlines.append(Outline(name, species, [outline_of(leaves) + 0.5]))
    write_regions(
        outlines, target / f"park/park_{drawn_on:%Y%m%d}_120000.jpg", target / "park.json"
    )


def main(target):
    for folder in ("dump", "tonight", "ROI", "park"):
        (target / folder).mkdir(parents=True, exist_ok=True)
    write_lime(target)
    write_park(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
