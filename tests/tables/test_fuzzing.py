"""Whatever our parsers are given, they read it or name the cause. Nothing else is raised."""

import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.config import read_network
from phenocli.errors import InputError
from phenocli.forecasting.observations import read_observations, read_sites, sites_in_observations
from phenocli.frames.cameras import camera_name
from phenocli.frames.labels import read_periods
from phenocli.frames.manifest import read_manifest
from phenocli.frames.timestamps import TimeFormat, parse_zone, stamp_in_path
from phenocli.views.region_files import load_region
from phenocli.weather.reading import read_weather
from tests.support import SAMPLES, put

MASK = SAMPLES / "ROI/crown.png"
ODD = (
    *("", " ", "\n", "\r", "\t", "\0", ",", ";", '"', "'", "#", "# ", "\ufeff", "\udcff", "²", "٣"),
    *("-", ".", ":", "/", "\\", "[", "]", "{", "}", "&a ", "*a", "<<: ", "!!set ", "? ", "~", "%"),
    *("0", "-1", "1e999", "1e308", "nan", "inf", "1,5", "366", "9" * 30, "9" * 5000, "-9999"),
    *("0001-01-01", "9999-12-31", "9999-12-31 24:00", "2022-06-14T12:00+23:59", "24:00", "Z"),
)
SAMPLE_FILES = {
    "weather": (
        lambda path: read_weather([path]),
        "site,date,tmin,tmax (C),rain\na,2024-03-01,-1.5,4,0\na,2024-03-02,0.5,7,1.2\n",
    ),
    "hourly weather": (
        lambda path: read_weather([path]),
        "year,doy,hour,temp,rain (mm/h)\n,,,C,\n"
        + "".join(f"2024,60,{hour},3.5,0\n" for hour in (0, 6, 12, 18)),
    ),
    "observations": (
        lambda path: (read_observations([path]), sites_in_observations([path])),
        "site,year,doy,date,earliest,latest,lat\na,2024,100,,,,47.5\n"
        "a,2023,,2023-04-20,2023-04-18,2023-04-22,47.5\n",
    ),
    "observations by month": (
        lambda path: read_observations([path]),
        "year,month,day,phase\n2024,4,10,leaf\n",
    ),
    "sites": (read_sites, "site,lat,lon,elevation\na,47.5,7.5,300\nb,-3,170,\n"),
    "periods": (read_periods, "start,end,label\n2022-06-14,2022-07-03,flowering\n"),
    "manifest": (
        read_manifest,
        "path,time_local,time_utc,time_source,keep,reason,gcc\n"
        "/a.jpg,2022-06-14 12:00:00,2022-06-14 10:00:00,mtime,true,,0.35\n",
    ),
    "roi list": (
        lambda path: load_region(str(path)),
        "start_date,start_time,end_date,end_time,maskfile\n"
        f"2022-05-15,00:00:00,2022-07-01,,{MASK}\n",
    ),
    "config": (
        read_network,
        "output: out\ndefaults: &a {tz: UTC}\ncameras:\n  lime:\n    <<: *a\n    lat: 52.4\n"
        '    frames: "dump"\n    roi: 1,2,3,4\n',
    ),
}


@st.composite
def damaged(draw, text):
    """Replace a few of the words and marks of `text`, or put something before them."""
    pieces = re.split(r"([,\n_ \"])", text)
    for _ in range(draw(st.integers(1, 4))):
        place = draw(st.integers(0, len(pieces) - 1))
        pieces[place] = draw(st.sampled_from((*ODD, *pieces))) + pieces[place] * draw(st.booleans())
    return "".join(pieces)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing") / "file.txt"


@pytest.mark.parametrize("kind", SAMPLE_FILES)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_in_a_line(scratch, kind, data):
    read, text = SAMPLE_FILES[kind]
    put(scratch, data.draw(damaged(text)).encode("utf-8", "surrogateescape"))
    message = ""
    try:
        read(scratch)
    except InputError as error:
        message = str(error)
    assert message.count("\n") <= 1


@pytest.mark.parametrize("kind", SAMPLE_FILES)
def test_the_whole_samples_are_read(scratch, kind):
    read, text = SAMPLE_FILES[kind]
    assert read(put(scratch, text)) is not None


NAMES = ("a_2022_06_14_120000.jpg", "2022/06/14/12/00/00 x.jpg", "20220614T120000 +0200_1.jpg")


@given(st.sampled_from(NAMES).flatmap(damaged), damaged("%Y_%m_%d_%H%M%S %z"))
def test_any_name_has_a_camera_and_a_plausible_time_or_none(name, codes):
    stamps = [stamp_in_path(f"/dump/{name}")]
    with suppress(InputError):
        stamps.append(TimeFormat(codes).stamp_in_path(f"/dump/{name}"))
    assert all(1900 <= stamp.time.year < 2300 for stamp in stamps if stamp)
    assert camera_name(f"/dump/{name}", "/dump", stamps[0].prefix if stamps[0] else "")


@given(damaged("10,20,30,40"), damaged("UTC -5"))
def test_a_damaged_box_or_zone_is_read_or_refused(box, zone):
    with suppress(InputError):
        assert min(load_region(box).areas[0].size) > 0
    with suppress(InputError):
        assert parse_zone(zone)
