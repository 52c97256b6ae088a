"""The YAML file that describes a network of cameras."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from phenocli.errors import InputError, UsageError, as_flag, suggest
from phenocli.seasons.series import parse_thresholds
from phenocli.tables.cells import name_key
from phenocli.tables.schema import DAILY
from phenocli.views.regions import is_box

_MAX_BYTES = 2**20
_MAX_DEPTH = 10
_MAX_VALUES = 200_000  # counting an alias each time that it is used
_MERGE_KEY = "<<"
_NOT_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the rest are a path's odd bytes
_HINTS = {
    r"^ *\t": "Indent with spaces, not tabs.",
    "\xa0": "The line has a no-break space; type it again.",
    r'"[^"]*\\': "Put a path with backslashes in single quotes.",
    r":\s+[%@`*]": "Put the value in quotes.",
}


class _Loader(yaml.BaseLoader):
    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem="nested too deeply", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Builder:
    def __init__(self) -> None:
        self._values = 0

    def build(self, node: yaml.Node, depth: int = 0) -> Any:
        self._values += 1
        if depth > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise yaml.MarkedYAMLError(problem="too many values, or an alias that holds itself")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if _NOT_TEXT.search(node.value):
            raise _error(node, "an escape such as \\0 stands for no character")
        return node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = self.build(key_node, depth)
            if not isinstance(key, str):
                raise _error(key_node, "a key must be plain text; put it in quotes")
            if key in own:  # as when a camera's block is copied and not renamed
                raise _error(key_node, f"{key!r} is repeated")
            own[key] = self.build(value_node, depth)
        merged = own.pop(_MERGE_KEY, [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise _error(node, f"{_MERGE_KEY} takes the alias of a block of keys")
            own = defaults | own
        return own


def _error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def read_yaml(path: Path) -> Any:
    """Return nested dicts and lists of strings, or None for an empty file."""
    try:
        with path.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is over 1 MiB, which no config needs.")
    try:
        root = yaml.compose(data, _Loader)
        return root and _Builder().build(root)
    except yaml.MarkedYAMLError as error:
        if not error.problem_mark:
            raise InputError(f"{path} has {error.problem}.") from error
        line = error.problem_mark.line
        near = data.decode(errors="replace").splitlines()[max(line - 1, 0) : line + 1]
        hints = (hint for sign, hint in _HINTS.items() if re.search(sign, "\n".join(near), re.M))
        problem = f"{path}, line {line + 1} is not valid YAML: {error.problem}. {next(hints, '')}"
        raise InputError(problem.strip()) from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two for `\UFFFFFFFF`
        raise InputError(
            f"{path} is not UTF-8 text, or holds a control character. Save it as UTF-8."
        ) from error


_UNFIT_FOR_FOLDER = re.compile(
    r'[\x00-\x1f/\\:*?"<>|%]|^\.|[. ]\Z|\.(?=(?:csv|html)\Z)'
    r"|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)).",  # Windows' devices
    re.IGNORECASE,
)
_WANTED = {
    "float_parsing": "write decimal degrees with a point, such as 52.43 or -7.58",
    "model_type": "indented lines of `key: value` are expected; `phenocli init` writes an example",
    "dict_type": "give each camera's name on a line of its own, as `name:`, with no dash before it",
    "tuple_type": "give a file, open-meteo, or a list such as [station.csv, open-meteo]",
    "string_pattern_mismatch": "give an address such as http://localhost:8080, without a key",
    "path_type": "give one path, in quotes if it starts with a bracket",
    "string_type": "give one value, without brackets or in quotes",
}
# Of each camera. A store of format 1 lists the sizes of the first five in this order.
TABLES = ("frames.csv", "daily.csv", "series.csv", "dates.csv", "forecast.csv", "seasons.csv")
NETWORK_FILES = (
    *("daily.csv", "dates.csv", "forecast.csv", "health.csv"),
    *("index.html", "datapackage.json"),
)
OPEN_METEO = "open-meteo"
_PATH_KEYS = (
    "frames",
    "roi_frame",
    "events",
    "model",
    "exposure_model",
    "observations",
    "forecast_model",
)


class CameraSettings(BaseModel):
    """A camera's keys. Each is the parameter of that name of the single commands."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    frames: Path | None = None
    lat: float | None = Field(default=None, ge=-90, le=90)
    lon: float | None = Field(default=None, ge=-180, le=180)
    tz: str | None = None
    roi: str | dict[str, str] | None = None
    roi_frame: Path | None = None
    events: Path | None = None
    aliases: tuple[str, ...] = ()  # for `run`: other site names in this camera's file names
    species: str | None = None
    model: Path | None = None
    exposure_model: Path | None = None
    weather: tuple[Path, ...] | None = None  # in order; `open-meteo` becomes the file fetched
    weather_columns: dict[str, str] | None = None
    weather_url: str | None = Field(default=None, pattern=r"^https?://[^?@\s]+$")
    observations: Path | None = None
    forecast_model: Path | None = None
    units: Literal["metric", "imperial", "tenths"] | None = None
    time_format: str | None = None
    time_from: Literal["name", "exif", "mtime", "banner"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    films: bool | None = None
    threshold: tuple[float, ...] | None = None  # this and the next two are those of `dates`
    column: str | None = None
    smooth_days: int | None = Field(default=None, ge=0, le=30)
    dates_format: Literal["csv", "phenocam"] | None = None

    @field_validator("threshold", mode="before")
    @classmethod
    def _percentages(cls, value: Any) -> object:
        try:
            return value and parse_thresholds(value)
        except (UsageError, TypeError) as error:
            raise ValueError("give percentages from 5 to 90, as 25 or [10, 25, 50]") from error

    @field_validator("column")
    @classmethod
    def _daily_column(cls, value: str | None) -> str | None:
        indices = [name for name, column in DAILY.columns.items() if column.dtype.is_float()]
        if value and value not in indices:
            hint = suggest(value, indices)
            raise ValueError(f"daily.csv has no such index.{hint} Give one such as gcc_90")
        return value

    @field_validator("weather", "aliases", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, str | Path) else value

    @property
    def fetched_weather(self) -> Path | None:
        """The file that `run` keeps up to date, if the config asks for that."""
        ending = _fetched_weather(self.lat, self.lon).parts
        return next((path for path in self.weather or () if path.parts[-2:] == ending), None)

    @property
    def weather_at_hand(self) -> list[Path]:
        """The weather, without what has not been fetched yet."""
        return [p for p in self.weather or () if p != self.fetched_weather or p.exists()]

    def files(self) -> Iterator[tuple[str, Path]]:
        """Yield each file or folder that is named, with its key."""
        for key, value in self:
            values = value.values() if isinstance(value, dict) else [value]
            for one in value if isinstance(value, tuple) else values:
                if isinstance(one, Path) or (key == "roi" and one and not is_box(one)):
                    yield key, Path(one)


def _fetched_weather(lat: float | None, lon: float | None) -> Path:
    return Path(OPEN_METEO, f"{lat or 0:.3f}_{lon or 0:.3f}.csv")


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    output: Path = Path("results")
    events: Path | None = None  # as if it stood among the defaults
    defaults: CameraSettings = CameraSettings()
    cameras: dict[str, CameraSettings]


@dataclass(frozen=True)
class Network:
    """Each camera's settings over the defaults, with paths read against the file."""

    output: Path
    cameras: dict[str, CameraSettings]


def read_network(path: Path) -> Network:
    """Read and check a config. Nothing that it names is opened."""
    config = _read_config(path)

    def place(value: Path | str) -> str:
        return os.path.abspath(path.parent / os.path.expanduser(value))

    def place_region(text: str) -> str:
        return text if is_box(text) else place(text)

    defaults = config.defaults.model_dump()
    defaults["events"] = defaults["events"] or config.events
    written = _outputs(place(config.output), config.cameras)
    cameras = {}
    for name, own in config.cameras.items():
        settings = defaults | own.model_dump(exclude_unset=True)
        settings |= {key: place(settings[key]) for key in _PATH_KEYS if settings[key]}
        if (frame := settings["roi_frame"]) and not os.path.exists(frame):
            copy = kept_roi_frame(Path(place(config.output)), Path(frame))
            settings["roi_frame"] = copy if copy.exists() else frame
        if isinstance(roi := settings["roi"], dict):
            settings["roi"] = {region: place_region(text) for region, text in roi.items()}
        elif roi:
            settings["roi"] = place_region(roi)
        if settings["weather"]:
            fetched = config.output / _fetched_weather(settings["lat"], settings["lon"])
            settings["weather"] = [
                place(fetched if name_key(str(source)) == name_key(OPEN_METEO) else source)
                for source in settings["weather"]
            ]
        cameras[name] = CameraSettings(**settings)
        for key, file in cameras[name].files():
            if os.path.realpath(file) in written:
                raise InputError(
                    f"{path}: {key} of {name} is {file}, which run would overwrite. "
                    "Move that file, or choose another output."
                )
    folders: dict[str, str] = {}
    for name in cameras:
        if (twin := folders.setdefault(folder_name(name).casefold(), name)) != name:
            raise InputError(f"{path}: cameras {twin!r} and {name!r} differ only in case.")
    return Network(Path(place(config.output)), cameras)


def kept_roi_frame(output: Path, frame: Path) -> Path:
    """Return where `run` keeps a copy of a roi_frame, which may be archived."""
    copies = output / ".roi_frame"
    if frame.is_relative_to(copies):
        return frame
    return copies / frame.relative_to(frame.anchor)  # its folders may hold its date


def _outputs(output: str, cameras: Iterable[str]) -> set[str]:
    own = [os.path.join(folder_name(camera), name) for camera in cameras for name in TABLES]
    return {os.path.realpath(os.path.join(output, name)) for name in (*own, *NETWORK_FILES)}


def as_key(name: str, value: str | None) -> str:
    """Word a setting for `run`: as the config's key if it is one, and otherwise as a flag."""
    if name not in CameraSettings.model_fields:
        return as_flag(name, value)
    return name if value is None else f"{name}: {value}"


def folder_name(camera: str) -> str:
    """Spell a camera's name so that it is one folder of its own, on any system."""
    return _UNFIT_FOR_FOLDER.sub(lambda found: f"%{ord(found[0]):02X}", camera) or "%"


def _read_config(path: Path) -> Config:
    try:
        return Config.model_validate(_without_blanks(read_yaml(path)))
    except ValidationError as error:
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        keys_given = problem["loc"][: 2 if problem["loc"][:1] == ("defaults",) else 3]
        place = " ".join(".".join(map(str, keys_given)).split())[:200] or "the top level"
        if problem["type"] != "extra_forbidden":
            wanted = _WANTED.get(problem["type"], problem["msg"].removeprefix("Value error, "))
            if "weather_columns" in keys_given[-1:]:
                wanted = "give headers by their role, as in {date: Zeit, tmean: Luft}"
            raise InputError(f"{path}, at {place}: {wanted}.") from error
        keys = (Config if len(problem["loc"]) == 1 else CameraSettings).model_fields
        hint = suggest(str(problem["loc"][-1]), keys) or f" The keys are {', '.join(keys)}."
        if str(problem["loc"][-1]).isdigit():
            hint = " Between { and }, write decimal points and put a box in quotes."
        raise InputError(f"{path}: unknown key {place}.{hint}") from error


def _without_blanks(node: Any, depth: int = 3) -> Any:
    """Drop the keys that are left to be filled in. A camera with none of its own stays."""
    if not isinstance(node, dict) or not depth:
        return node
    blank = ("", "~", "null")
    if isinstance(cameras := node.get("cameras"), dict):
        node = node | {"cameras": {k: {} if v in blank else v for k, v in cameras.items()}}
    # An unknown key stays, to be refused: `{lat: 52,43}` is 52 and a blank key 43.
    known = Config.model_fields.keys() | CameraSettings.model_fields.keys()
    given = (key for key, value in node.items() if value not in blank or key not in known)
    return {key: _without_blanks(node[key], depth - 1) for key in given}
