"""The Python functions match the commands, and the manual's examples run."""

import inspect
import logging
import os
import re
import shutil
import subprocess
import sys
import zipfile
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import phenocli as pc
from phenocli.api.parameters import choices_in
from phenocli.cli.app import COMMANDS
from tests.support import POZNAN, ROOT, SAMPLES, TREE, put, run, run_process, to_csv
from tests.views.scenes import BOX, moved, scene, shoot

CROWN = SAMPLES / "ROI/crown.png"
SITE = {"lat": 52.43, "lon": 16.89, "tz": "Europe/Warsaw"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_flag_is_a_documented_parameter_with_the_same_default(name):
    function = getattr(pc, name.replace("-", "_"))
    parameters = inspect.signature(function).parameters
    command = COMMANDS[name]
    assert {one.name for one in command.declared} - {"quiet", "debug", "help"} == parameters.keys()
    assert [p for p in parameters if f"\n    {p}:" not in function.__doc__] == []
    assert "Returns:" in function.__doc__
    for flag in (one for one in command.flags if one.name in parameters):
        if not (flag.value is None or flag.required or flag.default == "-"):
            assert flag.default == parameters[flag.name].default, flag.name
        if flag.choices:
            assert list(flag.value) == list(choices_in(parameters[flag.name].annotation))
        for number in (int, float):
            if parameters[flag.name].annotation in (number, number | None):
                assert flag.type is number, flag.name


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "camera"))
    monkeypatch.setattr(logging.root, "handlers", [])
    page, names = (ROOT / "docs/how-to/python.md").read_text(encoding="utf-8"), {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    greenup = names["forecast"].filter(phase="greenup", year=2023)["date"].item()
    assert date(2023, 4, 1) < greenup < date(2023, 5, 1)
    assert names["measured"]["plot"].unique().to_list() == ["north"]


def test_a_warning_names_a_parameter_in_python_and_a_flag_in_the_shell(
    tmp_path, caplog, monkeypatch
):
    shoot(tmp_path, [scene()] * 4 + [moved(scene(), 70)] * 4)
    assert "drawn on with --roi-frame," in run("greenness", tmp_path, "--roi", BOX).err
    monkeypatch.setattr(logging.getLogger("phenocli"), "handlers", [caplog.handler])
    pc.greenness(tmp_path, roi=BOX)
    assert "drawn on with roi_frame," in caplog.text


def test_a_chain_of_functions_gives_the_values_of_the_pipe(season, tmp_path):
    good = pc.score_exposure(pc.sunfilter(SAMPLES / "dump", **SITE))
    measured = pc.greenness(good, roi=CROWN)
    piped = run("greenness", season, "--roi", CROWN).out
    assert pl.read_csv(piped.encode(), schema=measured.schema).equals(measured)
    pc.dates(measured, out=tmp_path / "dates.csv")
    assert (tmp_path / "dates.csv").read_text() == run("dates", "-", stdin=piped).out


def test_a_function_prints_nothing(capsys):
    assert pc.sunfilter(TREE, **SITE)["light"].to_list() == ["day"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("wrong", "name"),
    [
        ({"tz": None}, "tz"),
        ({"lat": "52"}, "lat"),
        ({"window": "noon"}, "window"),
        ({"workers": 0}, "workers"),
    ],
)
def test_an_error_names_the_parameter_and_not_the_flag(wrong, name):
    with pytest.raises(pc.UsageError, match=name) as caught:
        pc.sunfilter(TREE, **SITE | wrong)
    assert name in caught.value.settings
    assert "--" not in str(caught.value)


@pytest.mark.parametrize("suffix", [".csv.gz", ".xlsx", ".parquet"])
def test_a_chain_through_each_format_equals_the_pipe(season, tmp_path, suffix):
    assert run("sunfilter", season, *POZNAN, "--out", tmp_path / f"t{suffix}").status == 0
    assert run("sunfilter", tmp_path / f"t{suffix}", *POZNAN).out == season.read_text()


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is absent")
def test_libreoffice_opens_a_workbook_with_its_text_as_text(tmp_path):
    notes = to_csv([("path", "a", "b"), (TREE, "=1+1", "007")])
    assert run("sunfilter", "-", *POZNAN, "--out", tmp_path / "t.xlsx", stdin=notes).status == 0
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "csv", "t.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    assert ",=1+1,007,lime,2022-05-29 12:00:00," in (tmp_path / "t.csv").read_text()
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_workbooks_table_is_found_on_its_sheet_and_its_other_sheets_are_safe(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(book := tmp_path / "field.xlsx") as workbook:
        workbook.add_worksheet("About").write(0, 0, "Lime, 2022")
        frames = workbook.add_worksheet("Frames")
        frames.write_column(2, 1, ["Path", str(TREE), str(TREE)])
        frames.write_column(2, 2, ["Keep", False, "perhaps"])
    assert run("sunfilter", book, *POZNAN).fails(1, "row 5", "perhaps")
    assert run("sunfilter", TREE, *POZNAN, "--out", book).fails(2, "several sheets")


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_text_under_another_formats_name_is_refused(tmp_path, suffix):
    table = put(tmp_path / f"t{suffix}", f"path\n{TREE}\n")
    assert run("sunfilter", table, *POZNAN).fails(1, table.name, "damaged")


def test_the_usual_forms_of_pandas_and_numpy_are_taken(monkeypatch):
    days = [date(2022, 1, 1) + timedelta(n) for n in range(365)]
    gcc = 0.33 + 0.08 * (abs(np.arange(365) - 200) < 90)
    gcc = np.convolve(np.pad(gcc, 10, "edge"), np.ones(21) / 21, "valid")
    table = pl.DataFrame({"date": days, "gcc": gcc})
    expected = pc.dates(table, threshold=50)
    assert abs(expected["doy"][0] - 111) <= 1
    for form in (table.lazy(), pd.DataFrame({"gcc": gcc}, index=pd.to_datetime(days))):
        assert pc.dates(form, threshold=np.int64(50)).equals(expected)
    monkeypatch.setenv("HOME", str(TREE.parent))
    assert pc.sunfilter(f"~/{TREE.name}", **SITE)["path"].to_list() == [str(TREE)]


def test_a_config_may_come_through_a_pipe_and_is_read_anew_for_each_call(tmp_path):
    config, out = "cameras: {lime: {lat: 52, lon: %d, tz: UTC}}", put(tmp_path / "old.csv")
    flags = "--config", "/dev/stdin", "--camera", "lime", "--out", out
    assert run_process("sunfilter", TREE, *flags, input=(config % 0).encode()).status == 0
    assert ",day," in out.read_text()
    for lon, light in ((0, "day"), (180, "night")):
        file = put(tmp_path / "config.yaml", config % lon)
        assert pc.sunfilter(TREE, config=file, camera="lime")["light"].item() == light


def test_a_misspelt_shared_parameter_is_refused():
    with pytest.raises(TypeError, match="camra"):
        pc.greenness(TREE, camra="lime")


def test_openblas_has_one_thread_during_a_call_and_its_own_again_after_it():
    code = """if True:
        import os, threadpoolctl
        from phenocli.api.parameters import public

        def threads():
            found = threadpoolctl.threadpool_info()
            return {one["num_threads"] for one in found if one["internal_api"] == "openblas"}

        @public
        def job(workers: int = 1):
            import scipy.linalg  # with a copy that is loaded only now
            return threads()

        threadpoolctl.threadpool_limits(3, "blas")
        print(job(), threads(), "OPENBLAS_NUM_THREADS" in os.environ)
    """
    own = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    done = subprocess.run([sys.executable, "-c", code], env=own, capture_output=True, text=True)
    if done.stdout.startswith("set()"):
        pytest.skip("NumPy and SciPy do not use OpenBLAS here")
    assert done.stdout == "{1} {3} False\n", done.stderr
