"""Each equation on weather so plain that its sum and its date can be worked out by hand."""

from math import log

import numpy as np
import pytest

from phenocli.forecasting.data import DAYLENGTH, DRIVERS, PRECIP, TMEAN, TMIN, VPD, Windows
from phenocli.forecasting.places import day_lengths_h
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.simulation import crossing_rows, summer_summary, surplus

ROWS = np.arange(1, 366)
LN3 = log(3)  # sigmoid(LN3) is 0.75
# Spring was 4 days late, the growth index is 50, the mean minimum 9 C, and 20 days were dry.
SUMMER = np.array([[4.0, 50, 9, 20]])


def weather_of(season):
    """Spring: 3 C and 9 h to row 110, then 15 C and 12 h.

    Autumn: 10 C (minimum 5) and 10 h, but 20 C (minimum 10) and 15 h on rows 101 to 250.
    """
    weather = np.zeros((1, len(DRIVERS), 365))
    if season == "spring":
        weather[0, [TMEAN, DAYLENGTH]] = np.where(ROWS <= 110, [[3], [9]], [[15], [12]])
    else:
        is_summer = (ROWS > 100) & (ROWS <= 250)
        values = np.where(is_summer, [[20], [10], [15]], [[10], [5], [10]])
        weather[0, [TMEAN, TMIN, DAYLENGTH]] = values
    return weather


def inputs(name, parameters):
    process = PROCESSES[name]
    return process, np.array([parameters], float), weather_of(process.season), SUMMER


def excess_on(row, name, parameters):
    return surplus(*inputs(name, parameters), np.array([row - 1])).item()


def date_row(name, parameters):
    row = crossing_rows(*inputs(name, parameters)).item()
    return None if np.isnan(row) else row + 1


# The model, its parameters, its sum less its threshold on row 120 (autumn: 255), and its date.
CASES = [
    # t0 rounds to 113, so 10 degree days a day from row 114.
    ("TT", (112.6, 5, 100), 7 * 10 - 100, 123),
    ("PTT", (112.6, 5, 48), 7 * 10 * 12 / 24 - 48, 123),
    # These two take the floor of t0, and start on row 113.
    ("PTTs", (112.6, LN3 / 5, 10, 4), 8 * 0.75 * 12 / 24 - 4, 123),
    ("M1", (112.6, 5, 2, 150), 8 * 10 * 1.2**2 - 150, 123),
    # Ten chill days halve b twice, so the threshold is 25 + 160.
    ("AT", (100, 5, 25, 640, -log(2) / 5), 10 * 10 - 185, 129),
    # The sum is exactly 180 on row 128, and must exceed it.
    ("AT", (100, 5, 20, 160, 0), 10 * 10 - 180, 129),
    # Ten days give 0.75 chill each, so forcing runs at 0.2 + 0.8 * 7.5 / 10.
    ("PA", (112, 100, 5, 5, -3, 10, 0.2, 90, 10), 8 * 10 * 0.8 - 90, 124),
    # The same on the triangle's falling side. With C_req met, forcing runs at its full rate.
    ("PA", (112, 100, 5, 1, -3, 9, 0.2, 90, 10), 8 * 10 * 0.8 - 90, 124),
    ("PA", (112, 100, 5, 1, -3, 9, 0.2, 95, 7), 8 * 10 - 95, 122),
    # Rows 101 to 107 give 5.25 chill. Later cold does not count.
    ("SQ", (108, 100, 5, 5, -3, 10, 125, 5.25), 10 * 10 - 125, 123),
    ("SQ", (108, 100, 5, 5, -3, 10, 125, 5.3), -125, None),
    # Cold, short days count from row 251. Those of the first 100 rows never do.
    ("WM", (12, 5, 11), 5 - 1, 251),
    ("WM", (8, 21, 11), 73 - 1, 183),
    ("WM", (25, 5, 10), -1, None),
    ("WM", (10, 5, 11), -1, None),
    # x rounds to 2, and L / P_start is 0.8.
    ("DM1", (14, 1.6, 1, 100, 12.5), 5 * 4**2 * 0.8 - 100, 258),
    ("DM1", (14, 0.4, 2, 4, 12.5), 5 * 0.8**2 - 4, 257),
    ("DM2", (14, 1.6, 1, 30, 12.5), 5 * 4**2 * 0.2 - 30, 260),
    ("DM1Za20", (14, 20, 12.5), 5 * 4 * 0.8 - 20, 257),
    # Summer is below T_base too, but its days are too long.
    ("JM", (24, 90, 12.5), 5 * 14 - 90, 257),
    # Dormancy grows by 0.75 * 0.5 a day, and is summed again: 1 + 2 + 3 + 4 + 5 times that.
    ("DPDI", (LN3 / 5, 15, 10, 10), 15 * 0.375 - 10, 257),
    ("DPDI", (LN3 / 5, 15, 10 + LN3 / 10, 10), 15 * 0.75 * 0.75 - 10, 256),
    ("DM1s", (14, 1.6, 1, 80, 5, 12.5), 5 * 4**2 * 0.8 - (80 + 5 * 4), 258),
    ("DPDIs", (LN3 / 5, 15, 8, 0.5, 10), 15 * 0.375 - (8 + 0.5 * 4), 257),
    # Tmin * L is 50, so 0.75 a day from the day after row 251.
    ("PIAG", (LN3 / 10, 60, 0.9, 0.1, 10), 4 * 0.75 - (0.9 + 0.1 * 50), 259),
    ("DMP", (LN3 / 10, 60, 3.4, 0.5, -0.1, 10), 4 * 0.75 - (3.4 + 0.5 * 9 - 0.1 * 20), 259),
    # A threshold below 0 is met only once the days are short.
    ("DMP", (LN3 / 10, 60, -10, 0, 0, 10), 4 * 0.75 + 10, 251),
]


@pytest.mark.parametrize(("name", "parameters", "excess", "row"), CASES)
def test_sum_and_date(name, parameters, excess, row):
    checked = 120 if PROCESSES[name].season == "spring" else 255
    assert excess_on(checked, name, parameters) == pytest.approx(excess)
    assert date_row(name, parameters) == row


def test_dormphot():
    """Dormancy grows by 0.75 * 0.5 a day, and reaches 29.9 on row 80.

    Rows 80 to 110 then chill by 0.5 each, which is 2 over C_crit. So the critical day length is
    24 / 4 h, the half-way temperature 60 / 6 C, and a warm day forces by 0.75.
    """
    parameters = LN3 / 5, 8, 0.5, 5, -LN3 / 5, LN3 / 2, log(5) / 6, 50, 13.5, 9, 29.9
    sums = {row: excess_on(row, "DP", parameters) + 50 for row in (79, 80, 120, 124)}
    assert sums[79] == 0 < sums[80]
    assert sums[124] - sums[120] == pytest.approx(4 * 0.75)


def test_every_model_has_a_case():
    assert {case[0] for case in CASES} | {"DP"} == set(PROCESSES)


@pytest.mark.parametrize(("name", "rest"), [("PA", (0.2, 90, 10)), ("SQ", (90, 0))])
def test_a_chill_triangle_out_of_order_gives_no_date(name, rest):
    assert date_row(name, (112, 100, 5, 5, 6, 10, *rest)) is None


def test_the_summer_summary():
    """5 degree days a day from row 2 reach 150 on row 31. Row 251 is the first short day."""
    weather = weather_of("autumn")
    weather[0, VPD], weather[0, PRECIP] = 2500, np.where(ROWS <= 50, 2, 2.1)
    weather[0, TMIN, 100:110] = 1.5
    ones = np.ones(1)
    windows = Windows("autumn", weather, np.array(["a"]), np.array([2000]), ones, ones, ones)
    # Only the 150 long days grow. Dry air halves them all, and a cold night ten of them again.
    index, minimum = (140 + 10 / 2) / 2, (71 * 5 + 10 * 1.5 + 140 * 10) / 221
    assert summer_summary(windows, {"a": 26})[0] == pytest.approx([4, index, minimum, 20])


def test_day_lengths():
    """At 45 degrees the solstice has 24 / pi * arccos(-tan 23.439 degrees) hours."""
    assert day_lengths_h(45)[[171, 353]] == pytest.approx([15.426, 8.574], abs=0.001)
    assert day_lengths_h(0) == pytest.approx(12)
    assert day_lengths_h(80)[[171, 353]].tolist() == [24, 0]
