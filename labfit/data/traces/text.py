"""Traces in the CSV files that oscilloscopes save."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from labfit.data.source import Array
from labfit.data.tables.layout import NUMBER, Row, cell, number
from labfit.data.tables.sheet import Sheet, key
from labfit.data.traces.times import even_grid
from labfit.errors import LabFitError

# The times, if the file gives them, and each channel's name and values.
Channels = tuple[Array | None, list[tuple[str, Array]]]

TIME = re.compile(r"(t|x|times?|x-axis|seconds?|sequence|in [mun]?s)(\b|_).*")
COUNTER = re.compile(r"(sequence|index|samples?|points?|n|nr|no)\b.*")
ASSIGNMENT = re.compile(r"^([^=:]+)[=:](.+)")
PREFIXES = {"": 1, "k": 1e3, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
# What makers call the time between samples, and the time of the first.
STEP = ("increment", "tinc", "xinc", "sample interval", "sampling period")
START = ("t0", "xorg")


def sheet_channels(sheet: Sheet) -> Channels:
    sheet, facts, clocks = _separate_facts(sheet)
    clocks = clocks or [j for j in sheet.columns if _is_named(sheet, j, TIME)]
    counters = [j for j in sheet.columns if _is_named(sheet, j, COUNTER)]
    first = sheet.columns[0] if sheet.columns else 0
    if not clocks and not counters and len(sheet.columns) > 1 and _rises(sheet, first):
        # GW Instek repeats the times before each channel.
        clocks, others = sheet.columns[:-1:2], sheet.columns[2::2]
        if not all(sheet.frame[j].equals(sheet.frame[first]) for j in others):
            clocks = [first]
    channels = [j for j in sheet.columns if j not in clocks and j not in counters]
    channels = [j for j in channels if not _is_remarks(sheet, j)]
    # Keysight leaves rows without values where the record is narrower than the screen.
    valued = np.flatnonzero(sheet.frame[channels].notna().any(axis=1))
    if len(valued) < 2:
        raise LabFitError(f"{sheet.path} holds no trace of two samples or more. Save it again.")
    sheet = replace(sheet, frame=sheet.frame.iloc[valued[0] : valued[-1] + 1])
    values = [(sheet.name(j), sheet.numbers(j) * (_prefix(sheet, j, "v") or 1)) for j in channels]

    step = next((facts[name] for name in STEP if facts.get(name, 0) > 0), 0)
    step = step or (1 / facts["sample rate"] if facts.get("sample rate", 0) > 0 else 0)
    start = next((facts[name] for name in START if name in facts), None)
    if start is None and "zero index" in facts:
        start = -facts["zero index"] * step
    counters += [j for j in clocks if _counts(sheet, j)]
    if clocks := [j for j in clocks if j not in counters]:
        if _is_paired(sheet, clocks[0], step, [volts for _, volts in values]):
            sheet = replace(sheet, frame=sheet.frame.iloc[::2])
            values = [(name, (volts[::2] + volts[1::2]) / 2) for name, volts in values]
        t = _times(sheet, clocks[0], step, start)
        for other in clocks[1:]:
            if np.abs(_times(sheet, other, step, start) - t).max() > (t[1] - t[0]) / 2:
                problem = "this channel has its own times. Save each channel in its own file."
                raise sheet.error(0, other, problem)
        return t, values
    if "vertical scale" in facts and not any((volts % 1).any() for _, volts in values):
        raise LabFitError(
            f"{sheet.path} holds the converter's codes, not volts. Save the trace again with "
            'times and volts, which GW Instek calls "Detail CSV".'
        )
    # The stated start is the first row's time, whatever that row's number.
    index = sheet.numbers(counters[0]) if counters else np.arange(len(sheet.frame))
    if step and (back := np.diff(index) <= 0).any():
        problem = "the samples' numbers start again. Save one acquisition in each file."
        raise sheet.error(int(back.argmax()) + 1, counters[0], problem)
    return ((start or 0) + step * (index - index[0] + valued[0]) if step else None), values


def _is_paired(sheet: Sheet, clock: int, step: float, channels: list[Array]) -> bool:
    """Whether each time has two rows, with the least and the greatest value of its interval."""
    t = sheet.numbers(clock) * (_prefix(sheet, clock, "s") or 1)
    if len(t) < 4 or not np.array_equal(t[::2], t[1::2]) or not np.diff(t[::2]).all():
        return False
    if 0 < step < 0.75 * (t[2] - t[0]):  # the times were only rounded
        return False
    spans = [volts[1::2] - volts[::2] for volts in channels]
    if not all((span >= 0).all() or (span <= 0).all() for span in spans):
        problem = "each time occurs twice. Turn peak-detect mode off, or save more digits."
        raise sheet.error(1, clock, problem)
    return True


def _separate_facts(sheet: Sheet) -> tuple[Sheet, dict[str, float], list[int]]:
    """The columns of samples, the settings written above or beside them, and any known clocks."""
    top = [*sheet.above[-2:], *_rows(sheet, 1)]
    # Tektronix's TDS, and older Siglents: three columns of settings, then time and volts.
    blocks = {j for row in top for j, text in enumerate(row) if key(text) == "record length"}
    blocks = {j for j in blocks if j + 4 in sheet.columns and not sheet.holds_numbers(j)}
    rows = [*sheet.above, *(_rows(sheet, 20) if blocks else [])]
    pairs = [(row[j], row[j + 1]) for row in rows for j in range(len(row) - 1)]
    pairs += [found for row in rows for text in row for found in ASSIGNMENT.findall(text)]
    # Rigol puts the values of Start and Increment below their names.
    below = [pair for two in pairwise(sheet.above) for pair in zip(*two, strict=False)]
    below = [(name, value) for name, value in below if key(name) in ("start", "increment")]
    pairs += [("t0" if key(name) == "start" else name, value) for name, value in below]
    facts: dict[str, float] = {}
    for name, value in pairs:
        if key(name).rstrip(":") in ("horizontal units", "xunits") and key(value) == "hz":
            raise LabFitError(f"{sheet.path} holds a spectrum. Save the channel's waveform.")
        if key(name) == "pt fmt" and key(value) == "env":
            raise LabFitError(f"{sheet.path} was taken in peak-detect mode. Use normal mode.")
        text = value.rpartition(":")[2].strip().removesuffix("s")  # as in "CH1:1e-9" and "1e-9s"
        if NUMBER.fullmatch(text):
            facts.setdefault(key(name).rstrip(":"), number(text))
    beside = {j + k for j in blocks for k in range(3)}
    samples = [j for j in sheet.columns if j not in beside and sheet.frame[j].notna().any()]
    return replace(sheet, frame=sheet.frame[samples]), facts, sorted(j + 3 for j in blocks)


def _rows(sheet: Sheet, count: int) -> list[Row]:
    head = sheet.frame.head(count).reindex(columns=range(sheet.columns[-1] + 1))
    return [[str(value).strip() for value in row] for row in head.to_numpy(object)]


def _is_named(sheet: Sheet, column: int, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(key(cell(row, column))) for row in (sheet.names, sheet.units))


def _is_remarks(sheet: Sheet, column: int) -> bool:
    return not sheet.is_parsed(column) and not any(
        re.match(r"\W*\d|(?i:nan|inf)", text) for text in sheet.sample(column)
    )


def _rises(sheet: Sheet, column: int) -> bool:
    if re.match(r"(ch|channel|c) ?\d", key(sheet.name(column))):
        return False
    steps = np.diff(sheet.numbers(column))
    return bool((steps >= 0).all() and steps.any())


def _counts(sheet: Sheet, column: int) -> bool:
    """0, 1, 2, ... without a unit numbers the samples; it is not a time in seconds."""
    timed = _prefix(sheet, column, "s") or _is_named(sheet, column, re.compile("seconds?"))
    return not timed and bool((np.diff(sheet.numbers(column)) == 1).all())


def _unit(sheet: Sheet, column: int) -> str:
    """From the row of units, or from a name such as "Time (ms)", "t/ms" or "time_ms"."""
    named = re.search(r"[(\[/_ ]\s*([^\s()\[\]/_]+)\s*[)\]]?$", cell(sheet.names, column))
    return key(cell(sheet.units, column).strip("()[] ") or (named[1] if named else ""))


def _prefix(sheet: Sheet, column: int, symbol: str) -> float | None:
    unit = _unit(sheet, column)
    return PREFIXES.get(unit[:-1]) if unit.endswith(symbol) else None


def _times(sheet: Sheet, column: int, step: float, start: float | None) -> Array:
    """The times as written, less the rounding of their few printed digits."""
    prefix = _prefix(sheet, column, "s")
    if not prefix and re.fullmatch(r".?hz|min|h|[^a-z]s", _unit(sheet, column)):
        raise sheet.error(0, column, "the unit is not s, ms, us or ns. Save times in seconds.")
    t = sheet.numbers(column) * (prefix or 1)
    steps, index = np.diff(t), np.arange(len(t))
    if (steps < 0).any():
        problem = "time runs backwards. Save one acquisition in each file."
        raise sheet.error(int((steps < 0).argmax()) + 1, column, problem)
    even = even_grid(t)
    if steps.all():
        return even if np.abs(t - even).max() < 0.4 * (even[1] - even[0]) else t
    # Times repeat, so they were rounded to more than a step.
    if step and (start is not None or abs(even[1] - even[0] - step) > 1e-9 * step):
        even = t.mean() + step * (index - index.mean()) if start is None else start + step * index
    elif not step and np.count_nonzero(steps) < 100:
        even = np.full(len(t), np.inf)
    if np.abs(t - even).max() > max(steps.max(), 0.005 * np.abs(t).max()):
        problem = "times repeat, because they have too few digits. Use the oscilloscope's own file."
        raise sheet.error(int(steps.argmin()) + 1, column, problem)
    return np.asarray(even)
