"""Running the command line, and making small pictures and tables."""

import csv
import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from phenocli.cli.app import main

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_images"
TREE = SAMPLES / "dump/lime_20220529_120000.jpg"
FOGGY_TREE = SAMPLES / "dump/lime_20220404_080000.jpg"
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
POZNAN = "--lat", "52.43", "--lon", "16.89", "--tz", "Europe/Warsaw"
PHENOCLI = sys.executable, "-m", "phenocli"

# In CI these tests run in any case, so that missing data fails them and is not passed over.
needs_real_data = pytest.mark.skipif(
    not DATA.is_dir() and not os.environ.get("CI"), reason="../shared/data is absent"
)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def row(self):
        (row,) = self.rows
        return row

    def column(self, name):
        """Return a column by the frames' file names."""
        return {Path(row["path"]).name: row[name] for row in self.rows}

    def fails(self, status, *words):
        """Tell whether it ended with a short, plain error that has all of `words`."""
        message = self.err[self.err.find("Error: ") :]
        assert self.status == status, self.err
        assert len(message.splitlines()) <= 2, self.err
        assert "bug" not in message, self.err
        assert [word for word in words if word not in message] == [], self.err
        return True


def run(*arguments, stdin=""):
    """Run phenocli in this process."""
    source = io.TextIOWrapper(io.BytesIO(stdin.encode("utf-8", "surrogateescape")))
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with mock.patch("sys.stdin", source), redirect_stdout(out), redirect_stderr(err):
        status = main(list(map(str, arguments)))
    out.flush()
    return Result(status, out.buffer.getvalue().decode("utf-8", "surrogateescape"), err.getvalue())


def run_process(*arguments, **options):
    done = subprocess.run([*PHENOCLI, *map(str, arguments)], capture_output=True, **options)
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def modules_loaded_by(*arguments):
    code = (
        "import sys; from phenocli.cli.app import main; assert main(sys.argv[1:]) == 0;"
        "print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


def put(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        content = content.read_bytes()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(picture, Image.Image):
        picture = Image.fromarray(np.clip(picture, 0, 255).astype(np.uint8))
    picture.save(path, **options)
    return path


def pixels_of(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def with_exif(path, taken, offset=None):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0x9003: taken} | ({0x9011: offset} if offset else {}))
    return save(path, np.full((8, 8, 3), 90), exif=exif)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(line for line in stream if line[0] != "#"))


def to_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()
