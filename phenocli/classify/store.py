"""Each frame's crop, decoded once and shared by all folds and networks."""

import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from phenocli.classify.crops import Cropper
from phenocli.classify.novelty import Rows, layouts
from phenocli.errors import InputError
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.labels import Labelled
from phenocli.frames.pictures import Picture, Pixels, Size
from phenocli.numeric import Indices

_SHARE_OF_GPU = 0.4  # the rest is for the network

_Crop = tuple[Pixels, Size]  # with the size of its frame


@dataclass
class CropReader(Reader[_Crop, _Crop]):
    cropper: Cropper

    def measure(self, picture: Picture, frame: Frame) -> _Crop:
        return self.cropper.crop(picture, frame), picture.size

    def conclude(self, measurements: list[_Crop]) -> list[_Crop]:
        return measurements


@dataclass
class CropStore:
    data: Labelled  # less the frames that could not be read
    pixels: Pixels  # (frames, height, width, 3), mapped from a temporary file
    frame_sizes: set[Size]
    _resident: Tensor | None = None

    @classmethod
    def read(cls, data: Labelled, cropper: Cropper, workers: int | None) -> Self:
        read, sizes = [], set()
        side = cropper.size_px
        try:
            with tempfile.TemporaryFile() as scratch:  # a season's crops are gigabytes
                for frame, (crop, size) in read_frames(data.frames, CropReader(cropper), workers):
                    scratch.write(crop.tobytes())
                    read.append(frame)
                    sizes.add(size)
                scratch.flush()
                pixels = np.memmap(scratch, np.uint8, "r", shape=(len(read), side, side, 3))
        except OSError as error:
            raise InputError(
                f"Cannot keep {3e-6 * side**2 * len(data.frames):.0f} MB of crops in "
                f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room."
            ) from error
        return cls(data.only(read), np.asarray(pixels), sizes)

    def subset(self, frames: Indices) -> Self:
        return type(self)(self.data.subset(frames), self.pixels[frames], self.frame_sizes)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.pixels.data)
        digest.update(self.data.targets.tobytes())
        return digest.hexdigest()

    @cached_property
    def layouts(self) -> Rows:
        return layouts(self.pixels)

    def move_to(self, device: torch.device) -> None:
        """Keep the crops on the GPU, if they leave it room."""
        if self._resident is None and self.pixels.nbytes < _SHARE_OF_GPU * _free_bytes(device):
            self._resident = torch.empty(self.pixels.shape, dtype=torch.uint8, device=device)
            for start in range(0, len(self.pixels), 256):
                self._resident[start : start + 256] = torch.tensor(self.pixels[start : start + 256])

    def release(self) -> bool:
        """Go back to the file. Tell whether that freed any memory."""
        was_resident, self._resident = self._resident is not None, None
        return was_resident

    def batches(
        self, frames: Indices, size: int, device: torch.device
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield crops and their classes on `device`, without ever waiting for it."""
        places = torch.tensor(frames, device=device)
        targets = torch.tensor(self.data.targets[frames], device=device)
        for start in range(0, len(frames), size):
            part = slice(start, start + size)
            if self._resident is not None:
                crops = self._resident[places[part]]
            else:
                crops = torch.from_numpy(self.pixels[frames[part]])
                if device.type == "cuda":
                    crops = crops.pin_memory().to(device, non_blocking=True)
            yield crops, targets[part]


def _free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
