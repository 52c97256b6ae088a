"""Without --arch: a quick network, and a stronger one where the quick one makes mistakes."""

import logging
from collections.abc import Iterator

import numpy as np

from phenocli.classify.bench import Bench
from phenocli.classify.choosing import leaves_room, pays
from phenocli.classify.training import Candidate, Trial
from phenocli.errors import InputError
from phenocli.models.metrics import balancing_weights

log = logging.getLogger(__name__)

QUICK_ARCH, _STRONG_ARCH = "mobilenet_v3_large", "vit_small_patch14_dinov2"
_PILOT_FRAMES = 600


def try_stronger(bench: Bench, quick: Trial) -> Iterator[Trial]:
    """Yield the stronger network's trial, unless it is needless or cannot be had."""
    if not leaves_room(quick.evaluation):
        return
    log.info("Macro F1 is %.3f, so a slower network gets a try.", quick.evaluation.pooled["f1"])
    strong = Candidate.named(_STRONG_ARCH, "probe", bench.settings)
    try:
        strong.backbone.weights_file()
    except InputError as error:
        log.warning("Keeping the quick network. %s", error)
        return
    store = bench.store(strong)
    if len(store.pixels) > 2 * _PILOT_FRAMES and bench.device.type == "cpu":
        log.info("First on %d frames, since all of them take long.", _PILOT_FRAMES)
        weights, random = balancing_weights(store.data.targets), np.random.default_rng(0)
        drawn = random.choice(len(weights), _PILOT_FRAMES, replace=False, p=weights / weights.sum())
        quick_pilot, strong_pilot = (
            bench.trial(candidate, bench.store(candidate).subset(np.sort(drawn))).evaluation
            for candidate in (quick.candidate, strong)
        )
        if not pays(quick_pilot, strong_pilot):
            log.info("It gains too little.")
            return
    yield bench.trial(strong)
