"""Plain weather tables: their spellings, their faults, and joining them."""

import gzip
import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phenocli.errors import InputError, UsageError
from phenocli.tables.writer import write_table
from phenocli.weather.reading import read_weather
from phenocli.weather.station import VARIABLES
from tests.support import put, to_csv

NAN = np.nan
START = date(2021, 5, 20)


@pytest.fixture
def read(tmp_path):
    def read(*texts, units=None, **options):
        paths = [put(tmp_path / f"{name}.csv", t) for name, t in zip("abc", texts, strict=False)]
        return read_weather(paths, units, **options)

    return read


def hourly(cells_at, hours=range(24), header="time,temp,rain"):
    midnight = datetime(2021, 5, 20)
    return header + "".join(f"\n{midnight + timedelta(hours=h)},{cells_at(h)}" for h in hours)


@pytest.mark.parametrize(
    "text",
    [
        "date,tmean,precip\n2021-05-20,10,25.4",
        "date,tmin,tmax,prcp\n2021-05-20,5,15,25.4",
        "Year,DOY,T_avg,Rain\n2021,140,10,25.4",
        "year,month,day,time,temperature,ppt\n2021,5,20,09:00,10,25.4",
        "Date/Time,Mean Temp (°F),Total Precip [in]\n5/20/2021,50,1",
        "date,tmean_K,precip_cm\n20 May 2021,283.15,2.54",
        "date,Temp (min),Temp (max),rain_cm_total\n2021-05-20,5,15,2.54",
        "date,TG (0.1 °C),RR (0.1 mm)\n20210520,100,254",
        "date,tmean,precip\n,°F,in\n2021-05-20,50,1",
        "\ufeffGarden;;\r\n;;\r\nDatum;Tmean;Precip\r\n20.05.21;10,0;25,4\r\n;;\r\n",
        ",date,tmean,precip,\n,2021-05-20,10,25.4,\n",
        b"date,tmean (\xb0C),precip\n2021-05-20,10,25.4",
    ],
)
def test_spellings_of_one_day(read, text):
    station = read(text)[""]
    assert station.first_day == START.toordinal()
    np.testing.assert_allclose(station.values[:, [0, 3]], [[10, 25.4]])


@pytest.mark.parametrize("units", ["metric", "imperial", "tenths"])
@pytest.mark.parametrize("code", ["", "NA", "NAN", "INF", "-999", "-9999.0", "9999", "-7999"])
def test_codes_are_missing(read, code, units):
    text = f"date,tmean,precip\n2021-05-20,{code},{code}\n2021-05-21,40,0"
    assert np.isnan(read(text, units=units)[""].values[0]).all()


def test_a_deficit_of_999_pascals_is_a_reading(read):
    assert read("date,tmean,vpd\n2021-05-20,9,999")[""].values[0, 4] == 999
    assert read("date,tmean,vpd_kPa\n2021-05-20,9,0.5")[""].values[0, 4] == 500


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("date,tmean\n2021-05-20,9\n2021-05-21,283", "line 3.*pass units"),
        ("date,tmin,tmax\n2021-05-20,40,71", "line 2.*pass units"),
        ("date,tmean\n2021-01-20,30\n2021-01-21,47", "line 3.*pass units"),
        ("date,tmean (F),precip\n2021-05-20,50,1", "Pass units"),
    ],
)
def test_units_are_asked_for(read, text, words):
    with pytest.raises(UsageError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("day,tmean\n1,9", "no column 'date'"),
        ("date,warmth\n2021-05-20,9", "no column 'tmean'"),
        ("date,tmean\n", "No day has a temperature"),
        ("date,tmean\n,C\n", "No day has a temperature"),
        ("date,tmax\n2021-05-20,9", "both tmin and tmax"),
        ("date,tmean,tavg\n2021-05-20,9,8", "'tmean' and 'tavg'"),
        ("date,tmean\n2021-05-20,warm", "line 2.*'warm' is not a number"),
        ("date,tmean\n2021-05-20,1_0", "line 2.*not a number"),
        ("date,tmean\n2021-05-20,9,5", "line 2.*3 cells"),
        ("date;tmean;vpd\n2021-05-20;9,5;1.200", "line 2.*decimal mark"),
        ('date,tmean,vpd\n2021-05-20,9,"1,200"', "line 2.*ambiguous"),
        ("date,tmean\n2021-05-20,9\n,8", "line 3.*no date"),
        ("date,tmean\n05/06/2021,9", "line 2.*ambiguous"),
        ("date,tmean\n20.05.68,9", "line 2.*century"),
        ("date,tmean\n0221-05-20,9", "line 2.*0221.*not plausible"),
        ("year,doy,tmean\n2021,366,9", "line 2.*2021 has no day 366"),
        ("year,month,day,tmean\n2021,2,1,9\n2021,2,29,9", "line 3.*2021-02 has no day 29"),
        ("year,doy,tmean\n2021,1.5,9", "line 2.*whole number"),
        ("date,time,tmean\n2021-05-20,noon,9", "line 2.*'noon'"),
        ("date,tmean\n2021-01-01,1\n2021-02-01,2\n2021-03-01,5", "a row a month"),
        ("date,tmean (R)\n2021-05-20,9", "unit 'R'"),
        ("date,tmean (C)\n2021-05-20,90", "line 2.*Correct it"),
        ("date,tmean,precip\n2021-05-20,9,-3", "line 2.*precip -3"),
        ("date,tmean,vpd\n2021-05-20,9,0.8", "kPa"),
        ("date,tmin,tmax\n2021-05-20,15,5", "line 2.*tmin is above tmax"),
        ("site,date,tmean\na,2021-05-20,9\nb,2021-05-20,9\n,2021-05-21,9", "line 4.*no station"),
        (gzip.compress(b"date,tmean\n2021-05-20,9", mtime=0)[:-9], "cut-off gzip"),
    ],
)
def test_faults_are_named(read, text, words):
    with pytest.raises(InputError, match=words) as caught:
        read(text)
    assert "a.csv" in str(caught.value)


def test_line_numbers_hold_in_a_long_table_with_tall_and_blank_rows(read):
    rows = [f"{START + timedelta(n)},9," for n in range(5000)]
    rows[10] += '"two\nlines"\n'
    rows[4500] = rows[4500].replace(",9", ",x")
    with pytest.raises(InputError, match="line 4504:"):
        read("date,tmean,note\n" + "\n".join(rows))


@pytest.mark.parametrize("kind", ["polars", "pandas", "w.xlsx", "w.parquet"])
def test_frames_and_other_files_read_like_csv(tmp_path, kind):
    columns = {
        "Site": ["a", "a"],
        "date": [START, START + timedelta(2)],
        "tmin (°F)": [32, 41],
        "tmax (°F)": [50.0, None],
    }
    source = pl.DataFrame(columns)
    if kind == "pandas":
        source = pytest.importorskip("pandas").DataFrame(columns).set_index("date")
    elif kind != "polars":
        write_table(source, source := tmp_path / kind)
    station = read_weather(source)["a"]
    assert station.first_day == START.toordinal()
    np.testing.assert_allclose(station.values[:, :3], [[5, 0, 10], [NAN] * 3, [NAN, 5, NAN]])


def test_a_fault_in_a_frame_names_its_row():
    with pytest.raises(InputError, match="the DataFrame, row 2: precip -3"):
        read_weather(pl.DataFrame({"date": [START] * 2, "tmean": [9, 9], "precip": [0, -3]}))


@pytest.mark.parametrize(
    "names",
    [
        {"date": "Zeit", "tmin": "kalt, nachts (F)", "tmax": "Warm [°F]"},
        ["date=Zeit", "tmin=kalt, nachts (F)", "tmax=warm [°F]"],
        "date=Zeit, tmin=kalt, nachts (F),tmax=Warm [°F]",
    ],
)
def test_columns_can_be_named_in_the_files_that_have_them(read, names):
    odd = "Zeit;kalt, nachts;Warm [°F];tmax\n2021-05-20;32;50;x"
    values = read(odd, "date,tmean\n2021-05-21,7", columns=names)[""].values
    np.testing.assert_allclose(values[:, :3], [[5, 0, 10], [7, NAN, NAN]])


@pytest.mark.parametrize(
    ("names", "words"),
    [("tmaen=T1", "Did you mean tmean"), ("T1", "tmean=AirTemp"), ("tmean=T9", "no column 'T9'")],
)
def test_a_wrong_name_is_refused(read, names, words):
    with pytest.raises(UsageError, match=words):
        read("date,T1,temp\n2021-05-20,1,2", columns=names)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Latitude: 41.5 S  Longitude: 72.25 W\ndate,tmean\n2021-05-20,9", (-41.5, -72.25)),
        ("latitude;longitude\n47,5;11,25\n\ntime;temperature_2m_mean\n2021-05-20;9", (47.5, 11.25)),
        ("date,tmean,lat,lon\n2021-05-20,9,\N{MINUS SIGN}33,18.4", (-33, 18.4)),
        ("Latitude: 41°32'S\ndate,tmean\n2021-05-20,9", (NAN, NAN)),
        ("date,tmean,lat,lon\n2021-05-20,9,5204311,41 32 E", (NAN, NAN)),
    ],
)
def test_coordinates_come_from_the_file_if_they_are_plain(read, text, expected):
    station = read(text)[""]
    np.testing.assert_equal(station.coordinates[:2], expected)


def test_files_join_and_gaps_stay(read):
    stations = read(
        "site,date,tmean\nAsh Hill,2021-05-23,3\nash_hill,2021-05-20,0",
        "date,tmean,precip\n2021-05-21,1,\n2021-05-20,0,7",
    )
    assert list(stations) == ["Ash Hill"]
    expected = [[0, 7], [1, NAN], [NAN, NAN], [3, NAN]]
    np.testing.assert_array_equal(stations["Ash Hill"].values[:, [0, 3]], expected)


def test_a_conflict_names_both_rows(read):
    with pytest.raises(InputError, match=r"2021-05-20 .*9 .*a.csv, line 3.* 8 .*a.csv, line 4"):
        read("date,tmean\n2021-05-19,1\n2021-05-20,9\n2021-05-20,8")


def test_hours_become_days_and_a_part_day_is_missing(read):
    values = read(hourly(lambda hour: f"{hour},0.5", range(36)))[""].values
    np.testing.assert_allclose(values[:, :4], [[11.5, 0, 23, 12], [NAN] * 4])


@pytest.mark.parametrize(
    "spelling", ["%d.%m.%Y %H:%M", "%m/%d/%y %I:%M:%S %p", "%FT%H:%M", "%FT%T+02:00", "%F %T.000"]
)
def test_spellings_of_the_hour(read, spelling):
    rows = "".join(f"\n{datetime(2021, 5, 20, hour):{spelling}},{hour}" for hour in range(24))
    np.testing.assert_allclose(read("time,temp" + rows)[""].values[:, :3], [[11.5, 0, 23]])


def test_a_day_may_be_split_over_overlapping_files(read):
    halves = (hourly(lambda hour: f"{hour},0.5", hours) for hours in (range(14), range(10, 24)))
    np.testing.assert_allclose(read(*halves)[""].values[0, :4], [11.5, 0, 23, 12])


def test_a_pause_spoils_rain_sooner_than_temperature(read):
    values = read(hourly(lambda hour: "," if 3 < hour < 7 else "9,1"))[""].values
    np.testing.assert_allclose(values[0, [0, 3]], [9, NAN])


def test_daily_rows_win_over_hours(read):
    stations = read(hourly(lambda hour: "9,0") + "\n\ntime,tmax\n2021-05-20,12")
    np.testing.assert_allclose(stations[""].values[0, :3], [9, 9, 12])


def test_only_the_hour_of_a_clock_change_may_repeat(read):
    day = hourly(lambda hour: "9,0")
    assert read(day + "\n2021-05-20 02:00,8,0")[""].values[0, 0] == pytest.approx(9, abs=0.1)
    with pytest.raises(InputError, match="14:00"):
        read(day + "\n2021-05-20 14:00,8,0")


def test_reading_needs_no_heavy_library():
    code = "import sys, phenocli.weather.reading; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "numba"} & set(loaded)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    days=st.dictionaries(
        st.tuples(st.sampled_from(["a", "b, c"]), st.integers(0, 20)),
        st.tuples(st.integers(-400, 400), st.none() | st.integers(0, 999)),
        min_size=1,
    ),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    date_format=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%Y%m%d", "%d %b %Y"]),
    cut=st.integers(0, 10),
)
def test_any_table_reads_back(tmp_path_factory, days, separator, mark, date_format, cut):
    expected = {
        key: [tenths / 10, NAN if rain is None else rain / 10]
        for key, (tenths, rain) in days.items()
    }
    rows = [
        [site, f"{START + timedelta(n):{date_format}}", *(str(v).replace(".", mark) for v in pair)]
        for (site, n), pair in expected.items()
    ]
    folder = tmp_path_factory.mktemp("weather")
    texts = [
        to_csv([["site", "date", "tmean (C)", "precip"], *part], delimiter=separator)
        for part in (rows[: cut + 1], rows[cut:])
    ]
    stations = read_weather([put(folder / str(n), text) for n, text in enumerate(texts)])
    assert sum(np.isfinite(s.values[:, 0]).sum() for s in stations.values()) == len(days)
    for (site, n), pair in expected.items():
        row = stations[site].values[START.toordinal() + n - stations[site].first_day]
        np.testing.assert_allclose(row[[0, VARIABLES.index("precip")]], pair)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    header=st.sampled_from(["date,tmean", "year,doy,hour,temp", "site,time,tmin,tmax", "time,x"]),
    rows=st.lists(
        st.lists(
            st.sampled_from(["", "2021-05-20", "2021-05-20 24:00", "2021", "1", "1e999", "C", '"']),
            max_size=4,
        ),
        max_size=4,
    ),
)
def test_rubbish_gets_a_message(tmp_path_factory, header, rows):
    path = put(tmp_path_factory.getbasetemp() / "w.csv", "\n".join([header, *map(",".join, rows)]))
    try:
        stations = read_weather([path])
    except InputError as error:
        stations = {}
        message = str(error)
    assert stations or "w.csv" in message
