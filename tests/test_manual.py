import re
import shlex
import shutil
import subprocess
import sys

import pytest

from phenocli.cli.app import COMMANDS
from phenocli.config import CameraSettings
from scripts.draw_manual import HOW_TO, NEEDS_ATTENTION, commands_of
from tests.support import ROOT, SAMPLES, read_csv, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"


def text_of(page):
    return page.read_text(encoding="utf-8")


def follow(page):
    for line in commands_of(page):
        piped = ""
        for command in line.split(" | "):
            result = run(*shlex.split(command)[1:], stdin=piped)
            assert result.status in (0, NEEDS_ATTENTION), f"{command}: {result.err}"
            piped = result.out


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
    return tmp_path / "samples"


def months_of(table, phase):
    return [row["date"][:7] for row in read_csv(table) if row["phase"] == phase and row["date"]]


def test_the_readme_leads_to_dates(samples):
    follow(ROOT / "README.md")
    assert months_of(samples / "my-dates.csv", "greenup") == ["2022-04"]


def test_the_how_to_pages_give_what_they_say(samples):
    assert {page for page in PAGES[1:] if "```sh\n" in text_of(page)} == {
        *HOW_TO,
        ROOT / "docs/reference.md",
    }
    for page in HOW_TO:
        follow(page)
    assert months_of(samples / "my-dates.csv", "greenup") == ["2022-04"]
    assert months_of(samples / "cover-dates.csv", "pink_peak") == ["2022-05"]
    assert months_of(samples / "flower-dates.csv", "flowering_start") == ["2022-06"]
    assert months_of(samples / "forecast.csv", "flowering_start")[-1] == "2023-06"
    assert len(months_of(samples / "results/dates.csv", "greenup")) == 3


def test_the_flags_shown_exist():
    flags = {name: {flag.option for flag in COMMANDS[name].flags} for name in COMMANDS}
    for page in PAGES:
        text = text_of(page).replace("\\\n", "")
        for code in re.findall(r"^```(?:sh|bash)\n(.*?)^```", text, re.S | re.M):
            for name, rest in re.findall(r"\bphenocli (\S+)([^|\n]*)", code):
                assert set(re.findall(FLAG, rest)) <= flags[name], (page.name, name, rest)
        prose = re.sub(r"```.*?```", "", text, flags=re.S)
        assert set(re.findall(FLAG, prose)) <= set().union(["--help"], *flags.values()), page.name


def test_every_key_of_the_config_is_listed():
    text = text_of(ROOT / "docs/look-up/config.md")
    assert [key for key in CameraSettings.model_fields if f"`{key}`" not in text] == []


def test_the_reference_is_current():
    script = ROOT / "scripts/write_reference.py"
    fresh = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert fresh.stdout == text_of(ROOT / "docs/reference.md")


def test_links_lead_somewhere_and_to_every_page_and_picture():
    linked = set()
    for page in [ROOT / "CHANGELOG.md", *PAGES]:
        for path, anchor in re.findall(r"\]\(([^:)#]*)#?([^:)]*)\)", text_of(page)):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page.name, path)
            linked.add(target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", text_of(target).lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, path)
    assert {path.resolve() for path in ROOT.glob("docs/**/*.*")} <= linked


def test_the_pages_that_the_source_names_exist():
    source = "".join(map(text_of, ROOT.glob("phenocli/**/*.py")))
    assert [
        name for name in re.findall(r"docs/\S+\.md", source) if not (ROOT / name).exists()
    ] == []
