"""Make quadrat-like mosaics with known species from pictures of single plants.

Usage: python benchmarks/mosaics.py SHARED_FOLDER flowers17|seedlings OUT [COUNT]

OUT gets train.csv, and photos/ with truth.csv, made of pictures that train.csv does not list.
This shares no code with the mosaics on which `train` sets its threshold.
"""

import csv
import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

LAYOUTS = ("scatter", "carpet", "large")
# Stones, soil and scree in a real quadrat photo, as fractions of its sides.
BARE_PARTS = ((0.22, 0.43, 0.37, 0.58), (0.08, 0.66, 0.34, 0.87), (0.74, 0.38, 0.9, 0.68))


def split_pictures(folder, part):
    """Return training and held-out pictures by species. `validation` never touches `test`."""
    pictures = defaultdict(list)
    with (folder / "labels.csv").open() as stream:
        for row in csv.DictReader(stream):
            pictures[row["label"]].append((folder / row["path"]).resolve())
    train, held_out = {}, {}
    for species, paths in sorted(pictures.items()):
        random.Random(species).shuffle(paths)
        for _ in range(1 if part == "test" else 2):
            held_out[species], paths = paths[: len(paths) // 4], paths[len(paths) // 4 :]
        train[species] = paths
    return train, held_out


def bare_ground(rng, size, shared):
    kind = rng.choice(("flat", "grain", "clods", "real", "real"))
    if kind == "real":
        with Image.open(shared / "data/quadrats/images/CBN-can-A1-20230705.jpg") as photo:
            photo.draft("RGB", (1512, 1512))
            piece = photo.crop([round(edge * photo.width) for edge in rng.choice(BARE_PARTS)])
        pixels = np.asarray(ImageOps.scale(piece, rng.uniform(0.8, 2) * size[0] / 1500))
        grown = np.pad(pixels, ((0, size[1]), (0, size[0]), (0, 0)), "symmetric")
        return Image.fromarray(grown[: size[1], : size[0]])
    colour = rng.choice(((110, 85, 60), (70, 55, 40), (128, 128, 128), (180, 160, 125)))
    if kind == "flat":
        return Image.new("RGB", size, colour)
    step = 1 if kind == "grain" else rng.randint(4, 24)
    shape = size[1] // step, size[0] // step, rng.choice((1, 3))
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, rng.uniform(8, 22), shape)
    ground = Image.fromarray(np.clip(noise + colour, 0, 255).astype(np.uint8)).resize(size)
    return ground.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1)))


def uneven_cells(rng, size, count):
    """Cut the largest cell in two, off its middle, until there are `count`."""
    cells = [(0, 0, *size)]
    while len(cells) < count:
        cells.sort(key=lambda c: (c[2] - c[0]) * (c[3] - c[1]))
        left, top, right, bottom = cells.pop()
        share = rng.uniform(0.35, 0.65)
        if right - left > bottom - top:
            cut = round(left + share * (right - left))
            cells += [(left, top, cut, bottom), (cut, top, right, bottom)]
        else:
            cut = round(top + share * (bottom - top))
            cells += [(left, top, right, cut), (left, cut, right, bottom)]
    rng.shuffle(cells)
    return cells


def scattered_cells(rng, size, count):
    cells = []
    for attempt in range(4000):
        side = rng.uniform(0.17, max(0.42 - attempt / 2000, 0.2))
        width, height = (round(length * side * rng.uniform(0.85, 1.15)) for length in size)
        left = round(rng.uniform(0.03 * size[0], 0.97 * size[0] - width))
        top = round(rng.uniform(0.03 * size[1], 0.97 * size[1] - height))
        new = left, top, left + width, top + height
        if all(new[0] >= c[2] or c[0] >= new[2] or new[1] >= c[3] or c[1] >= new[3] for c in cells):
            cells.append(new)
        if len(cells) == count:
            break
    return cells


def make_mosaic(rng, pictures, layout, species, shared):
    """`scatter`: small patches far apart. `carpet`: many that touch. `large`: one a species."""
    width = rng.randint(900, 2400)
    size = width, round(width * rng.uniform(0.75, 1.1))
    if layout == "scatter":
        cells = scattered_cells(rng, size, len(species) + rng.randint(0, 4))
    elif layout == "carpet":
        cells = uneven_cells(rng, size, rng.randint(12, 20))[rng.randint(1, 5) :]
    else:
        cells = uneven_cells(rng, size, max(len(species) + 1, 4))[: len(species)]
    photo = bare_ground(rng, size, shared)
    shown = (species + rng.choices(species, range(len(species), 0, -1), k=20))[: len(cells)]
    for name, (left, top, right, bottom) in zip(shown, cells, strict=True):
        with Image.open(rng.choice(pictures[name])) as plant:
            photo.paste(ImageOps.fit(plant, (right - left, bottom - top)), (left, top))
    return photo, sorted(set(shown))


def write_csv(path, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)


def write_mosaics(shared, dataset, out, count, part="test"):
    """Each layout is a transect, and has mosaics of 1 to 6 species in turn."""
    train, held_out = split_pictures(shared / "data/plants" / dataset, part)
    (out / "photos").mkdir(parents=True, exist_ok=True)
    listed = [(path, species) for species, paths in train.items() for path in paths]
    write_csv(out / "train.csv", [("path", "label"), *listed])
    truth = [("quadrat_id", "transect", "species")]
    for number in range(count):
        rng, layout = random.Random(f"{part} {number}"), LAYOUTS[number % 3]
        species = rng.sample(sorted(held_out), number // 3 % 6 + 1)
        photo, shown = make_mosaic(rng, held_out, layout, species, shared)
        photo.save(out / f"photos/{layout}-{number:03}.jpg", quality=90)
        truth += [(f"{layout}-{number:03}", layout, name) for name in shown]
    write_csv(out / "truth.csv", truth)


if __name__ == "__main__":
    shared, dataset, out, count = (*sys.argv[1:], 108)[:4]
    write_mosaics(Path(shared), dataset, Path(out), int(count))
