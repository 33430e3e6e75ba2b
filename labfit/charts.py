"""Plots as plain labelled arrays. The app, reports and exported figures all draw these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating]
Axis = tuple[str, str]  # a name and a unit, with no prefix
TIME: Axis = ("Time", "s")
FREQUENCY: Axis = ("Frequency", "Hz")
SCALED = ("s", "V", "A", "Hz")  # units that an axis may give a prefix


@dataclass(frozen=True)
class Line:
    label: str  # empty for none in the legend
    x: Values
    y: Values
    colour: int = 0  # -1 is grey
    style: Literal["solid", "dashed", "dots", "marked", "wide"] = "solid"
    error: Values | None = None  # one standard deviation of y

    def within(self, low: float, high: float) -> "Line":
        kept = (low <= self.x) & (self.x <= high)
        error = None if self.error is None else self.error[kept]
        return replace(self, x=self.x[kept], y=self.y[kept], error=error)

    def error_bars(self) -> list["Line"]:
        if self.error is None:
            return []
        ends = np.column_stack([self.y - self.error, self.y + self.error, self.y * np.nan])
        return [Line("", self.x.repeat(3), ends.ravel(), self.colour)]


@dataclass(frozen=True)
class Image:
    """A row for each y and a column for each x. Without `x` and `y`, row 0 is on top."""

    label: str
    values: Values
    names: Sequence[str] = ()  # of the classes, if it is a table of counts
    x: Values | None = None  # evenly spaced centres
    y: Values | None = None

    def edges(self) -> tuple[float, float, float, float]:
        """Where the first column begins and the last ends, and likewise for the rows."""
        ends: list[float] = []
        for centres, count in zip((self.x, self.y), self.values.shape[::-1], strict=True):
            first, last = (0, count - 1) if centres is None else centres[[0, -1]]
            half = (last - first) / (count - 1) / 2 if count > 1 else 0.5
            ends += [float(first - half), float(last + half)]
        return ends[0], ends[1], ends[2], ends[3]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    log_x: bool = False
    log_y: bool = False
    image: Image | None = None
    rules: Sequence[float] = ()  # places on x to mark, such as the ends of clock cycles
    least_span: float = 0  # of y, so that rounding errors do not look like changes


def spans_decades(lines: Sequence[Line]) -> bool:
    """Whether their values would be seen better on a logarithmic axis."""
    values = np.concatenate([np.zeros(0), *(line.y for line in lines)])
    values = values[np.isfinite(values)]
    return bool(values.size and values.max() > 30 * values.min() > 0)


def held(label: str, values: Values, cell: float, colour: int = 0) -> Line:
    """A signal that holds each value for one cell."""
    edges = cell * np.arange(values.size + 1.0)
    return Line(label, edges.repeat(2)[1:-1], values.ravel().repeat(2), colour)
