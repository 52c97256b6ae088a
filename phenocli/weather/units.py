"""Units, codes for missing values, and the limits of what weather can be."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from phenocli.numeric import Floats

UnitSystem = Literal["metric", "imperial", "tenths"]


class Unit(NamedTuple):
    name: str
    spellings: str  # a pattern for its letters and digits
    size: float  # in degrees C, mm or Pa
    zero: float = 0.0  # what it reads at 0 degrees C


class Quantity(NamedTuple):
    units: tuple[Unit, ...]
    by_system: Mapping[UnitSystem, Unit]
    possible: tuple[float, float]  # just beyond the world records
    ordinary: tuple[float, float]  # where -99 or 999 is a reading, and not a code


_DEGREES = "(o|deg|degrees?)?"
_PER_DAY, _PER_HOUR = "(d|day)1?", "(h|hr|hour)1?"
_PER_TIME = f"(per)?({_PER_DAY}|{_PER_HOUR})?"
CELSIUS = Unit("degrees C", f"{_DEGREES}(c|celsius)", 1)
FAHRENHEIT = Unit("degrees F", f"{_DEGREES}(f|fahrenheit)", 5 / 9, 32)
KELVIN = Unit("kelvin", f"{_DEGREES}(k|kelvin)", 1, 273.15)
TENTH_CELSIUS = Unit("tenths of a degree C", f"(01|tenths?(of)?){_DEGREES}(c|celsius)", 0.1)
MILLIMETRE = Unit("mm", f"(mm|millimet(er|re)s?|kgm2|lm2){_PER_TIME}", 1)
CENTIMETRE = Unit("cm", f"cm{_PER_TIME}", 10)
INCH = Unit("inches", f"(in|inch|inches){_PER_TIME}", 25.4)
TENTH_MILLIMETRE = Unit("tenths of a mm", "(01|tenths?(of)?)mm", 0.1)
PASCAL = Unit("Pa", "pa", 1)

TEMPERATURE = Quantity(
    (CELSIUS, FAHRENHEIT, KELVIN, TENTH_CELSIUS),
    {"metric": CELSIUS, "imperial": FAHRENHEIT, "tenths": TENTH_CELSIUS},
    possible=(-90, 58),
    ordinary=(-70, 58),
)
PRECIPITATION = Quantity(
    (MILLIMETRE, CENTIMETRE, INCH, TENTH_MILLIMETRE),
    {"metric": MILLIMETRE, "imperial": INCH, "tenths": TENTH_MILLIMETRE},
    possible=(0, 2000),
    ordinary=(0, 500),
)
PRESSURE_DEFICIT = Quantity(
    (PASCAL, Unit("hPa", "hpa|mb|mbar", 100), Unit("kPa", "kpa", 1000)),
    {"metric": PASCAL, "imperial": PASCAL, "tenths": PASCAL},
    possible=(-1000, 18000),  # estimates of it dip below zero in saturated air
    ordinary=(-50, 6000),
)
QUANTITIES = dict.fromkeys(("tmean", "tmin", "tmax", "spot"), TEMPERATURE) | {
    "precip": PRECIPITATION,
    "vpd": PRESSURE_DEFICIT,
}

_CODES = (99, 99.9, 99.99, 999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 99999, 32767, 32768)


def letters_and_digits(text: str) -> str:
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKC", text).lower())


def find_unit(text: str, quantity: Quantity) -> Unit | None:
    spelling = letters_and_digits(text)
    return next((unit for unit in quantity.units if re.fullmatch(unit.spellings, spelling)), None)


def hours_of_rate(unit_text: str) -> int | None:
    """Return 24 for `mm/day`, 1 for `mm/h`, and None for an amount such as `mm`."""
    for period, hours in ((_PER_DAY, 24), (_PER_HOUR, 1)):
        if re.search(f"[/ ]{period}$", unit_text.lower().replace("-", "")):
            return hours
    return None


def to_metric(values: Floats, unit: Unit, quantity: Quantity) -> Floats:
    """Convert to degrees C, mm or Pa. Codes such as -999 become NaN."""
    metric = (values - unit.zero) * unit.size
    lowest, highest = quantity.ordinary
    odd = np.flatnonzero((metric < lowest) | (metric > highest))
    metric[odd[np.isin(np.abs(values[odd]), _CODES)]] = np.nan
    return metric


def system_of_ghcn_order(temperatures: Floats, precipitation: Floats) -> UnitSystem | None:
    """Return the units of a GHCN-Daily order if its values rule out the others.

    Only metric orders have fractions of a degree, and only imperial ones hundredths in the rain.
    Tenths have no fractions at all.
    """
    if has_fractions(temperatures):
        return "metric"
    too_hot_for_celsius = (temperatures > TEMPERATURE.possible[1]).any()
    if has_fractions(precipitation * 10) or (too_hot_for_celsius and has_fractions(precipitation)):
        return "imperial"
    return None


def has_fractions(values: Floats) -> bool:
    return bool((np.abs(values - values.round()) > 1e-6).any())
