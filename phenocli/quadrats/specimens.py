"""The pictures of single plants that a species model learns from."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of, suggest
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, list_frames
from phenocli.frames.manifest import ROOT, TABLE, frames_of, listed_at
from phenocli.quadrats.taxonomy import Flora, read_taxonomy
from phenocli.tables.reader import FilePath, Source, Table, name_of

log = logger_of(__name__)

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


def load_specimens(
    inputs: Inputs, taxonomy: Source, non_plants: FilePath | None = None
) -> Specimens:
    """Read a folder with a sub-folder for each species, or a table with `path,label`."""
    listed = list_frames(inputs).filter("keep").sort("path")
    flora, notes = read_taxonomy(taxonomy)
    own = Table("", listed)
    names = pl.DataFrame(
        {"image_name": list(map(os.path.basename, listed["path"]))}, {"image_name": pl.String}
    )
    notes = names.join(notes, "image_name", "left", maintain_order="left")
    organs = notes["organ"].fill_null(own.text("organ")).str.to_lowercase().fill_null("")
    observations = notes["obs_id"].fill_null(own.text("obs_id")).fill_null(listed["path"])
    cells = pl.DataFrame([own.text(column) for column in _LABEL_COLUMNS]).rows()
    find = cache(flora.find)
    rows: list[tuple[Frame, int, str, str]] = []
    missing: dict[str, str] = {}  # where each unknown name was first met
    left_out: Counter[str] = Counter()
    for row, (frame, root, table, organ, observation) in enumerate(
        zip(frames_of(listed), listed[ROOT], listed[TABLE], organs, observations, strict=True)
    ):
        if table is None:  # the folders may name it, from the nearest up
            labels = frame.path[len(root) :].strip(os.sep).split(os.sep)[-2::-1]
        elif os.path.lexists(frame.path):
            labels = list(filter(None, cells[row]))
        else:
            raise InputError(
                f"{listed_at(listed, row)}: {frame.path} does not exist. Fix or remove it."
            )
        if organ == "scan" or not labels:
            left_out["scans" if labels else "without a species"] += 1
        elif (species := next((i for i in map(find, labels) if i is not None), None)) is not None:
            rows.append((frame, species, organ, observation))
        elif labels[0] not in missing:
            missing[labels[0]] = listed_at(listed, row) or os.path.dirname(frame.path)
    if missing:
        raise _missing_species(missing, flora, taxonomy)
    pictured, species_of = np.unique([species for _, species, *_ in rows], return_inverse=True)
    if len(pictured) < 2:
        raise InputError(
            f"{name_of(inputs.sources[0])} has pictures of {len(pictured)} species, and training "
            "needs two. Give a folder with a sub-folder for each species, or a table with path "
            "and label."
        )
    left_out["species of the taxonomy without pictures"] = len(flora) - len(pictured)
    log.info(
        "%d pictures of %d species. Left out: %s.",
        len(rows),
        len(pictured),
        ", ".join(f"{count} {what}" for what, count in left_out.items() if count) or "nothing",
    )
    organ_names = sorted({organ for *_, organ, _ in rows} - {""})
    organ_numbers = {name: number for number, name in enumerate(organ_names)}
    plants: dict[tuple[int, str], int] = {}
    keys = ((species, observation) for _, species, _, observation in rows)
    return Specimens(
        [frame for frame, *_ in rows],
        Flora([flora.taxa[index] for index in pictured]),
        species_of,
        organ_names,
        np.array([organ_numbers.get(organ, NO_ORGAN) for *_, organ, _ in rows]),
        np.array([plants.setdefault(key, len(plants)) for key in keys]),
        frames_of(list_frames(Inputs([Path(non_plants)]))) if non_plants else (),
    )


def _missing_species(missing: dict[str, str], flora: Flora, taxonomy: Source) -> InputError:
    (name, place), *others = missing.items()
    more = f" {len(others)} more are missing, such as {others[0][0]!r}." if others else ""
    hint = suggest(name.replace("_", " "), [taxon.species for taxon in flora.taxa])
    return InputError(
        f"{place}: the species "
        f"{name.replace('_', ' ')!r} is missing from the taxonomy {name_of(taxonomy)}.{hint}\n"
        f"Add a row with its genus and family, or correct the name.{more}"
    )
