"""Finding the results of a camera that has been renamed, and giving them its new name."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from phenocli.config import CameraSettings, folder_name
from phenocli.errors import logger_of
from phenocli.nightly.recovery import Ledger
from phenocli.nightly.store import FILE_NAME, StoredFrame, stored_origin
from phenocli.tables.cells import name_key

log = logger_of(__name__)


def result_folders(output: Path) -> list[Path]:
    """Return the folders that hold some camera's results."""
    files = (file for name in (FILE_NAME, "frames.csv") for file in output.glob(f"*/{name}"))
    return sorted({file.parent for file in files})


def _origin(folder: Path) -> tuple[str | None, list[StoredFrame]]:
    """Return the frames folder that these results are of, and the latest files in their store."""
    store = folder / FILE_NAME
    root, latest = stored_origin(store) if store.exists() else (None, [])
    return root or Ledger(folder).notes.get("root"), latest


def earlier_folders(output: Path, cameras: Mapping[str, CameraSettings]) -> dict[str, Path]:
    """Find the results of cameras that have been renamed, by the frames that their stores name."""
    origins = {folder: _origin(folder) for folder in result_folders(output)}

    def fits(folder: Path, camera: str) -> bool:
        root, latest = origins.get(folder, (None, []))
        frames = str(cameras[camera].frames)
        return root == frames or any(frame.is_listed(frames) for frame in latest)

    own = {camera: output / folder_name(camera) for camera in cameras}
    settled = {camera for camera, folder in own.items() if fits(folder, camera)}
    free = [folder for folder in origins if folder not in map(own.get, settled)]
    found: dict[str, Path] = {}
    for camera in (camera for camera in cameras if camera not in settled):
        fitting = [folder for folder in free if fits(folder, camera)]
        if own[camera] not in origins:
            fitting += [f for f in free if name_key(f.name) == name_key(own[camera].name)]
        if fitting:
            free.remove(found.setdefault(camera, fitting[0]))
    # A camera whose frames have merely moved keeps its folder, unless it takes another.
    kept = {folder for camera, folder in own.items() if camera not in found}
    return {camera: folder for camera, folder in found.items() if folder not in kept}


def rename_folders(output: Path, earlier: Mapping[str, Path]) -> list[str]:
    """Give renamed cameras their results. Return those whose folder had to be set aside for that.

    All folders step aside first, since two cameras may swap names.
    """
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    targets = {camera: output / folder_name(camera) for camera in earlier}
    aside = {
        folder: folder.rename(folder.with_name(f"{folder.name}-of-{stamp}"))
        for folder in dict.fromkeys((*earlier.values(), *targets.values()))
        if folder.exists()
    }
    for camera, folder in earlier.items():
        aside[folder].rename(targets[camera])
        log.info("%s: takes over the results in %s.", camera, folder)
    return [
        camera for camera, folder in targets.items() if folder in aside and aside[folder].exists()
    ]
