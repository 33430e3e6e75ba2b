"""Drawing charts with matplotlib, for a report's pages and for exported figures alike."""

import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.colors import PowerNorm
from matplotlib.ticker import LogLocator

from labfit.charts import SCALED, Axis, Chart, Image, Line, Values
from labfit.settings import si

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
# What journals ask for, matplotlib's own, and fonts for the scripts that those lack.
FONTS = ("Arial", "Liberation Sans", "DejaVu Sans")
FALLBACKS = ("Microsoft YaHei", "Malgun Gothic", "Noto Sans CJK JP", "Arial Unicode MS")
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.offset_threshold": 5,  # or the labels of 193.40001 THz would collide
    "lines.linewidth": 0.9,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "mathtext.default": "regular",
    "agg.path.chunksize": 10_000,
    "pdf.fonttype": 42,  # TrueType, which publishers accept and editors can change
    "svg.fonttype": "none",
}
LOOKS: dict[str, dict[str, Any]] = {
    "solid": {},
    "dashed": {"linestyle": "--"},
    "dots": {"linestyle": "", "marker": "o"},
    "marked": {"marker": "o"},
    "wide": {"linewidth": 2.4, "alpha": 0.4, "zorder": 1.5},
}
MANY_DOTS, MOST_NAMES, MOST_COUNTS, MOST_LEGEND = 5000, 41, 20, 24
_drawing = threading.RLock()  # matplotlib's settings belong to the whole process


@contextmanager
def styled() -> Iterator[None]:
    """The same look whatever the user's own matplotlib settings are."""
    installed = set(font_manager.get_font_names())
    fonts = [name for name in FONTS + FALLBACKS if name in installed]
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with (
        _drawing,
        matplotlib.rc_context(defaults | STYLE | {"font.family": [*fonts, "sans-serif"]}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def plain(text: str, longest: int = 10**6) -> str:
    """Users' text as matplotlib will show it: no mathematics, and shortened in the middle."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[len(text) - (longest - 1) // 2 :]}"
    return re.sub(r"[\x00-\x1f]", " ", text).replace("$", r"\$")


def titled(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def draw_column(every: Any, charts: Sequence[Chart], inches: float) -> None:
    """Charts one below another, on axes so wide. Neighbours share a like x axis and legend."""
    for k, (axes, chart) in enumerate(zip(every, charts, strict=True)):
        above = charts[k - 1] if k else None
        draw(axes, chart)
        if above and (above.x, above.log_x) == (chart.x, chart.log_x):
            axes.sharex(every[k - 1])
            axes.autoscale(axis="x")
            every[k - 1].set_xlabel("")
            every[k - 1].tick_params("x", which="both", labelbottom=False)
        if not (above and _named(chart).keys() <= _named(above).keys()):
            _legend(axes, chart, inches)


def draw(axes: Any, chart: Chart) -> None:
    image, lines = chart.image, chart.lines
    xs = [np.array(image.edges()[:2])] if image else [line.x for line in lines]
    ys = [np.array(image.edges()[2:])] if image else [line.y for line in lines]
    (across, x_name), (up, y_name) = (
        _scale(chart.x, xs, chart.log_x),
        _scale(chart.y, ys, chart.log_y),
    )
    axes.set(xlabel=x_name, ylabel=y_name)
    if image:
        _image(axes, image, np.divide(image.edges(), [across, across, up, up]))
        return
    for line in [*(bars for each in lines for bars in each.error_bars()), *lines]:
        axes.plot(line.x / across, line.y / up, **_look(line))
    for rule in chart.rules:
        axes.axvline(rule / across, color="#CCCCCC", linewidth=0.6, zorder=0)
    axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if chart.log_y else "linear")
    for axis in axes.xaxis, axes.yaxis:
        ends = axis.get_view_interval()
        if axis.get_scale() == "log" and ends[1] < 50 * ends[0]:  # too few decades to label
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    if not chart.log_x and not any(np.nansum(x / across % 1) for x in xs):
        axes.locator_params(axis="x", integer=True)
    low, high = axes.get_ylim()
    if (margin := (chart.least_span / up - (high - low)) / 2) > 0:
        axes.set_ylim(low - margin, high + margin)


def _scale(axis: Axis, values: Sequence[Values], log: bool) -> tuple[float, str]:
    """The size of the axis's unit with a prefix that suits the values, and its label."""
    (name, unit), sizes = axis, np.abs(np.concatenate([np.zeros(1), *values]))
    if log or unit not in SCALED or not (top := sizes[np.isfinite(sizes)].max()):
        return 1, plain(titled(name, unit), 60)
    scale = min(1000.0 ** np.floor(np.log10(1.5 * top) / 3), 1 if unit == "s" else np.inf)
    return scale, plain(titled(name, si(scale, unit)[2:]), 60)


def _look(line: Line) -> dict[str, Any]:
    count, look = len(line.x), LOOKS["marked" if len(line.x) == 1 else line.style]
    if line.style == "marked" and count > 150:
        look = {}
    return {
        "color": GREY if line.colour < 0 else COLOURS[line.colour % len(COLOURS)],
        "linestyle": ("-", "-.", ":")[max(line.colour, 0) // len(COLOURS) % 3],
        "linewidth": 0.9 if count < 1000 else 0.5,
        "markersize": 3 if count < 100 else 2 if count < 1000 else 1.2,
        "markeredgewidth": 0,
        "rasterized": "marker" in look and count > MANY_DOTS,
        **look,
    }


def _named(chart: Chart) -> dict[str, Line]:
    return {line.label: line for line in chart.lines if line.label}


def _legend(axes: Any, chart: Chart, inches: float) -> None:
    """Above the axes, where it hides nothing."""
    if not (named := list(_named(chart).values())[:MOST_LEGEND]):
        return
    handles = [axes.plot([], [], **_look(line) | {"markersize": 3})[0] for line in named]
    labels = [plain(line.label, int(15 * inches)) for line in named]
    columns = max(int(inches / (0.35 + 0.062 * max(map(len, labels)))), 1)
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "borderpad": 0.2}
    axes.legend(handles, labels, ncols=columns, **place)


def _image(axes: Any, image: Image, edges: Values) -> None:
    values, names = image.values, [plain(name, 20) for name in image.names]
    top = float(np.nanmax(np.abs(values), initial=0)) or 1
    if names:  # each true class's row is shaded by its shares
        values, top = values / np.maximum(values.sum(1, keepdims=True), 1), 1
    signed = bool((values < 0).any())
    faint = 1 if image.y is None else 0.4  # the faint parts of a density matter too
    shown = axes.imshow(
        values,
        "RdBu" if signed else "Blues",
        PowerNorm(faint, -top * signed, top),
        extent=edges,
        origin="lower",
        aspect="equal" if image.y is None else "auto",
        interpolation="none",
    )
    if image.y is None:
        axes.invert_yaxis()
        axes.locator_params(integer=True)
    if not names:
        axes.figure.colorbar(shown, ax=axes, label=image.label, pad=0.03, aspect=30)
    elif len(names) <= MOST_NAMES:
        size, turned = 8 if len(names) <= 15 else 6, max(map(len, names)) * len(names) > 30
        axes.set_xticks(range(len(names)), names, rotation=90 * turned, size=size)
        axes.set_yticks(range(len(names)), names, size=size)
        for row, column in np.argwhere(values) if len(names) <= MOST_COUNTS else ():
            colour = "white" if values[row, column] > 0.55 else "black"
            text = f"{image.values[row, column]:.0f}"
            axes.text(column, row, text, ha="center", va="center", color=colour, size=size - 1.5)
