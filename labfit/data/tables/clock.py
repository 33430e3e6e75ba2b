"""A series' clock: finding it, putting the rows in its order, and naming its gaps."""

import re
import warnings
from dataclasses import dataclass, replace

import numpy as np

from labfit.data.source import Array
from labfit.data.tables.gaps import counted
from labfit.data.tables.identifiers import TIME, is_even, is_whole
from labfit.data.tables.sheet import Sheet, key
from labfit.errors import LabFitError

DAY = 86_400
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?", re.I)
REMEDY = "Name the column of times in data.clock"


@dataclass(frozen=True)
class Ordered:
    sheet: Sheet  # oldest first; its rows keep their numbers in the file
    clocks: list[int]
    notes: list[str]


def in_time_order(sheet: Sheet, name: str | None, target: str | None) -> Ordered:
    """`name` is the clock's, "" for none, or None to find it."""
    place = sheet.find([name])[0] if name else None if name == "" else _find(sheet, target)
    if place is None:
        return Ordered(sheet, [], [])
    times, clocks = _times(sheet, place), [place]
    keys = [times]
    # A date may come with a time of day, and a year with its month.
    for other in sheet.columns[sheet.columns.index(place) + 1 : -1][:3]:
        if _are_distinct(keys):
            break
        if _holds_times_of_day(sheet, other):
            keys, clocks = [times := times + _seconds_of_day(sheet, other)], [*clocks, other]
        elif sheet.is_parsed(other) and is_whole(part := sheet.frame[other].to_numpy(float)):
            keys = [*keys, part]
    is_distinct, steps = _are_distinct(keys), np.diff(times)
    if is_distinct:
        order = np.lexsort(keys[::-1])
    else:
        keys = [times]
        rows = np.arange(len(times))[:: -1 if np.sum(steps < 0) > np.sum(steps > 0) else 1]
        order = rows[times[rows].argsort(kind="stable")]
        repeats = np.flatnonzero(np.diff(times[order]) == 0)
        if len(repeats) > len(times) / 10 and (order != rows).any():
            problem = "this time is also in another row. Give one series, with a row for each time."
            raise sheet.error(order[repeats[0] + 1], place, problem)
    notes = []
    if (np.diff(order) < 0).any():
        sheet = replace(sheet, frame=sheet.frame.iloc[order])
        notes = [f"The rows were put in the order of {sheet.name(place)}, oldest first."]
    if len(keys) == 1:
        notes += _irregularities(sheet, place, times[order])
    return Ordered(sheet, clocks, notes)


def _are_distinct(keys: list[Array]) -> bool:
    import pandas as pd

    return not pd.DataFrame(dict(enumerate(keys))).duplicated().any()


def _find(sheet: Sheet, target: str | None) -> int | None:
    dates = [j for j in sheet.columns if sheet.holds_dates(j)]
    if dates := [j for j in dates if len(set(sheet.sample(j))) > 1]:
        return min(dates, key=lambda j: _holds_times_of_day(sheet, j))
    numbers = [j for j in sheet.columns if sheet.holds_numbers(j)]
    ranked: dict[int, dict[int, bool]] = {}
    for place in numbers if len(numbers) > 1 and len(sheet.frame) > 2 else ():
        if key(sheet.name(place)) != key(target or ""):
            # The last column is the target, unless it is plainly a clock.
            is_last = not target and place == numbers[-1]
            if rank := _rank(sheet, place, numbers[-1], is_last):
                ranked.setdefault(rank, {})[place] = _falls(sheet.numbers(place, gaps=True))
    if not ranked:
        return None
    best = ranked[max(ranked)]
    if len(set(best.values())) > 1:
        names = " and ".join(sheet.name(j) for j in best)
        raise LabFitError(f"In {sheet.path}, {names} run in opposite directions. {REMEDY}.")
    return next(iter(best))


def _falls(values: Array) -> bool:
    return bool(2 * np.count_nonzero(np.diff(values) < 0) > np.count_nonzero(np.diff(values)))


def _rank(sheet: Sheet, place: int, last: int, is_target: bool) -> int:
    """How sure it is that a column of numbers is the clock, from 0 to 4."""
    try:
        values = sheet.numbers(place, gaps=True)
    except LabFitError:
        return 0
    is_named = bool(TIME.fullmatch(key(sheet.name(place))))
    known = values[~np.isnan(values)]
    steps = np.diff(known) * (-1 if _falls(known) else 1)
    if len(known) < 0.9 * len(values) or not steps.any():
        return 0
    is_first, is_year = place == sheet.columns[0], 1500 < known.min() < known.max() < 2200
    if (steps >= 0).all():
        if is_named or (is_year and is_first and is_whole(known)):
            return 4
        if np.mean(steps > 0) > 0.9 and is_even(steps):
            # An index that was added on saving counts up, whichever way time runs.
            is_index = known[0] in (0, 1) and (steps == 1).all()
            is_exact = np.isclose(steps, np.median(steps), rtol=0.01).mean() > 0.9
            return 0 if is_target and not is_exact else 1 if is_index or is_target else 3
        return 2 if np.mean(steps > 0) > 0.9 and not is_target else 0
    if is_first and is_year and is_whole(known):
        rows = np.unique_counts(known).counts
        if np.isin(rows, (4, 12)).mean() > 0.6:  # a row for each quarter or month
            return 4
    # Out of order, a clock shows by its even steps, and by the smooth series that it restores.
    if is_target or not (is_named or is_first) or len(known) < len(values):
        return 0
    steps = np.diff(values[order := values.argsort()])
    if np.mean(steps > 0) < 0.9 or not (is_named or is_even(steps)):
        return 0
    series = sheet.numbers(last, gaps=True)
    jumps = [np.nanmean(np.abs(np.diff(rows))) for rows in (series[order], series)]
    return 3 if jumps[0] < jumps[1] * (1.1 if is_named else 1) else 0


def _times(sheet: Sheet, place: int) -> Array:
    """In seconds, if they are dates."""
    if _holds_times_of_day(sheet, place):
        return np.unwrap(_seconds_of_day(sheet, place), period=DAY)
    if sheet.holds_dates(place):
        return _dates(sheet, place)
    values = sheet.numbers(place)
    if is_whole(values) and values.min() > 1800_00_00 and values.max() < 2200_00_00:
        days = _parsed(sheet.texts(place), "%Y%m%d")
        return values if np.isnan(days).any() else days
    return values


def _holds_times_of_day(sheet: Sheet, place: int) -> bool:
    return sheet.holds_dates(place) and all(map(TIME_OF_DAY.fullmatch, sheet.sample(place)))


def _seconds_of_day(sheet: Sheet, place: int) -> Array:
    texts = [f"1970-01-01 {text.replace(',', '.')}" for text in sheet.texts(place)]
    return _whole(sheet, place, [_parsed(texts, "ISO8601")], texts)[0]


def _dates(sheet: Sheet, place: int) -> Array:
    """Day first or month first, whichever makes every cell a date and gives the closer steps."""
    from pandas.tseries.api import guess_datetime_format

    texts = sheet.texts(place)
    formats: list[str] = ["ISO8601"]
    if not re.match(r"\d{4}-", texts[0]):
        with warnings.catch_warnings(action="ignore"):
            guesses = {guess_datetime_format(texts[0], first) for first in (False, True)}
        formats = sorted(form for form in guesses if form and not re.match("%Y.%d", form))
    readings = _whole(sheet, place, [_parsed(texts, form) for form in formats or ["%b-%y"]], texts)
    if len(readings) == 1 or (readings[0].argsort() == readings[1].argsort()).all():
        return min(readings, key=_unevenness)
    in_order = [t for t in readings if (np.diff(t) >= 0).all() or (np.diff(t) <= 0).all()]
    even = [t for t in readings if _unevenness(t) == 0]
    if len(best := even or in_order) != 1:
        problem = f"{texts[0]!r} could have its day or its month first. Write dates as 2024-01-31."
        raise sheet.error(0, place, problem)
    return best[0]


def _whole(sheet: Sheet, place: int, readings: list[Array], texts: list[str]) -> list[Array]:
    """The readings in which every cell is a time. Cells of several forms are read one by one."""
    if all(np.isnan(times).any() for times in readings):
        readings = [_parsed(texts, "mixed", first) for first in (False, True)]
    if whole := [times for times in readings if not np.isnan(times).any()]:
        return whole
    row = int(np.isnan(readings[0]).argmax())
    text = str(sheet.frame[place].iloc[row])
    raise sheet.error(row, place, f"{text[:40]!r} is not a time. Correct it, or delete the row.")


def _parsed(texts: list[str], form: str, day_first: bool = False) -> Array:
    import pandas as pd

    times = pd.to_datetime(texts, "coerce", day_first, format=form, utc=True)
    return np.asarray((times - pd.Timestamp(0, tz="UTC")).total_seconds())


def _unevenness(times: Array) -> float:
    """The share of steps that are not the usual one. Months differ by up to a tenth."""
    steps = np.diff(np.sort(times))
    return float(np.mean(np.abs(steps - np.median(steps)) > 0.15 * np.median(steps)))


def _irregularities(sheet: Sheet, place: int, times: Array) -> list[str]:
    steps, name, rows = np.diff(times), sheet.name(place), sheet.frame.index
    if not steps.any():
        return []
    ratios, found = steps / np.median(steps[steps > 0]), []
    if gaps := np.count_nonzero(ratios > 1.5):
        at = int(ratios.argmax())
        found.append(
            f"has {counted(gaps, 'gap')}, the longest of {ratios[at]:.3g} usual steps "
            f"between rows {rows[at]} and {rows[at + 1]}"
        )
    if repeats := np.count_nonzero(ratios == 0):
        found.append(f"repeats {repeats:,} of its times, as in row {rows[ratios.argmin() + 1]}")
    if uneven := np.count_nonzero((np.abs(ratios - 1) > 0.15) & (ratios > 0) & (ratios <= 1.5)):
        found.append(f"has {counted(uneven, 'uneven step')}")
    text = f"The clock, {name}, {', and '.join(found)}. Each row still counts as one step."
    return [text] if found else []
