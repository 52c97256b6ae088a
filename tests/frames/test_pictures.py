import io
import os
import re
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from phenocli.frames.frame import FrameError
from phenocli.frames.pictures import Picture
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


def with_restarts(padding):
    data = io.BytesIO()
    Image.open(TREE).save(data, "JPEG", restart_marker_rows=1)
    header, mark, scan = data.getvalue().partition(b"\xff\xda")
    return header + mark + re.sub(rb"\xff[\xd0-\xd7]", lambda found: padding + found[0], scan)


SCAN = WHOLE.index(b"\xff\xda")
FLAWED = {
    "padded restarts": with_restarts(b"\0"),
    "padded with other bytes": with_restarts(b"\x12\x34\x56"),
    "zeros in the scan header": WHOLE[: SCAN + 11] + bytes(3) + WHOLE[SCAN + 14 :],
    "bytes between segments": WHOLE.replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1),
    "an unknown JFIF revision": WHOLE.replace(b"JFIF\0\1", b"JFIF\0\2", 1),
}


@pytest.mark.parametrize("flaw", FLAWED)
def test_a_harmless_flaw_is_read_but_hides_no_damage(tmp_path, flaw):
    data = FLAWED[flaw]
    path, late = put(tmp_path / "a.jpg", data), len(data) * 3 // 4
    assert np.array_equal(Picture(str(path)).pixels(), pixels_of(path))
    at_restart = data.rfind(b"\xff\xd0") if "padded" in flaw else late
    for damaged in (
        data[:late],
        data[:late] + END,
        data[:at_restart] + END,
        data[:late] + bytes(len(data) - late - 2) + END,
        data[:late] + bytes(400) + data[late + 400 :],
        data[:late] + data[late + 200 :],
    ):
        with pytest.raises(FrameError):
            Picture(str(put(path, damaged))).pixels(4)


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_twelve_bits_in_a_file_of_sixteen_are_scaled(tmp_path, suffix):
    rgb, path = pixels_of(TREE), str(tmp_path / f"a{suffix}")
    cv2.imwrite(path, np.rint(rgb[..., ::-1] * (4095 / 255)).astype(np.uint16))
    assert np.array_equal(Picture(path).pixels(), rgb)
    assert Picture(str(save(tmp_path / f"dark{suffix}", rgb // 20))).pixels().max() <= 12


def test_raw_files_are_named(tmp_path):
    assert run("greenness", put(tmp_path / "IMG_0001.CR2").parent).fails(1, "RAW", "JPEG")
