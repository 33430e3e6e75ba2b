"""Curves as plain arrays, kept small enough to draw and to hold all night."""

import numpy as np
from numpy.typing import NDArray

from labfit.charts import Line
from labfit.model.signals import Array
from labfit.rig.protocols import Trace


def trace_line(trace: Trace) -> Line:
    t = np.arange(len(trace.codes), dtype=float)
    t *= trace.step
    t += trace.start
    return Line("", t, trace.volts())


def envelope(
    x: Array, y: Array, span: tuple[float, float], columns: int, log: bool = False
) -> tuple[Array, Array]:
    """The part of a long curve within `span`, as each column's extremes: no spike is lost.

    On a `log` axis, `span` holds logarithms.
    """
    if len(x) <= 4 * columns:
        return x, y
    edges = np.linspace(*span, columns + 1)
    starts = np.searchsorted(x, 10**edges if log else edges)
    part = slice(first := max(starts[0] - 1, 0), starts[-1] + 1)
    x, y = x[part], y[part]
    if len(x) <= 4 * columns:
        return x, y
    starts = np.unique((starts[:-1] - first).clip(0, len(x) - 1))
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return x[starts].repeat(2), extremes.ravel()


class Series:
    """Points that keep coming. When it is full, neighbours are averaged in pairs."""

    def __init__(self, size: int = 1000) -> None:
        self._points: NDArray[np.float64] = np.zeros((size, 2))
        self._full, self._each, self._taken = 0, 1, 0

    def add(self, x: float, y: float) -> None:
        self._taken += 1
        point = self._points[self._full]
        point += ((x, y) - point) / self._taken
        if self._taken == self._each:
            self._full, self._taken = self._full + 1, 0
        if self._full == len(self._points):
            self._full, self._each = self._full // 2, self._each * 2
            self._points[: self._full] = self._points.reshape(-1, 2, 2).mean(1)
            self._points[self._full :] = 0

    def arrays(self) -> tuple[Array, Array]:
        x, y = self._points[: self._full + bool(self._taken)].T.copy()
        return x, y
