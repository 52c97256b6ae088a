"""A site's species list, as weights on the tile scores."""

import logging
import re
from pathlib import Path

import numpy as np

from phenocli.errors import InputError, suggest
from phenocli.quadrats.evidence import Scores
from phenocli.quadrats.taxonomy import SPECIES_COLUMNS, Flora, Taxon
from phenocli.tables.cells import is_number, name_key
from phenocli.tables.headers import MAX_TITLE_LINES
from phenocli.tables.reader import read_table
from phenocli.tables.text import open_text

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
