from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc


def import_checkpoint(
    checkpoint: Annotated[
        Path, typer.Argument(metavar="FILE", help="model_best.pth.tar, or the same as safetensors.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    class_mapping: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An id for each output. Default: class_mapping.txt."),
    ] = None,
    names: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="species_id,species. Default: species_id_to_name.txt."),
    ] = None,
    taxonomy: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV", help="Families: species,genus,family, or PlantCLEF's metadata."
        ),
    ] = None,
) -> None:
    """Make a species model of the PlantCLEF 2024 checkpoint.

    Example: phenocli import-checkpoint model_best.pth.tar --out plantclef/
    """
    pc.import_checkpoint(
        checkpoint, out=out, class_mapping=class_mapping, names=names, taxonomy=taxonomy
    )
