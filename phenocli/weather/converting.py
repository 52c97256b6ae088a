"""Deciding a table's units, and refusing values that cannot be weather."""

import logging

import numpy as np

from phenocli.errors import InputError, UsageError
from phenocli.numeric import Floats
from phenocli.weather.gathering import RawTable
from phenocli.weather.units import (
    FAHRENHEIT,
    INCH,
    QUANTITIES,
    TEMPERATURE,
    Unit,
    UnitSystem,
    find_unit,
    has_fractions,
    system_of_ghcn_order,
    to_metric,
)

_ASK_FOR_UNITS = "--units metric (C, mm), imperial (F, inches) or tenths (of C and mm)"
_HOTTEST_MONTH_C = 43  # the highest monthly mean on record is 42.3

log = logging.getLogger(__name__)


def convert(table: RawTable, units: UnitSystem | None) -> dict[str, Floats]:
    """Return each variable in degrees C, mm or Pa."""
    stated = {variable: _stated_unit(table, variable) for variable in table.numbers}
    system = "metric" if all(stated.values()) else _unit_system(table, stated, units)
    metric = {}
    for variable, numbers in table.numbers.items():
        quantity = QUANTITIES[variable]
        unit = stated[variable] or quantity.by_system[system]
        metric[variable] = to_metric(numbers, unit, quantity)
        _check_possible(table, variable, metric[variable], unit, is_stated=bool(stated[variable]))
    if "vpd" in metric and not stated["vpd"]:
        _check_pascals(table, metric["vpd"])
    for lower, upper in (("tmin", "tmax"), ("tmin", "tmean"), ("tmean", "tmax")):
        if lower in metric and upper in metric:
            _check_order(table, lower, upper, metric[upper] - metric[lower])
    return metric


def _stated_unit(table: RawTable, variable: str) -> Unit | None:
    column, quantity = table.columns[variable], QUANTITIES[variable]
    unit = find_unit(column.unit, quantity)
    if column.unit and not unit:
        raise InputError(
            f"{table.file}: the unit {column.unit!r} of column {column.header!r} is not known. "
            f"Use {' or '.join(known.name for known in quantity.units)}."
        )
    return unit


def _unit_system(
    table: RawTable, stated: dict[str, Unit | None], asked: UnitSystem | None
) -> UnitSystem:
    """Return the units of the columns that state none."""
    rule = table.source.units
    if rule == "metric":
        return rule
    if rule == "tenths" and not any(map(has_fractions, table.numbers.values())):
        return rule
    if rule != "usual":
        return _system_from_values(table, asked)
    imperial = [variable for variable, unit in stated.items() if unit in (FAHRENHEIT, INCH)]
    if imperial and not asked and any(not unit for v, unit in stated.items() if v != "vpd"):
        raise UsageError(
            f"{table.file}: column {table.columns[imperial[0]].header!r} is not metric, and "
            f"others state no unit. Pass {_ASK_FOR_UNITS} for those."
        )
    return asked or "metric"


def _system_from_values(table: RawTable, asked: UnitSystem | None) -> UnitSystem:
    # Codes such as 999.9 must not pass for evidence.
    numbers = {v: values[np.abs(values) < 99] for v, values in table.numbers.items() if v != "vpd"}
    rain = numbers.pop("precip", np.empty(0))
    shown = system_of_ghcn_order(np.concatenate([np.empty(0), *numbers.values()]), rain)
    if asked:
        if shown and shown != asked:
            log.warning("%s is read as %s, but its values look %s", table.file, asked, shown)
        return asked
    if not shown:
        raise UsageError(
            f"{table.file} ({table.source.name}) does not state its units. Pass {_ASK_FOR_UNITS}."
        )
    log.info("%s is read as %s, which its values show", table.file, shown)
    return shown


def _check_possible(
    table: RawTable, variable: str, metric: Floats, unit: Unit, *, is_stated: bool
) -> None:
    quantity = QUANTITIES[variable]
    lowest, highest = quantity.possible
    wrong = (metric < lowest) | (metric > highest)
    # A cold season in degrees F may hold no value that is impossible on its own.
    if quantity is TEMPERATURE and variable != "tmax" and not is_stated and not wrong.any():
        hot = metric > _HOTTEST_MONTH_C
        wrong = hot & (hot.sum() > 0.1 * len(hot))
    if not wrong.any():
        return
    row = int(wrong.argmax())
    problem = (
        f"{table.place(row)}: {table.columns[variable].header} {table.numbers[variable][row]:g} "
        f"cannot be {unit.name}."
    )
    if is_stated or table.source.units in ("metric", "tenths") or quantity is not TEMPERATURE:
        raise InputError(f"{problem} Correct it, or leave the cell empty.")
    raise UsageError(
        f"{problem} Correct it, pass {_ASK_FOR_UNITS}, or head the column like '{variable} (K)'."
    )


def _check_pascals(table: RawTable, vpd: Floats) -> None:
    """Refuse a deficit that stays so low that it must be in kPa or hPa."""
    known = vpd[~np.isnan(vpd)]
    if 0 < known.max(initial=0) < (100 if len(known) > 90 else 10):
        raise InputError(
            f"{table.file}: vpd never exceeds {known.max():g}, which is too low for Pa. "
            "Head the column 'vpd (kPa)', 'vpd (hPa)' or 'vpd (Pa)'."
        )


def _check_order(table: RawTable, lower: str, upper: str, difference: Floats) -> None:
    """Real records have single days with tmin over tmax, but never most days."""
    swapped = difference < 0
    if swapped.sum() > (difference >= 0).sum():
        raise InputError(
            f"{table.place(int(swapped.argmax()))}: {table.columns[lower].header} is above "
            f"{table.columns[upper].header}, as in most rows. Check the headers and the units."
        )
