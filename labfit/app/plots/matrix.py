"""A plot that can also show a matrix."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QColor, QTransform
from PyQt6.QtWidgets import QGraphicsItem, QGraphicsSimpleTextItem

from labfit.app import theme
from labfit.app.plots.plot import Plot
from labfit.charts import Axis, Chart, Image, Line
from labfit.model.signals import Array

MAX_NAMED = 12


def confusion(outputs: Array, targets: Array) -> Array:
    """Counts, with a row for each true class and a column for each predicted one."""
    counts = np.zeros((targets.shape[-1],) * 2)
    np.add.at(counts, (targets.argmax(-1).ravel(), outputs.argmax(-1).ravel()), 1)
    return counts


class MatrixPlot(Plot):
    values: Array | None = None

    def __init__(self, title: str, x: Axis, y: Axis, hint: str = "No data yet") -> None:
        super().__init__(title, x, y, hint)
        self._shown = Image("", np.zeros((0, 0)))
        self._image = pg.ImageItem(axisOrder="row-major")
        self._counts: list[QGraphicsSimpleTextItem] = []
        self.view.addItem(self._image, ignoreBounds=True)

    def set_matrix(self, values: Array, names: Sequence[str] = ()) -> None:
        """With `names` it is a table of counts. Negative values take the second colour."""
        self.set_image(Image("Examples" if names else "Value", values, names))

    def show_chart(self, chart: Chart) -> None:
        super().show_chart(chart)
        if chart.image:
            self.set_image(chart.image)

    def charts(self) -> list[Chart]:
        image = None if self.values is None else self._shown
        return [replace(chart, image=image) for chart in super().charts()]

    def set_image(self, image: Image) -> None:
        self.set_lines(())
        values, names, colours = np.nan_to_num(image.values), image.names, theme.current
        self.values, self._shown = values, image
        if image.y is not None:  # a density, whose faint parts matter too
            values = values**0.4
        scale = pg.ColorMap([0, 0.5, 1], [colours.curve(1), colours.card, colours.curve(0)])
        top = float(np.abs(values).max()) or 1
        self._image.setImage(values, levels=(-top, top), lut=scale.getLookupTable(nPts=255))
        self._set_mode(True)
        self.view.invertY(image.y is None)
        left, right, low, high = np.add(image.edges(), 0.5 * (image.y is None))
        self._image.setRect(QRectF(left, low, right - left, high - low))
        self.view.setRange(xRange=(left, right), yRange=(low, high), padding=0)
        if not 0 < len(names) <= MAX_NAMED:
            return
        for side, room in ("left", 5), ("bottom", 36 // len(names)):
            short = [name if len(name) <= room else f"{name[: room - 1]}…" for name in names]
            self.item.getAxis(side).setTicks([[(k + 0.5, name) for k, name in enumerate(short)]])
        font = self.font()
        font.setPointSizeF(7 if len(names) > 5 else 10)
        for index, (down, across) in enumerate(np.argwhere(values)):
            if index == len(self._counts):
                self._counts.append(text := QGraphicsSimpleTextItem(self._image))
                text.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIgnoresTransformations)
            text, count = self._counts[index], values[down, across]
            text.setFont(font)
            text.setText(f"{count:.0f}")
            text.setBrush(QColor(colours.on_accent if count > 0.6 * top else colours.text))
            centre = text.boundingRect().center()
            text.setTransform(QTransform.fromTranslate(-centre.x(), -centre.y()))
            text.setPos(across + 0.5, down + 0.5)
            text.show()

    def set_lines(self, lines: Sequence[Line]) -> None:
        if self.values is not None:
            self.values = None
            self._set_mode(False)
            self.view.enableAutoRange(y=True)
            for side in "left", "bottom":
                self.item.getAxis(side).setTicks(None)
            for text in self._counts:
                text.hide()
        super().set_lines(lines)

    def restyle(self) -> None:
        super().restyle()
        if self.values is not None:
            self.set_image(self._shown)

    def readout(self, x: float, y: float) -> str:
        if self.values is None or self._shown.y is not None:
            return super().readout(x, y)
        down, across = math.floor(y), math.floor(x)
        if not (0 <= down < len(self.values) and 0 <= across < self.values.shape[1]):
            return ""
        first, second = (self._shown.names[k] if self._shown.names else k for k in (down, across))
        return f"{first}, {second}: {self.values[down, across]:.4g}"

    def _set_mode(self, matrix: bool) -> None:
        self._image.setVisible(matrix)
        self.view.invertY(matrix)
        self.view.setMouseEnabled(x=not matrix, y=False)
        self.show_canvas(matrix)
