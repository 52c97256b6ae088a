import os
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from phenocli.tables.schema import EXPOSURE
from tests.support import TREE, pixels_of, put, run, save

WHOLE = TREE.read_bytes()
HALF = len(WHOLE) // 2
END = b"\xff\xd9"
FRAME_HEADER = WHOLE.index(b"\xff\xc0") + 5
DAMAGED = {
    "empty": b"",
    "cut off": WHOLE[:HALF],
    "closed early": WHOLE[:HALF] + END,
    "zero-filled": WHOLE[:HALF] + bytes(HALF),
    "zero-filled and closed": WHOLE[:HALF] + bytes(4 * HALF) + END,
    "a hole": WHOLE[:HALF] + bytes(4096) + WHOLE[HALF + 4096 :],
    "a page": b"<html><h1>404</h1></html>",
    "huge": WHOLE[:FRAME_HEADER] + struct.pack(">HH", 15_000, 15_000) + WHOLE[FRAME_HEADER + 4 :],
}


@pytest.mark.parametrize("damage", [*DAMAGED, "dangling", "pipe"])
def test_a_damaged_file_gets_a_row_and_no_numbers(tmp_path, damage):
    put(tmp_path / "a.jpg", TREE)
    if damage == "dangling":
        (tmp_path / "b.jpg").symlink_to(tmp_path / "gone")
    elif damage == "pipe":
        os.mkfifo(tmp_path / "b.jpg")
    else:
        put(tmp_path / "b.jpg", DAMAGED[damage])
    result = run("score-exposure", tmp_path)
    good, bad = result.rows
    assert (good["keep"], bad["keep"], bad["reason"]) == ("true", "false", "unreadable")
    assert {bad[name] for name in EXPOSURE} == {""}
    assert ("200 Mpx" in result.err) == (damage == "huge")


def test_nothing_readable_is_an_error_and_keeps_the_earlier_output(tmp_path):
    out = put(tmp_path / "out.csv", "earlier")
    assert run("score-exposure", put(tmp_path / "a.jpg"), "--out", out).fails(1, "a.jpg")
    assert out.read_text() == "earlier"


@pytest.mark.parametrize(
    "data",
    [WHOLE + bytes(100), WHOLE[:-2] + bytes(range(1, 30)) + END, WHOLE[:-2] + bytes(500) + END],
    ids=["after the end", "stray bytes", "padding"],
)
def test_harmless_extra_bytes_are_read(tmp_path, data):
    ours, whole = (
        run("score-exposure", path).row for path in (put(tmp_path / "a.jpg", data), TREE)
    )
    assert [ours[name] for name in EXPOSURE] == [whole[name] for name in EXPOSURE]


def test_pixel_formats_give_the_same_picture(tmp_path):
    rgb = pixels_of(TREE)
    grey = rgb[..., 1]
    save(tmp_path / "rgb/plain.png", rgb)
    save(tmp_path / "rgb/alpha.png", Image.fromarray(rgb).convert("RGBA"))
    save(tmp_path / "rgb/cmyk.jpg", Image.fromarray(rgb).convert("CMYK"), quality=98)
    cv2.imwrite(str(tmp_path / "rgb/deep.png"), rgb[..., ::-1].astype(np.uint16) * 257)
    save(tmp_path / "grey/plain.png", np.dstack([grey] * 3))
    save(tmp_path / "grey/one-band.jpg", grey, quality=98)
    save(tmp_path / "grey/deep.tif", Image.fromarray(grey.astype(np.uint16) * 257))
    for folder in ("rgb", "grey"):
        result = run("score-exposure", tmp_path / folder)
        for feature in ("l_mean", "colorfulness"):
            values = [float(value) for value in result.column(feature).values()]
            assert values == pytest.approx([values[0]] * len(values), abs=0.5)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.zeros((64, 96, 3))
    stored[:32, :48], stored[32:, :48], stored[:32, 48:] = 60, 130, 220
    turned = save(tmp_path / f"turned{suffix}", stored + 30, exif=exif)
    with Image.open(turned) as image:
        upright = save(tmp_path / "upright.png", ImageOps.exif_transpose(image))
    for box in ("4,4,24,24", "4,52,24,10", "52,4,10,24"):
        values = run("score-exposure", turned, upright, "--roi", box).column("l_mean").values()
        assert np.ptp([float(value) for value in values]) < 1


def test_memory_does_not_grow_with_the_frames(tmp_path):
    def peak_bytes(count):
        for number in range(count):
            put(tmp_path / f"{number}.jpg", TREE)
        tracemalloc.start()
        assert len(run("score-exposure", tmp_path, "--workers", "1").rows) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(20) + 5_000_000 > peak_bytes(120)  # 100 more frames are 92 MB of pixels
