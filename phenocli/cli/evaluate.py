from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phenocli.cli.options import OutTable
from phenocli.cli.outputs import check_outputs, output_file
from phenocli.errors import UsageError

if TYPE_CHECKING:
    from phenocli.tables.reader import Table

Scores = Sequence[tuple[str, float]]


def evaluate(
    predicted: Annotated[
        Path,
        typer.Argument(metavar="PREDICTED", help="From predict, survey, dates or forecast, or -."),
    ],
    truth: Annotated[
        Path,
        typer.Argument(metavar="TRUTH", help="Labels, field notes, species lists or dates seen."),
    ],
    otherwise: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The class of frames outside the field notes' periods."),
    ] = None,
    transect_pattern: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Finds the transect in a quadrat's id."),
    ] = None,
    out: OutTable = None,
) -> None:
    """Score predicted classes, species lists or dates against the truth.

    Example: phenocli evaluate my-dates.csv field-dates.csv
    """
    from phenocli.tables.cells import format_number
    from phenocli.tables.headers import Expected
    from phenocli.tables.reader import STANDARD_INPUT, read_table
    from phenocli.tables.writer import write_table

    if predicted == truth == STANDARD_INPUT:
        raise UsageError("Only one of PREDICTED and TRUTH can come from standard input.")
    out = output_file(out)
    check_outputs({"--out": out}, [predicted, truth])

    def classes(table: "Table") -> Scores:
        from phenocli.evaluation.classes import score_classes

        return score_classes(table, predicted, truth, otherwise)

    def dates(table: "Table") -> Scores:
        from phenocli.evaluation.dates import score_dates

        return score_dates(table, truth)

    def quadrats(table: "Table") -> Scores:
        from phenocli.evaluation.species import evaluate_quadrats

        return evaluate_quadrats(table, truth, transect_pattern)

    # The first kind whose columns PREDICTED has is the one that is scored.
    kinds: dict[tuple[str, ...], Callable[[Table], Scores]] = {
        ("quadrat_id", "species|species_ids"): quadrats,
        ("path", "predicted"): classes,
        ("phase", "date|doy"): dates,
        ("quadrat_id",): quadrats,
    }
    table = read_table(predicted, Expected.any_of(*kinds))
    columns = next(kind for kind in kinds if not Expected.any_of(kind).lacking(table.columns))
    rows = [
        (metric, str(value) if isinstance(value, int) else format_number(value))
        for metric, value in kinds[columns](table)
    ]
    write_table(("metric", "value"), rows, out)
