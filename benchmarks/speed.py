"""Time whole commands beside their baselines, in one run and on the same files.

Usage: python benchmarks/speed.py SHARED_FOLDER
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from itertools import chain, cycle
from pathlib import Path

PHENOCLI = sys.executable, "-m", "phenocli"
FRAMES, MANY_FRAMES, LARGE_FRAMES, NAMES = 240, 720, 12, 100_000
SITE = "--lat", 36, "--lon", -79, "--tz", "Etc/GMT+5"


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost(*command, repeats=2, allowed=(0,), piped=None, **options):
    """Run a command as a whole process, and return its quickest run. `options` are Popen's."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        feeder = piped and subprocess.Popen(["cat", piped], stdout=subprocess.PIPE)
        source = feeder.stdout if feeder else None
        words = list(map(str, command))
        process = subprocess.Popen(words, stdin=source, stdout=subprocess.DEVNULL, **options)
        _, status, usage = os.wait4(process.pid, 0)
        if feeder:
            feeder.communicate()
        if os.waitstatus_to_exitcode(status) not in allowed:
            sys.exit(f"failed: {command}")
        cpu_s = usage.ru_utime + usage.ru_stime
        peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        runs.append(Cost(time.perf_counter() - start, cpu_s, peak_mb))
    return min(runs, key=lambda run: run.wall_s)


def make_dump(folder, sources, count):
    """Lay out `count` half-hourly frames as the PhenoCam Network does, cycling over `sources`."""
    for number, source in zip(range(count), cycle(sources)):
        taken = datetime(2015, 1, 1) + timedelta(minutes=30 * number)
        path = folder / f"{taken:%Y/%m}/site_{taken:%Y_%m_%d_%H%M%S}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(source, path) if source else path.touch()
    return folder


def phenocli(*arguments, workers=1, **options):
    return cost(*PHENOCLI, *arguments, "--quiet", "--workers", workers, **options)


def three_ways(command, folder, *flags, repeats=1):
    """Time a command through a folder, a manifest and a pipe."""
    manifest = folder.with_suffix(".csv")
    paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    with manifest.open("w") as stream:
        stream.writelines(f"{line}\n" for line in chain(["path"], paths))
    return [
        phenocli(command, source, *flags, repeats=repeats, piped=piped)
        for source, piped in ((folder, None), (manifest, None), ("-", manifest))
    ]


def train_snow_model(shared, scratch):
    labels, exported = shared / "data/frames/canadaojp/labels.csv", scratch / "model.onnx"
    for arguments in (
        ("train", labels, "--device", "cpu", "--out", scratch / "model"),
        ("export-onnx", scratch / "model", "--out", exported),
    ):
        subprocess.run([*PHENOCLI, *arguments, "--quiet"], check=True)
    return exported


def enlarged(source, target):
    """Write a picture at 20 Mpx."""
    code = "import sys; from PIL import Image; Image.open(sys.argv[1])"
    method = "NEAREST" if target.suffix == ".png" else "BICUBIC"
    code += f".resize((5184, 3840), Image.{method}).save(sys.argv[2], quality=92)"
    subprocess.run([sys.executable, "-c", code, source, target], check=True)  # keeps us small
    return target


def start_up(model, frame):
    imports = cost(sys.executable, "-c", "import typer, rich.console", repeats=10).wall_s
    print(f"| start-up | s | to importing typer and rich, {imports:.3f} s |\n|---|---|---|")
    completion = (
        "source completions/phenocli.bash; COMP_WORDS=(phenocli d); COMP_CWORD=1; _phenocli"
    )
    for title, command in {
        "`--help`": (*PHENOCLI, "--help"),
        "`train --help`": (*PHENOCLI, "train", "--help"),
        "a Tab in bash": ("bash", "-c", completion),
        "`sunfilter`, one frame": (*PHENOCLI, "sunfilter", frame, *SITE, "-q"),
        "`score-exposure`, one frame": (*PHENOCLI, "score-exposure", frame, "-q"),
        "`greenness`, one frame": (*PHENOCLI, "greenness", frame, "-q"),
        "`predict`, one frame": (*PHENOCLI, "predict", frame, "--model", model, "-q"),
    }.items():
        wall_s = cost(*command, repeats=5).wall_s
        print(f"| {title} | {wall_s:.3f} | {wall_s / imports:.1f} |", flush=True)


def main(shared, scratch):
    @cache
    def baseline(script, *arguments):
        return cost(sys.executable, shared / "baselines" / script, *arguments, repeats=1)

    def compare(title, dump, count, command, flags, script, *arguments):
        plain, ours = baseline(script, dump, *arguments), three_ways(command, dump, *flags)
        ratios = " / ".join(f"{plain.cpu_s / one.cpu_s:.1f}" for one in ours)
        print(
            f"| {title} | {count:,} | {1000 * ours[0].cpu_s / count:.3g} "
            f"| {1000 * plain.cpu_s / count:.3g} | {ratios} | {plain.wall_s / ours[0].wall_s:.1f} "
            f"| {max(one.peak_mb for one in ours):.0f} |",
            flush=True,
        )

    real = shared / "data/frames"
    sources = [
        shutil.copy(path, scratch)
        for name in ("dukehw", "neon_cper")
        for path in sorted((real / name / "images").glob("*.jpg"))
    ]
    mask = real / "vegindex/harvard/ROI/harvard_DB_0001_01.tif"
    model = train_snow_model(shared, scratch)
    start_up(model, sources[0])

    print("\n| job | frames | CPU ms a frame | baseline | CPU ratio | wall ratio | peak MB |")
    print("|---|---|---|---|---|---|---|")
    names = make_dump(scratch / "names", [None], NAMES)
    compare("`sunfilter`", names, NAMES, "sunfilter", SITE, "sunfilter.py", *SITE[1::2])
    dump = make_dump(scratch / "mixed", sources, FRAMES)
    full_size = "`score-exposure --full-size`"
    compare(full_size, dump, FRAMES, "score-exposure", ["--full-size"], "exposure.py")
    own_mask, duke = next((real / "dukehw/ROI").glob("*.tif")), scratch / "duke"
    make_dump(duke, [path for path in sources if "dukehw" in path], MANY_FRAMES)
    title, flags = "`greenness`, dukehw with its own mask", ["--roi", own_mask]
    compare(title, duke, MANY_FRAMES, "greenness", flags, "greenness.py", own_mask)
    large_sources = [enlarged(s, scratch / f"large{n}.jpg") for n, s in enumerate(sources[::9])]
    large = make_dump(scratch / "large", large_sources, LARGE_FRAMES)
    large_mask = enlarged(mask, scratch / "large.png")
    for size, folder, count, roi in (
        ("", dump, FRAMES, mask),
        (", 20 Mpx", large, LARGE_FRAMES, large_mask),
    ):
        compare(f"`score-exposure`{size}", folder, count, "score-exposure", [], "exposure.py")
        compare(
            f"`greenness`{size}", folder, count, "greenness", ["--roi", roi], "greenness.py", roi
        )
        flags, network = ["--model", model, "--device", "cpu"], "mobilenetv3_large_100.ra_in1k"
        compare(
            f"`predict`, MobileNetV3{size}", folder, count, "predict", flags, "predict.py", network
        )

    for command, *flags in ("score-exposure",), ("greenness",), ("predict", "--model", model):
        one, two = (phenocli(command, duke, *flags, workers=n, repeats=1) for n in (1, 2))
        print(f"`{command}`: two workers are {one.wall_s / two.wall_s:.2f} times as fast as one.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
