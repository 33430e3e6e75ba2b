"""One example's signals over a shared time axis."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PyQt6.QtWidgets import QWidget

from labfit.app.plots.plot import Plot, link
from labfit.app.widgets import column
from labfit.charts import TIME, Line, held
from labfit.model.signals import Array, Signals

MAX_ARMS = 6  # more curves than this cannot be told apart
MAX_CYCLES = 4  # of a long frame, the last ones are in view at first


class SignalPlots(QWidget):
    """J and b, M_d, and as many of x and Δ as `count` leaves room for."""

    def __init__(self, count: int, hint: str) -> None:
        super().__init__()
        titles = {
            "Input and bias": ("J, b", "rad"),
            "Feedback weights": ("M", ""),
            "Response x(t)": ("x", ""),
            "Error signal Δ(t)": ("Δ", ""),
        }
        self.plots = [Plot(title, ("", "s"), y, hint) for title, y in list(titles.items())[:count]]
        self.plots[-1].set_axes(TIME, self.plots[-1].axes[1])
        for plot in self.plots[:-1]:
            plot.item.getAxis("bottom").setStyle(showValues=False)
        link(*self.plots)
        self.setLayout(layout := column(*self.plots))
        for index in range(count):
            layout.setStretch(index, 11 if index == count - 1 else 9)

    def clear(self, hint: str = "") -> None:
        for plot in self.plots:
            plot.clear(hint)

    def show_example(
        self,
        signals: Signals,
        responses: dict[str, Array] | None = None,
        error: Array | None = None,
        limits: tuple[float, float] | None = None,
    ) -> None:
        """`limits` are those of |b| and |M_d|. Each M_d is drawn on its support only."""
        clock = signals.clock
        duration = clock.period * clock.cycles

        def bounds(index: int, name: str) -> list[Line]:
            x, y = np.array([0, duration, duration, 0, duration]), np.array([1, 1, np.nan, -1, -1])
            return [Line(name, x, y * limits[index], -1, "dashed")] if limits else []

        def drives() -> list[Line]:
            J, b, _ = replace(signals, M=signals.M[:, :0], delays=()).on_cells()
            lines = [held("J", J[0], clock.cell), held("b", b, clock.cell, 1)]
            return lines + bounds(0, "limit of b")

        def weights() -> list[Line]:
            if not signals.delays:
                self.plots[1].hint.setText("This loop has no weights M")
                return []
            shown = replace(signals, M=signals.M[:, :MAX_ARMS], delays=signals.delays[:MAX_ARMS])
            acts = clock.support(shown.delays)[:, None] & (shown.layer_of_cycle() >= 0)[:, None]
            M = np.where(acts, shown.on_cells()[2], np.nan)
            lines = [held(f"M{d + 1}", arm, clock.cell, d) for d, arm in enumerate(M)]
            if limits:  # each support as a bar below the lower limit
                for d, arm in enumerate(acts):
                    level = np.where(arm, -(limits[1] or 1) * (1.12 + 0.08 * d), np.nan)
                    lines.append(replace(held("", level, clock.cell, d), style="wide"))
                lines.append(Line("support", np.zeros(2), np.full(2, np.nan), -1, "wide"))
            return lines + bounds(1, "limit")

        def sampled(curves: dict[str, Array], first: int) -> list[Line]:
            t = clock.cell * (np.arange(clock.cells * clock.cycles) + 0.5)
            lines = [Line(k, t, y.ravel(), first + i) for i, (k, y) in enumerate(curves.items())]
            return [replace(line, style="wide") for line in lines[1:]] + lines[:1]  # it lies on top

        if clock.cycles > MAX_CYCLES and not any(p.lines or p.pending for p in self.plots):
            self.plots[0].zoom_to((duration - MAX_CYCLES * clock.period, duration))
        errors = {} if error is None else {"": error}
        makers: list[Callable[[], list[Line]]] = [drives, weights]
        makers += [partial(sampled, responses or {}, 0), partial(sampled, errors, 3)]
        for plot, lines in zip(self.plots, makers, strict=False):
            plot.mark_cycles(clock.period, clock.cycles)
            plot.draw(lines)
