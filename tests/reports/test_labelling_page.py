"""The labelling page, driven in a real browser."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import FOGGY_TREE, SAMPLES, TREE, pixels_of, put, read_csv, run, save

PHASES = "--classes", "flowering,not_flowering"
SMALL = "--picture-size", 96


class Labeller:
    def __init__(self, context, folder):
        self.page, self.folder, self.trouble = context.new_page(), folder, []
        self.page.on("pageerror", self.note)
        self.page.on("dialog", self.note)
        self.page.on("request", lambda r: r.url.startswith(("file:", "data:")) or self.note(r.url))

    def note(self, trouble):
        self.trouble.append(trouble)

    def open(self, *arguments, name="labels.html"):
        result = run("label", *arguments, *SMALL, "--out", self.folder / name)
        assert result.status == 0, result.err
        self.page.goto((self.folder / name).as_uri())

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, index, *modifiers):
        self.page.locator("figure").nth(index).click(modifiers=modifiers)

    def add_class(self, name):
        self.page.fill("#new-class", name)
        self.press("Enter")

    @property
    def initials(self):
        labels = self.page.locator("figcaption b").all_text_contents()
        return "".join(label[:1] or "." for label in labels)

    def save(self):
        with self.page.expect_download() as download:
            self.page.click("#save")
        target = self.folder / "downloads" / download.value.suggested_filename
        download.value.save_as(target)
        return target


@pytest.fixture
def user(browser, tmp_path):
    with browser.new_context() as context:
        labeller = Labeller(context, tmp_path)
        yield labeller
        assert labeller.trouble == []


def test_keys_ranges_and_undo_outlive_a_reload(user, season):
    user.open(season, *PHASES, "--count", 8)
    user.press("2", "1")
    assert user.initials == "nf......"
    user.click(6)
    user.click(3, "Shift")
    user.press("1")
    assert user.initials == "nf.ffff."
    user.press("Home", "Shift+ArrowRight", "Shift+ArrowRight", "2")
    assert user.initials == "nnnffff."
    user.page.reload()
    assert user.initials == "nnnffff."
    user.press("Control+z")
    assert user.initials == "nf.ffff."
    user.press("Control+z", "Control+y", "Delete")
    assert user.initials == "nf......"
    user.page.reload()
    user.press("1")  # work goes on at the first frame without a label
    assert user.initials == "nff....."
    assert [row["label"] for row in read_csv(user.save())] == [*["flowering"] * 2, "not_flowering"]


def test_work_belongs_to_its_page_and_outlives_new_picks(user, season):
    user.open(season, *PHASES, "--count", 3)
    user.press("1", "1", "2")
    first = read_csv(user.save())
    user.open(season, *PHASES, "--count", 3, name="other.html")
    assert user.initials == "..."
    user.open(season, *PHASES)
    user.press("Control+z")
    assert read_csv(user.save()) == first


def test_the_saved_labels_train_a_classifier_and_are_kept_in_round_two(user, season, tmp_path):
    user.open(season, *PHASES, "--count", 20)
    times = user.page.locator("figcaption span").all_text_contents()
    assert times == sorted(times)
    bloom = [index for index, one in enumerate(times) if "2022-06-14" <= one < "2022-07-04"]
    user.press("Control+a", "2")
    user.click(bloom[0])
    user.click(bloom[-1], "Shift")
    user.press("1")
    labels = shutil.copy(user.save(), tmp_path / "first.csv")
    quick = "--arch", "mobilenet_v3_large", "--mode", "probe"
    trained = run("train", labels, *quick, "--out", tmp_path / "model")
    assert trained.status == 0, trained.err
    assert f"{len(bloom)} flowering, {20 - len(bloom)} not_flowering" in trained.err

    user.open(season, labels, "--model", tmp_path / "model", "--count", 4, name="second.html")
    user.press("Control+a", "1")
    rows = read_csv(user.save())
    assert all(row in rows for row in read_csv(labels))
    assert len({row["path"] for row in rows}) == 24


def test_the_saved_labels_train_an_exposure_model(user, tmp_path):
    for number in range(12):
        source = pixels_of(TREE if number < 6 else FOGGY_TREE)
        save(tmp_path / f"frames/{number:02}.jpg", source[number:])
    scored = put(tmp_path / "scored.csv", run("score-exposure", tmp_path / "frames").out)
    user.open(scored, "--classes", "good,bad")  # those rejected as bad are shown too
    user.press(*"111111222222")
    trained = run("train-exposure", user.save(), "--trials", 1, "--out", tmp_path / "model.json")
    assert trained.status == 0, trained.err
    assert "6 bad, 6 good" in trained.err


def test_hostile_names_stay_text(user, tmp_path):
    names = [
        "<img src=x onerror=alert(1)>.jpg",
        "a \"quoted\", name; 'too'.jpg",
        "<!--<script>{{ 7 * 7 }}.jpg",
        "x</script><script>alert(2)</script>.jpg",
        "two\nlines \u2028.jpg",
        "=1+1 żółć 🌳.jpg",
        os.fsdecode(b"latin-\xe9.jpg"),
    ]
    paths = sorted(str(put(tmp_path / "frames" / name, TREE)) for name in names)
    classes = "</script><b>x", '=HYPERLINK("a", "b")'
    user.open(tmp_path / "frames", "--camera", "<i>cam")
    for name in classes:
        user.add_class(name)
    user.press(*"1212121")
    assert user.page.locator("h2").all_text_contents() == ["<i>cam"]
    saved = user.save()
    assert b"\"'=HYPERLINK(" in saved.read_bytes()
    rows = run("score-exposure", saved).rows
    assert [row["path"] for row in rows] == paths
    assert [row["label"].lstrip("'") for row in rows] == [*classes * 4][:7]
    assert {row["keep"] for row in rows} == {"true"}


def test_the_large_view_follows_the_cursor(user):
    user.open(SAMPLES / "tonight", *PHASES)
    user.press("Space", "1")
    assert Path(user.page.inner_text("#large span")).name == "lime_20230613_120000.jpg: no label"
    user.press("Escape")
    assert user.page.is_hidden("#large")


def test_a_browser_that_stores_nothing_says_so(user):
    user.page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    user.open(SAMPLES / "tonight", *PHASES)
    user.press("1")
    assert user.page.is_visible("#no-store")
    assert len(read_csv(user.save())) == 1


def test_only_what_the_page_shows_is_saved(user, tmp_path):
    tonight = SAMPLES / "tonight", *PHASES
    user.open(*tonight, "--roi", "0,0,200,200")
    user.press("1", "1", "2")
    user.open(*tonight, "--roi", "200,0,200,200")
    assert read_csv(user.save()) == []
    user.open(*tonight, "--roi", "0,0,200,200", "--count", 1)
    assert len(read_csv(user.save())) <= 1
    user.open(*tonight, "--roi", "0,0,200,200")
    pruned = put(tmp_path / "pruned.csv", "".join(user.save().read_text().splitlines(True)[:2]))
    user.open(pruned, *tonight, "--roi", "0,0,200,200")
    assert read_csv(user.save()) == read_csv(pruned)


def test_keys_keep_their_classes_in_the_second_round(user, tmp_path):
    user.open(SAMPLES / "tonight", "--classes", "yellow,bare")
    user.press("2", "1")
    labels = shutil.copy(user.save(), tmp_path / "first.csv")
    user.page.evaluate("localStorage.clear()")
    user.open(SAMPLES / "tonight", labels, name="second.html")
    user.press("1", "2")
    assert user.initials == "yb.."


def test_a_key_after_the_last_frame_does_nothing_and_the_large_view_labels_one(user):
    user.open(SAMPLES / "tonight", *PHASES)
    user.press("End", "1", "2")
    assert user.initials == ".....f"
    user.press("Home", "Shift+ArrowRight", "Shift+ArrowRight", "Space", "2")
    assert user.initials == "..n..f"


def test_a_class_can_be_removed_and_a_frame_given_up_on(user, tmp_path):
    for number in range(3):
        (tmp_path / f"links-{number}.jpg").symlink_to(put(tmp_path / f"dump/{number}.jpg", TREE))
    user.open(tmp_path / "dump", "--classes", "flowerng,green")
    user.press("1", "0", "2")
    user.page.click("[aria-label='Remove flowerng']")
    user.page.reload()
    assert (user.initials, user.page.locator("#classes kbd").count()) == (".cg", 1)
    labels = user.save()
    assert [(r["label"], r["cant_tell"]) for r in read_csv(labels)] == [("green", ""), ("", "true")]
    user.open(*tmp_path.glob("links-*"), labels, name="second.html")
    assert user.page.locator("figcaption span").all_text_contents() == ["links-0.jpg"]


def test_each_region_of_a_frame_has_its_own_label(user):
    user.open(TREE, *PHASES, "--roi", "oak=0,0,200,200", "--roi", "ash=200,0,200,200")
    user.press("1", "2")
    found = {row["roi"]: row["label"] for row in read_csv(user.save())}
    assert found == {"ash": "flowering", "oak": "not_flowering"}


@pytest.fixture
def phone(browser, tmp_path):
    screen = {"width": 375, "height": 600}
    with browser.new_context(viewport=screen, has_touch=True, is_mobile=True) as context:
        labeller = Labeller(context, tmp_path)
        yield labeller
        assert labeller.trouble == []


def test_ranges_and_the_large_view_work_by_touch(phone, season):
    phone.open(season, *PHASES, "--count", 12)
    page, frames = phone.page, phone.page.locator("figure")
    for target in (
        frames.nth(9),
        page.locator("#range"),
        frames.nth(6),
        page.locator("#classes button").first,
    ):
        target.tap()
    assert phone.initials == "......ffff.."
    for target in ("figure >> nth=0", "#enlarge", "#next", "text=not_flowering (0)", "#enlarge"):
        page.tap(target)
    assert phone.initials == ".n....ffff.."
    header, selected = (page.locator(name).bounding_box() for name in ("header", ".selected"))
    assert header["y"] + header["height"] <= selected["y"] <= 600 - selected["height"]


def test_points_are_saved_in_pixels_of_the_frame_at_any_zoom(phone):
    phone.open(TREE, "--points", "--classes", "flower", "--roi", "100,50,80,40")

    def tap(x, y):
        box = phone.page.locator("figure").bounding_box()
        scale = box["width"] / 80
        phone.page.touchscreen.tap(box["x"] + (x - 99.5) * scale, box["y"] + (y - 49.5) * scale)

    tap(110, 60)
    tap(170, 80)
    for target in ("#zoom-in", "#zoom-in", "text=other (0)"):
        phone.page.tap(target)
    tap(141, 72)
    phone.page.reload()
    tap(170, 80)  # which removes it
    assert (
        phone.save().read_text() == f"path,x,y,label\n{TREE},110,60,flower\n{TREE},141,72,other\n"
    )


_AS_A_USER = """<script>
if (byId("progress").textContent.startsWith("0 of")) {
  for (const key of "21") document.dispatchEvent(new KeyboardEvent("keydown", { key }));
  location.reload();
} else byId("save").click();
</script>"""


def test_firefox_keeps_the_work_over_a_reload_and_saves_it_from_a_local_file(tmp_path):
    """Playwright cannot drive a stock Firefox, so a script in the page presses the keys."""
    found = filter(None, map(shutil.which, ("firefox-esr", "firefox")))
    executable = next(found, None) or pytest.skip("no Firefox is on the PATH")
    page, saved = tmp_path / "labels.html", tmp_path / "labels.csv"
    assert run("label", SAMPLES / "tonight", *PHASES, *SMALL, "--out", page).status == 0
    put(page, page.read_text() + _AS_A_USER)
    settings = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
        "network.dns.disabled": True,
    }
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    profile = put(tmp_path / "profile/user.js", "".join(lines)).parent
    command = [executable, "--headless", "--offline", "--profile", profile, page.as_uri()]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)}) as firefox:
        for _ in range(1200):
            if (saved.exists() and saved.stat().st_size) or firefox.poll() is not None:
                break
            time.sleep(0.1)
        firefox.terminate()
    assert {Path(row["path"]).name: row["label"] for row in read_csv(saved)} == {
        "lime_20230612_120000.jpg": "not_flowering",
        "lime_20230613_120000.jpg": "flowering",
    }
