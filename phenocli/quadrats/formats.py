"""A survey as a table: a row per species, a plot-by-species matrix, or PlantCLEF's submission."""

from collections.abc import Sequence
from pathlib import Path

from phenocli.frames import columns as known
from phenocli.quadrats.plots import QUADRAT_ID
from phenocli.quadrats.survey import Find, Survey
from phenocli.tables.cells import format_number, name_key
from phenocli.tables.writer import write_table

_COLUMNS = ("path", QUADRAT_ID, "species", "score", "cover", "genus", "family")


def write_long(survey: Survey, given: Sequence[str], target: Path | None) -> None:
    """`given` are the manifest's columns, which are passed on. Every photo gets a row."""
    ids = ["species_id"] * any(taxon.id for taxon in survey.flora.taxa)
    own = (*_COLUMNS, "species_id", *known.VERDICT, known.LATER_REASONS)
    passed = [name for name in given if name_key(name) not in own]
    columns = [*_COLUMNS, *ids, *known.VERDICT, *passed]
    rows = []
    for quadrat in survey.quadrats:
        frame = quadrat.frame
        photo = frame.cells | {
            **dict.fromkeys(own, ""),
            "path": frame.path,
            QUADRAT_ID: quadrat.id,
            "camera": frame.camera,
            "time_source": frame.time_source,
            "keep": "true" if frame.keep else "false",
            "reason": frame.reason,
        }
        for cells in [_cells(survey, find) for find in quadrat.finds] or [{}]:
            rows.append([cells.get(name) or photo.get(name, "") for name in columns])
    write_table(columns, rows, target)


def _cells(survey: Survey, find: Find) -> dict[str, str]:
    taxon = survey.flora.taxa[find.species]
    numbers = {"score": format_number(find.score), "cover": format_number(find.cover)}
    return taxon._asdict() | numbers | {"species_id": taxon.id}


def write_wide(survey: Survey, values: str, target: Path | None) -> None:
    """`values` is presence, cover or score. A photo that was not surveyed has empty cells."""
    taxa = survey.flora.taxa
    seen = {find.species for quadrat in survey.quadrats for find in quadrat.finds}
    order = sorted(seen, key=taxa.__getitem__)
    rows = []
    for quadrat in survey.quadrats:
        cells = {
            find.species: "1" if values == "presence" else format_number(getattr(find, values))
            for find in quadrat.finds
        }
        absent = "0" if quadrat.evidence else ""
        rows.append([quadrat.id, *(cells.get(species, absent) for species in order)])
    write_table([QUADRAT_ID, *(taxa[species].species for species in order)], rows, target)


def write_plantclef(survey: Survey, target: Path | None) -> None:
    rows = []
    for quadrat in survey.quadrats:
        ids = sorted(int(survey.flora.taxa[find.species].id) for find in quadrat.finds)
        rows.append([quadrat.id, str(ids)])
    write_table((QUADRAT_ID, "species_ids"), rows, target, quote_all=True)
