"""The labelling pages, for whole frames and for points. Each is one file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phenocli.classify.labelling import Choice
from phenocli.classify.stage import CoverStage
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture
from phenocli.reports.pages import write_page
from phenocli.reports.views import class_colour, counted_pixels, picture_uri, region_view
from phenocli.tables.cells import cell_to_path
from phenocli.tables.files import digest
from phenocli.tables.schema import OTHER
from phenocli.views.regions import Region, areas_in

Card = dict[str, Any]


@dataclass
class _CardReader(Reader[list[Card], list[Card]]):
    """Makes a card of each region that a frame shows."""

    regions: Mapping[str, Region]
    size_px: int
    is_for_points: bool
    model: CoverStage | None

    def measure(self, picture: Picture, frame: Frame) -> list[Card]:
        cards = []
        for name, area in areas_in(self.regions, frame, picture.size).items():
            view = region_view(picture, area, self.size_px)
            card = {
                "picture": picture_uri(view, is_sharp=self.is_for_points),
                "path": frame.path,
                "roi": name,
                "box": list(area.box),
                "heading": " / ".join(filter(None, (frame.camera, name))),
                "caption": f"{frame.time:%Y-%m-%d %H:%M}" if frame.time else Path(frame.path).name,
                "counted": None,
            }
            if self.model:
                counted = self.model.classifier.count(picture.pixels(), area)
                classes = len(self.model.classes)
                card["counted"] = picture_uri(counted_pixels(counted, classes, view.shape[1::-1]))
            cards.append(card)
        return cards


def write_labelling_page(
    target: Path,
    choice: Choice,
    regions: Mapping[str, Region],
    size_px: int,
    workers: int | None,
    model: CoverStage | None = None,
) -> list[Frame]:
    """Return the frames that the page shows: those of `choice` that can be read.

    A page for points shows what a `model` counts.
    """
    reader = _CardReader(regions, size_px, choice.is_for_points, model)
    read = list(read_frames(choice.frames, reader, workers))
    cards = [
        card for _, own in read for card in own if (card["path"], card["roi"]) not in choice.done
    ]
    if not choice.is_for_points:
        cards.sort(key=lambda card: card["heading"])
    shown = [(card["path"], card["roi"]) for card in cards]
    earlier = [row | {"path": cell_to_path(row["path"])} for row in choice.earlier.to_dicts()]
    shapes = {name: region.to_record() for name, region in regions.items()}
    job = {
        # Browsers may give all local files one store. Work belongs to a page, its regions and the
        # labels that it began with.
        "key": digest(str(target.resolve()), choice.is_for_points, shapes, earlier),
        "picks": digest(*shown),
        "name": target.stem,
        "classes": choice.classes,
        "isOrdered": choice.is_ordered,
        "fixed": sorted({*choice.earlier["label"].drop_nulls(), *[OTHER] * choice.is_for_points}),
        "cards": shown,
        "earlier": earlier,
    }
    if choice.is_for_points:
        legend = [(n, class_colour(i)) for i, n in enumerate(model.classes[:-1])] if model else []
        title = f"Click spots in {len(cards)} pictures"
        write_page(
            "labelling_points.html", target, title=title, cards=cards, job=job, legend=legend
        )
    else:
        title = f"Label {len(cards)} frames"
        write_page("labelling_frames.html", target, title=title, cards=cards, job=job)
    return [frame for frame, _ in read]
