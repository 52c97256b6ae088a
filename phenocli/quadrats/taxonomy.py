"""Species with their genera and families, as a taxonomy or a site's list gives them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of, suggest
from phenocli.models.records import Record
from phenocli.quadrats.selection import Scores
from phenocli.tables.cells import name_key, tidy_name
from phenocli.tables.headers import MAX_TITLE_LINES
from phenocli.tables.reader import (
    Source,
    is_path,
    name_of,
    read_lines,
    read_table,
)
from phenocli.tables.schema import SURVEY
from phenocli.tables.writer import as_written

log = logger_of(__name__)

LEVELS = ("species", "genus", "family")
SPECIES_COLUMNS = "species|scientific_name|taxon"
_HEADERS = f"{SPECIES_COLUMNS}|species_id"
_WITH_AUTHOR = re.compile(
    r"(\w+ (?:x )?(?!spp? )[a-z-]+) ((?:[A-ZÀ-Þ(]|d'|(?:de|van|von|auct|subsp|ssp|var)\b).*)"
)
_BELOW_SPECIES = re.compile(r"\b(?:subsp|ssp|var|f)\. (?!ex )([a-z-]+)")


class Taxon(NamedTuple):
    species: str
    genus: str
    family: str
    id: str = ""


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

    def table(self) -> pl.DataFrame:
        columns = SURVEY.dtypes((*LEVELS, "species_id"))
        return as_written(pl.DataFrame(list(map(tuple, self.taxa)), columns, orient="row"))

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


def read_taxonomy(source: Source) -> tuple[Flora, pl.DataFrame]:
    """Read a row per species, or PlantCLEF's row per picture.

    The table has each picture's `image_name`, `organ` and `obs_id`, and no rows for the first kind.
    """
    table = read_table(source, [SPECIES_COLUMNS, "genus", "family"])
    if not len(table):
        raise InputError(f"{table.name} lists no species.")
    names = pl.DataFrame(map(table.names, (SPECIES_COLUMNS, "genus", "family", "species_id")))
    first_seen = names.fill_null("").with_row_index().unique(names.columns, keep="first")
    rows = [(Taxon(*taxon), table.place(row)) for row, *taxon in first_seen.sort("index").rows()]
    pictures = pl.DataFrame(
        {
            "image_name": table.text("image_name"),
            "organ": table.text("organ"),
            "obs_id": table.names("obs_id"),
        }
    )
    pictures = pictures.drop_nulls("image_name").unique("image_name", keep="last")
    return Flora(sorted(_consistent(rows))), pictures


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


def read_prior(source: Source, flora: Flora, unlisted: float) -> Scores:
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
            f"{name_of(source)} names no species that the model knows, such as "
            f"{flora.taxa[0].species}."
        )
    if unknown:
        log.warning(
            "The model does not know %d species of %s, such as %r.%s",
            *(len(unknown), name_of(source), unknown[0]),
            suggest(unknown[0], [taxon.species for taxon in flora.taxa]),
        )
    return prior


def _entries(source: Source) -> list[tuple[Taxon, float]]:
    if is_path(source) and Path(source).suffix.lower() not in (".xlsx", ".parquet"):
        lines = read_lines(Path(source))
        words = (word for line in lines[:MAX_TITLE_LINES] for word in re.split('[,;|\t"]', line))
        if set(map(name_key, words)).isdisjoint(_HEADERS.split("|")):
            names = (line.strip('",;') for line in lines if line[:1] != "#")
            return [(Taxon(name, "", ""), 1.0) for name in names if name]
    table = read_table(source, [_HEADERS])
    weights = table.numbers("weight").fill_null(1)
    table.refuse(~weights.is_between(0, 1), "weight", "is wrong. Write a number from 0 to 1.")
    rows = zip(table.names(SPECIES_COLUMNS), table.names("species_id"), weights, strict=True)
    return [
        (Taxon(name or "", "", "", species_id or ""), weight)
        for name, species_id, weight in rows
        if name or species_id
    ]
