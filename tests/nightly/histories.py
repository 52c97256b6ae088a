"""Seeded random histories of a camera's folder, its config and its store.

The reference is one fresh run over a second folder, to which no harm is ever done.
"""

import io
import os
import random
import shutil
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache

from PIL import Image

from tests.support import SAMPLES, put, read_csv, run

_SOURCES = sorted((SAMPLES / "dump").glob("lime_*_120000.jpg"))
_SIZE, _START = (192, 144), datetime(2022, 3, 1)
_BOXES = "40,30,100,80", "50,20,90,90"


@cache
def jpeg(source, time=None, size=_SIZE):
    exif, data = Image.Exif(), io.BytesIO()
    if time:
        exif.get_ifd(0x8769)[0x9003] = f"{time:%Y:%m:%d %H:%M:%S}"
    with Image.open(source) as picture:
        picture.resize(size).save(data, "JPEG", quality=92, exif=exif)
    return data.getvalue()


@dataclass
class Shot:
    source: object
    data: bytes
    paths: list = field(default_factory=list)  # under the camera's folder; a second is a copy
    state: str = "whole"  # or "half", "gone" or "spoilt"
    meta: str = ""
    is_seen: bool = False  # by a run, as it is now


class History:
    def __init__(self, folder, seed):
        self.folder, self.chance, self.log = folder, random.Random(seed), []
        self.root, self.shots = folder / "cam", []
        self.camera, self.box, self.excluded = "lime", _BOXES[0], None
        self.by_exif = seed % 3 == 0
        self.times = [
            _START + timedelta(days=day, hours=hour)
            for day in range(0, 270, 5)
            for hour in (1, 12, 13)
        ]
        self.chance.shuffle(self.times)
        self.backup = None

    def play(self):
        """Return how the last run differs from the reference, which is empty if all is well."""
        for _ in range(3):
            self.upload()
        self.night()
        for _ in range(3):
            for _ in range(self.chance.randint(1, 4)):
                event = self.chance.choice(_EVENTS)
                event(self)
                self.log.append(event.__name__)
            self.night()
        return self.differences()

    def run(self, output, frames):
        span = f"{self.excluded},{self.excluded + timedelta(40)}" if self.excluded else None
        lines = f",{span},exclude\n" if span else ""
        put(self.folder / "events.csv", "camera,start,end,event\n" + lines)
        camera = f"{{frames: {frames}, lat: 52.43, lon: 16.89, tz: UTC+1, roi: '{self.box}'}}"
        config = f"output: {output}\nevents: events.csv\ncameras:\n  {self.camera}: {camera}\n"
        result = run("run", put(self.folder / "p.yaml", config), "--workers", 1)
        assert result.status in (0, 3), (self.log, result.err)

    def night(self):
        self.run("results", "cam")
        self.results = self.folder / "results" / self.camera
        self.lost_table = self.lost_store = self.moved_stub = False  # since the last run
        self.backup = self.backup or (self.results / "store.sqlite").read_bytes()
        self.log.append("run")
        for shot in self.shots:
            shot.is_seen = shot.is_seen or not self.excluded

    def differences(self):
        for shot in self.shots:
            for path in shot.paths:
                put(self.folder / "all" / path, shot.data[: 700 if shot.state == "half" else None])
                if shot.meta:
                    put((self.folder / "all" / path).with_suffix(".meta"), shot.meta)
        self.run("fresh", "all")
        found = []
        for name in ("frames.csv", "daily.csv", "dates.csv"):
            ours, fresh = (
                sorted(
                    str([cell.replace("/all/", "/cam/") for cell in row.values()])
                    for row in read_csv(self.folder / output / self.camera / name)
                )
                for output in ("results", "fresh")
            )
            if ours != fresh:
                found.append((name, len(ours), len(fresh), sorted(set(ours) ^ set(fresh))[:2]))
        return found and [self.log, *found]

    def some(self, *states, seen=False):
        """Choose a few of the frames that have one file, in one of `states`."""
        shots = [s for s in self.shots if s.state in states and len(s.paths) == 1]
        shots = [shot for shot in shots if shot.is_seen or not seen]
        return self.chance.sample(shots, min(len(shots), self.chance.randint(1, 6)))

    def _move(self, shot, path, how=shutil.move):
        old, new = self.root / shot.paths[0], self.root / path
        new.parent.mkdir(exist_ok=True)
        how(old, new)
        if shot.meta:
            put(new.with_suffix(".meta"), shot.meta)

    def _elsewhere(self, shot):
        return f"folder{len(self.log)}/{os.path.basename(shot.paths[0])}"

    def upload(self, state="whole"):
        for _ in range(5 if state == "whole" else 2):
            time = self.times.pop()
            source = _SOURCES[(time - _START).days * len(_SOURCES) // 270]
            name = f"IMG_{500 + (time - _START).days * 24 + time.hour:04}.JPG"
            name = name if self.by_exif else f"lime_{time:%Y%m%d_%H%M%S}.jpg"
            shot = Shot(source, jpeg(source, time if self.by_exif else None), [f"in/{name}"], state)
            put(self.root / shot.paths[0], shot.data[: 700 if state == "half" else None])
            self.shots.append(shot)

    def upload_half(self):
        self.upload("half")

    def complete(self):
        for shot in self.some("half"):
            (self.root / shot.paths[0]).unlink()
            shot.paths = [self.chance.choice([shot.paths[0], self._elsewhere(shot)])]
            shot.state, shot.is_seen = "whole", False
            put(self.root / shot.paths[0], shot.data)

    def move(self):
        # Only its last path ties a stub without EXIF to its frame.
        stubs = [] if self.by_exif and self.lost_store else self.some("spoilt", seen=self.by_exif)
        self.moved_stub |= self.by_exif and bool(stubs)
        for shot in self.some("whole", "half") + stubs:
            self._move(shot, path := self._elsewhere(shot))
            shot.paths = [path]

    def copy(self):
        for shot in self.some("whole"):
            self._move(shot, path := self._elsewhere(shot), shutil.copyfile)
            shot.paths.append(path)

    def delete_originals(self):
        for shot in (shot for shot in self.shots if len(shot.paths) > 1):
            (self.root / shot.paths.pop(0)).unlink()
            shot.is_seen = False

    def touch(self):
        for shot in self.some("whole"):
            os.utime(self.root / shot.paths[0], (self.chance.randrange(10**9, 2 * 10**9),) * 2)

    def send_meta(self):
        for shot in self.some("whole"):
            shot.meta, shot.is_seen = f"exposure={len(self.log)}\nbalance=0\n", False
            put((self.root / shot.paths[0]).with_suffix(".meta"), shot.meta)

    def _spoil(self, state, content):
        """Harm frames that the last run has seen at their present path."""
        listed = {row["path"] for row in read_csv(self.results / "frames.csv")}
        for shot in self.some("whole", seen=True) if not self.lost_table else ():
            if str(path := self.root / shot.paths[0]) in listed:
                path.unlink()
                shot.state, shot.is_seen = state, False
                if content:
                    put(path, content(shot))

    def archive(self):
        self._spoil("gone", None)

    def leave_pointers(self):
        self._spoil("spoilt", lambda shot: self.chance.choice(["", "/annex/objects/SHA256E\n"]))

    def damage(self):
        self._spoil("spoilt", lambda shot: shot.data[:-2000] + bytes(2000))

    def shrink(self):
        self._spoil("spoilt", lambda shot: jpeg(shot.source, size=(160, 120)))

    def restore(self):
        for shot in self.some("gone", "spoilt"):
            put(self.root / shot.paths[0], shot.data)
            shot.state = "whole"

    def lose_store(self):
        if not (self.lost_table or self.excluded or self.moved_stub):
            self.lost_store, store = True, self.results / "store.sqlite"
            store.unlink(missing_ok=True)
            if (content := self.chance.choice([None, b"", self.backup])) is not None:
                put(store, content)

    def spoil_table(self):
        if not self.lost_store:
            self.lost_table, table = True, self.results / "frames.csv"
            put(table, table.read_text()[: self.chance.choice([0, 3000, None])].replace("tr", "Tr"))

    def rename_camera(self):
        self.camera += "x"

    def change_region(self):
        if all(shot.state in ("whole", "half") for shot in self.shots):
            self.box = _BOXES[self.box == _BOXES[0]]
            for shot in self.shots:
                shot.is_seen = False

    def exclude(self):
        day = (_START + timedelta(self.chance.randrange(200))).date()
        self.excluded = None if self.excluded else day


_EVENTS = [
    *(History.upload, History.upload_half, History.complete, History.complete, History.move),
    *(History.copy, History.delete_originals, History.touch, History.send_meta),
    *(History.archive, History.leave_pointers, History.damage, History.shrink, History.restore),
    *(History.lose_store, History.lose_store, History.spoil_table, History.rename_camera),
    *(History.change_region, History.exclude),
]
