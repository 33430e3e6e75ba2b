"""A plot with a title, a legend, cursors and zoom, and the timer that draws plots in turn."""

import html
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QObject, QPointF, QRectF, Qt, QTimer
from PyQt6.QtGui import QColor, QPainterPath, QPen, QTransform
from PyQt6.QtWidgets import QFrame, QGraphicsPathItem, QLabel, QSizePolicy, QStackedLayout

from labfit.app import theme
from labfit.app.plots.axis import ReadableAxis
from labfit.app.plots.curves import envelope
from labfit.app.widgets import column, label, row, tip
from labfit.charts import SCALED, Axis, Chart, Line, spans_decades
from labfit.settings import si

MAX_LEGEND = 7
MARKS = {"solid": "━", "dashed": "┅", "dots": "●", "marked": "●", "wide": "▬"}
HOW = "Wheel: zoom. Drag: pan. Click: set a cursor. Double-click: show all. Right-click: export."


class Plot(QFrame):
    touched: ClassVar["Plot | None"] = None  # the last one under the mouse

    def __init__(self, title: str, x: Axis, y: Axis, hint: str = "No data yet") -> None:
        super().__init__()
        self.setObjectName("card")
        self.lines: Sequence[Line] = ()
        self.pending: Callable[[], None] | None = None
        self.drawn = 0.0
        self.group = [self]  # the plots that share this one's x axis
        self.true_x: Callable[[float], float] = float  # undoes any stretching of the x axis
        self.stages: Sequence[str] = ()  # names of the stretches of x that are one unit long
        self.may_be_log = False  # for values that fall by decades
        self.log_x = self.log_y = self._log = False
        self._rules: Sequence[float] = ()
        self.zoom: tuple[float, float] | None = None
        self.title, self.legend = label(title, "title"), QLabel()
        self.title.setToolTip(tip(HOW))
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.legend.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.legend.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.hint = label(hint, "muted", wrap=True)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        sides = {side: ReadableAxis(side) for side in ("bottom", "left")}
        self.canvas = pg.PlotWidget(enableMenu=False, axisItems=sides)
        self.canvas.setMinimumSize(120, 50)
        self.canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.item = self.canvas.getPlotItem()
        self.view = self.item.getViewBox()
        self._pages = QStackedLayout()
        self._pages.addWidget(self.hint)
        self._pages.addWidget(self.canvas)
        layout = column(
            row(self.title, self.legend, grow=self.legend), self._pages, grow=self._pages
        )
        layout.setContentsMargins(8, 4, 8, 2)
        layout.setSpacing(1)
        self.setLayout(layout)

        self._curves: list[Any] = []
        self._bands = QGraphicsPathItem()
        self._bands.setPen(QPen(Qt.PenStyle.NoPen))
        self._bands.setZValue(-10)
        self.cursor_line, self.mark_line = pg.InfiniteLine(), pg.InfiniteLine()
        for each in self._bands, self.cursor_line, self.mark_line:
            self.view.addItem(each, ignoreBounds=True)
        self.cursor_line.hide()
        self.mark_line.hide()
        self.item.hideButtons()
        self.item.layout.setContentsMargins(0, 6, 6, 0)  # room for the outermost tick labels
        self.item.getAxis("left").setWidth(52)
        self.view.setMouseEnabled(x=True, y=False)
        self.view.setAutoVisible(y=True)
        self.view.sigRangeChangedManually.connect(lambda: self.zoom_to(self.view.viewRange()[0]))
        self.view.sigYRangeChanged.connect(self._stretch_bands)
        self.canvas.scene().sigMouseMoved.connect(self._hover)
        self.canvas.scene().sigMouseClicked.connect(self._click)
        self.axes = x, y
        self.restyle()

    def set_axes(self, x: Axis, y: Axis) -> None:
        self.axes = x, y
        self.view.setLimits(yMax=1.03 if y[0] == "Accuracy" else 1e307)  # or one point sits midway
        for side, (name, unit), log in ("bottom", x, self.log_x), ("left", y, self._log):
            axis = self.item.getAxis(side)
            # Turning prefixes off would leave the last scale in force; an empty range does not.
            ranges = ((0, np.inf),) if unit in SCALED and not log else ()
            colour = theme.current.muted
            axis.setLabel(html.escape(name), unit, siPrefixEnableRanges=ranges, color=colour)
            axis.showLabel(bool(name))
            axis.updateAutoSIPrefix()
            axis.resizeEvent()  # centres the new label
        if x[0]:
            self.item.getAxis("bottom").setHeight(2 * self.fontMetrics().height() + 4)

    def restyle(self) -> None:
        colours, font = theme.current, self.font()
        font.setPointSizeF(8)
        self.canvas.setBackground(colours.card)
        for side in "bottom", "left":
            axis = self.item.getAxis(side)
            axis.setPen(colours.border)
            axis.setTextPen(colours.muted)
            axis.setStyle(tickFont=font, tickLength=4, maxTickLevel=1, tickTextOffset=3)
            axis.label.setFont(font)
        self.set_axes(*self.axes)
        band = QColor(colours.muted)
        band.setAlpha(28)
        self._bands.setBrush(band)
        self.cursor_line.setPen(colours.muted)
        self.mark_line.setPen(colours.text)
        if self.lines:
            self.set_lines(self.lines)

    def draw(self, lines: Callable[[], Sequence[Line]]) -> None:
        """Have these drawn when the plot is in view and its turn comes."""
        self.pending = lambda: self.set_lines(lines())

    def show_chart(self, chart: Chart) -> None:
        if chart.log_x != self.log_x:
            self.zoom = None
        self.title.setText(chart.title)
        self.log_x, self.log_y = chart.log_x, chart.log_y
        self.item.setLogMode(x=chart.log_x)
        self.view.setLimits(minYRange=chart.least_span or None)
        self.set_axes(chart.x, chart.y)
        self.set_lines(chart.lines)

    def draw_chart(self, chart: Callable[[], Chart]) -> None:
        self.pending = lambda: self.show_chart(chart())

    def charts(self) -> list[Chart]:
        """What is in view, for a figure. Each stage of a stretched axis becomes a chart."""
        low, high = self.zoom or (-np.inf, np.inf)
        low, high = (10**low, 10**high) if self.log_x else (low, high)
        x = self.axes[0] if self.axes[0][0] else self.group[-1].axes[0]
        lines = [line.within(low, high) for line in self.lines if np.isfinite(line.y).any()]
        rules = [rule for rule in self._rules if low < rule < high]
        chart = Chart(self.title.text(), x, self.axes[1], lines, self.log_x, self._log)
        charts = []
        for k, name in enumerate(self.stages):
            parts = [line.within(k + 1e-12 * bool(k), k + 1) for line in lines]
            parts = [replace(p, x=np.array([*map(self.true_x, p.x)])) for p in parts if len(p.x)]
            charts += [replace(chart, x=(name, ""), lines=parts)] * bool(parts)
        least = self.view.state["limits"]["yRange"][0] or 0
        return charts if self.stages else [replace(chart, rules=rules, least_span=least)]

    def clear(self, hint: str = "") -> None:
        self.pending, self.zoom = None, None
        self.hint.setText(hint or self.hint.text())
        self.set_lines(())

    def set_lines(self, lines: Sequence[Line]) -> None:
        self.lines = lines = [line for line in lines if len(line.x)]
        self.show_canvas(bool(lines))
        lines = [*(bars for line in lines for bars in line.error_bars()), *lines]
        while len(self._curves) < len(lines):
            self._curves.append(self.item.plot(dynamicRangeLimit=None))
        for curve in self._curves[len(lines) :]:
            curve.setData([], [])
        self._show_legend()
        if (log := self.log_y or (self.may_be_log and spans_decades(lines))) != self._log:
            self._log = log
            self.item.setLogMode(y=log)
            self.set_axes(*self.axes)
        if not lines:
            return
        places = [np.log10(line.x[line.x > 0]) if self.log_x else line.x for line in lines]
        span = self.zoom or (
            min(float(np.nanmin(each)) for each in places),
            max(float(np.nanmax(each)) for each in places),
        )
        counts = not (self.axes[0][1] or any((line.x[:100] % 1).any() for line in lines))
        self.item.getAxis("bottom").counts = counts
        dotted = any(line.style in ("dots", "marked") for line in lines)
        self.view.setXRange(*span, padding=0.03 if dotted and not self.zoom else 0)
        columns = max(round(self.canvas.width() * self.devicePixelRatioF()), 500)
        for curve, line in zip(self._curves, lines, strict=False):
            x, y = envelope(line.x, line.y, span, columns, self.log_x)
            curve.setData(x, y, connect="finite", **_look(line, len(x), len(x) < len(line.x)))

    def show_canvas(self, shown: bool) -> None:
        self._pages.setCurrentIndex(int(shown))

    def mark_cycles(self, period: float, cycles: int) -> None:
        """Shade every other cycle."""
        path, self._rules = QPainterPath(), [period * k for k in range(1, cycles * (cycles <= 400))]
        for cycle in range(1, cycles if cycles <= 400 else 0, 2):
            path.addRect(QRectF(cycle * period, 0, period, 1))
        self._bands.setPath(path)

    def zoom_to(self, span: Sequence[float] | None) -> None:
        """Show this part of the x axis, or all of it, in the whole group."""
        for plot in self.group:
            plot.zoom = (span[0], span[1]) if span else None
            if plot.lines:
                plot.set_lines(plot.lines)
            if not span:
                plot.mark_line.hide()

    def readout(self, x: float, y: float) -> str:
        def text(value: float, axis: Axis) -> str:
            return si(value, axis[1]) if axis[1] else f"{value:.4g}"

        y = 10**y if self._log else y
        if self.mark_line.isVisible():
            apart = self._x(x) - self._x(self.mark_line.value())
            return f"Δ {text(apart, self.axes[0])}, {text(y, self.axes[1])}"
        return f"{text(self._x(x), self.axes[0])}, {text(y, self.axes[1])}"

    def enterEvent(self, event: object) -> None:
        Plot.touched = self

    def leaveEvent(self, event: object) -> None:
        for plot in self.group:
            plot.cursor_line.hide()
        self._show_legend()

    def _x(self, place: float) -> float:
        return self.true_x(10**place if self.log_x else place)

    def _show_legend(self) -> None:
        named = [line for line in self.lines if line.label]
        entries = [
            f'<span style="color:{theme.current.curve(line.colour)}">{MARKS[line.style]}</span>'
            f"&nbsp;{html.escape(line.label)}"
            for line in named[:MAX_LEGEND]
        ]
        self.legend.setText("&nbsp; ".join(entries + ["…"] * (len(named) > MAX_LEGEND)))

    def _stretch_bands(self) -> None:
        low, high = self.view.viewRange()[1]
        self._bands.setTransform(QTransform(1, 0, 0, high - low, 0, low))

    def _hover(self, position: QPointF) -> None:
        Plot.touched, point = self, self.view.mapSceneToView(position)
        for plot in self.group:
            plot.cursor_line.setValue(point.x())
            plot.cursor_line.setVisible(bool(plot.lines))
        self.legend.setText(html.escape(self.readout(point.x(), point.y())))

    def _click(self, event: Any) -> None:
        if event.double():
            self.zoom_to(None)
        elif event.button() == Qt.MouseButton.LeftButton and self.lines:
            for plot in self.group:
                plot.mark_line.setValue(self.view.mapSceneToView(event.scenePos()).x())
                plot.mark_line.show()


def _look(line: Line, points: int, thinned: bool) -> dict[str, Any]:
    """Qt is slow to smooth wide lines and to draw symbols, so many dots become a line."""
    colour, short = theme.current.curve(line.colour), points <= 300
    dots = line.style in ("dots", "marked") and points <= (600 if line.style == "dots" else 60)
    dots |= points == 1  # which no line would show
    dashes = Qt.PenStyle.DashLine if line.style == "dashed" else Qt.PenStyle.SolidLine
    wide = line.style == "wide" or line.style == "dots"
    pen = pg.mkPen(theme.current.pale(line.colour), width=3) if wide else None
    pen = pen or pg.mkPen(colour, width=1, style=dashes)
    return {
        "pen": None if dots and line.style == "dots" else pen,
        "antialias": not (thinned or wide),
        "symbol": "o" if dots else None,
        "symbolSize": 5 if short else 3,
        "symbolPen": None,
        "symbolBrush": colour,
    }


def link(*plots: Plot) -> None:
    for plot in plots:
        plot.group = list(plots)


class Redrawer(QObject):
    """Draws the plots that wait. During a job it takes one at a time, within a share of the
    processor, so that neither STOP nor the experiment waits for a picture.
    """

    SHARE, LONGEST_WAIT = 0.07, 0.4

    def __init__(self, parent: QObject, busy: Callable[[], bool]) -> None:
        super().__init__(parent)
        self.plots, self._busy = parent.findChildren(Plot), busy
        self._clock, self._spent = time.monotonic(), time.thread_time()
        self.timer = QTimer(self)
        self.timer.timeout.connect(self._tick)
        self.timer.start(40)

    def waiting(self) -> list[Plot]:
        return [plot for plot in self.plots if plot.pending and plot.isVisible()]

    def _tick(self) -> None:
        now, spent, busy = time.monotonic(), time.thread_time(), self._busy()
        if busy and now - self._clock < min((spent - self._spent) / self.SHARE, self.LONGEST_WAIT):
            return
        self._clock, self._spent = now, spent
        for plot in sorted(self.waiting(), key=lambda plot: plot.drawn)[: 1 if busy else None]:
            draw, plot.pending, plot.drawn = plot.pending, None, now
            if draw:
                draw()
