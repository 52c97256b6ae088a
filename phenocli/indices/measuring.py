"""Frames with their greenness: measured now, or taken from earlier tables."""

import logging
from collections.abc import Mapping

from phenocli.errors import UsageError
from phenocli.frames.dating import TimeNeed
from phenocli.frames.inputs import Inputs, identify_frames, list_frames
from phenocli.frames.manifest import Manifest
from phenocli.frames.sunfilter import Site, add_sun_elevation
from phenocli.indices.naming import regions_in

log = logging.getLogger(__name__)


def frames_under_sun(inputs: Inputs, site: Site | None, need: TimeNeed) -> Manifest:
    """List and date the frames. With a `site`, those that sunfilter has not seen get a sun."""
    manifest = list_frames(inputs)
    lacks_sun = site and not any(frame.cells.get("sun_elevation") for frame in manifest.frames)
    identify_frames(manifest, inputs, need="instant" if lacks_sun else need, classes=())
    if site:
        add_sun_elevation(manifest, site)
    return manifest


def is_measured(manifest: Manifest) -> bool:
    """Tell that the frames come from per-frame tables. A mix with others is refused."""
    if not regions_in(manifest.columns):
        return False
    for frame in manifest.frames:
        if frame.keep and not any(column[:3].lower() == "gcc" for column in frame.cells):
            raise UsageError(
                f"Some inputs have greenness and {frame.path} has none. "
                "Give --roi to measure them all."
            )
    return True


def measure(manifest: Manifest, regions: Mapping[str, str], workers: int | None) -> None:
    """Fill in the columns of `regions`, which are given by name as `--roi` takes them."""
    from phenocli.frames.driver import run_stages  # summarising a table needs no OpenCV
    from phenocli.indices.stage import GreennessStage
    from phenocli.views.regions import Region, load_region

    loaded = {name: load_region(text) for name, text in regions.items()}
    if not loaded:
        log.info("No --roi is given, so the whole frame is measured, with its sky and banner.")
    stage = GreennessStage(loaded or {"": Region()}, regions_in(manifest.columns))
    run_stages(manifest, [stage], workers)
