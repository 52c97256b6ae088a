"""The plain way: crop and resize each tile with Pillow, and run a photo's tiles through timm.

Usage: python benchmarks/survey_baseline.py PHOTOS MODEL_FOLDER OUT.csv

The network, the tiles and the selection are those of `survey`, so the lists can be compared.
It prints the CPU seconds of the loop alone, without loading torch and the model.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from phenocli.quadrats.network import load_species_network
from phenocli.quadrats.selection import ListRule, TileRule, TileScores, select
from phenocli.quadrats.tiles import Tiling

photos, folder, target = map(Path, sys.argv[1:])
torch.set_num_threads(1)  # more threads would only raise its CPU time
model, record = load_species_network(folder)
settings, size = record["survey"], (model.embedder.backbone.size_px,) * 2
tiling = Tiling(scales=tuple(settings["scales"]))
start = time.process_time()
with target.open("w", newline="") as stream:
    writer = csv.writer(stream)
    writer.writerow(["quadrat_id", "species"])
    for path in sorted(photos.glob("*.jpg")):
        photo = Image.open(path).convert("RGB")
        tiles = [
            np.asarray(photo.crop((x, y, x + width, y + height)).resize(size, Image.BILINEAR))
            for x, y, width, height in tiling.boxes(photo.size)
        ]
        # Channels first in memory, as torchvision's transforms give them.
        batch = torch.from_numpy(np.stack(tiles)).permute(0, 3, 1, 2).contiguous()
        with torch.inference_mode():
            scores = TileScores(*(part.numpy() for part in model(batch.permute(0, 2, 3, 1))))
        evidence = TileRule(settings["pooling"]).weigh(scores, tiling)
        (listed,), _ = select([evidence], settings["threshold"], ListRule())
        names = [record["taxa"][index]["species"] for index in np.flatnonzero(listed)]
        writer.writerows([path.stem, name] for name in names or [""])
print(time.process_time() - start)
