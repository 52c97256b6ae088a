from pathlib import Path
from unittest import mock

import pytest

from tests.support import POZNAN, TREE, put, run

NOON, DUSK, NIGHT = (
    f"2022-06-14/001/jpg/{clock}/00[R][0@0][0].jpg" for clock in ("12/00", "21/30", "01/00")
)


@pytest.fixture
def dump(tmp_path):
    for name in (NOON, DUSK, NIGHT):
        put(tmp_path / "dump" / name, TREE)
    return tmp_path / "dump"


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*.jpg")}


@pytest.mark.parametrize("flag", ["--link-to", "--copy-to"])
def test_the_folder_follows_the_latest_run(dump, flag):
    kept = dump.with_name("kept")
    run("sunfilter", dump, *POZNAN, flag, kept)
    assert files(kept) == {NOON, DUSK}
    assert (kept / NOON).is_symlink() == (flag == "--link-to")
    assert (kept / NOON).read_bytes() == TREE.read_bytes()
    run("sunfilter", dump, *POZNAN, flag, kept, "--window", "daylight")
    assert files(kept) == {NOON}
    assert files(dump) == {NOON, DUSK, NIGHT}


def test_folders_that_date_a_frame_are_kept(dump):
    lit = run("sunfilter", dump / "2022-06-14", *POZNAN, "--link-to", dump.with_name("lit"))
    run("score-exposure", "-", "--copy-to", dump.with_name("good"), stdin=lit.out)
    assert files(dump.with_name("lit")) == files(dump.with_name("good")) == {NOON, DUSK}


def test_a_folder_inside_the_input_is_not_read_as_frames(dump):
    first, second = (run("sunfilter", dump, *POZNAN, "--copy-to", dump / "kept") for _ in range(2))
    assert first.rows == second.rows


def test_no_frame_is_overwritten_or_deleted(dump):
    assert run("sunfilter", dump, *POZNAN, "--link-to", dump).fails(1, "source frames")
    other_card = put(dump.with_name("kept") / NOON, b"an earlier card's frame")
    assert run("sunfilter", dump, *POZNAN, "--copy-to", dump.with_name("kept")).fails(1, "exists")
    assert other_card.read_bytes() == b"an earlier card's frame"
    assert files(dump) == {NOON, DUSK, NIGHT}


@pytest.mark.parametrize("flag", ["--link-to", "--copy-to"])
def test_a_backup_of_a_rejected_frame_is_not_deleted(dump, flag):
    backup = put(dump.with_name("archive") / NIGHT, TREE)
    for _ in range(2):
        result = run("sunfilter", dump, *POZNAN, flag, dump.with_name("archive"))
        assert backup.exists()
        assert "1 rejected frame(s) stay" in result.err


def test_the_list_of_copies_is_not_counted_as_junk(dump):
    run("sunfilter", dump, *POZNAN, "--copy-to", dump.with_name("kept"))
    assert run("sunfilter", dump.with_name("kept"), *POZNAN).err == "Kept 2 of 2 frames.\n"


def test_a_link_to_itself_does_not_stop_the_layout(dump):
    (dump / "loop.jpg").symlink_to("loop.jpg")
    result = run("sunfilter", dump, *POZNAN, "--link-to", dump.with_name("kept"))
    assert result.column("reason")["loop.jpg"] == "unreadable"


def test_a_rerun_of_copy_to_reads_no_frame_whole(dump):
    arguments = "sunfilter", dump, *POZNAN, "--copy-to", dump.with_name("kept")
    run(*arguments)
    with mock.patch.object(Path, "read_bytes", autospec=True, side_effect=Path.read_bytes) as read:
        assert run(*arguments).status == 0
    assert [call for call in read.call_args_list if call.args[0].suffix == ".jpg"] == []
