"""The wheel is whole, and the base install has all that inference imports."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

from hatchling.builders.wheel import WheelBuilder

from tests.quadrats.plants import write_colour_model
from tests.support import POZNAN, ROOT, SAMPLES, put

PACKAGE = ROOT / "phenocli"
EXTRAS = ("torch", "torchvision", "timm", "onnx", "onnxscript", "huggingface_hub")
EXTRAS += ("dask", "distributed", "av", "rapidocr")


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (p for p in PACKAGE.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    assert held == {path.relative_to(ROOT).as_posix() for path in files}
    assert {name.rpartition(".")[2] for name in held} >= {"json", "safetensors", "html", "js"}


def test_every_imported_package_is_declared():
    def plain(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = set(
        map(
            plain,
            [*project["dependencies"], *extras["train"], *extras["films"], *extras["cluster"]],
        )
    )
    imported = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    providers = packages_distributions()
    foreign = imported - {"phenocli", *sys.stdlib_module_names}
    assert [name for name in foreign if declared.isdisjoint(map(plain, providers[name]))] == []


def test_inference_needs_no_extra(tmp_path, lime_onnx):
    """scripts/check_install.py does this with a real install."""
    frames, weather = SAMPLES / "tonight", SAMPLES / "weather.csv"
    settings = f"frames: '{frames}', lat: 52, lon: 17, tz: UTC, model: '{lime_onnx}'"
    put(tmp_path / "night.yaml", f"cameras:\n  lime: {{{settings}}}")
    commands = [
        ("sunfilter", frames, *POZNAN, "--out", "t.csv"),
        ("score-exposure", "t.csv", "--out", "t.csv"),
        ("greenness", "t.csv", "--out", "t.csv"),
        ("predict", "t.csv", "--model", lime_onnx, "--out", "t.csv"),
        ("dates", "t.csv", "--plot", "t.png"),
        ("evaluate", SAMPLES / "dates.csv", SAMPLES / "dates.csv"),
        ("survey", frames, "--model", write_colour_model(tmp_path / "flora.onnx")),
        ("forecast", "--weather", weather, "--lat", 52),
        ("label", "t.csv", "--model", lime_onnx, "--out", "t.html"),
        ("init", frames),
        ("run", "night.yaml"),
    ]
    code = (
        "import sys; from phenocli.cli.app import main\n"
        f"for words in {[list(map(str, words)) for words in commands]}:\n"
        "    assert main(words) in (0, 3), words\n"
        f"    assert not sys.modules.keys() & {EXTRAS}, words"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
