import shutil

import pytest
from hypothesis import settings

from tests.support import POZNAN, SAMPLES, run

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PHENOCLI_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OPEN_METEO_URL", "none")  # a test that names no server fails, offline
        patch.delenv("OPEN_METEO_API_KEY", raising=False)
        yield


@pytest.fixture(scope="session")
def season(tmp_path_factory):
    """The sample season's manifest, after both filters."""
    path = tmp_path_factory.mktemp("season") / "good.csv"
    lit = run("sunfilter", SAMPLES / "dump", *POZNAN)
    assert run("score-exposure", "-", "--out", path, stdin=lit.out).status == 0
    return path


@pytest.fixture(scope="session")
def lime_folder(season):
    folder = season.with_name("lime")
    notes = "--periods", SAMPLES / "field-notes.csv", "--otherwise", "not_flowering"
    region = "--roi", SAMPLES / "ROI/crown.png"
    trained = run("train", season, *notes, *region, "--mode", "probe", "--out", folder)
    assert trained.status == 0, trained.err
    return folder


@pytest.fixture(scope="session")
def lime_onnx(lime_folder):
    path = lime_folder.with_suffix(".onnx")
    exported = run("export-onnx", lime_folder, "--out", path)
    assert exported.status == 0, exported.err
    return path


@pytest.fixture(scope="module")  # playwright's event loop must not stay on for other modules
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    executable = next(found, None) or pytest.skip("no Chromium or Chrome is on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)
