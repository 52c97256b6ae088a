"""Observed dates and site coordinates."""

import gzip
import math
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phenocli.errors import InputError
from phenocli.forecasting.observations import (
    read_observations,
    read_sites,
    sites_in_observations,
)
from tests.support import DATA, needs_real_data, put

MAY_20 = date(2021, 5, 20)
NPN = (
    "Site_ID,Latitude,Longitude,Elevation_in_Meters,Genus,Species,Individual_ID,Phenophase_ID,"
    "Phenophase_Description,First_Yes_Year,First_Yes_DOY\n"
)


@pytest.fixture
def read(tmp_path):
    return lambda text, name="seen.csv": read_observations([put(tmp_path / name, text)]).rows()


def npn_file(onsets):
    return NPN + "".join(
        f"5,40.5,-80,-9999,Acer,rubrum,{plant},501,Open flowers,{day[:4]},"
        f"{date.fromisoformat(day):%j}\n"
        for plant, day in onsets
    )


@pytest.mark.parametrize(
    "text",
    [
        "year,doy\n2021,140",
        "date\n2021-05-20",
        "Year;Month;Day\n2021;5;20",
        "Field book;\nYear;Day of year\n2021;140,0\n2022;NA",
        "year,doy,date\n2021,3,20.05.2021\n2022,,",
        "year,doy,date\n2021,140,NA\n2022,-9999,\n2023,-99,",
        gzip.compress(b"year,doy\n2021,140", mtime=0),
    ],
)
def test_spellings_of_one_date(read, text):
    assert read(text) == [("", "", "", 2021, MAY_20)]


def test_names_get_one_spelling_and_replicates_stay(read):
    seen = read("camera,species,phase,date\nA,'=x,Leaf out,2021-05-20\na,'=X,leaf_out,2021-05-20")
    assert seen == [("A", "=x", "Leaf out", 2021, MAY_20)] * 2


def test_names_are_tidied(read):
    (seen,) = read("site,phase,date\n1559.0,Open\N{NO-BREAK SPACE}flowers,2021-05-20")
    assert seen[:3] == ("1559", "", "Open flowers")


@settings(max_examples=30, derandomize=True, deadline=None)
@given(year=st.integers(1800, 2100), doy=st.integers(-200, 500))
def test_doy_and_date_agree_across_new_year(tmp_path_factory, year, doy):
    day = date(year - 1, 12, 31) + timedelta(doy)
    text = f"year,doy,date\n{year},{doy},\n{year},,{day}"
    seen = read_observations([put(tmp_path_factory.getbasetemp() / "seen.csv", text)])
    assert seen.rows() == [("", "", "", year, day)] * 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("site,year\na,2021", "no column 'doy'"),
        ("year,doy\n2021,", "No row has a date"),
        ("year,doy\n21,140", "line 2.*year '21' is wrong"),
        ("year,doy\n,140", "line 2.*year is missing"),
        ("year,doy\n2021,44336", "line 2.*not a day of the year"),
        ("year,doy\n2021,140?", "line 2.*not a number"),
        ("year,date\n2012,2021-05-20", "line 2.*not in year 2012"),
        ("year,month,day\n2021,2,30", "line 2.*not a date"),
        ("date\n05/06/2021", "line 2.*ambiguous"),
        ("date,tmean\n2021-05-20,9", "daily series"),
    ],
)
def test_faults_are_named(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("firsts", "repeats"),
    [
        (["2020-03-20", "2021-03-25", "2022-03-10"], ["2020-04-15", "2020-10-05"]),
        (["2019-12-15", "2021-01-10", "2021-12-20"], ["2020-01-20", "2022-02-01"]),
    ],
)
def test_usa_npn_gives_each_plant_its_first_onset_of_a_season(read, firsts, repeats):
    seen = read(npn_file([(1, day) for day in repeats + firsts] + [(2, repeats[0])]))
    assert [str(one[-1]) for one in seen] == [*firsts, repeats[0]]
    assert seen[0][:3] == ("5", "Acer rubrum", "Open flowers")


def test_pep725_takes_the_species_from_the_file_name(read):
    seen = read("PEP_ID;BBCH;YEAR;DAY\n7;11;2021;140", "PEP725_AT_Fagus_sylvatica.csv")
    assert seen == [("7", "Fagus sylvatica", "11", 2021, MAY_20)]


def test_coordinates_in_observations(tmp_path):
    pep725 = put(
        tmp_path / "pep.csv",
        "s_id;lon;lat;alt;genus;species;phase_id;year;day;date\n"
        "7;11.5;47.5;600;Fagus;Fagus sylvatica;11;2021;140;2021-05-20",
    )
    npn = put(tmp_path / "npn.csv", npn_file([(1, "2021-05-20")]))
    plain = put(tmp_path / "plain.csv", "site,date\na,2021-05-20")
    assert read_observations([pep725]).rows() == [("7", "Fagus sylvatica", "11", 2021, MAY_20)]
    sites = sites_in_observations([pep725, npn, plain])
    assert sites.keys() == {"5", "7"}
    assert sites["7"] == (47.5, 11.5, 600)
    assert math.isnan(sites["5"].elevation)


@pytest.mark.parametrize(
    "text",
    [
        "site,latitude,longitude,elevation\n7,47.5,11.25,600",
        "Name\tLat\tLng\tAltitude (m)\n7\t47,5\t11,250\t600",
        "PEP_ID;National_ID;LON;LAT;ALT;NAME\n7;1;11.25;47.5;600;Au; Nord",
    ],
)
def test_sites(tmp_path, text):
    assert read_sites(put(tmp_path / "sites.csv", text)) == {"7": (47.5, 11.25, 600)}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("", "no sites"),
        ("a,,11", "line 2.*latitude is missing"),
        ("a,-123,39", "line 2.*longitude"),
        ("a,47N,11", "line 2.*not a number"),
        ("a,47,11\nA,48,11", "line 3.*line 2"),
        ("a,47,11\n,48,11", "line 3.*no name"),
    ],
)
def test_faults_in_sites_are_named(tmp_path, rows, words):
    with pytest.raises(InputError, match=words):
        read_sites(put(tmp_path / "sites.csv", "site,latitude,longitude\n" + rows))


@needs_real_data
def test_real_downloads():
    files = DATA / "weather-files"
    first = read_observations([files / "obs-usanpn.csv"]).row(0, named=True)
    assert (first["species"], first["date"]) == ("Quercus alba", date(2009, 5, 7))
    sites = set(read_observations([files / "obs-pep725.csv"])["site"])
    assert sites == read_sites(files / "obs-pep725-stations.csv").keys()


def test_a_date_somewhere_in_a_long_gap_is_left_out(tmp_path):
    rows = "2022-04-20,2022-04-01,2022-05-16\n2023-04-20,2023-04-01,2023-05-17\n2024-04-20,,NA\n"
    path = put(tmp_path / "dates.csv", f"date,earliest,latest\n{rows}")
    assert read_observations([path])["year"].to_list() == [2022, 2024]


def test_thresholds_are_not_mixed_and_provisional_dates_are_left_out(read):
    header = "phase,date,threshold,provisional\n"
    rows = "greenup,2021-05-01,10,false\ngreenup,2021-05-09,25,false\ngreenup,2021-05-20,50,false\n"
    seen = read(f"{header}{rows}greenup,2022-05-09,25,true\nflowering,2021-06-01,,")
    assert [row[2] for row in seen] == ["greenup_10pct", "greenup", "greenup_50pct", "flowering"]
    assert read(f"{header}greenup,2021-05-20,50,false")[0][2] == "greenup"


def test_an_onset_needs_a_no_in_the_month_before(read):
    rows = [(1, 100, 30), (2, 101, 31), (3, 102, -9999), (3, 120, 3)]
    text = "Individual_ID,First_Yes_DOY,NumDays_Since_Prior_No,First_Yes_Year\n"
    seen = read(text + "".join(f"{plant},{doy},{since},2021\n" for plant, doy, since in rows))
    assert [row[-1] for row in seen] == [date(2021, 4, 10)]


@pytest.mark.parametrize(
    ("name", "species"),
    [
        ("Acer(Acer_pseudoplatanus)", "Acer pseudoplatanus"),
        ("Betula(Betula_pendula_(B._verrucosa))", "Betula pendula"),
        ("Fagus", "Fagus"),
    ],
)
def test_pep725_names_with_brackets(read, name, species):
    assert read("PEP_ID;BBCH;YEAR;DAY\n7;11;2021;140", f"PEP725_LV_{name}.csv")[0][1] == species


@pytest.mark.parametrize(
    "text",
    [
        "Pheno_year,bud burst,bloom\n2021,20210401,20210520\n2022,NA,",
        "Year;bud burst;bloom;yield;bloom length\n2021;91;140;200;12",
        "year,bud burst (doy),bloom_date,bloom_doy,notes\n2021,91,20.05.2021,140,wet",
    ],
)
def test_a_column_for_each_phase(read, text):
    assert [row[2:] for row in read(text)] == [
        ("bud burst", 2021, date(2021, 4, 1)),
        ("bloom", 2021, MAY_20),
    ]


@needs_real_data
def test_more_real_downloads():
    def read_file(name):
        return read_observations([DATA / "weather-files/more" / name])

    phases = read_file("obs-column-per-phase.csv")
    assert phases.row(0)[2:] == ("First_bloom", 1958, date(1958, 5, 2))
    assert phases["phase"].n_unique() == 3
    assert read_file("obs-cherry.csv").row(0) == ("kyoto", "", "bloom", 1986, date(1986, 4, 12))
    assert read_file("obs-cultivars.csv").row(0)[1::3] == ("Almond Fasciuneddu", date(2013, 3, 17))
    assert len(read_file("npn_individual_live_oak.csv")) <= 301 - 68
