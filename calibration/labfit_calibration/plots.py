"""Calibrations as plain labelled curves, for any plotting library."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from labfit.model.blocks import Filter
from labfit.model.loop import LoopModel
from labfit.model.records import simulate
from labfit.model.signals import Array
from labfit_calibration.calibration import Calibration, Fitted
from labfit_calibration.twin.described import PLACES


@dataclass(frozen=True)
class Curve:
    label: str
    x: Array
    y: Array
    dots: bool = False  # data, as against a fitted line
    error: Array | None = None  # one standard deviation of y


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    curves: tuple[Curve, ...]
    log_x: bool = False


def shot_plots(calibration: Calibration) -> list[tuple[Plot, Plot]]:
    """For each shot, the fit over its data, and the residual."""
    return [_shot(fit, calibration.sample_rate) for fit in calibration.fits]


def _shot(fit: Fitted, sample_rate: float) -> tuple[Plot, Plot]:
    t = np.arange(len(fit.model)) * (1e6 / sample_rate)
    both = Curve("Measured", t, fit.measured, dots=True), Curve("Model", t, fit.model)
    residual = Curve("Residual", t, fit.measured - fit.model, dots=True)
    return (
        Plot(fit.label, "Time (µs)", "x", both),
        Plot(f"Residual: {fit.residual:.2g} rms", "Time (µs)", "Measured − model", (residual,)),
    )


def arm_plot(calibration: Calibration) -> Plot:
    """Each arm's weight against its voltage, over the range that was measured."""
    curves = []
    for d, arm in enumerate(calibration.transfer.arms):
        volts = np.linspace(arm.low, arm.high, 101)
        curves.append(Curve(f"M{d + 1}", volts, arm.weight(volts)))
    return Plot("Weight modulators", "Voltage at the modulator (V)", "M", tuple(curves))


def response_plots(calibration: Calibration) -> list[Plot]:
    """The magnitude and the phase of each filter that was found, and the driver's curve."""
    loop, top = calibration.transfer.loop, calibration.sample_rate / 2
    blocks = {title: block for place, title in PLACES.items() if (block := getattr(loop, place))}
    lowest = min(
        [top / 1000, *(block.high_pass / 5 for block in blocks.values() if block.high_pass)]
    )
    frequency = np.geomspace(lowest, top, 400)
    gains = {title: block.response(frequency) for title, block in blocks.items()}
    sizes = {k: np.maximum(20 * np.log10(np.abs(gain)), -60) for k, gain in gains.items()}
    angles = {k: np.degrees(np.unwrap(np.angle(gain))) for k, gain in gains.items()}
    plots = [
        Plot(
            title, "Frequency (Hz)", y, tuple(Curve(k, frequency, v) for k, v in rows.items()), True
        )
        for title, y, rows in (
            ("Filters", "Gain (dB)", sizes),
            ("Filters' phase", "Phase (°)", angles),
        )
    ]
    if loop.curve:
        s = np.linspace(-1, 1, 201) * calibration.transfer.known
        alone = LoopModel(Filter(), curve=loop.curve, nonlinearity="identity")
        curves = Curve("Driver", s, simulate(alone, 1, s[:, None])[:, 0]), Curve("Linear", s, s)
        plots.append(Plot("Driver's curve", "Input (rad)", "Output (rad)", curves))
    return plots


def history_plots(calibrations: Sequence[Calibration]) -> list[Plot]:
    """A plot for each row of the table, across calibrations given oldest first."""
    points: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for each in calibrations:
        age = datetime.fromisoformat(each.created) - datetime.fromisoformat(calibrations[0].created)
        for name, value, uncertainty, unit in each.table():
            hours = age.total_seconds() / 3600
            points.setdefault((name, unit), []).append((hours, value, uncertainty))
    plots = []
    for (name, unit), rows in points.items():
        x, y, error = np.array(rows).T
        curve, y_label = Curve(name, x, y, True, error), f"{name} ({unit})" if unit else name
        plots.append(Plot(name, "Hours since the first calibration", y_label, (curve,)))
    return plots
