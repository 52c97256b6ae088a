"""Species with their genera and families, and the tables that list them."""

import logging
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError, suggest
from phenocli.models.records import Record
from phenocli.quadrats.selection import Scores
from phenocli.tables.cells import is_number, name_key, tidy_name, unescape
from phenocli.tables.headers import MAX_TITLE_LINES, Expected
from phenocli.tables.reader import Table, read_batches, read_table
from phenocli.tables.text import open_text

LEVELS = ("species", "genus", "family")
SPECIES_COLUMNS = "species|scientific_name|taxon"
_WITH_AUTHOR = re.compile(
    r"(\w+ (?:x )?(?!spp? )[a-z-]+) ((?:[A-ZÀ-Þ(]|d'|(?:de|van|von|auct|subsp|ssp|var)\b).*)"
)
_BELOW_SPECIES = re.compile(r"\b(?:subsp|ssp|var|f)\. (?!ex )([a-z-]+)")


class Taxon(NamedTuple):
    species: str
    genus: str
    family: str
    id: str = ""


class PictureNote(NamedTuple):
    """What PlantCLEF's metadata says of one training picture."""

    organ: str = ""
    observation: str = ""


@dataclass(frozen=True)
class Flora:
    """Species in the order of a model's outputs."""

    taxa: Sequence[Taxon]

    def __len__(self) -> int:
        return len(self.taxa)

    def find(self, word: str) -> int | None:
        """Look up an id or a name. Either side may lack the author, if that leaves one species."""
        exact, plain = self._indexes
        found = exact.get(name_key(tidy_name(word)))
        return plain.get(without_author(word)) if found is None else found

    def find_taxon(self, taxon: Taxon) -> int | None:
        found = self.find(taxon.species)
        return self.find(taxon.id) if found is None and taxon.id else found

    def groups(self, level: str) -> NDArray[np.intp]:
        """Return the number of each species' genus or family."""
        if level == "species":
            return np.arange(len(self))
        names = [name_key(getattr(taxon, level)) for taxon in self.taxa]
        return np.unique(names, return_inverse=True)[1]

    def to_record(self) -> Record:
        return {"taxa": [taxon._asdict() for taxon in self.taxa]}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls([Taxon(*(str(row[name]) for name in Taxon._fields)) for row in record["taxa"]])

    @cached_property
    def _indexes(self) -> tuple[dict[str, int], dict[str, int | None]]:
        exact: dict[str, int] = {}
        plain: dict[str, int | None] = {}
        for index, taxon in enumerate(self.taxa):
            exact |= {name_key(word): index for word in (taxon.species, taxon.id) if word}
            name = without_author(taxon.species)
            plain[name] = None if name in plain else index
        return exact, plain


def without_author(name: str) -> str:
    """Return a key under which `Taxus baccata L.` and `Taxus_baccata` are the same."""
    spaced = " ".join(name.replace("_", " ").replace("\N{MULTIPLICATION SIGN}", " x ").split())
    named = _WITH_AUTHOR.fullmatch(spaced)
    if not named:  # a common name, a cultivar or a morphospecies
        return name_key(spaced)
    return name_key(" ".join([named[1], *_BELOW_SPECIES.findall(named[2])]))


def read_taxonomy(source: Path) -> tuple[Flora, dict[str, PictureNote]]:
    """Read a row per species, or PlantCLEF's row per picture with its notes by file name."""
    first_seen: dict[Taxon, str] = {}
    notes: dict[str, PictureNote] = {}
    for batch in read_batches(source, Expected.any_of([SPECIES_COLUMNS, "genus", "family"])):
        columns = (_names(batch, c) for c in (SPECIES_COLUMNS, "genus", "family", "species_id"))
        for row, taxon in enumerate(map(Taxon, *columns)):
            if taxon not in first_seen:
                first_seen[taxon] = batch.place(row)
        if batch.index("image_name") is not None:
            organs = (sys.intern(organ.lower()) for organ in batch.cells("organ"))
            found = map(PictureNote, organs, batch.names("obs_id"))
            notes.update(zip(batch.cells("image_name"), found, strict=True))
    if not first_seen:
        raise InputError(f"{source} lists no species.")
    return Flora(sorted(_consistent(first_seen.items()))), notes


def _names(batch: Table, aliases: str) -> Iterable[str]:
    return map(unescape, batch.names(aliases))


def _consistent(rows: Iterable[tuple[Taxon, str]]) -> list[Taxon]:
    """Return each species once, if every one has one genus and every genus one family."""
    by_species: dict[str, tuple[Taxon, str]] = {}
    by_genus: dict[str, tuple[Taxon, str]] = {}
    for taxon, place in rows:
        if level := next((level for level in LEVELS if not getattr(taxon, level)), None):
            raise InputError(f"{place}: the {level} is empty. Fill it in, or delete the row.")
        first, there = by_genus.setdefault(name_key(taxon.genus), (taxon, place))
        if name_key(first.family) != name_key(taxon.family):
            raise InputError(
                f"{place}: the genus {taxon.genus} is in two families, {taxon.family} here and "
                f"{first.family} at {there}. Keep one."
            )
        first, there = by_species.setdefault(taxon.id or name_key(taxon.species), (taxon, place))
        if list(map(name_key, first)) != list(map(name_key, taxon)):
            raise InputError(
                f"{place}: {taxon.id or taxon.species} is {taxon.species} in {taxon.genus} here, "
                f"but {first.species} in {first.genus} at {there}. Keep one."
            )
    return [taxon for taxon, _ in by_species.values()]


log = logging.getLogger(__name__)

_HEADERS = f"{SPECIES_COLUMNS}|species_id"


def read_prior(source: Path, flora: Flora, unlisted: float) -> Scores:
    """Read a name or id on each line, or a table with `species` and perhaps `weight`."""
    prior = np.full(len(flora), unlisted, np.float32)
    entries, unknown = _entries(source), []
    for taxon, weight in entries:
        if (index := flora.find_taxon(taxon)) is None:
            unknown.append(taxon.species or taxon.id)
        else:
            prior[index] = weight
    if len(unknown) == len(entries):
        raise InputError(
            f"{source} names no species that the model knows, such as {flora.taxa[0].species}."
        )
    if unknown:
        log.warning(
            "The model does not know %d species of %s, such as %r.%s",
            *(len(unknown), source, unknown[0]),
            suggest(unknown[0], [taxon.species for taxon in flora.taxa]),
        )
    return prior


def _entries(source: Path) -> list[tuple[Taxon, float]]:
    lines = [line.strip() for line in open_text(source)]
    words = (word for line in lines[:MAX_TITLE_LINES] for word in re.split('[,;|\t"]', line))
    if set(map(name_key, words)).isdisjoint(_HEADERS.split("|")):
        names = (line.strip('",;') for line in lines if line[:1] != "#")
        return [(Taxon(name, "", ""), 1.0) for name in names if name]
    table = read_table(source, [_HEADERS])
    entries = []
    columns = table.names(SPECIES_COLUMNS), table.names("species_id"), table.cells("weight")
    for row, (name, species_id, cell) in enumerate(zip(*columns, strict=True)):
        weight = cell.replace(",", ".") or "1"
        if not (is_number(weight) and 0 <= float(weight) <= 1):
            raise table.error(row, f"the weight is {cell!r}. Write a number from 0 to 1.")
        if name or species_id:
            entries.append((Taxon(name, "", "", species_id), float(weight)))
    return entries
