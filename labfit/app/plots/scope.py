"""An oscilloscope's screen: traces, their figures and spectra, and a reference that is held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PyQt6.QtWidgets import QWidget

from labfit.app.plots.curves import trace_line
from labfit.app.plots.plot import Plot, link
from labfit.app.widgets import Indicator, column, row, split
from labfit.charts import FREQUENCY, TIME, Chart, Line, held
from labfit.measurements.playing import Played, Signal, spectrum
from labfit.model.signals import Array
from labfit.settings import si

NO_CURVE = "Needs a slow triangle or sine on J or b"
FIGURES: dict[str, tuple[str, Callable[[Array], float]]] = {
    "swing": ("Peak to peak", lambda volts: float(np.ptp(volts))),
    "mean": ("Mean", lambda volts: float(volts.mean())),
    "rms": ("Rms about the mean", lambda volts: float(volts.std())),
}


@dataclass(frozen=True)
class Screen:
    traces: Sequence[Line] = ()
    responses: Sequence[Array] = ()  # the part of each trace that figures and spectra are of
    curves: Sequence[Line] = ()

    def spectra(self) -> list[Line]:
        return [
            Line(line.label, *spectrum(volts, float(line.x[1] - line.x[0])), line.colour)
            for line, volts in zip(self.traces, self.responses, strict=True)
        ]


class Scope(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.screen_now, self.reference = Screen(), Screen()
        self._reference_spectra: list[Line] = []
        self._drives: object = None
        self.figures = {
            key: Indicator(name, "Of the detector, while the signal lasts.")
            for key, (name, _) in FIGURES.items()
        }
        self.trace = Plot("Detector", TIME, ("Detector", "V"))
        self.drive = Plot("At the modulators", TIME, ("Drive", "V"))
        self.curve = Plot("Modulator curve", ("J", "V"), ("Detector", "V"), NO_CURVE)
        self.spectrum = Plot("Spectrum (FFT)", FREQUENCY, ("Level", "dBV"))
        self.spectrum.show_chart(Chart(self.spectrum.title.text(), *self.spectrum.axes, log_x=True))
        link(self.trace, self.drive)
        left = split("bench/times", {self.trace: 62, self.drive: 38}, down=True)
        right = split("bench/others", {self.spectrum: 50, self.curve: 50}, down=True)
        plots = split("bench/plots", {left: 60, right: 40})
        self.setLayout(column(row(*self.figures.values()), plots, grow=plots))

    def clear(self, hint: str) -> None:
        self._drives = None
        for plot in self.trace, self.drive, self.spectrum:
            plot.clear(hint)
        self.curve.clear()
        self._show("Detector", Screen())

    def show_played(self, played: Played, sweep: Signal | None, closed: bool) -> None:
        """For a slow `sweep`, it draws the curve of an open or a `closed` loop."""
        line = trace_line(played.trace)
        if played.volts is not self._drives:
            self._drives, drives = played.volts, list(enumerate(played.volts.items()))[:8]
            whole = Line("", line.x[[0, -1]], np.full(2, np.nan))  # the trace's time axis
            self.drive.draw(lambda: [*(held(n, v, played.cell, k) for k, (n, v) in drives), whole])
            self.curve.title.setText("Curve of the closed loop" if closed else "Modulator curve")
            self.curve.set_axes((next(iter(played.volts)), "V"), self.curve.axes[1])
        points = {"bias": (played.bias, "V"), "laser": (played.laser, "A")}
        facts = [f"{name} {si(v, unit)}" for name, (v, unit) in points.items() if v is not None]
        facts += [f"mean of {played.averaged}"] * (played.averaged > 1)
        curves = [Line("", *played.curve(sweep.periods), 2)] if sweep else []
        screen = Screen([line], [played.response()], curves)
        self._show(", ".join(["Detector", *facts]), screen)

    def show_file(self, name: str, t: Array, channels: Sequence[tuple[str, Array]]) -> None:
        self.clear("A file has only its traces")
        lines = [Line(label, t, volts, k) for k, (label, volts) in enumerate(channels)]
        self._show(f"From {name[:60]}", Screen(lines, [line.y for line in lines]))

    def hold_reference(self, keep: bool) -> None:
        self.reference = self.screen_now if keep else Screen()
        self._reference_spectra = self.reference.spectra()
        self._show(self.trace.title.text(), self.screen_now)

    def _show(self, title: str, screen: Screen) -> None:
        self.screen_now, reference = screen, self.reference
        self.trace.title.setText(title)
        self.trace.draw(lambda: [*_faint(reference.traces), *screen.traces])
        self.spectrum.draw(lambda: [*_faint(self._reference_spectra), *screen.spectra()])
        self.curve.draw(lambda: [*_faint(reference.curves), *screen.curves])
        for key, (_, figure) in FIGURES.items():
            texts = [
                f"{line.label}: " * bool(screen.traces[1:]) + si(figure(volts), "V", 3)
                for line, volts in zip(screen.traces, screen.responses, strict=True)
            ]
            self.figures[key].set(",  ".join(texts) or "–")


def _faint(lines: Sequence[Line]) -> list[Line]:
    return [replace(line, label=f"reference {line.label}".strip(), colour=-1) for line in lines]
