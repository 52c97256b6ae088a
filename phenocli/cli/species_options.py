"""The flags of `train --taxonomy`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phenocli.errors import UsageError

if TYPE_CHECKING:
    from phenocli.frames.inputs import Inputs

log = logging.getLogger(__name__)

_PANEL = "Species models, for survey"


@dataclass
class SpeciesOptions:
    taxonomy: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV",
            help="Train a species model: species,genus,family, or PlantCLEF's metadata. --arch is "
            "then dinov2_vit_s_14 by default, and dinov2_vit_b_14 at 518 px on a GPU.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    views: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=256,
            metavar="N",
            help="Augmented views of each picture. Default: more for fewer pictures.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    backbone: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Build on this species model, as from import-checkpoint, and not on --arch.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    mosaics: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=1000,
            metavar="N",
            help="Mosaics on which the threshold is set. Default: more for a faster network.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    non_plant: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Pictures of your sites' rock, soil and litter, beside the drawn ground.",
            rich_help_panel=_PANEL,
        ),
    ] = None

    def is_chosen(self) -> bool:
        given = [field.name for field in fields(self) if getattr(self, field.name) is not None]
        if given and not self.taxonomy:
            flag = given[0].replace("_", "-")
            raise UsageError(f"--{flag} is for species models. Give --taxonomy too.")
        return bool(given)

    def train(
        self,
        inputs: "Inputs",
        out: Path,
        arch: Sequence[str],
        size_px: int | None,
        device: str,
        seed: int,
        unused: Mapping[str, object],
    ) -> None:
        """`unused` holds the values of the flags that only phase classifiers have."""
        from phenocli.models.records import SPECIES, check_model_folder
        from phenocli.quadrats.specimens import load_specimens

        assert self.taxonomy
        if flag := next((flag for flag, value in unused.items() if value), None):
            raise UsageError(f"{flag} is for phase classifiers. Leave it out with --taxonomy.")
        if len(arch) + bool(self.backbone) > 1 or (self.backbone and size_px):
            raise UsageError("A species model takes one --arch and --size, or --backbone.")
        if self.backbone and self.backbone.resolve() == out.resolve():
            raise UsageError(f"--out {out} would replace --backbone. Name a new folder.")
        check_model_folder(out, SPECIES)
        specimens = load_specimens(inputs, self.taxonomy, self.non_plant)

        from phenocli.models.networks import save_network
        from phenocli.quadrats.training import SpeciesSettings, train_species
        from phenocli.reports.species import write_species_report

        settings = SpeciesSettings(
            self.backbone or next(iter(arch), None),
            size_px,
            self.views,
            self.mosaics,
            device,
            seed,
            inputs.workers,
        )
        network, record, validation = train_species(specimens, settings)
        save_network(out, network, record)
        write_species_report(record, validation, out)
        log.info("Wrote %s. The scores are in %s.", out, out / "report.html")
