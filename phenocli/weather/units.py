"""Units, codes for missing values, and the limits of what weather can be."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.numeric import Floats
from phenocli.tables.reader import Table

UnitSystem = Literal["metric", "imperial", "tenths"]
# What a format says of columns that state no unit. `usual` is metric unless the user says
# otherwise, and `open` needs the user's word unless the values settle it.
UnitRule = Literal["metric", "tenths", "usual", "open"]

log = logger_of(__name__)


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


class RawColumn(NamedTuple):
    """A variable as the file has it."""

    header: str
    unit: str  # as stated, or empty
    is_bare_f: bool  # the unit is only a suffix `_F`
    values: Floats


class Converted(NamedTuple):
    metric: dict[str, Floats]  # by variable, in degrees C, mm or Pa
    assumed: str  # the temperatures' unit, if neither the file nor its format fixes it


_DEGREES = "(o|deg|degrees?)?"
_PER_DAY, _PER_HOUR = "(d|day)1?", "(h|hr|hour)1?"
_PER_TIME = f"(per)?({_PER_DAY}|{_PER_HOUR})?"
CELSIUS = Unit("degrees C", f"{_DEGREES}(c|celsius)", 1)
FAHRENHEIT = Unit("degrees F", f"{_DEGREES}(f|fahrenheit)", 5 / 9, 32)
KELVIN = Unit("kelvin", f"{_DEGREES}(k|kelvin)", 1, 273.15)
TENTH_CELSIUS = Unit("tenths of a degree C", f"(01|tenths?(of)?){_DEGREES}(c|celsius)", 0.1)
MILLIMETRE = Unit("mm", f"(mm|millimet(er|re)s?|kgm2|lm2){_PER_TIME}", 1)
CENTIMETRE = Unit("cm", f"cm{_PER_TIME}", 10)
METRE = Unit("m", "m|met(er|re)s?", 1000)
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
    (MILLIMETRE, CENTIMETRE, METRE, INCH, TENTH_MILLIMETRE),
    {"metric": MILLIMETRE, "imperial": INCH, "tenths": TENTH_MILLIMETRE},
    possible=(-0.1, 2000),  # reanalyses have rounding errors below zero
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

# What loggers and archives write for a missing value, with either sign.
_CODES = (99, 99.9, 99.99, 999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 99999, 32767, 32768)
_HOTTEST_MONTH_C = 43  # the highest monthly mean on record is 42.3
_LOWEST_KELVIN = 180  # colder than any weather in K, and hotter than any in degrees F
_MOST_OF_A_YEAR = 330  # days, of which some are surely in summer
_ASK_FOR_UNITS = f"{setting('units')} metric (C, mm), imperial (F, inches) or tenths (of C and mm)"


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


def convert(
    table: Table,
    columns: Mapping[str, RawColumn],
    rule: UnitRule,
    asked: UnitSystem | None,
    days: int,
) -> Converted:
    """Return each variable in degrees C, mm or Pa, and refuse values that cannot be weather.

    `days` is the number of the year's days that have a row.
    """
    stated = {name: _stated_unit(table, name, column) for name, column in columns.items()}
    suffixed = {name: column for name, column in columns.items() if column.is_bare_f}
    if suffixed and not _means_fahrenheit(table, suffixed, INCH in stated.values(), asked, days):
        stated |= dict.fromkeys(suffixed)
    if all(stated.values()) or rule == "metric":
        system: UnitSystem = "metric"
    elif rule == "usual":
        system = asked or _usual_system(table, columns, stated)
    elif rule == "tenths" and not any(_has_fractions(c.values) for c in columns.values()):
        system = "tenths"
    else:
        system = _system_from_values(table, columns, asked)
    metric = {}
    for name, column in columns.items():
        unit = stated[name] or QUANTITIES[name].by_system[system]
        metric[name] = _to_metric(column.values, unit, QUANTITIES[name])
        if (row := _first_impossible(name, metric[name], bool(stated[name]))) is None:
            continue
        problem = (
            f"{table.place(row)}: {column.header} {column.values[row]:g} cannot be {unit.name}"
        )
        if stated[name] or rule in ("metric", "tenths") or QUANTITIES[name] is not TEMPERATURE:
            raise InputError(f"{problem}. Correct it, or leave the cell empty.")
        example = f"{name} ({'K' if column.values[row] > _LOWEST_KELVIN else 'F'})"
        raise UsageError(
            f"{problem}. Correct it, pass {_ASK_FOR_UNITS}, or head the column like '{example}'."
        )
    if "vpd" in metric and not stated["vpd"]:
        _check_pascals(table, metric["vpd"])
    _check_order(table, columns, metric)
    if "precip" in metric:
        metric["precip"][metric["precip"] < 0] = 0
    is_fixed = rule in ("metric", "tenths") or all(
        unit for name, unit in stated.items() if QUANTITIES[name] is TEMPERATURE
    )
    return Converted(metric, "" if is_fixed else TEMPERATURE.by_system[system].name)


def _means_fahrenheit(
    table: Table,
    columns: Mapping[str, RawColumn],
    has_inches: bool,
    asked: UnitSystem | None,
    days: int,
) -> bool:
    """Tell what the `_F` of these columns means. Flux towers mean `gap-filled`."""
    if has_inches or any(
        _first_impossible(name, _to_metric(column.values.copy(), CELSIUS, TEMPERATURE), False)
        is not None
        for name, column in columns.items()
    ):
        return True
    if asked:
        return asked == "imperial"
    if days >= _MOST_OF_A_YEAR:  # a summer in degrees F would have shown
        return False
    raise UsageError(
        f"{table.name}: the F in {next(iter(columns.values())).header!r} may mean Fahrenheit or "
        f"gap-filled, and the values fit both. Pass {_ASK_FOR_UNITS}."
    )


def _stated_unit(table: Table, variable: str, column: RawColumn) -> Unit | None:
    quantity = QUANTITIES[variable]
    unit = find_unit(column.unit, quantity)
    if column.unit and not unit:
        raise InputError(
            f"{table.name}: the unit {column.unit!r} of column {column.header!r} is not known. "
            f"Use {' or '.join(known.name for known in quantity.units)}."
        )
    return unit


def _usual_system(
    table: Table, columns: Mapping[str, RawColumn], stated: Mapping[str, Unit | None]
) -> UnitSystem:
    """Return metric, unless another column's stated unit puts that in doubt."""
    imperial = [name for name, unit in stated.items() if unit in (FAHRENHEIT, INCH)]
    if imperial and any(not unit for name, unit in stated.items() if name != "vpd"):
        raise UsageError(
            f"{table.name}: column {columns[imperial[0]].header!r} is not metric, and "
            f"others state no unit. Pass {_ASK_FOR_UNITS} for those."
        )
    return "metric"


def _system_from_values(
    table: Table, columns: Mapping[str, RawColumn], asked: UnitSystem | None
) -> UnitSystem:
    """Return the units of a GHCN-Daily order, if the user names them or its values show them.

    Only metric orders have fractions of a degree, and only imperial ones hundredths in the rain.
    Tenths have no fractions at all.
    """
    # Codes such as 999.9 must not pass for evidence.
    values = {n: c.values[np.abs(c.values) < 99] for n, c in columns.items() if n != "vpd"}
    rain = values.pop("precip", np.empty(0))
    temperatures = np.concatenate([np.empty(0), *values.values()])
    too_hot_for_celsius = (temperatures > TEMPERATURE.possible[1]).any()
    shown: UnitSystem | None = None
    if _has_fractions(temperatures):
        shown = "metric"
    elif _has_fractions(rain * 10) or (too_hot_for_celsius and _has_fractions(rain)):
        shown = "imperial"
    if asked:
        if shown and shown != asked:
            log.warning("%s is read as %s, but its values look %s", table.name, asked, shown)
        return asked
    if not shown:
        raise UsageError(
            f"{table.name} (GHCN-Daily) does not state its units. Pass {_ASK_FOR_UNITS}."
        )
    log.info("%s is read as %s, which its values show", table.name, shown)
    return shown


def _has_fractions(values: Floats) -> bool:
    return bool((np.abs(values - values.round()) > 1e-6).any())


def _to_metric(values: Floats, unit: Unit, quantity: Quantity) -> Floats:
    """Convert to degrees C, mm or Pa. Codes such as -999 become NaN, maybe in place."""
    metric = values if (unit.zero, unit.size) == (0, 1) else (values - unit.zero) * unit.size
    lowest, highest = quantity.ordinary
    odd = np.flatnonzero((metric < lowest) | (metric > highest))
    metric[odd[np.isin(np.abs(values[odd]), _CODES)]] = np.nan
    return metric


def _first_impossible(variable: str, metric: Floats, is_stated: bool) -> int | None:
    quantity = QUANTITIES[variable]
    lowest, highest = quantity.possible
    wrong = (metric < lowest) | (metric > highest)
    # A cold season in degrees F may hold no value that is impossible on its own.
    if quantity is TEMPERATURE and variable != "tmax" and not is_stated and not wrong.any():
        hot = metric > _HOTTEST_MONTH_C
        wrong = hot & (hot.sum() > 0.1 * len(hot))
    return int(wrong.argmax()) if wrong.any() else None


def _check_pascals(table: Table, vpd: Floats) -> None:
    """Refuse a deficit that stays so low that it must be in kPa or hPa."""
    known = vpd[~np.isnan(vpd)]
    if 0 < known.max(initial=0) < (100 if len(known) > 90 else 10):
        raise InputError(
            f"{table.name}: vpd never exceeds {known.max():g}, which is too low for Pa. "
            "Head the column 'vpd (kPa)', 'vpd (hPa)' or 'vpd (Pa)'."
        )


def _check_order(
    table: Table, columns: Mapping[str, RawColumn], metric: Mapping[str, Floats]
) -> None:
    """Refuse swapped columns. Real records have single days with tmin over tmax, never most."""
    for lower, upper in (("tmin", "tmax"), ("tmin", "tmean"), ("tmean", "tmax")):
        if lower not in metric or upper not in metric:
            continue
        swapped = metric[lower] > metric[upper]
        if swapped.sum() > (metric[lower] <= metric[upper]).sum():
            raise table.error(
                int(swapped.argmax()),
                f"{columns[lower].header} is above {columns[upper].header}, as in most rows. "
                "Check the headers and the units.",
            )
