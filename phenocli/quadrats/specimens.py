"""The pictures of single plants that a species model learns from."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError, suggest
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, list_frames
from phenocli.quadrats.taxonomy import Flora, PictureNote, read_taxonomy
from phenocli.tables.cells import name_key

log = logging.getLogger(__name__)

NO_ORGAN = -1
_LABEL_COLUMNS = ("species_id", "label", "species")
_VALIDATION_SHARE = 0.2
_MAX_VALIDATION = 70_000  # the paper's 5 % of PlantCLEF


@dataclass(frozen=True)
class Specimens:
    frames: list[Frame]
    flora: Flora  # only the species that have pictures
    species: NDArray[np.intp]
    organ_names: list[str]
    organs: NDArray[np.intp]
    observations: NDArray[np.intp]  # pictures of one plant share a number
    non_plants: Sequence[Frame] = ()

    def only(self, readable: NDArray[np.intp]) -> Self:
        """Drop the pictures that could not be read. No species may be lost that way."""
        for lost in np.setdiff1d(self.species, self.species[readable]):
            raise InputError(f"No picture of {self.flora.taxa[lost].species} could be read.")
        return replace(
            self,
            frames=[self.frames[number] for number in readable],
            species=self.species[readable],
            organs=self.organs[readable],
            observations=np.unique(self.observations[readable], return_inverse=True)[1],
        )

    def hold_out(self, seed: int) -> NDArray[np.bool_]:
        """Mark about a fifth of each species' observations, and never its last one."""
        share = min(_VALIDATION_SHARE, _MAX_VALIDATION / len(self.frames))
        species_of = np.zeros(self.observations.max() + 1, np.intp)
        species_of[self.observations] = self.species
        shuffled = np.random.default_rng(seed).permutation(len(species_of))
        order = shuffled[np.argsort(species_of[shuffled], kind="stable")]
        species = species_of[order]
        counts = np.bincount(species)
        quota = np.where(counts >= 3, np.maximum(np.round(share * counts), 1), 0)
        rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[species]
        return np.isin(self.observations, order[rank < quota[species]])


def load_specimens(inputs: Inputs, taxonomy: Path, non_plants: Path | None = None) -> Specimens:
    """Read a folder with a sub-folder for each species, or a table with `path,label`."""
    if non_plants:
        inputs = replace(inputs, exclude=[*inputs.exclude, non_plants])
    listed = [frame for frame in list_frames(inputs).frames if frame.keep]
    flora, notes = read_taxonomy(taxonomy)
    find = cache(flora.find)
    rows: list[tuple[Frame, int, PictureNote]] = []
    missing: dict[str, Frame] = {}
    left_out: Counter[str] = Counter()
    for frame in sorted(listed, key=lambda frame: frame.path):
        cells = {name_key(column): cell.strip() for column, cell in frame.cells.items()}
        note = PictureNote(cells.get("organ", "").lower(), cells.get("obs_id", ""))
        note = notes.get(os.path.basename(frame.path), note)
        labels = _labels(frame, cells)
        if note.organ == "scan" or not labels:
            left_out["scans" if labels else "without a species"] += 1
        elif (species := _first_found(labels, find)) is None:
            missing.setdefault(labels[0], frame)
        else:
            rows.append((frame, species, note))
    if missing:
        raise _missing_species(missing, flora, taxonomy)
    pictured, species_of = np.unique([species for _, species, _ in rows], return_inverse=True)
    if len(pictured) < 2:
        raise InputError(
            f"{inputs.paths[0]} has pictures of {len(pictured)} species, and training needs two. "
            "Give a folder with a sub-folder for each species, or a table with path and label."
        )
    left_out["species of the taxonomy without pictures"] = len(flora) - len(pictured)
    log.info(
        "%d pictures of %d species. Left out: %s.",
        len(rows),
        len(pictured),
        ", ".join(f"{count} {what}" for what, count in left_out.items() if count) or "nothing",
    )
    organ_names = sorted({note.organ for *_, note in rows} - {""})
    organ_numbers = {name: number for number, name in enumerate(organ_names)}
    plants: dict[tuple[int, str], int] = {}
    keys = ((species, note.observation or frame.path) for frame, species, note in rows)
    return Specimens(
        [frame for frame, *_ in rows],
        Flora([flora.taxa[index] for index in pictured]),
        species_of,
        organ_names,
        np.array([organ_numbers.get(note.organ, NO_ORGAN) for *_, note in rows]),
        np.array([plants.setdefault(key, len(plants)) for key in keys]),
        list_frames(Inputs([non_plants])).frames if non_plants else (),
    )


def _labels(frame: Frame, cells: dict[str, str]) -> list[str]:
    """Return what may name the species: a table's cells, or the folders from the nearest up."""
    if frame.listed_at:
        if not os.path.lexists(frame.path):
            raise InputError(f"{frame.listed_at}: {frame.path} does not exist. Fix or remove it.")
        return [cells[column] for column in _LABEL_COLUMNS if cells.get(column)]
    return frame.path[len(frame.root) :].strip(os.sep).split(os.sep)[-2::-1]


def _first_found(labels: list[str], find: Callable[[str], int | None]) -> int | None:
    return next((index for index in map(find, labels) if index is not None), None)


def _missing_species(missing: dict[str, Frame], flora: Flora, taxonomy: Path) -> InputError:
    (name, frame), *others = missing.items()
    more = f" {len(others)} more are missing, such as {others[0][0]!r}." if others else ""
    hint = suggest(name.replace("_", " "), [taxon.species for taxon in flora.taxa])
    return InputError(
        f"{frame.listed_at or os.path.dirname(frame.path)}: the species "
        f"{name.replace('_', ' ')!r} is missing from the taxonomy {taxonomy}.{hint}\n"
        f"Add a row with its genus and family, or correct the name.{more}"
    )
