"""Pretrained torch networks of pictures, from timm: finding, running, saving and loading them."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phenocli.errors import InputError, UsageError, logger_of, setting, suggest
from phenocli.frames.pictures import Pixels
from phenocli.models.devices import run_on_gpu, torch_device
from phenocli.models.loading import LoadedModel
from phenocli.models.records import Record, read_record, read_weights, reading_model, write_model

log = logger_of(__name__)

STUDY_NETWORKS = {
    "resnet50": "resnet50.a1_in1k",
    "convnext_tiny": "convnext_tiny.fb_in1k",
    "vit_b_16": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
    "vgg16": "vgg16.tv_in1k",
    "efficientnet_b3": "efficientnet_b3.ra2_in1k",
    "swin_tiny": "swin_tiny_patch4_window7_224.ms_in1k",
    "mobilenet_v3_large": "mobilenetv3_large_100.ra_in1k",
}
SHORT_NAMES = STUDY_NETWORKS | {
    "dinov2_vit_s_14": "vit_small_patch14_reg4_dinov2.lvd142m",
    "dinov2_vit_b_14": "vit_base_patch14_reg4_dinov2.lvd142m",
}
_SIZE_PX = 224
_RESIZABLE = ("vit_", "deit", "eva", "swin_")  # these fit their position embeddings to any size


@dataclass(frozen=True)
class Backbone:
    name: str  # timm's, with the tag of its weights
    size_px: int
    mean_rgb: tuple[float, ...]
    std_rgb: tuple[float, ...]

    def build(self, *, pretrained: bool) -> torch.nn.Module:
        # timm also takes hub and folder addresses as names, which a model file may not use.
        if ":" in self.name or not timm.is_model(self.name):
            raise InputError(f"timm {timm.__version__} has no network {self.name!r}. Upgrade it.")
        options: dict[str, Any] = {"img_size": self.size_px} if self._is_resizable else {}
        if pretrained:
            options["pretrained_cfg_overlay"] = {"file": self.weights_file(), "custom_load": False}
        return timm.create_model(self.name, pretrained=pretrained, num_classes=0, **options)

    @property
    def _is_resizable(self) -> bool:
        return self.name.startswith(_RESIZABLE)

    def weights_file(self) -> str:
        """Return the weights' place in the Hugging Face cache, downloading them only once."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.utils.tqdm import disable_progress_bars

        repository = _pretrained_config(self.name).hf_hub_id.rstrip("@")
        cached = try_to_load_from_cache(repository, "model.safetensors")
        if isinstance(cached, str):
            return cached
        log.info("Downloading the weights of %s from huggingface.co.", self.name)
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        if not (os.isatty(2) and log.isEnabledFor(logging.INFO)):
            disable_progress_bars()
        try:
            return str(hf_hub_download(repository, "model.safetensors"))
        except Exception as error:  # the hub's client has no common base for its errors
            raise InputError(
                f"Cannot download the weights of {self.name} from huggingface.co/{repository} "
                f"({type(error).__name__}). Train once with a network connection, or copy the "
                "Hugging Face cache (HF_HOME) from a computer that has."
            ) from error


def find_backbone(arch: str, size_px: int | None = None) -> Backbone:
    """Look up one of the short names, or any timm name that has pretrained weights."""
    name = SHORT_NAMES.get(arch.lower(), arch)
    config = _pretrained_config(name)
    if config is None or not config.hf_hub_id:
        hint = suggest(arch, [*SHORT_NAMES, *timm.list_models(pretrained=True)])
        raise UsageError(
            f"{setting('arch', arch)} is not a network with pretrained weights in timm.{hint}"
        )
    if "." not in name and config.tag:
        name = f"{name}.{config.tag}"
    is_fixed = config.fixed_input_size and not name.startswith(_RESIZABLE)
    own_px = config.input_size[-1] if is_fixed or "swin_" in name else _SIZE_PX
    if is_fixed and size_px not in (None, own_px):
        raise UsageError(
            f"{setting('arch', arch)} only runs at {own_px} px. Leave {setting('size')} out."
        )
    if name.startswith("vgg") and (size_px or own_px) < own_px:  # its pooling would not export
        raise UsageError(f"{setting('arch', arch)} needs a {setting('size')} of {own_px} or more.")
    size_px = size_px or own_px
    if (patch := re.search(r"_patch(\d+)_", name)) and not is_fixed:
        # Pixels beyond the last whole patch would never be seen.
        size_px = max(round(size_px / int(patch[1])), 1) * int(patch[1])
    return Backbone(name, size_px, tuple(config.mean), tuple(config.std))


def _pretrained_config(name: str) -> Any:
    try:
        return timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a network that timm knows, with a tag that it does not
        return None


class Embedder(nn.Module):
    """A backbone for pictures of shape (pictures, height, width, 3) and values 0 to 255."""

    def __init__(self, backbone: Backbone, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.body: Any = backbone.build(pretrained=pretrained).eval()
        self.mean = nn.Buffer(255 * torch.tensor(backbone.mean_rgb).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(backbone.std_rgb).view(3, 1, 1))

    def prepare(self, pictures: Tensor) -> Tensor:
        """Return the backbone's input, of shape (pictures, 3, height, width)."""
        return (self.adjust(pictures.permute(0, 3, 1, 2).float()) - self.mean) / self.std

    def adjust(self, images: Tensor) -> Tensor:
        """Change the colours, still 0 to 255, before they are normalised."""
        return images

    def pool(self, images: Tensor) -> Tensor:
        """Run the backbone on prepared images, and return a row for each."""
        embeddings: Tensor = self.body(images)
        return embeddings

    def embed(self, pictures: Tensor) -> Tensor:
        return self.pool(self.prepare(pictures))

    def embeddings(self, pictures: Pixels) -> NDArray[np.float32]:
        @torch.inference_mode()
        def run(batch: Pixels) -> list[NDArray[np.float32]]:
            return [self.embed(on_device_of(self, batch)).cpu().numpy()]

        return (run_on_gpu(run, pictures) if self.mean.is_cuda else run(pictures))[0]

    def describe(self) -> Record:
        """Return the part of a model's record that `loading_network` rebuilds the backbone from."""
        preprocessing = asdict(self.backbone)
        return {"backbone": preprocessing.pop("name"), "preprocessing": preprocessing}


def on_device_of(network: nn.Module, pictures: Pixels) -> Tensor:
    return torch.from_numpy(pictures).to(next(network.buffers()).device)


@torch.inference_mode()
def run_network(network: nn.Module, pictures: Pixels) -> list[NDArray[np.float32]]:
    """Return each of the network's outputs for a batch of pictures."""
    return [output.cpu().numpy() for output in network(on_device_of(network, pictures))]


def ready_to_run(
    load: Callable[[Path], tuple[nn.Module, Record]], folder: Path, choice: str
) -> LoadedModel:
    """Load a folder's network onto the device that `choice` names."""
    device = torch_device(choice)
    network, record = load(folder)
    torch.set_num_threads(1)  # each of the driver's workers runs its own batch
    return LoadedModel(record, partial(run_network, network.to(device)), device.type)


def save_network(folder: Path, network: nn.Module, record: Record) -> None:
    state = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    write_model(folder, record, safetensors.torch.save(state))


@contextmanager
def loading_network(
    folder: Path, kind: str
) -> Iterator[tuple[Record, Backbone, dict[str, Tensor]]]:
    """Yield a folder's record, backbone and weights. Weights that do not fit are a plain error."""
    record = read_record(folder, kind)
    with reading_model(folder, kind):
        try:
            backbone = Backbone(record["backbone"], **record["preprocessing"])
            yield record, backbone, safetensors.torch.load(read_weights(folder, record))
        except (RuntimeError, AssertionError, safetensors.SafetensorError) as error:
            raise ValueError("the weights do not fit the record") from error
