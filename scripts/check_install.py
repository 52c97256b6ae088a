"""Install phenocli as a user would, from a wheel and from a git URL, and use it without extras.

Usage: python scripts/check_install.py

This Python needs the train extra, to make the models. The git URL installs the last commit.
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
}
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
    for line in TRAINING:
        call(sys.executable, "-m", "phenocli", *line.split(), cwd=folder)


def install(source, environment):
    """Return the folder of the environment's programs."""
    venv.create(environment, with_pip=True)
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    call(programs / "python", "-m", "pip", "install", "--only-binary", ":all:", source)
    call(programs / "python", "-m", "pip", "check")
    for module in ("torch", "onnx", "dask"):
        call(programs / "python", "-c", f"import {module}", allowed=(1,), cwd=environment)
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


def use(phenocli, folder):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    caches = dict.fromkeys(("XDG_CACHE_HOME", "PHENOCLI_CACHE"), str(folder / "cache"))
    options = {"cwd": folder, "env": own | caches}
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


def main(scratch):
    make_inputs(scratch / "inputs")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, ROOT)
    sources = {"wheel": next(scratch.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
    for name, source in sources.items():
        environment = scratch / name
        programs = install(source, environment)
        folder = shutil.copytree(scratch / "inputs", scratch / f"{name} work")
        use([*make_read_only(environment), programs / "phenocli"], folder)
        print(f"From {name}: inference works, and commands that need an extra say so.", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
