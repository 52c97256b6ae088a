"""Install phenocli as a user would, each time in a new environment, and use it.

Usage: python scripts/check_install.py [wheel] [git] [train] [films] [gpu] [cluster]

`wheel` and `git` install it without extras, the latter from the last commit. The others install the
wheel with that one extra; `train` and `gpu` take several GB. Default: all six.
This Python needs the train and films extras, to make the models and a film.
"""

import csv
import os
import shlex
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parent.parent
SITE = "--lat 52.43 --lon 16.89 --tz Europe/Warsaw"
NOTES = "--periods field-notes.csv --otherwise not_flowering"
SMALL = "--arch mobilenet_v3_large --workers 1"
TRAINING = (
    f"sunfilter dump {SITE} --out season.csv",
    f"train season.csv {NOTES} --roi ROI/crown.png --mode probe {SMALL} --out lime",
    "export-onnx lime --out lime.onnx",
    f"train plants --taxonomy taxonomy.csv {SMALL} --out flora",
    "export-onnx flora --out flora.onnx",
)
# Each command, and a column that its table must fill, or words that its file must hold.
INFERENCE = {
    f"sunfilter dump {SITE} --out lit.csv": "sun_elevation",
    "score-exposure lit.csv --out good.csv": "exposure_score",
    "greenness good.csv --roi ROI/crown.png --days 3 --out gcc.csv": "gcc_90",
    "predict good.csv --model lime.onnx --out phases.csv": "predicted",
    "survey tonight/lime_20230612_120000.jpg --model flora.onnx --scales 1 --out s.csv": "score",
    "dates gcc.csv phases.csv --plot season.png --out found.csv": "date",
    "evaluate phases.csv field-notes.csv --otherwise not_flowering --out scores.csv": "value",
    "forecast --weather weather.csv --lat 52.43 --plot f.png --out shipped.csv": "date",
    "forecast --weather weather.csv --lat 52.43 --observations dates.csv --out own.csv": "date",
    "label good.csv --model lime.onnx --count 5 --out label.html": "data:image/",
    "init tonight --out drafted.yaml": "cameras:",
}
NEEDS_EXTRA = {
    TRAINING[1]: "train",
    TRAINING[2]: "train",
    TRAINING[3]: "train",
    "predict good.csv --model lime": "train",
    "survey tonight --model flora": "train",
    "explain tonight --model lime --out maps": "train",
    "import-checkpoint lime.onnx --out imported": "train",
    "train-forecast --weather weather.csv --lat 52 --observations dates.csv --out net "
    "--method phenoformer": "train",
    "score-exposure tonight --scheduler tcp://127.0.0.1:{port}": "cluster",
    "extract-frames film.avi --out stills": "films",
}
# What each extra adds: a command, and words that it must print.
WITH_EXTRA = {
    "train": {
        f"train season.csv {NOTES} --mode probe {SMALL} --out own": "Wrote own",
        "export-onnx own --out own.onnx": "Wrote own.onnx",
        "predict tonight --model own": "p_flowering",
        "explain tonight/lime_20230614_120000.jpg --model own --out maps": "Explained 1 of 1",
    },
    "films": {"extract-frames film.avi --out stills": "2024-05-14 11:00:00"},  # from its banner
    "gpu": {"doctor": "GPU", "predict tonight --model lime.onnx": "p_flowering"},
    "cluster": {"score-exposure tonight --scheduler tcp://127.0.0.1:{port}": "exposure_score"},
}
CLUSTER = """import sys, distributed
with distributed.LocalCluster(processes=False, protocol="tcp", host="127.0.0.1",
                              dashboard_address=None) as cluster:
    print(cluster.scheduler_address.rpartition(":")[2], flush=True)
    sys.stdin.read()
"""
CONFIG = """cameras:
  lime: {frames: dump, lat: 52.43, lon: 16.89, tz: Europe/Warsaw, roi: ROI/crown.png,
         model: lime.onnx, weather: weather.csv, observations: dates.csv}
"""


def call(*command, allowed=(0,), **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    if done.returncode not in allowed:
        sys.exit(f"{shlex.join(map(str, command))} ended with {done.returncode}:\n{done.stderr}")
    return done


def require(holds, problem):
    if not holds:
        sys.exit(problem)


def write_film(path, frames):
    with av.open(str(path), "w") as film:
        stream = film.add_stream("mjpeg", 5, width=640, height=480, bit_rate=8_000_000)
        stream.codec_context.pix_fmt = "yuvj420p"
        for hour, frame in enumerate(frames, 9):
            draw = ImageDraw.Draw(picture := Image.open(frame))
            draw.rectangle((0, 450, 640, 480), "black")
            draw.text((200, 453), f"2024/05/14 {hour:02}:00:00", font=ImageFont.load_default(20))
            film.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture))))
        film.mux(stream.encode())


def make_inputs(folder):
    shutil.copytree(ROOT / "sample_images", folder)
    frames = sorted(folder.glob("dump/*_120000.jpg"))
    for species, pictures in (("Tilia nuda", frames[:6]), ("Acer viride", frames[20:26])):
        (folder / "plants" / species).mkdir(parents=True)
        for picture in pictures:
            shutil.copy(picture, folder / "plants" / species)
    taxonomy = "species,genus,family\nTilia nuda,Tilia,Malvaceae\nAcer viride,Acer,Sapindaceae\n"
    (folder / "taxonomy.csv").write_text(taxonomy, "utf-8")
    (folder / "night.yaml").write_text(CONFIG, "utf-8")
    write_film(folder / "film.avi", frames[:3])
    for line in TRAINING:
        call(sys.executable, "-m", "phenocli", *line.split(), cwd=folder)


def install(source, environment):
    """Return the folder of the environment's programs."""
    venv.create(environment, with_pip=True)
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    call(programs / "python", "-m", "pip", "install", "--only-binary", ":all:", source)
    call(programs / "python", "-m", "pip", "check")
    return programs


def make_read_only(environment):
    """Return what must stand before a command, since root writes anywhere unless it waives that."""
    package = next(environment.glob("[Ll]ib/**/site-packages/phenocli"))
    for path in (package, *package.rglob("*")):
        path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
    if os.name == "nt":
        return []
    waiver = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    prefix = waiver if os.geteuid() == 0 else []
    refused = call(*prefix, "touch", package / "probe", allowed=(1,))
    require("probe" in refused.stderr, f"Cannot make {package} read-only: {refused.stderr}")
    return prefix


def fills(table, column):
    with table.open(newline="", encoding="utf-8") as stream:
        return any(row[column] for row in csv.DictReader(stream))


def as_a_new_user(folder):
    """Return the options of a call in `folder`, with no caches but downloaded weights."""
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    caches = dict.fromkeys(("XDG_CACHE_HOME", "PHENOCLI_CACHE"), str(folder / "cache"))
    weights = {"HF_HOME": str(Path.home() / ".cache/huggingface")}
    return {"cwd": folder, "env": weights | own | caches}


def use_without_extras(phenocli, folder):
    options = as_a_new_user(folder)
    for line, sign in INFERENCE.items():
        call(*phenocli, *line.split(), **options)
        out = folder / line.split()[-1]
        is_done = fills(out, sign) if out.suffix == ".csv" else sign in out.read_text("utf-8")
        require(is_done, f"{line} wrote no {sign}")
    for plot in ("season.png", "f.png"):
        require((folder / plot).read_bytes().startswith(b"\x89PNG"), f"{plot} is no picture")
    call(*phenocli, "doctor", **options)
    night = call(*phenocli, "run", "night.yaml", allowed=(0, 3), **options)  # the frames are old
    require("failed" not in night.stderr.lower(), night.stderr)
    require(fills(folder / "results/lime/frames.csv", "predicted"), "run predicted nothing")
    with socket.create_server(("127.0.0.1", 0)) as own_port:
        for line, extra in NEEDS_EXTRA.items():
            words = line.format(port=own_port.getsockname()[1]).split()
            message = call(*phenocli, *words, allowed=(1,), **options).stderr
            require(f"pip install '.[{extra}]'" in message, f"{line}: {message}")


def use_extra(extra, programs, folder):
    options = as_a_new_user(folder)
    helper = [programs / "python", "-c", CLUSTER if extra == "cluster" else ""]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(helper, **pipes, **options) as cluster:  # it ends with its input
        port = cluster.stdout.readline().strip()
        for line, sign in WITH_EXTRA[extra].items():
            done = call(programs / "phenocli", *line.format(port=port).split(), **options)
            printed = done.stdout + done.stderr
            require(sign in printed, f"{line} did not print {sign!r}:\n{printed}")
            require(f".[{extra}]" not in printed, f"{line} asks for its extra:\n{printed}")


def main(scratch, names):
    make_inputs(scratch / "inputs")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, ROOT)
    wheel = next(scratch.glob("*.whl"))
    sources = {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}
    sources |= {extra: f"{wheel}[{extra}]" for extra in WITH_EXTRA}
    for name in names or sources:
        with tempfile.TemporaryDirectory(dir=scratch) as own:  # one large environment at a time
            environment = Path(own, "environment")
            programs = install(sources[name], environment)
            folder = shutil.copytree(scratch / "inputs", Path(own, "work"))
            if name in WITH_EXTRA:
                use_extra(name, programs, folder)
                print(f"With the {name} extra: its commands work.", flush=True)
            else:
                use_without_extras([*make_read_only(environment), programs / "phenocli"], folder)
                print(f"From {name}: it works, and what needs an extra says so.", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1:])
