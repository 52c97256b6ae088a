"""Each provider's files, read as they are downloaded."""

import gzip
from datetime import date, datetime, timedelta

import numpy as np
import pytest

from phenocli.errors import InputError, UsageError
from phenocli.weather.reading import read_weather
from tests.support import DATA, needs_real_data, put, read_csv

NAN = np.nan
FILES = DATA / "weather-files"
ORDER = '"STATION","NAME","DATE","PRCP","TMAX","TMIN"\n"USC00000001","ASH, VT US","2021-05-20",'
TOA5 = '"TOA5","Ash","CR300"\n"TIMESTAMP","RECORD",{}\n"TS","RN",{}\n"","",{}\n'
POWER = "-BEGIN HEADER-\nT2M   Temperature ({})\nPRECTOTCORR   Rain ({})\n-END HEADER-\n"
PLACE = "latitude,longitude,elevation,utc_offset_seconds\n50.1,8.2,120.0,0\n\n"
HOBOWARE = (
    '"Plot Title: ash"\n"#","Date Time, GMT+02:00","Temp, °F (LGR S/N: 1, SEN S/N: 1)",'
    '"RH, % (LGR S/N: 1, SEN S/N: 1)"\n'
)
LOGGED = [7.5, 0, 15, NAN]


def logged(row):
    """Return 20 and 21 May, with 0, 5, 10 and 15 degrees C six hours apart."""
    return "".join(
        row.format(moment, n=n, celsius=n % 4 * 5, fahrenheit=32 + n % 4 * 9) + "\n"
        for n in range(8)
        for moment in [datetime(2021, 5, 20) + timedelta(hours=6 * n)]
    )


# Each holds 20 May 2021, with tmean, tmin, tmax and precip as given.
DOWNLOADS = {
    "daymet": (
        "Latitude: 40  Longitude: -80\nTile: 1\n\n"
        "year,yday,prcp (mm/day),tmax (deg c),tmin (deg c),vp (Pa)\n2021.0,140.0,2.0,15,5,700\n",
        [10, 5, 15, 2],
    ),
    "ghcn station file with a failed check": (
        "STATION,DATE,LATITUDE,LONGITUDE,ELEVATION,NAME,PRCP,PRCP_ATTRIBUTES,TMAX,TMIN\n"
        'USC00000001,2021-05-20,44,-72,9,"ASH, VT US","  900",",O,7","   50","  -99"\n',
        [-2.45, -9.9, 5, NAN],
    ),
    "ghcn metric order": (ORDER + '"2.0","15.5","4.5"\n', [10, 4.5, 15.5, 2]),
    "ghcn standard order": (ORDER + '"0.25","50","32"\n', [5, 0, 10, 6.35]),
    "ghcn by element, no header": (
        "USC00000001,20210520,TMAX,150,,,7,\nUSC00000001,20210520,SNOW,9999,,,7,\n"
        "USC00000001,20210520,TMIN,50,,,7,\nUSC00000001,20210520,PRCP,20,,X,7,\n",
        [10, 5, 15, NAN],
    ),
    "meteostat bulk, no header": ("2021-05-20,9.0,5.0,15.0,2.0,,,7.6,,1010.2,\n", [9, 5, 15, 2]),
    "meteostat with a modelled value": (
        "year,month,day,temp,temp_source,prcp,prcp_source\n2021,5,20,9,metar,2,dwd_mosmix\n",
        [9, NAN, NAN, NAN],
    ),
    "open-meteo with three tables": (
        PLACE + "time,temperature_2m (°F),precipitation (inch)\n2021-05-20T10:15,70,0.5\n\n"
        "time,cloud_cover (%)\n" + "2021-05-20T00:00,80\n" * 200 + "\n"
        "time,temperature_2m_min (°F),temperature_2m_max (°F)\n2021-05-20,32,50\n",
        [5, 0, 10, NAN],
    ),
    "nasa power, imperial": (
        POWER.format("F", "in/day") + "YEAR,DOY,T2M,PRECTOTCORR\n2021,140,50,1\n",
        [10, NAN, NAN, 25.4],
    ),
    "nasa power, hourly with a daily rate": (
        POWER.format("C", "mm/day")
        + "YEAR,MO,DY,HR,T2M,PRECTOTCORR\n"
        + "".join(f"2021,5,20,{hour},{hour},2\n" for hour in range(24)),
        [11.5, 0, 23, 2],
    ),
    "dwd": (
        "STATIONS_ID;MESS_DATUM; RSK;RSKF; TMK; TXK; TNK; TGK;eor\n"
        "    7;18810101;-999;-999;-999;-999;-999;-999;eor\n"
        "    7;20210520;   2.0;   6;-999;  15.0;   5.0;   1.0;eor\n",
        [10, 5, 15, 2],
    ),
    "meteoswiss": (
        "station_abbr;reference_timestamp;rka150d0;tre200d0;rre150d0\nABC;20.05.2021 00:00;1;9;2\n",
        [9, NAN, NAN, 2],
    ),
    "toa5, daily": (
        TOA5.format("PTemp_C_Avg,AirTC,AirTC_Min,AirTC_Max", "C,C,Deg C,Deg C", "Avg,Smp,Min,Max")
        + '"2021-05-21 00:00:00",0,30,6,5,15\n',
        [10, 5, 15, NAN],
    ),
    "toa5, six-hourly up to 24:00": (
        TOA5.format("AirTF,Rain_in_Tot", "Deg F,inch", "Smp,Tot")
        + "".join(f"2021-05-20 {6 * n:02}:00:00,{n},{32 + 9 * n},0.25\n" for n in range(1, 5)),
        [12.5, 5, 20, 25.4],
    ),
    "toa5 with only its row of names": (
        "TIMESTAMP,RECORD,AirT_Avg\n2021-05-21 00:00,1,9\n",
        [9, NAN, NAN, NAN],
    ),
    "fluxnet, daily": (
        "TIMESTAMP,TA_F_MDS,TA_F,TA_F_QC,TMIN_F_MDS,PA_F,P_F\n20210520,-9999,9.5,0,4,93.8,2\n",
        [9.5, 4, NAN, 2],
    ),
    "ameriflux, a profile of sensors": (
        "# Site: US-Ash,,\nTIMESTAMP_START,TIMESTAMP_END,TA_1_2_1,TA_1_1_1,TS_1_1_1,P\n"
        + "".join(f"20210520{h:02}00,20210520{h:02}59,30,{h},5,0.5\n" for h in range(24)),
        [11.5, 0, 23, 12],
    ),
    "ameriflux, gap-filled": ("TIMESTAMP_START,TA_PI_F_2\n202105200000,9\n", [9, NAN, NAN, NAN]),
    "hoboware, year first": (HOBOWARE + logged("{n},{:%y.%m.%d %T},{fahrenheit},40"), LOGGED),
    "hoboware, day first": (HOBOWARE + logged("{n},{:%d/%m/%y %r},{fahrenheit},40"), LOGGED),
    "hoboconnect": (
        "#,Date-Time (EDT),Ch: 1 - Temperature   (°C ),Ch: 2 - Light   (lux)\n"
        + logged("{n},{:%m/%d/%Y %T},{celsius},0"),
        LOGGED,
    ),
    "tomst tms": (logged("{n};{:%Y.%m.%d %H:%M};4;10,875;10,5;{celsius};1257;202;0;"), LOGGED),
    "tomst, one sensor": (logged("{n};{:%d.%m.%Y %H:%M};0;{celsius};-200;-200;0;202;0"), LOGGED),
    "eca&d, with a suspect value": (
        "24-28 TG   : mean temperature in 0.1 &#176;C\n\n"
        "STAID, SOUID,    DATE,   TG, Q_TG, RR, Q_RR\n"
        "    7,   448,20210520,   58,    0, 20, 1\n",
        [5.8, NAN, NAN, NAN],
    ),
    "apsim": (
        "[weather.met.weather]\n! date of rain and temp\nlatitude = -41.5 (DECIMAL DEGREES)\n\n"
        " year  day radn  maxt mint rain \n  ()   () (MJ/m^2) (oC) (oC) (mm)\n"
        "2021  140 7.7  15  5 2\n",
        [10, 5, 15, 2],
    ),
    "era5": (
        "valid_time,t2m,tp,latitude,longitude\n"
        + "".join(
            f"2021-05-20 {h:02}:00:00,{273.15 + h},{h % 2 / 1e3 - 1e-14},47,8\n" for h in range(24)
        ),
        [11.5, 0, 23, 12],
    ),
    "chillr": (
        "DATE,YEARMODA,Year,Month,Day,Tmin,Tmax,Tmin_source\n20-05-21,20210520,2021,5,20,5,15,NA\n",
        [10, 5, 15, NAN],
    ),
}


def on(day, stations):
    (station,) = stations.values()
    assert day.toordinal() >= station.first_day
    return station.values[day.toordinal() - station.first_day, :4]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("source", DOWNLOADS)
def test_downloads(tmp_path, source, pack):
    text, expected = DOWNLOADS[source]
    stations = read_weather([put(tmp_path / "download", pack(text.encode()))])
    np.testing.assert_allclose(on(date(2021, 5, 20), stations), expected, atol=1e-9)


@pytest.mark.parametrize(("units", "tmax"), [("metric", 41), ("imperial", 5), ("tenths", 4.1)])
def test_an_order_of_whole_numbers_needs_units(tmp_path, units, tmax):
    order = put(tmp_path / "order.csv", ORDER + "0,41,20\n")
    with pytest.raises(UsageError, match=r"order\.csv.*Pass units"):
        read_weather([order])
    assert on(date(2021, 5, 20), read_weather([order], units))[2] == pytest.approx(tmax)


@pytest.mark.parametrize("source", ["dwd", "daymet", "ghcn by element, no header"])
def test_units_do_not_override_a_file_that_fixes_them(tmp_path, source):
    text, expected = DOWNLOADS[source]
    stations = read_weather([put(tmp_path / "w.csv", text)], "imperial")
    np.testing.assert_allclose(on(date(2021, 5, 20), stations), expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (POWER + "PARAMETER,YEAR,JAN,FEB\nT2M,2021,1,2\n", "no column 'date'"),
        ("STATIONS_ID;MESS_DATUM;NEBEL;eor\n7;20210520;0;eor\n", "no column"),
        ("STATION,DATE,TAVG\nUSC00000001,2021-05,9.5\n", "line 2.*not a date"),
        (POWER.format("C", "mm") + "LAT,YEAR,DOY,T2M\n1,2021,1,5\n2,2021,1,6\n", "both 5 .* and 6"),
    ],
)
def test_other_products_of_the_same_providers_are_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read_weather([put(tmp_path / "w.csv", text)])


@needs_real_data
def test_real_downloads_give_the_expected_values():
    for row in read_csv(FILES / "expected.csv"):
        expected = [float(row[name] or "nan") for name in ("tmean", "tmin", "tmax", "precip")]
        if not row["tmean"]:
            expected[0] = (expected[1] + expected[2]) / 2
        found = on(date.fromisoformat(row["date"]), read_weather([FILES / row["file"]]))
        np.testing.assert_allclose(found, expected, atol=0.01, err_msg=str(row))


@needs_real_data
@pytest.mark.parametrize(
    ("name", "day", "expected"),
    [
        ("FLX_US-AR1_FLUXNET2015_SUBSET_DD.csv", date(2009, 1, 1), [2.803, NAN, NAN, 0]),
        ("FLX_CH-Lae_FLUXDATAKIT_DD.csv", date(2004, 1, 1), [-2.377, -3.907, -0.3, 0.946]),
        ("AMF_US-CRT_BASE_HH_2-5.csv", date(2011, 1, 1), [6.42]),
        ("chillr-weather.csv", date(1958, 1, 2), [5.25, 1.5, 9]),
        ("apsim.met", date(2001, 7, 1), [3.851, -3.228, 10.93]),
    ],
)
def test_more_real_downloads(name, day, expected):
    found = on(day, read_weather(FILES / "more" / name))
    np.testing.assert_allclose(found[: len(expected)], expected, atol=0.01)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "day", "prefix", "separator", "column"),
    [
        ("hobo_hoboware.csv", date(2021, 4, 9), "21.04.09", ",", 2),
        ("hobo_semicolon.txt", date(2020, 10, 10), "10.10.2020", ";", 1),
        ("tomst_data_94184102_0.csv", date(2020, 10, 7), "2020.10.07", ";", 5),
    ],
)
def test_real_loggers(name, day, prefix, separator, column):
    lines = (FILES / "more" / name).read_text("utf-8").splitlines()
    air = [float(line.split(separator)[column]) for line in lines if prefix in line]
    found = on(day, read_weather(FILES / "more" / name))
    np.testing.assert_allclose(found[:3], [np.mean(air), min(air), max(air)])


def test_eca_files_of_one_element_each_make_one_station(tmp_path):
    files = [
        put(tmp_path / name, f"STAID, SOUID, DATE, {name}, Q_{name}\n7, 1,20210520, {value}, 0\n")
        for name, value in [("TX", 150), ("TN", 50), ("TG", 88), ("RR", 20)]
    ]
    np.testing.assert_allclose(on(date(2021, 5, 20), read_weather(files)), [8.8, 5, 15, 2])


@needs_real_data
def test_daymet_lacks_the_last_day_of_a_leap_year():
    assert np.isnan(on(date(2000, 12, 31), read_weather([FILES / "daymet.csv"]))).all()
