"""Input past a limit of docs/look-up/limits.md is refused by a process that has little memory."""

import gzip
import os
import sys

import pytest

from tests.support import POZNAN, TREE, put, run, run_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")


def capped(*words, megabytes=400):
    import resource

    def cap():
        # Not RLIMIT_AS, which also counts the 64 MB that glibc reserves for a thread, unused.
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)

    # Each thread's stack counts, so their number must not depend on the machine.
    env = os.environ | {"POLARS_MAX_THREADS": "2"}
    return run_process(*words, preexec_fn=cap, env=env, timeout=120)


def test_a_small_table_needs_little_memory(tmp_path):
    table = put(tmp_path / "t.csv.gz", gzip.compress(f"path\n{TREE}\n".encode()))
    assert capped("sunfilter", table, *POZNAN).row["light"] == "day"


def test_a_file_over_a_gibibyte_is_not_read(tmp_path):
    os.truncate(put(tmp_path / "t.csv", "path\n"), 2**30 + 1)
    assert capped("sunfilter", tmp_path / "t.csv", *POZNAN).fails(1, "over 1 GiB")


@pytest.mark.parametrize(
    ("start", "repeated", "times", "words"),
    [
        ("path\n", "a\n", 3_000_000, "3,000,000 lines"),
        ("path" + ",a" * 1000, "\n", 100_000, "100,000,000 cells"),
        ("path\n", ",", 2**22, "line of over 1 MiB"),
        ("path", ",", 20_000, "20,000 columns"),
        ('path\n"', "a", 200_000, "too long"),
    ],
    ids=["lines", "cells", "line", "columns", "cell"],
)
def test_a_table_past_a_limit(tmp_path, start, repeated, times, words):
    table = put(tmp_path / "t.csv", start + repeated * times)
    assert capped("sunfilter", table, *POZNAN).fails(1, words)


def test_a_few_rows_cannot_span_endless_days(tmp_path):
    rows = (f"s{site},{year}-01-01,5\n" for site in range(500) for year in (1700, 2290))
    weather = put(tmp_path / "w.csv", "site,date,tmean\n" + "".join(rows))
    result = capped("forecast", "--weather", weather, "--lat", 50, megabytes=1000)
    assert result.fails(1, "station-days", "w.csv")


def aliases_of_aliases():
    levels = (f"a{n}: &a{n} [{f'*a{n - 1},' * 20}]\n" for n in range(1, 9))
    return "a0: &a0 x\n" + "".join(levels)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (aliases_of_aliases(), "too many values"),
        ("cameras: &a {lime: *a}", "holds itself"),
        ("cameras: " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "over 1 MiB"),
    ],
    ids=["aliases", "circle", "depth", "size"],
)
def test_a_config_past_a_limit(tmp_path, text, words):
    config = "--config", put(tmp_path / "p.yaml", text), "--camera", "lime"
    assert run("sunfilter", TREE, *config).fails(1, "p.yaml", words)
