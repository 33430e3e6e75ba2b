"""Figures for a paper: charts at a journal's width, or their numbers as a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labfit.charts import Chart, Image, Values
from labfit.data.write import write_columns
from labfit.errors import LabFitError
from labfit.files import File, check_new, new_file

SUFFIXES = (".pdf", ".svg", ".png", ".csv")
WIDTHS = {"single": 85.0, "double": 175.0}  # of a journal's columns, in millimetres
WIDTH_RANGE, DPI_RANGE, DPI = (50, 400), (50, 1200), 600
INCH = 25.4


@dataclass(frozen=True)
class Figure:
    """Charts, one below another, and what must be said of them."""

    charts: Sequence[Chart]
    simulated: bool
    digital: bool = False  # the computer closed the loop

    def write(self, out: File, width: str | float = "single", dpi: float = DPI) -> None:
        out, inches = check_new(out, *SUFFIXES), _millimetres(width) / INCH
        if not DPI_RANGE[0] <= dpi <= DPI_RANGE[1]:
            raise LabFitError(f"The resolution must be from {DPI_RANGE[0]} to {DPI_RANGE[1]} dpi.")
        if not any(chart.image or chart.lines for chart in self.charts):
            raise LabFitError("This plot has no data, so there is nothing to export.")
        if out.suffix.lower() == ".csv":
            marks: dict[str, list[object]] = {"simulated": [int(self.simulated)]}
            marks |= {"digital recurrence": [1]} if self.digital else {}
            write_columns(out, _columns(self.charts) | marks)
        else:
            self._draw(out, inches, dpi)

    def _draw(self, out: Path, inches: float, dpi: float) -> None:
        from matplotlib.figure import Figure as Canvas  # slow to import

        from labfit.report.drawing import GREY, draw_column, styled

        shapes = [_shape(chart, len(self.charts)) for chart in self.charts]
        height = 0.5 + sum(shapes) * min(inches, 4.2)
        marks = ", ".join(["simulated"] * self.simulated + ["digital recurrence"] * self.digital)
        with styled(), new_file(out) as draft:
            canvas = Canvas((inches, height), layout="constrained")
            axes = canvas.subplots(len(shapes), squeeze=False, height_ratios=shapes)[:, 0]
            draw_column(axes, self.charts, inches - 0.6)
            canvas.align_ylabels()
            if marks:
                canvas.suptitle(marks.capitalize(), x=0.985, ha="right", size=7, color=GREY)
            canvas.savefig(draft, dpi=dpi, metadata={"Title": self.charts[0].title})


def _shape(chart: Chart, count: int) -> float:
    """Its height over its width."""
    if chart.image and chart.image.y is None:
        return float(np.clip(0.8 * np.divide(*chart.image.values.shape), 0.3, 0.8))
    return (0.6, 0.42, 0.34, 0.32, 0.25)[min(count, 5) - 1]


def _millimetres(width: str | float) -> float:
    number = re.fullmatch(r"\s*(\d+\.?\d*)\s*(mm|cm|in)?\s*", str(width))
    size = float(number[1]) * {"cm": 10, "in": INCH}.get(number[2], 1) if number else 0
    if not WIDTH_RANGE[0] <= (size := WIDTHS.get(str(width), size)) <= WIDTH_RANGE[1]:
        raise LabFitError(
            f"The width {width} is refused. Write single, double, or a length from "
            f"{WIDTH_RANGE[0]} mm to {WIDTH_RANGE[1]} mm."
        )
    return size


def _columns(charts: Sequence[Chart]) -> dict[str, list[object]]:
    """Each line's y follows the column of its x, which lines share while it stays the same."""
    columns: dict[str, list[object]] = {}

    def add(name: str, unit: str, values: Sequence[object]) -> None:
        names = (f"{name}{f' {k}' * (k > 1)}{f' ({unit})' * bool(unit)}" for k in range(1, 10**6))
        columns[next(each for each in names if each not in columns)] = list(values)

    last: Values = np.zeros(0)
    for chart in charts:
        (x, x_unit), (y, y_unit) = chart.x, chart.y
        if chart.image:
            across, down = _cells(chart.image)
            add(x or "Column", x_unit, across)
            add(y or "Row", y_unit, down)
            add(chart.image.label, "", chart.image.values.ravel().tolist())
        for line in (line for line in chart.lines if np.isfinite(line.y).any()):
            name = ": ".join(filter(None, [y, line.label])) or "y"
            if not np.array_equal(last, line.x, equal_nan=True):
                add(f"{x or 'x'} of {name}" if len(last) else x or "x", x_unit, line.x.tolist())
                last = line.x
            add(name, y_unit, line.y.tolist())
            if line.error is not None:
                add(f"{name}, standard deviation", y_unit, line.error.tolist())
    return columns


def _cells(image: Image) -> tuple[list[object], list[object]]:
    """The x and the y of each cell, row by row."""
    x, y = (
        list(image.names or range(count)) if centres is None else centres.tolist()
        for centres, count in zip((image.x, image.y), image.values.shape[::-1], strict=True)
    )
    return x * len(y), [each for each in y for _ in x]
