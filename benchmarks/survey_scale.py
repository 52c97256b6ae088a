"""Time and memory at PlantCLEF's size, on synthetic data.

Usage: python benchmarks/survey_scale.py selection | heads [STEPS]

`selection` runs the whole command on cached scores of 2,105 photos, and needs 3 GB of disk.
`heads` fits each head on 1.4 million embeddings. STEPS cuts each fit short, at the same memory.
"""

import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from speed import PHENOCLI, cost

from phenocli.quadrats.taxonomy import Flora, Taxon

PHOTOS, PICTURES, WIDTH = 2105, 1_400_000, 768
FLORA = Flora([Taxon(f"s{n}", f"g{n % 1446}", f"f{n % 1446 % 181}", str(n)) for n in range(7806)])


def selection(scratch):
    from phenocli.frames.pictures import Picture
    from phenocli.models.records import SPECIES, new_record
    from phenocli.quadrats.scoring import open_model, score_cache, score_key
    from phenocli.quadrats.tiles import Tiling

    os.environ["PHENOCLI_CACHE"] = str(scratch)
    model, photos, random = scratch / "model", scratch / "photos", np.random.default_rng(0)
    model.mkdir(), photos.mkdir()
    record = new_record(SPECIES) | FLORA.to_record() | {"preprocessing": {"size_px": 518}}
    record["survey"] = {"scales": [4, 5], "pooling": 0.5, "threshold": 0.01}
    record |= dict.fromkeys(("weights", "backbone", "heads"), "none")  # no network is ever run
    (model / "model.json").write_text(json.dumps(record))
    source = open_model(model, "cpu").source
    for number in range(PHOTOS):
        path = photos / f"plot-{number // 3}-{2020 + number % 3}0701.png"
        Image.new("RGB", (200, 200), number).save(path)
        table = random.random((41, len(FLORA) + 2), np.float32) * 1e-4
        table[np.arange(41), random.choice(random.integers(len(FLORA), size=9), 41)] = (
            random.random(41)
        )
        table[:, -2:] = 1, 0
        key = score_key(Picture(str(path)).digest(), source, Tiling())
        score_cache(scratch).store({key: table})
    for flags in ("", "--mean-species 4 --max-species 9 --blend-visits 0.5 --format plantclef"):
        options = "--model", model, "--quiet", *flags.split()
        run = cost(*PHENOCLI, "survey", photos, *options, repeats=1)
        print(f"survey {flags}: {run.wall_s:.1f} s, {run.cpu_s:.1f} CPU s, {run.peak_mb:.0f} MB")


def heads(_, steps=None):
    import torch

    from phenocli.models.scratch import ScratchRows
    from phenocli.quadrats.heads import HeadFitter, HeadSearch, taxon_tasks

    random = np.random.default_rng(0)
    centres = 0
    for level in ("family", "genus", "species"):  # relatives look alike
        groups = FLORA.groups(level)
        centres += random.standard_normal((groups.max() + 1, WIDTH), np.float32)[groups]
    species = random.integers(len(FLORA), size=PICTURES)
    store = ScratchRows(np.float16)
    for part in np.array_split(species, 200):
        store.append(centres[part] + 3 * random.standard_normal((len(part), WIDTH), np.float32))
    start = time.process_time()
    fitter = HeadFitter(store, torch.device("cpu"), 0, steps and int(steps))
    is_held_out = random.random(PICTURES) < (0.005 if steps else 0.05)
    _, trials = HeadSearch(fitter, taxon_tasks(FLORA, species, is_held_out)).compare()
    for trial in trials:
        print(f"{trial.level}, {trial.layers} layer(s): accuracy {trial.score.accuracy:.3f}")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"Six heads: {time.process_time() - start:.0f} CPU s, {peak_mb:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"selection": selection, "heads": heads}[sys.argv[1]](Path(folder), *sys.argv[2:])
