import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.errors import InputError, UsageError
from phenocli.forecasting.splits import make_parts, read_parts


def grid(site_count, years):
    years = list(years)
    sites = [f"site {number}" for number in range(site_count)]
    return np.repeat(sites, len(years)), np.tile(years, site_count)


def members(parts, labels):
    return [set(labels[part].tolist()) for part in (parts.train, parts.validation, parts.test)]


@given(
    st.sampled_from(["random", "spatial", "temporal", "structured"]),
    st.integers(2, 12),
    st.sets(st.integers(1980, 2025), min_size=2),
    st.integers(0, 99),
)
def test_every_unit_is_in_exactly_one_part(split, site_count, year_set, seed):
    sites, years = grid(site_count, year_set)
    units = {"random": np.arange(len(years)), "spatial": sites}.get(split, years)
    made = make_parts(sites, years, split, 2, seed)
    assert [(parts.split, parts.run) for parts in made] == [(split, 1), (split, 2)]
    for parts in made:
        train, validation, test = members(parts, units)
        assert train
        assert test
        assert sorted([*train, *validation, *test]) == sorted(set(units.tolist()))
        if split == "structured":
            assert [*sorted(train), *sorted(validation), *sorted(test)] == sorted(year_set)


@pytest.mark.parametrize(
    ("units", "sizes"), [(6472, [4530, 971, 971]), (90, [63, 13, 14]), (2, [1, 0, 1])]
)
def test_sizes_are_the_published_ones(units, sizes):
    [parts] = make_parts(*grid(units, [2000]), "random", 1, 0)
    assert list(map(len, members(parts, np.arange(units)))) == sizes


def test_runs_differ_and_a_seed_repeats_them():
    first, second = make_parts(*grid(30, [2000]), "spatial", 2, 5)
    assert (first.test != second.test).any()
    assert (make_parts(*grid(30, [2000]), "spatial", 1, 5)[0].test == first.test).all()


def test_one_unit_cannot_be_split():
    assert make_parts(*grid(1, range(2000, 2010)), "spatial", 3, 0) == []
    assert make_parts(*grid(9, [2000]), "structured", 3, 0) == []


@pytest.mark.parametrize(
    ("first", "bounds", "last_trained", "first_tested"),
    [
        (1951, {}, 2002, 2013),
        (2001, {}, 2016, 2020),
        (2021, {}, 2021, 2022),
        (1951, {"train_until": 2012}, 2012, 2013),
        (1951, {"test_from": 2000}, 1999, 2000),
        (1951, {"train_until": 1990, "test_from": 2020}, 1990, 2020),
    ],
)
def test_structured_bounds(first, bounds, last_trained, first_tested):
    sites, years = grid(2, range(first, 2023))
    [parts] = make_parts(sites, years, "structured", 1, 0, **bounds)
    train, validation, test = members(parts, years)
    assert (max(train), min(test)) == (last_trained, first_tested)
    assert validation == set(range(last_trained + 1, first_tested))


def test_impossible_bounds_are_refused():
    record = grid(1, range(2000, 2010))
    with pytest.raises(UsageError, match="overlaps"):
        make_parts(*record, "structured", 1, 0, train_until=2005, test_from=2005)
    with pytest.raises(InputError, match="from 2000 to 2009"):
        make_parts(*record, "structured", 1, 0, train_until=2009)


def read(tmp_path, text, runs=None):
    (tmp_path / "parts.csv").write_text(text)
    return read_parts(tmp_path / "parts.csv", np.array(["a"] * 4), np.arange(2000, 2004), runs)


def test_site_years_not_named_are_in_no_part(tmp_path):
    [parts] = read(tmp_path, "Site;Year;Part\na;2000;Train\na;2001;val\na;2003;test\nb;2002;test\n")
    assert (parts.split, parts.run) == ("custom", 1)
    assert members(parts, np.arange(2000, 2004)) == [{2000}, {2001}, {2003}]


def test_runs_limit_the_folds_of_each_split_in_numeric_order(tmp_path):
    rows = [
        f"{split},{fold},a,2000,train\n{split},{fold},a,{year},test\n"
        for split in "xy"
        for fold, year in [(10, 2003), (2, 2002), (1, 2001)]
    ]
    found = read(tmp_path, "split,fold,site,year,part\n" + "".join(rows), runs=2)
    tested = [(parts.split, parts.run, parts.test.argmax()) for parts in found]
    assert tested == [("x", 1, 1), ("x", 2, 2), ("y", 1, 1), ("y", 2, 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,2000,train\na,2000,test", "line 3: a 2000 is already in another part"),
        ("a,2000,holdout", "line 2: part is 'holdout'"),
        ("a,99,train", "line 2: year is '99'"),
        ("a,2000,train\nb,2001,test", "no observed site-year in its test part"),
        ("", "has no rows"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"site,year,part\n{rows}\n")
