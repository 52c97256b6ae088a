"""The process models, each as what one day adds to a sum and what that sum must reach.

An equation takes the parameters `p` in their published order, the `day` (its row from 1, mean and
minimum temperature [C], length [h]), the year's `summer` summary, and two running states that start
at 0. It returns the day's rate, the threshold, and the new states. The date is the first row on
which the summed rates reach the threshold.

In the docstrings R is the day's rate, T the mean temperature [C] and L the day length [h].

These are plain functions; simulation.py compiles them. The forms are those that Garnot et al. ran
for "Deep learning meets tree phenology modeling: PhenoFormer vs. process-based models": phenor's
(Hufkens et al. 2018) in spring, and their own in autumn. Each cites what those two cite for it.
"""

import math

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS

Day = tuple[int, float, float, float]
State = tuple[float, float]
Step = tuple[float, float, float, float]
ANOMALY, GROWTH_INDEX, SUMMER_TMIN, DRY_DAYS = range(4)
MIDSUMMER_ROW, SOLSTICE_ROW = 182, 173  # 1 July and 22 June, as in the authors' code


def sigmoid(z: float) -> float:
    """Return 1 / (1 + exp(-z)), without overflow."""
    if z > 40:
        return 1.0
    return 0.0 if z < -700 else 1 / (1 + math.exp(-z))


def after(j: int, start: float) -> float:
    """Return 1 from the row after `start`, which is rounded half to even."""
    return 1.0 if j > np.rint(start) else 0.0


def degrees_above(t: float, base: float) -> float:
    return max(t - base, 0.0)


def chill_rate(t: float, t_opt: float, t_min: float, t_max: float) -> float:
    """Return a day's chill: a triangle that is 0 at `t_min` and `t_max` [C], and 1 at `t_opt`."""
    if t_min <= t < t_opt:
        return (t - t_min) / (t_opt - t_min)
    return 1 - (t - t_opt) / (t_max - t_opt) if t_opt <= t <= t_max and t_opt < t_max else 0.0


def dormancy_rate(t: float, length: float, a: float, b: float, l_crit: float) -> float:
    """Return DormPhot's induction, 0 to 1: high below `b` [C] and on days under `l_crit` [h]."""
    return sigmoid(-a * (t - b)) * sigmoid(-10 * (length - l_crit))


def power(value: float, exponent: float) -> float:
    """Raise to an exponent that is rounded to 0, 1 or 2."""
    whole = np.rint(exponent)
    return 1.0 if whole <= 0 else value if whole == 1 else value * value


def cooling(j: int, t: float, length: float, t_base: float, p_start: float, x: float) -> float:
    """Return degrees of cold, to the power `x`, on the short days after midsummer."""
    return power(t_base - t, x) if j > MIDSUMMER_ROW and length < p_start and t < t_base else 0.0


def shortened(j: int, length: float, p_start: float, already: float) -> float:
    """Return 1 from the first day after the solstice that is no longer than `p_start`."""
    return 1.0 if already or (j > SOLSTICE_ROW and length <= p_start) or j == DAYS else 0.0


def tt(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Thermal time: R = max(T - T_base, 0) after row t0, up to F_crit [degree days].

    Basler (2016).
    """
    j, t, _, _ = day
    t0, t_base, f_crit = p[0], p[1], p[2]
    return after(j, t0) * degrees_above(t, t_base), f_crit, 0.0, 0.0


def ptt(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Photothermal time: R = max(T - T_base, 0) L / 24 after row t0. Basler (2016)."""
    j, t, _, length = day
    t0, t_base, f_crit = p[0], p[1], p[2]
    return length / 24 * after(j, t0) * degrees_above(t, t_base), f_crit, 0.0, 0.0


def ptts(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Photothermal time with a sigmoid response: R = sigmoid(b (T - c)) L / 24 after row t0.

    b [1/C] is the slope and c [C] the midpoint. Basler (2016).
    """
    j, t, _, length = day
    t0, b, c, f_crit = p[0], p[1], p[2], p[3]
    return length / 24 * after(j, np.floor(t0)) * sigmoid(b * (t - c)), f_crit, 0.0, 0.0


def m1(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Thermal time amplified by long days: R = max(T - T_base, 0) (L / 10)^k after row t0.

    Basler (2016).
    """
    j, t, _, length = day
    t0, t_base, k, f_crit = p[0], p[1], p[2], p[3]
    warmth = after(j, np.floor(t0)) * degrees_above(t, t_base)
    return warmth * (length / 10) ** k if warmth else 0.0, f_crit, 0.0, 0.0


def at(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Alternating model: thermal time must exceed a + b exp(c C).

    C counts the days below T_base after row t0. With c < 0, chill lowers the need for heat. Basler
    (2016).
    """
    j, t, _, _ = day
    t0, t_base, a, b, c = p[0], p[1], p[2], p[3], p[4]
    chill_days, extra = state
    if after(j, t0) and t < t_base:
        chill_days += 1
        extra = b * math.exp(min(c * chill_days, 600.0))
    threshold = a + (extra if chill_days else b)
    must_exceed = threshold + abs(threshold) * 2e-16 + 1e-300
    return after(j, t0) * degrees_above(t, t_base), must_exceed, chill_days, extra


def pa(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Parallel model: thermal time, slowed while chill is short of C_req.

    The factor rises in a line from C_ini to 1 with the chill summed after row t0_chill. Basler
    (2016).
    """
    j, t, _, _ = day
    t0, t0_chill, t_base, t_opt, t_min, t_max = p[0], p[1], p[2], p[3], p[4], p[5]
    chill, _ = state
    c_ini, f_crit, c_req = p[6], p[7], p[8]
    chill += after(j, t0_chill) * chill_rate(t, t_opt, t_min, t_max)
    readiness = 1.0 if chill >= c_req else c_ini + chill * (1 - c_ini) / c_req
    threshold = f_crit if t_min < t_opt < t_max else math.inf
    return after(j, t0) * degrees_above(t, t_base) * readiness, threshold, chill, 0.0


def sq(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Sequential model: thermal time, if the chill between rows t0_chill and t0 reached C_req.

    Basler (2016).
    """
    j, t, _, _ = day
    t0, t0_chill, t_base, t_opt, t_min, t_max = p[0], p[1], p[2], p[3], p[4], p[5]
    chill, _ = state
    f_crit, c_req = p[6], p[7]
    if j < np.rint(t0):
        chill += after(j, t0_chill) * chill_rate(t, t_opt, t_min, t_max)
    is_valid = t_min < t_opt < t_max and np.rint(t0_chill) < np.rint(t0)
    rate = after(j, t0) * degrees_above(t, t_base) if chill >= c_req else 0.0
    return rate, f_crit if is_valid else math.inf, chill, 0.0


def dp(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """DormPhot: dormancy induction up to D_crit, then chilling and forcing side by side.

    Chill lowers the critical day length, and days longer than that lower the temperature at which
    forcing is half its greatest. Caffarra, Donnelly and Chuine (2011).
    """
    _, t, _, length = day
    a, b, c, d, e, f, g = p[0], p[1], p[2], p[3], p[4], p[5], p[6]
    dormancy, chill = state
    f_crit, c_crit, l_crit, d_crit = p[7], p[8], p[9], p[10]
    if dormancy < d_crit:
        dormancy += dormancy_rate(t, length, a, b, l_crit)
    if dormancy < d_crit:
        return 0.0, f_crit, dormancy, chill
    chill += sigmoid(-(c * (t - d) ** 2 + (t - d)))
    half_length = 24 * sigmoid(-f * (chill - c_crit))
    half_temperature = 60 * sigmoid(-g * (length - half_length))
    return sigmoid(-e * (t - half_temperature)), f_crit, dormancy, chill


def wm(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """White's model: the first day after 1 July below T_b2, or below T_b1 and shorter than P_b.

    White, Thornton and Running (1997).
    """
    j, t, _, length = day
    t_b1, t_b2, p_b = p[0], p[1], p[2]
    is_cold = (length < p_b and t < t_b1) or t < t_b2
    return 1.0 if j > MIDSUMMER_ROW and is_cold else 0.0, 1.0, 0.0, 0.0


def dm1(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Delpierre's model, weakened by short days: R = (T_base - T)^x (L / P_start)^y.

    Only days after 1 July that are below T_base and shorter than P_start count. Delpierre et al.
    (2009).
    """
    j, t, _, length = day
    t_base, x, y, f_crit, p_start = p[0], p[1], p[2], p[3], p[4]
    rate = cooling(j, t, length, t_base, p_start, x) * power(length / p_start, y)
    return rate, f_crit, 0.0, 0.0


def dm2(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Delpierre's model, amplified by short days: R = (T_base - T)^x (1 - L / P_start)^y.

    The days that count are those of DM1. Delpierre et al. (2009).
    """
    j, t, _, length = day
    t_base, x, y, f_crit, p_start = p[0], p[1], p[2], p[3], p[4]
    rate = cooling(j, t, length, t_base, p_start, x) * power(1 - length / p_start, y)
    return rate, f_crit, 0.0, 0.0


def dm1_za20(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """DM1 with x = y = 1. Zani et al. (2020)."""
    j, t, _, length = day
    t_base, f_crit, p_start = p[0], p[1], p[2]
    return cooling(j, t, length, t_base, p_start, 1.0) * (length / p_start), f_crit, 0.0, 0.0


def jm(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Cold degree days: R = T_base - T, on the days that count in DM1. Jeong and Medvigy (2014)."""
    j, t, _, length = day
    t_base, f_crit, p_start = p[0], p[1], p[2]
    return cooling(j, t, length, t_base, p_start, 1.0), f_crit, 0.0, 0.0


def dpdi(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """DormPhot's dormancy induction, from 2 July: R is the dormancy summed so far.

    Caffarra, Donnelly and Chuine (2011).
    """
    j, t, _, length = day
    a, b, l_crit, d_crit = p[0], p[1], p[2], p[3]
    dormancy, _ = state
    dormancy += after(j, MIDSUMMER_ROW) * dormancy_rate(t, length, a, b, l_crit)
    return dormancy, d_crit, dormancy, 0.0  # a sum of a sum, as published


def dm1s(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """DM1 whose threshold is a_s + b_s times the days by which spring was late.

    Delpierre et al. (2009) and Liu et al. (2020).
    """
    j, t, _, length = day
    t_base, x, y, a_s, b_s, p_start = p[0], p[1], p[2], p[3], p[4], p[5]
    rate = cooling(j, t, length, t_base, p_start, x) * power(length / p_start, y)
    return rate, a_s + b_s * summer[ANOMALY], 0.0, 0.0


def dpdis(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """DPDI whose threshold is a_s + b_s times the days by which spring was late.

    Caffarra, Donnelly and Chuine (2011) and Liu et al. (2020).
    """
    j, t, _, length = day
    a, b, a_s, b_s, l_crit = p[0], p[1], p[2], p[3], p[4]
    dormancy, _ = state
    dormancy += after(j, MIDSUMMER_ROW) * dormancy_rate(t, length, a, b, l_crit)
    return dormancy, a_s + b_s * summer[ANOMALY], dormancy, 0.0


def piag(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """Photosynthesis-influenced autumn: R = sigmoid(-a (Tmin L - b)) once L has reached P_start.

    The threshold is n + o times the summer's growing-season index. Zani et al. (2020).
    """
    j, _, tmin, length = day
    a, b, n, o, p_start = p[0], p[1], p[2], p[3], p[4]
    begun, _ = state
    rate = sigmoid(-a * (tmin * length - b)) if begun else 0.0
    return rate, n + o * summer[GROWTH_INDEX], shortened(j, length, p_start, begun), 0.0


def dmp(p: Floats, day: Day, summer: Floats, state: State) -> Step:
    """The rate of PIAG, up to g + h (mean summer minimum [C]) + i (dry summer days).

    Zani et al. (2020) and Meier and Bigler (2023).
    """
    j, _, tmin, length = day
    a, b, g, h, i, p_start = p[0], p[1], p[2], p[3], p[4], p[5]
    begun, _ = state
    rate = sigmoid(-a * (tmin * length - b)) if begun else 0.0
    begun = shortened(j, length, p_start, begun)
    threshold = g + h * summer[SUMMER_TMIN] + i * summer[DRY_DAYS]
    return rate, threshold if begun else math.inf, begun, 0.0
