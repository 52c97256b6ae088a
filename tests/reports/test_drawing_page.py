"""The page on which regions are drawn, driven in a real browser."""

import json

import numpy as np
import pytest

import phenocli as pc
from tests.support import put, run
from tests.views.scenes import SIZE, scene, shoot

OAK = [[62, 112], [118, 112], [118, 168], [62, 168]]
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    shoot(folder / "cam", [scene(0), scene(0.5), scene(1)])
    assert run("regions", folder / "cam", "--out", folder / "draw.html").status == 0
    return folder


class Drawer:
    def __init__(self, browser, file, **device):
        self.page, self.trouble = browser.new_context(**device).new_page(), []
        self.page.on("pageerror", lambda error: self.trouble.append(error))
        self.page.on("dialog", lambda dialog: self.trouble.append(dialog))
        self.page.goto(file.as_uri())
        self.page.wait_for_function("pictures.length")

    def on_screen(self, point):
        script = "([x, y]) => new DOMPoint(x, y).matrixTransform(view.getScreenCTM()).toJSON()"
        found = self.page.evaluate(script, point)
        return found["x"], found["y"]

    def draw(self, corners, tap):
        self.page.click("#draw")
        for corner in [*corners, corners[0]]:
            tap(*self.on_screen(corner))

    def saved(self, target):
        with self.page.expect_download() as download:
            self.page.click("#save")
        download.value.save_as(target)
        assert not self.trouble
        return json.loads(target.read_text(encoding="utf-8"))["regions"]


def test_draw_edit_undo_and_save_by_mouse(browser, folder):
    drawer = Drawer(browser, folder / "draw.html")
    page, mouse = drawer.page, drawer.page.mouse
    page.click("#regions button")  # deletes the automatic region
    mouse.move(*drawer.on_screen([90, 140]))
    mouse.wheel(0, -100)
    page.wait_for_function("box.zoom > 1")
    drawer.draw([[40, 90], *OAK[1:]], mouse.click)
    mouse.move(*drawer.on_screen([40, 90]))
    mouse.down()
    mouse.move(*drawer.on_screen(OAK[0]), steps=2)
    mouse.up()
    page.keyboard.press("Delete")
    page.keyboard.press("Control+z")
    curve = page.evaluate("curveOf(regions[0].polygons)")
    page.get_by_label("Name").fill("<oak>")
    page.get_by_label("Species").fill("Quercus róbur")
    page.keyboard.press("Tab")
    page.reload()
    (region,) = drawer.saved(folder / "plants.json")
    assert (region["name"], region["species"]) == ("<oak>", "Quercus róbur")
    assert np.array(region["polygons"][0]) == pytest.approx(np.array(OAK), abs=1)
    measured = pc.greenness(folder / "cam", roi=folder / "plants.json")
    assert measured["gcc"].to_list() == pytest.approx(curve, abs=0.004)
    assert curve == pytest.approx([100 / 300, 115 / 285, 130 / 270], abs=0.005)


def test_draw_and_pinch_by_touch_on_a_phone(browser, folder):
    drawer = Drawer(browser, folder / "draw.html", **PHONE)
    page = drawer.page
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    session, (x, y) = page.context.new_cdp_session(page), drawer.on_screen([90, 140])
    for kind, gap in ("touchStart", 20), ("touchMove", 30), ("touchMove", 40), ("touchEnd", 0):
        fingers = [{"x": x + side * gap, "y": y} for side in (-1, 1) if gap]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert page.evaluate("box.zoom") == pytest.approx(2, abs=0.1)
    drawer.draw(OAK, page.touchscreen.tap)
    page.tap("#earlier")
    assert page.inner_text("#caption") == "2021-03-02"
    page.get_by_label("Name").last.fill("Plants")
    assert page.is_disabled("#save")
    page.get_by_label("Name").last.fill("oak")
    automatic, oak = drawer.saved(folder / "phone.json")
    assert automatic["name"] == "plants"
    assert np.array(oak["polygons"][0]) == pytest.approx(np.array(OAK), abs=1.5)


def test_it_starts_from_an_earlier_file_whose_names_stay_text(browser, folder, tmp_path):
    assert run("regions", folder / "cam", "--out", tmp_path / "auto.json").status == 0
    record = json.loads((tmp_path / "auto.json").read_text())
    name = "</script><script>alert(1)</script>"
    record["regions"] = [{"name": name, "species": "", "polygons": [OAK]}]
    earlier = put(tmp_path / "old.json", json.dumps(record))
    pc.regions(folder / "cam", roi=earlier, out=tmp_path / "again.html")
    assert (
        Drawer(browser, tmp_path / "again.html").saved(tmp_path / "new.json") == record["regions"]
    )
    assert (record["view"]["width"], record["view"]["height"]) == SIZE
