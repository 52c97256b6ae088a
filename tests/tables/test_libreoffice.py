"""A manifest that real LibreOffice has opened and saved, with a user's regional settings."""

import shutil
import subprocess

import pytest

from tests.support import POZNAN, SAMPLES, put, run, to_csv

pytestmark = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is absent")

SETTINGS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N"><prop oor:name="ooSetupSystemLocale">
<value>{}</value></prop></item></oor:items>"""
CSV = "Text - txt - csv (StarCalc)"
NOTES = ["=1+1", "żółć; Blüte", 'a "b", c', "-x", "@home", "two\nlines"]


def through_calc(table, locale, separator):
    """Open it as English text, so that numbers and dates become values, and save it as shown."""
    profile = table.parent / "profile"
    put(profile / "user/registrymodifications.xcu", SETTINGS.format(locale))
    command = [
        *("soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless"),
        f"--infilter={CSV}:44,34,76,1,,1033,false,true",
        *("--convert-to", f"csv:{CSV}:{ord(separator)},34,76,1,,0,false,true,true"),
        *("--outdir", table.parent / "saved", table),
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    return table.parent / "saved" / table.name


@pytest.fixture(scope="module")
def clean():
    frames = sorted((SAMPLES / "tonight").glob("*.jpg"))
    noted = to_csv([("path", "note"), *zip(frames, NOTES, strict=True)])
    return run("score-exposure", "-", stdin=run("sunfilter", "-", *POZNAN, stdin=noted).out)


def values(result):
    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    return [{name: value(cell) for name, cell in row.items()} for row in result.rows]


@pytest.mark.parametrize(
    ("locale", "separator", "mark"), [("en-US", ",", "."), ("de-DE", ";", ","), ("pl-PL", ",", ",")]
)
def test_a_manifest_reads_the_same(clean, tmp_path, locale, separator, mark):
    saved = through_calc(put(tmp_path / "frames.csv", clean.out), locale, separator)
    assert clean.rows[0]["l_mean"].replace(".", mark) in saved.read_text("utf-8")
    assert values(run("sunfilter", saved, *POZNAN)) == values(clean)
