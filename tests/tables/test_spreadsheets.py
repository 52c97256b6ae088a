"""Tables as spreadsheets save them, read through a command that passes them on."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import POZNAN, SAMPLES, TREE, put, run, to_csv

FRAME = "/dump/lime_20220614_120000.jpg"


@pytest.fixture(scope="module")
def clean():
    lit = run("sunfilter", SAMPLES / "tonight", *POZNAN)
    return run("score-exposure", "-", stdin=lit.out).out


def respelt(text, change, **options):
    rows = csv.reader(io.StringIO(text))
    return to_csv([[change(cell) for cell in row] for row in rows], **options)


def german(cell):
    cell = re.sub(r"^(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", cell)
    cell = cell.replace(".", ",") if re.fullmatch(r"-?\d+\.\d+(e-\d+)?", cell) else cell
    return {"true": "WAHR", "false": "FALSCH"}.get(cell, cell)


def american(cell):
    if found := re.fullmatch(r"(\d{4})-0?(\d+)-(\d\d) (\d\d)(.*)", cell):
        year, month, day, hour, rest = found.groups()
        return f"{month}/{day}/{year} {(int(hour) - 1) % 12 + 1}{rest} {'AP'[int(hour) >= 12]}M"
    return cell.upper() if cell in ("true", "false") else cell


SAVED_AS = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "german": lambda text: respelt(text, german, delimiter=";"),
    "german with commas": lambda text: respelt(text, german),
    "american": lambda text: respelt(text, american, quoting=csv.QUOTE_ALL),
    "swedish": lambda text: respelt(text, german, delimiter=";").replace(";-", ";\u2212"),
    "tabs": lambda text: respelt(text, str, delimiter="\t"),
    "titles": lambda text: f'sep=,\nLime, "2023\n,,\n\n{text}',
    "empty rows and columns": lambda text: text.replace("\n", ",,\n,,,\n\n"),
    "header case": lambda text: re.sub(
        ".*", lambda m: m[0].title().replace("_", " "), text, count=1
    ),
    "joined with itself": lambda text: text + text,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_manifest_reads_the_same(clean, form):
    assert run("sunfilter", "-", *POZNAN, stdin=SAVED_AS[form](clean)).out == clean


@pytest.mark.parametrize(
    "cell",
    [
        "2022-06-14 12:00",
        "2022/6/14 12:00:00",
        "14 June 2022 12:00",
        "Jun 14, 2022 12:00 PM",
        "14-Jun-22 12:00",
        "14/06/22 12:00",
        "2022-06-14T10:00:00Z",
    ],
)
def test_typed_times(cell):
    table = to_csv([["path", "time_local"], ["/a.jpg", cell]])
    assert run("sunfilter", "-", *POZNAN, stdin=table).row["time_utc"] == "2022-06-14 10:00:00"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("path,time_local\n/a.jpg,05/06/2022 12:00\n", ["line 2", "ambiguous"]),
        ("path,time_local\n/a.jpg,25/06/2022\n/b.jpg,06/26/2022\n", ["line 3", "order"]),
        ("path,time_local\n/a.jpg,2022-02-30\n", ["line 2", "not a date"]),
        ("path,time_local\n/a.jpg,44726.5\n", ["line 2", "day number"]),
        ("path,keep;note\n/a.jpg,false;blurred\n", ["one cell"]),
        ('"path,keep"\n"/a.jpg,false"\n', ["one cell"]),
        ("file,label\n/a.jpg,x\n", ["no column 'path'"]),
        ("path,keep\n/a.jpg,maybe\n", ["line 2", "maybe"]),
        ("path,note\n/a.jpg,x,y\n", ["line 2", "3 cells"]),
        ('path,note\n/a.jpg,"x\n/b.jpg,y\n', ["line 2", "quote"]),
        ("path,note,Note\n/a.jpg,x,y\n", ["two columns"]),
        ("path,n\n/a.jpg,1\nTotal,1\n", ["line 3", "Total"]),
        ("path,note\n,x\n", ["line 2", "no path"]),
        ("path,label\n/a.jpg,Bl\udcfcte\n", ["line 2", "UTF-8"]),
        ("p\0a\0t\0h\0", ["UTF-8"]),
    ],
)
def test_what_cannot_be_read_is_named(table, words):
    assert run("sunfilter", "-", *POZNAN, stdin=table).fails(1, *words)


def test_formulas_stay_text_and_numbers_stay_numbers():
    notes = ["=1+1", "@SUM(A1)", "-x", "+48 61", "-3.5", "1,2"]
    table = to_csv([["path", *"abcdef"], [FRAME, *notes]])
    row = run("sunfilter", "-", *POZNAN, "--camera", "=cmd", stdin=table).row
    assert [row[name] for name in "abcdef"] == [
        "'=1+1",
        "'@SUM(A1)",
        "'-x",
        "'+48 61",
        "-3.5",
        "1,2",
    ]
    assert row["camera"] == "'=cmd"


@given(st.text("=+-@'\",;\n\r\t 1.aż#", max_size=8))
def test_any_note_survives_the_chain(note):
    once = run("sunfilter", "-", *POZNAN, stdin=to_csv([["path", "note"], [FRAME, note]]))
    assert once.row["note"].lstrip("'") == note.lstrip("'")
    assert not re.match(r"[=@]", once.row["note"])
    assert run("sunfilter", "-", *POZNAN, stdin=once.out).out == once.out


def test_a_time_of_spaces_is_no_time():
    assert run("score-exposure", "-", stdin=f"path,dawn\n{TREE}, \n").row["dawn"] == ""


def test_out_may_name_the_input(tmp_path):
    table = put(tmp_path / "frames.csv", "path,plot\nsub/lime_20220614_120000.jpg,7\n")
    assert run("sunfilter", table, *POZNAN, "--out", table).status == 0
    assert f"\n{tmp_path}/sub/lime_20220614_120000.jpg,7,lime," in table.read_text()
