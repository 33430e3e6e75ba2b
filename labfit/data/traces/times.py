"""The even grid behind times that were printed with few digits."""

from collections.abc import Iterator

import numpy as np

from labfit.data.source import Array

CHECKED = 50_000  # times that are enough to pin a grid down


def even_grid(t: Array) -> Array:
    """The roundest interval or rate that would have been printed as `t`; else the best fit."""
    index = np.arange(len(t))
    centred = index - index.mean()
    slope = centred @ (t - t.mean()) / (centred @ centred)
    fitted: Array = t.mean() + slope * centred
    if np.abs(t - fitted).max() <= 1e-9 * slope:
        return t
    some = index[:: 1 + 2 * (len(t) // (2 * CHECKED))]
    # Many instruments work out their times in single precision.
    slack = _last_digit(t[some]) / 2 + 2e-7 * np.abs(t).max()
    for step in _round_steps(slope):
        starts = t[some] - step * some
        low, high = (starts - slack).max(), (starts + slack).min()
        if low <= high:
            whole = step * round((low + high) / 2 / step)  # a sample at the trigger, if it can be
            return np.asarray((whole if low <= whole <= high else (low + high) / 2) + step * index)
    return fitted


def _round_steps(step: float) -> Iterator[float]:
    for digits in range(6):
        yield float(f"{step:.{digits}e}")
        yield 1 / float(f"{1 / step:.{digits}e}")


def _last_digit(t: Array) -> Array:
    """What a unit in each time's last place is worth, in a fixed or an exponential format."""
    decades = 10 ** np.floor(np.log10(np.abs(t).clip(1e-30)) + 1e-12)
    places = []
    for first in decades, np.full(len(t), decades.max()):
        units = (first / 10**digits for digits in range(10))
        exact = (unit for unit in units if np.abs(t / unit - np.round(t / unit)).max() < 1e-4)
        places.append(next(exact, np.zeros(len(t))))
    return np.asarray(np.maximum(*places))
