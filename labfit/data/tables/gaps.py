"""Readings that are missing, and the numbers that loggers write in their place."""

import re
from typing import SupportsInt

import numpy as np

from labfit.data.source import Array
from labfit.data.tables.sheet import Sheet

CUSTOMARY = re.compile(r"-?(9{2,}(\.9+)?|999\.25|3276[78]|65535|214748364[78])")
TOO_LOW = re.compile(r"[<≤].*|n\.? ?d\.?|not detected|below .*|b\.?[dq]\.?l\.?|blq", re.I)


def sentinels(values: Array) -> Array:
    """Which values stand for "no reading": a number such as -9999, far from all the others."""
    found = np.zeros(values.shape, bool)
    rest = values[~np.isnan(values)]
    for _ in range(3):  # a file may use a few
        if not len(rest):
            break
        ends = [end for end in (rest.min(), rest.max()) if end]
        usual = [end for end in ends if CUSTOMARY.fullmatch(f"{end:.10g}")]
        far = [end for end in ends if _is_far(end, rest[~np.isin(rest, [end, *usual])], usual)]
        if not far:
            break
        found |= np.isin(values, far)
        rest = rest[~np.isin(rest, far)]
    return found


def _is_far(value: float, others: Array, customary: list[float]) -> bool:
    if not len(others) or not (width := np.ptp(others)):
        return False
    away = max(others.min() - value, value - others.max())
    if value in customary:
        return bool(away > 2 * width or (value < 0 <= others.min() and away > width / 50))
    return bool(away > 100 * max(width, np.abs(others).max()) and len(np.unique(others)) >= 10)


def are_too_low(sheet: Sheet, column: int) -> bool:
    """Whether most of a column's gaps say that the reading was below a limit."""
    if sheet.is_parsed(column):
        return False
    cells = sheet.frame[column][sheet.gaps(column, True)].astype(str).str.strip()
    return bool(2 * cells.str.fullmatch(TOO_LOW).sum() > len(cells))


def filled(counts: dict[str, int], how: str) -> list[str]:
    """A sentence on the cells of each column that were filled in, if any were."""
    each = [f"{count:,} in {name}" for name, count in counts.items() if count]
    cells = counted(sum(counts.values()), "missing cell")
    return [f"Filled in {cells} with {how}: {listed(each)}."] if each else []


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if int(count) == 1 else 's'}"


def listed(items: list[str], most: int = 10) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")
