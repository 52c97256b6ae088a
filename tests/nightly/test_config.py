import pytest

from tests.support import SAMPLES, TREE, put, run

CONFIG = """
defaults: {tz: -05:00}
cameras:
  no:
    lat: 52.43
    lon: 16.89
    roi: masks/crown.png
    model:
"""


def test_settings_come_from_the_file_and_a_flag_wins(tmp_path):
    put(tmp_path / "masks/crown.png", SAMPLES / "ROI/crown.png")
    config = "--config", put(tmp_path / "p.yaml", CONFIG), "--camera", "no"
    row = run("sunfilter", TREE, *config).row
    assert (row["camera"], row["time_utc"]) == ("no", "2022-05-29 17:00:00")
    assert run("sunfilter", TREE, *config, "--tz", "UTC").row["time_utc"] == "2022-05-29 12:00:00"
    by_flag = run("score-exposure", TREE, "--roi", SAMPLES / "ROI/crown.png")
    assert run("score-exposure", TREE, *config).row["l_mean"] == by_flag.row["l_mean"]
    assert run("predict", TREE, *config).fails(2, "--model")


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (CONFIG.replace("roi:", "rio:"), 1, ["cameras.no.rio", "roi"]),
        (CONFIG.replace("52.43", "152"), 1, ["cameras.no.lat"]),
        (CONFIG.replace("no:", "north:"), 2, ["no camera 'no'", "north"]),
        (CONFIG + "  no: {lat: 10, lon: 20}", 1, ["line 9", "'no'"]),
        ("cameras: [", 1, ["YAML"]),
        ("", 1, ["top level"]),
        (CONFIG.replace("52.43", "52,43"), 1, ["cameras.no.lat", "point"]),
        ("cameras: {no: {lat: 52,43}}", 1, ["decimal points"]),
        (CONFIG.replace("    lat", "\tlat"), 1, ["line 5", "tabs"]),
        (CONFIG + '    frames: "C:\\Users\\me"', 1, ["line 9", "single quotes"]),
        (CONFIG + '    frames: "D:\\01"', 1, ["line 9", "no character"]),
        (CONFIG + "    time_format: %Y%j%H", 1, ["line 9", "quotes"]),
        (CONFIG.encode() + b"    species: Bl\xfcte", 1, ["UTF-8"]),
        ("cameras:\n  - no", 1, ["no dash"]),
    ],
)
def test_errors_name_the_key(tmp_path, text, status, words):
    config = "--config", put(tmp_path / "p.yaml", text), "--camera", "no"
    assert run("sunfilter", TREE, *config).fails(status, "p.yaml", *words)


def test_a_camera_may_take_everything_from_the_defaults(tmp_path):
    text = "defaults: {lat: 52, lon: 17, tz: UTC, roi: ~no-such-user/a.png}\ncameras:\n  lime:\n"
    config = "--config", put(tmp_path / "p.yaml", text), "--camera", "lime"
    assert run("sunfilter", TREE, *config).row["light"] == "day"
    assert run("score-exposure", TREE, *config).fails(1, "~no-such-user")


def test_cameras_share_settings_through_an_alias(tmp_path):
    text = "cameras:\n  a: &a {lat: 52, lon: 17, tz: UTC}\n  b: {<<: *a, tz: UTC+2}"
    config = "--config", put(tmp_path / "p.yaml", text), "--camera", "b"
    assert run("sunfilter", TREE, *config).row["time_utc"] == "2022-05-29 10:00:00"
