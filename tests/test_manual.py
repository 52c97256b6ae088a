import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, SAMPLES, read_csv, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def follow(page):
    """Run a page's phenocli commands, pipes included, and return their number."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    commands = [line for line in lines if line.startswith("phenocli ")]
    for line in commands:
        piped = ""
        for command in line.split(" | "):
            result = run(*shlex.split(command, comments=True)[1:], stdin=piped)
            assert result.status == 0, f"{command}: {result.err}"
            piped = result.out
    return len(commands)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_shown_lead_to_a_forecast(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "camera"))
    assert follow(ROOT / page) >= 3
    rows = read_csv(tmp_path / "camera/forecast.csv")
    assert any(row["phase"] == "greenup" and row["date"].startswith("2023-04") for row in rows)


def test_the_reference_is_current():
    script = ROOT / "scripts/write_reference.py"
    fresh = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert fresh.stdout == (ROOT / "docs/reference.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^:)#]*)#?([^:)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
