"""The reader and the writer, against Python's csv module and its printing of numbers."""

import csv
import io
from datetime import date, datetime, timedelta
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.errors import InputError
from phenocli.tables.reader import read_table, read_tables
from phenocli.tables.schema import FRAMES
from phenocli.tables.writer import as_written, render_csv, rounded, write_table
from tests.support import put, to_csv

CELLS = st.sampled_from(("1", "-2.5", "", "a b", "ż", "x^", "x" * 70))
RARE_CELLS = st.sampled_from(('q"r', "a,b", "a\nb", "a\rb", " ", '"', "a;b"))
TYPED = pl.DataFrame(
    {
        "path": ["=1+1", "{=A1}", "http://a.b/c.jpg"],
        "time_local": [datetime(2024, 5, 1, 12, 30, 5), None, datetime(2024, 5, 2)],
        "keep": [True, False, True],
        "gcc": [0.3412, None, 1.0],
        "awbflag": [0, 1, None],
        "plot": ["007", "'-x", "1e3"],
    }
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "file.csv"


@given(
    st.lists(st.tuples(CELLS.filter(bool), CELLS, CELLS), min_size=1, max_size=30),
    st.lists(st.tuples(st.just("1"), RARE_CELLS, CELLS), max_size=1),
    st.sampled_from((csv.QUOTE_MINIMAL, csv.QUOTE_ALL)),
    st.sampled_from(",;\t"),
)
def test_cells_and_lines_equal_those_of_the_csv_module(scratch, rows, odd, quoting, mark):
    rows = [*rows, *odd, *rows]
    text = to_csv([("a", "b", "c"), *rows], quoting=quoting, delimiter=mark)
    with mock.patch("phenocli.tables.delimited._BLOCK_BYTES", 200):
        table = read_table(put(scratch, text), ["a", "b"])
    assert table.data.rows() == [tuple(cell or None for cell in row) for row in rows]
    assert table.lines[-1] == len(io.StringIO(text, newline="").readlines())


@given(st.floats(-1e18, 1e18) | st.integers(-(10**7), 10**7).map(lambda n: (n + 0.5) / 1e5))
def test_numbers_are_rounded_and_spelt_as_python_prints_them(value):
    assert rounded(np.array([value]), None)[0] == float(f"{value:.6g}")
    assert rounded(np.array([value]), 5)[0] == float(f"{value:.5f}")
    table = as_written(pl.DataFrame({"confidence": [value % 1], "x": [value]}), FRAMES)
    probability, number = b"".join(render_csv(table, FRAMES, header=False)).decode().split(",")
    assert probability == f"{value % 1:.6f}"
    assert float(number) == float(f"{value:.6g}")


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".xlsx", ".parquet"])
def test_each_format_gives_back_what_was_written(tmp_path, suffix):
    write_table(TYPED, path := tmp_path / f"t{suffix}", FRAMES)
    assert read_table(path, ["path"], FRAMES).typed(FRAMES).equals(TYPED)


def test_the_spelling_of_each_type(tmp_path):
    write_table(TYPED, tmp_path / "t.csv", FRAMES)
    assert (tmp_path / "t.csv").read_text().splitlines()[1:] == [
        "'=1+1,2024-05-01 12:30:05,true,0.34120,0,007",
        "{=A1},,false,,1,''-x",
        "http://a.b/c.jpg,2024-05-02 00:00:00,true,1,,1e3",
    ]


def test_a_pandas_frame_reads_as_the_polars_one():
    frame = pd.DataFrame(TYPED.to_dict(as_series=False)).set_index("path")
    assert read_table(frame, ["path"]).typed(FRAMES).equals(TYPED)


def test_a_path_keeps_bytes_that_are_not_utf8(tmp_path):
    content = b"path\n/Bl\xfcte/\xc5\xbc.jpg\n"
    write_table(read_table(put(tmp_path / "t.csv", content), ["path"]).data, tmp_path / "u.csv")
    assert (tmp_path / "u.csv").read_bytes() == content


def test_digits_and_words_of_the_users_own_are_passed_on(tmp_path):
    text = "path,gcc,confidence\na,0.34123456,high\n"
    table = read_table(put(tmp_path / "t.csv", text), ["path"], FRAMES).typed(FRAMES)
    assert b"".join(render_csv(table, FRAMES)).decode() == text


def test_joined_tables_with_other_columns_come_apart(tmp_path):
    text = "a,b\n1,2\n\ufeffa,b\n3,4\n# note\na,c,b\r5,6,7\r"
    first, second = read_tables(put(tmp_path / "t.csv", text), ["a", "b"])
    assert first.numbers("b").to_list() == [2, 4]
    assert (second.numbers("b").to_list(), second.place(0)[-6:]) == ([7], "line 7")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "#N/A", "\u22122", "1\xa0234,5", " 1,234 "], [1.5, None, -2, 1234.5, 1.234]),
        (["NA", "1e3", "inf", "'-1.5"], [None, 1000, None, -1.5]),
        (["1", "1,234"], "line 3: x '1,234' is ambiguous"),
        (["1.5", "2,5"], "line 3: x '2,5' has another decimal mark than '1.5'"),
        (["1", "two"], "line 3: x 'two' is not a number"),
    ],
)
def test_numbers_as_people_spell_them(tmp_path, cells, expected):
    text = to_csv([("n", "x"), *enumerate(cells)])
    table = read_table(put(tmp_path / "t.csv", text), ["x"])
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            table.numbers("x")
    else:
        assert table.numbers("x").to_list() == expected


def test_one_column_tells_the_order_of_day_and_month_for_another(tmp_path):
    text = "start,end\n05/06/2024,25/06/2024\n2024-07-01T12:00+02:00,\n"
    table = read_table(put(tmp_path / "t.csv", text), ["start"])
    (starts, offsets), (ends, _) = table.times_and_offsets("start", "end")
    assert starts.to_list() == [datetime(2024, 6, 5), datetime(2024, 7, 1, 12)]
    assert offsets.to_list() == [None, timedelta(hours=2)]
    assert ends.dt.date().to_list() == [date(2024, 6, 25), None]
