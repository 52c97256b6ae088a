"""Follow the how-to pages in a copy of the samples, and save their results in docs/pictures/.

Usage: python scripts/draw_manual.py

It needs the `train` and `dev` extras, and Chromium on the PATH.
"""

import contextlib
import csv
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parent.parent
# In the order in which they use each other's files.
HOW_TO = [
    ROOT / f"docs/how-to/{name}.md"
    for name in (
        *("season-dates", "good-frames", "draw-regions", "season-map", "flower-cover", "classify"),
        *("label", "evaluate", "forecast", "compare-models", "nightly", "corrections", "phenocam"),
    )
]
NEEDS_ATTENTION = 3  # the status of `run`, since the sample cameras are silent

# Each picture's source, and its width in the manual.
FIGURES = {
    "plants.jpg": ("plants-preview.png", 520),
    "season.png": ("season.png", 800),
    "rejected.jpg": ("rejected.png", 800),
    "trees.png": ("trees.png", 800),
    "map.png": ("greenup.png", 680),
    "counted.jpg": ("counted/*.jpg", 800),
    "cover.png": ("cover.png", 800),
    "flowering.png": ("flowering.png", 800),
    "why.jpg": ("why/*.jpg", 640),
    "forecast.png": ("forecast.png", 800),
    "corrected.png": ("corrected.png", 800),
}
# Each picture's page, and the rows of it that are shown.
SCREENSHOTS = {
    "draw.jpg": ("drawn.html", 0, 615),
    "label.jpg": ("labels.html", 0, 395),
    "training.png": ("lime/report.html", 0, 560),
    "study.png": ("study/report.html", 0, 220),
    "morning.jpg": ("results/index.html", 0, 700),
    "camera.jpg": ("results/park/index.html#2022-04-25", 238, 842),
}


def commands_of(page):
    """Yield the commands of a page's `sh` blocks, and write the files that the page shows."""
    blocks = re.findall(r"^```(\w+) ?(.*?)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    for language, name, text in blocks:
        if name:
            Path(name).write_text(text, encoding="utf-8")
        elif language == "sh":
            yield from text.replace("\\\n", "").splitlines()


def run(command):
    print("$", command, flush=True)
    status = subprocess.run(["bash", "-o", "pipefail", "-c", command], check=False).returncode
    if status not in (0, NEEDS_ATTENTION):
        sys.exit(status)


def draw_verdicts(target):
    """Set a kept frame beside three rejected ones, with what good.csv says of each."""
    with open("good.csv", encoding="utf-8", newline="") as table:
        rows = {Path(row["path"]).stem: row for row in csv.DictReader(table)}
    sheet = Image.new("RGB", (1300, 290), "white")
    stamps = "20220529_120000", "20220404_080000", "20220723_063000", "20220509_000000"
    for place, stamp in enumerate(stamps):
        row = rows[f"lime_{stamp}"]
        sheet.paste(Image.open(row["path"]).resize((320, 240)), (325 * place, 0))
        caption, font = row["reason"] or "kept", ImageFont.load_default(26)
        ImageDraw.Draw(sheet).text((325 * place + 160, 250), caption, "black", font, "ma")
    sheet.save(target)


def screenshots():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (address, top, bottom) in SCREENSHOTS.items():
            page = browser.new_page(viewport={"width": 1000, "height": bottom})
            page.goto(f"{Path.cwd().as_uri()}/{address}", wait_until="networkidle")
            page.screenshot(path="screen.png")
            yield name, Image.open("screen.png").crop((0, top, 1000, bottom))


def save(picture, name, width):
    picture = picture.convert("RGB")
    picture.thumbnail((width, 2 * width), Image.Resampling.LANCZOS)
    if name.endswith(".png"):
        picture = picture.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1)
    picture.save(ROOT / "docs/pictures" / name, quality=82, optimize=True)


def save_pictures():
    run("phenocli regions park.csv --roi park.json --out drawn.html")
    draw_verdicts("rejected.png")
    for name, (pattern, width) in FIGURES.items():
        save(Image.open(next(Path().glob(pattern))), name, width)
    for name, picture in screenshots():
        save(picture, name, picture.width)


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        samples = shutil.copytree(ROOT / "sample_images", Path(scratch, "samples"))
        with contextlib.chdir(samples):
            for page in HOW_TO:
                for command in commands_of(page):
                    run(command)
            save_pictures()
