"""A small camera network on disk, and ways to watch a run."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from phenocli.frames.pictures import Picture
from tests.support import SAMPLES, put, read_csv, run

CONFIG = """
output: results
defaults: {tz: Europe/Warsaw, lat: 52.43, lon: 16.89}
cameras:
  lime:
    frames: lime
    roi: crown.png
"""


def make_network(folder, more="", frames=("tonight",)):
    for name in frames:
        shutil.copytree(SAMPLES / name, folder / "lime" / name)
    put(folder / "crown.png", SAMPLES / "ROI/crown.png")
    return put(folder / "phenocli.yaml", CONFIG + more)


def night(config, *flags):
    """Run, and return the names of the frames that were decoded. Old frames earn a finding."""
    with watching() as opened:
        result = run("run", config, "--workers", 1, *flags)
    assert result.status in (0, 3), result.err
    assert "Run failed" not in result.err, result.err
    return sorted(set(opened))  # a day's noon frame is also read to follow the camera


@contextmanager
def watching():
    opened, original = [], Picture.__init__

    def spy(self, path):
        opened.append(Path(path).name)
        original(self, path)

    with mock.patch.object(Picture, "__init__", spy):
        yield opened


def frames_of(config, camera="lime"):
    return read_csv(config.parent / "results" / camera / "frames.csv")


def findings_of(config):
    return {
        (row["camera"], row["finding"]) for row in read_csv(config.parent / "results/health.csv")
    }


def outputs_of(folder):
    """Return every file that users open, and any left-over draft."""
    files = (path for path in folder.rglob("*") if path.suffix in (".csv", ".html", ".part"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def tables_of(folder):
    """Return a camera's files but for its page, which also has the findings."""
    return {name: data for name, data in outputs_of(folder).items() if name != "index.html"}
