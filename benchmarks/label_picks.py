"""Do the frames that `label` picks train a better model than random ones?

Each run holds out a third of a set's cameras, days or pictures. Labels are then bought from the
rest, in four equal rounds, and a MobileNetV3 probe is fitted on them after each.

Usage: python benchmarks/label_picks.py SHARED_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from scipy.special import softmax
from sklearn.metrics import f1_score

from phenocli.classify.crops import CropReader
from phenocli.classify.fitting import CropStore
from phenocli.classify.labelling import Opinion, look_of, pick_spread, pick_uncertain
from phenocli.classify.network import Novelty, PhaseNetwork
from phenocli.classify.probe import fit_head
from phenocli.frames.inputs import Inputs
from phenocli.frames.labels import load_labelled
from phenocli.models.networks import find_backbone
from phenocli.views.regions import Region

RUNS, ROUNDS = 30, 4
# The labels, the frames in a round, and what is held out together.
SETS = {
    "canadaojp": ("frames/canadaojp/labels.csv", 6, lambda frame: frame.time.date()),
    "amos_daynight": ("frames/amos_daynight/labels.csv", 6, lambda frame: frame.camera),
    "exposure": ("frames/exposure_labels.csv", 10, lambda frame: frame.camera),
    "seedlings": ("plants/seedlings/labels.csv", 40, lambda frame: frame.path),
    "flowers17": ("plants/flowers17/labels.csv", 40, lambda frame: frame.path),
}


class Simulation:
    def __init__(self, labels, network):
        self.store = CropStore.read(
            load_labelled(Inputs([labels])), CropReader({"": Region()}, 224), None
        )
        crops, self.data = self.store.pixels[:], self.store.data
        batches = np.array_split(crops, len(crops) // 4)
        self.embeddings = np.concatenate([network.embeddings(batch.copy()) for batch in batches])
        self.looks = list(map(look_of, crops))

    def head(self, known):
        return fit_head(self.embeddings[known], self.data.targets[known], len(self.data.classes))

    def frames(self, indices):
        return [self.data.frames[index] for index in indices]

    def random(self, known, rest, count, seed):
        return np.random.default_rng(seed).choice(rest, count, replace=False).tolist()

    def spread(self, known, rest, count, seed):
        picks = pick_spread(self.frames(rest), count, seed, self.frames(known))
        return [self.data.frames.index(frame) for frame in picks]

    def model(self, known, rest, count, seed):
        if len(set(self.data.targets[known])) < 2:
            return self.spread(known, rest, count, seed)
        novelty = Novelty(self.embeddings.shape[1])
        seen = self.embeddings[known], self.store.layouts[known], self.store.data.targets[known]
        novelty.fit(*seen, np.arange(len(known)) % 5, np.full(len(known), np.nan))
        strange = novelty(
            torch.tensor(self.embeddings[rest]), torch.tensor(self.store.pixels[rest])
        )
        probabilities = softmax(self.head(known).logits(self.embeddings[rest]), axis=1)
        opinions = list(
            map(Opinion, probabilities, strange.numpy() > 1, (self.looks[i] for i in rest))
        )
        return [
            self.data.frames.index(frame)
            for frame in pick_uncertain(self.frames(rest), opinions, count)
        ]

    def run(self, count, block_of, seed):
        """Return macro F1 after each round, for random, spread and model picks."""
        random = np.random.default_rng(seed)
        blocks = np.unique(list(map(block_of, self.data.frames)), return_inverse=True)[1]
        is_test = random.permutation(blocks.max() + 1)[blocks] % 3 == 0
        pool, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
        if not any(frame.time for frame in self.data.frames):
            pool = random.permutation(pool)  # or the order of the class folders would help
        scores = np.empty((3, ROUNDS))
        for way, pick in enumerate((self.random, self.spread, self.model)):
            known = []
            for step in range(ROUNDS):
                rest = [index for index in pool if index not in known]
                known += pick(known, rest, count, seed * ROUNDS + step)
                answers = self.head(known).logits(self.embeddings[test]).argmax(axis=1)
                scores[way, step] = f1_score(self.data.targets[test], answers, average="macro")
        return scores


def main(data):
    network = PhaseNetwork(find_backbone("mobilenet_v3_large"), 2, pretrained=True)
    print("| set | labels | random | spread, gain | `--model`, gain |\n|---|---|---|---|---|")
    for name, (labels, count, block_of) in SETS.items():
        simulation = Simulation(data / labels, network)
        scores = np.array([simulation.run(count, block_of, seed) for seed in range(RUNS)])
        for step in (1, ROUNDS - 1):
            random, *others = scores[:, :, step].T
            gains = [
                f"{gain.mean():+.3f} ± {gain.std(ddof=1) / RUNS**0.5:.3f}"
                for gain in others - random
            ]
            cells = name, count * (step + 1), f"{random.mean():.3f}", *gains
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1], "data"))
