from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import OutTable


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
    pc.evaluate(
        predicted, truth, otherwise=otherwise, transect_pattern=transect_pattern, out=out or "-"
    )
