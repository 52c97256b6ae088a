"""What the trials of a study share: the crops, the device and the checkpoints."""

import logging

from phenocli.classify.checkpoints import Checkpoints
from phenocli.classify.crops import Cropper
from phenocli.classify.settings import Mode, TrainingSettings
from phenocli.classify.store import CropStore
from phenocli.classify.training import Candidate, Trial
from phenocli.errors import InputError
from phenocli.frames.labels import Labelled
from phenocli.models.devices import torch_device

log = logging.getLogger(__name__)


class Bench:
    def __init__(self, data: Labelled, settings: TrainingSettings, checkpoints: Checkpoints):
        self.settings, self.device = settings, torch_device(settings.device)
        self.mode: Mode = settings.mode or ("finetune" if self.device.type == "cuda" else "probe")
        self._data, self._checkpoints = data, checkpoints
        self._stores: dict[int, CropStore] = {}

    def store(self, candidate: Candidate) -> CropStore:
        size_px = candidate.backbone.size_px
        if size_px not in self._stores:
            cropper = Cropper(self.settings.region, size_px)
            store = CropStore.read(self._data, cropper, self.settings.workers)
            if self._stores and len(store.pixels) != len(self._data.frames):
                raise InputError("Some frames changed during the study. Run it again.")
            self._stores[size_px], self._data = store, store.data
        return self._stores[size_px]

    def trial(self, candidate: Candidate, store: CropStore | None = None) -> Trial:
        name = candidate.backbone.name
        log.info("Training %s in %s mode on %s.", name, candidate.mode, self.device.type)
        store = store or self.store(candidate)
        return Trial(candidate, store, self.settings, self.device, self._checkpoints)
