"""The YAML file that describes a network of cameras."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from phenocli.errors import InputError, UsageError, suggest
from phenocli.frames.regions import is_box

_MAX_BYTES = 2**22
_PATH_KEYS = (
    "frames",
    "roi",
    "model",
    "exposure_model",
    "weather",
    "observations",
    "forecast_model",
)


class CameraSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    frames: Path | None = None
    lat: float | None = Field(default=None, ge=-90, le=90)
    lon: float | None = Field(default=None, ge=-180, le=180)
    tz: str | None = None
    roi: str | None = None
    species: str | None = None
    model: Path | None = None
    exposure_model: Path | None = None
    weather: Path | None = None
    observations: Path | None = None
    forecast_model: Path | None = None


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    output: Path | None = None
    defaults: CameraSettings = CameraSettings()
    cameras: dict[str, CameraSettings]


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text: `-05:00` is no number, and `no` no boolean."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:  # as when a camera's block is copied and not renamed
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats {key.value!r}.")
            seen.add(key.value)
        return mapping


def camera_settings(path: Path, camera: str) -> CameraSettings:
    """Return one camera's settings over the defaults, with paths read against the file."""
    config = _read_config(path)
    if camera not in config.cameras:
        raise UsageError(
            f"{path} has no camera {camera!r}.{suggest(camera, config.cameras)} "
            f"It has {', '.join(list(config.cameras)[:8])}."
        )
    settings = config.defaults.model_dump() | config.cameras[camera].model_dump(exclude_unset=True)
    for key in _PATH_KEYS:
        if settings[key] and not is_box(str(settings[key])):
            settings[key] = str(path.parent / os.path.expanduser(settings[key]))
    return CameraSettings(**settings)


def _read_config(path: Path) -> Config:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over 4 MiB, which no config needs.")
        return Config.model_validate(_without_blanks(yaml.load(path.read_bytes(), _TextLoader)))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        place = ".".join(map(str, problem["loc"])) or "the top level"
        if problem["type"] != "extra_forbidden":
            raise InputError(f"{path}, at {place}: {problem['msg']}.") from error
        keys = (Config if len(problem["loc"]) == 1 else CameraSettings).model_fields
        hint = suggest(str(problem["loc"][-1]), keys) or f" The keys are {', '.join(keys)}."
        raise InputError(f"{path}: unknown key {place}.{hint}") from error


def _without_blanks(node: Any, depth: int = 3) -> Any:
    """Drop the keys that are left to be filled in. A camera with none of its own stays."""
    if not isinstance(node, dict) or not depth:
        return node
    blank = ("", "~", "null")
    if isinstance(cameras := node.get("cameras"), dict):
        node = node | {"cameras": {k: {} if v in blank else v for k, v in cameras.items()}}
    return {k: _without_blanks(v, depth - 1) for k, v in node.items() if v not in blank}
