"""The morning report, in a real browser at desk and phone width."""

import re
import shutil
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import yaml

from phenocli.reports import morning
from phenocli.tables.schema import DATES, SERIES
from tests.support import FOGGY_TREE, SAMPLES, TREE, put, read_csv, run

HOSTILE = "z<script>alert(1)</script>\"'&#?"
SITE = {"tz": "Europe/Warsaw", "lat": 52.43, "lon": 16.89}
DESK, PHONE = (1200, 800), (360, 700)


def night(folder, cameras):
    config = {"output": "results", "defaults": SITE, "cameras": cameras}
    result = run("run", put(folder / "phenocli.yaml", yaml.safe_dump(config)), "--workers", 1)
    assert result.status in (0, 3), result.err
    return folder / "results"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A lime with two regions whose frames are then archived, and a camera with odd names."""
    folder = tmp_path_factory.mktemp("morning")
    shutil.copytree(SAMPLES / "dump", folder / "lime")
    put(folder / "odd/a_2022_05_28_120000.jpg", TREE)
    put(folder / "odd/a_2022_05_29_100000.jpg", FOGGY_TREE)
    put(folder / "odd/a_IR_2022_05_29_120000.jpg", TREE)
    put(folder / 'odd/"><img src=x onerror=y>\udcff 20220530_130000.jpg', "cut off")
    lime = {"frames": "lime", "roi": {"left": "192,96,128,144", "right": "320,96,128,144"}}
    cameras = {"lime": lime, HOSTILE: {"frames": "odd"}}
    shutil.rmtree(night(folder, cameras) / "lime/pictures")
    shutil.rmtree(folder / "lime")
    return night(folder, cameras)


@pytest.fixture
def visit(browser):
    trouble, contexts = [], []

    def open_page(path, size=DESK, day=""):
        window = {"width": size[0], "height": size[1]}
        contexts.append(browser.new_context(viewport=window, has_touch=size == PHONE))
        page = contexts[-1].new_page()
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: trouble.append(problem))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
        page.goto(path.as_uri() + day)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


def shown_day(page):
    picture = page.locator("#viewer .picture img")
    picture.evaluate("image => image.decode()")
    return re.search(r"\d{4}-\d\d-\d\d(?=\.thumb)", picture.get_attribute("src"))[0]


def is_whole(page):
    """Tell that nothing reaches past the window, and that no phase's name is broken in two."""
    return page.evaluate(
        """() => document.documentElement.scrollWidth <= innerWidth &&
        [...document.querySelectorAll("td > bdi")].every(
            name => name.getClientRects().length <= name.textContent.split(" ").length)"""
    )


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_a_date_leads_to_its_week_and_the_pictures_step_on(results, visit, size):
    page = visit(results / "index.html", size)
    assert is_whole(page)
    assert "lime,2022-11-26,,retired,," in page.locator(".finding code").all_text_contents()
    page.get_by_role("link", name="lime", exact=True).click()
    assert is_whole(page)
    greenup = next(r["date"] for r in read_csv(results / "lime/dates.csv") if r["date"])
    with page.expect_navigation():
        page.locator(f"td a[href='#{greenup}']").first.click()
    page.wait_for_selector("#viewer img[src*='2022-04']")
    assert shown_day(page) == "2022-04-19"  # a frame is taken every five days
    assert page.locator("#week > *").count() == 7
    page.get_by_label("A day on").click()
    assert shown_day(page) == "2022-04-24"
    page.keyboard.press("ArrowLeft")
    assert shown_day(page) == "2022-04-19"

    for drawing, row in ((".plot svg", 0.5), (".calendar", 1.5 / 7)):
        box = page.locator(drawing).first.bounding_box()
        place = {"x": box["width"] * 148 / 371, "y": box["height"] * row}  # day 148 is 29 May
        page.keyboard.press("Shift+ArrowRight")
        page.locator(drawing).first.click(position=place)
        assert shown_day(page) == "2022-05-29"
    page.locator("h2", has_text="Forecast").scroll_into_view_if_needed()
    assert page.locator("#viewer").bounding_box()["y"] >= 0  # it stays in sight


def test_an_address_keeps_its_day_and_each_region_is_outlined(results, visit):
    page = visit(results / "lime/index.html", day="#2022-05-29")
    assert shown_day(page) == "2022-05-29"
    assert page.locator("#viewer path title").all_text_contents() == ["left", "right"]
    outline = page.locator("#viewer path").first.get_attribute("d")
    corners = np.array(re.findall(r"\d+", outline), int).reshape(-1, 2)
    assert [*corners.min(0), *corners.max(0)] == pytest.approx([300, 200, 500, 500], abs=3)


def test_names_stay_text_and_fog_is_shown_before_an_infrared_twin(results, visit):
    page = visit(results / "index.html", PHONE)
    page.locator("h2").get_by_role("link", name=HOSTILE).click()
    assert page.locator("h1").inner_text() == HOSTILE
    rejected = page.locator(".rejected").inner_text()
    assert '"><img src=x onerror=y>' in rejected
    assert "bad exposure" in rejected
    assert "infrared" not in rejected
    assert is_whole(page)


def test_the_reports_pictures_are_not_taken_for_frames(results):
    assert run("score-exposure", results / "lime/pictures").fails(1, "No frames")


def drawn(folder, **changes):
    """Draw a camera with a frame on each day of 2021 and 2022."""
    days = [date(2021, 1, 1) + timedelta(n) for n in range(730)]
    values = 0.35 + 0.05 * np.sin(np.arange(730) / 58)
    series = {"site": "cam", "series": "gcc_90", "date": days, "value": values, "smoothed": values}
    fields = {
        "name": "cam",
        "coverage": dict.fromkeys(days, (1, 1)) | changes.pop("strays", {}),
        "series": pl.DataFrame(series | {"outlier": False}).cast(SERIES.dtypes(series)),
        "no_forecast": "",
        "pictured": days,
        "views": [morning.View(days[0], {}), *changes.pop("moves", ())],
        "latest": morning.Thumbnail(b"", datetime(2022, 12, 31, 12), "a.jpg"),
        "rejected": [],
    }
    tables = {
        name: pl.DataFrame([{"site": "cam", "year": 2022} | row for row in rows], DATES.dtypes())
        for name, rows in ({"dates": [], "forecast": []} | changes).items()
    }
    (folder / "cam").mkdir()
    sections = morning.draw_camera(morning.CameraReport(**fields, **tables), folder / "cam")
    morning.write_morning_report(
        folder, [morning.CameraEntry("cam", "cam", [], sections)], days[-1]
    )
    return sections


def test_the_page_tells_what_the_tables_do(tmp_path, visit):
    day = {"date": date(2022, 10, 3), "earliest": date(2022, 9, 20), "latest": date(2022, 10, 9)}
    drawn(
        tmp_path,
        strays=dict.fromkeys((date(2000, 1, 1), date(2035, 3, 1), date(2037, 3, 1)), (1, 1)),
        moves=[morning.View(date(2022, 7, 20), {}, "the camera moved")],
        dates=[
            {"phase": "senescence", "reason": "in a gap", "provisional": True} | day,
            {"phase": "greenup", "reason": "the view changed"},
            {"phase": "too_dark_peak", "reason": "not seen for long enough"},
        ],
        forecast=[
            {"phase": "greenup", "year": 2023, "species": name, "date": date(2023, 4, number)}
            for name, number in (("Acer", 11), ("Tilia", 22))
        ],
    )
    page = visit(tmp_path / "cam/index.html", PHONE)
    text = " ".join(page.locator("body").inner_text().split())
    assert "senescence 3 Oct 20 Sep to 9 Oct provisional; in a gap" in text
    assert "greenup no date: the view changed" in text
    assert "greenup Acer 11 Apr 2023 greenup Tilia 22 Apr 2023" in text
    assert "too dark" not in text
    assert re.findall(r"(\d{4}) \S+ of \S+ frames kept", text) == ["2022", "2021"]
    pair = [image.get_attribute("src") for image in page.locator(".pair img").all()]
    assert pair == ["pictures/2022-07-19.thumb.jpg", "pictures/2022-07-20.thumb.jpg"]
    assert is_whole(page)
    figure = (tmp_path / "cam/years.svg").read_text()
    assert re.findall(r"<title>(\d+)", figure) == ["2021", "2022"]


def test_a_page_of_200_cameras_is_light_and_has_need_first(tmp_path, visit):
    from phenocli.nightly.health.findings import Finding

    sections, silent = drawn(tmp_path), [Finding("silent", None, "No frames.", "Look.")]
    moved = [Finding("view_shifted", None, "It moved.", "None.", needs_action=False)]
    cameras = [
        morning.CameraEntry(f"c{n:03}", "cam", {77: silent, 5: moved}.get(n, []), sections)
        for n in range(200)
    ]
    morning.write_morning_report(tmp_path, cameras, date(2023, 1, 1))
    assert (tmp_path / "index.html").stat().st_size < 300_000
    page = visit(tmp_path / "index.html", PHONE)
    assert "1 of 200 cameras needs attention" in page.locator("p").first.inner_text()
    assert page.locator("h2 a").all_text_contents()[:2] == ["c077", "c000"]
    assert page.locator("img:not([loading=lazy])").count() == 0
