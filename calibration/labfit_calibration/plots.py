"""Calibrations as charts."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from labfit.charts import FREQUENCY, TIME, Chart, Line
from labfit.model.blocks import Filter
from labfit.model.loop import LoopModel
from labfit.model.records import simulate
from labfit_calibration.calibration import Calibration, Fitted
from labfit_calibration.twin.described import PLACES


def shot_plots(calibration: Calibration) -> list[tuple[Chart, Chart]]:
    """For each shot, the fit over its data, and the residual."""
    return [_shot(fit, calibration.sample_rate) for fit in calibration.fits]


def _shot(fit: Fitted, sample_rate: float) -> tuple[Chart, Chart]:
    t = np.arange(len(fit.model)) / sample_rate
    both = Line("Measured", t, fit.measured, style="dots"), Line("Model", t, fit.model, 1)
    residual = Line("", t, fit.measured - fit.model, style="dots")
    return (
        Chart(f"Fit: {fit.label}", TIME, ("x", ""), both),
        Chart(f"Residual: {fit.residual:.2g} rms", TIME, ("Residual", ""), (residual,)),
    )


def arm_plot(calibration: Calibration) -> Chart:
    """Each arm's weight against its voltage, over the range that was measured."""
    lines = []
    for d, arm in enumerate(calibration.transfer.arms):
        volts = np.linspace(arm.low, arm.high, 101)
        lines.append(Line(f"M{d + 1}", volts, arm.weight(volts), d))
    return Chart("Weight modulators", ("Drive", "V"), ("M", ""), lines)


def response_plots(calibration: Calibration) -> list[Chart]:
    """The magnitude and the phase of each filter that was found, and the driver's curve."""
    loop, top = calibration.transfer.loop, calibration.sample_rate / 2
    blocks = {title: block for place, title in PLACES.items() if (block := getattr(loop, place))}
    lowest = min(
        [top / 1000, *(block.high_pass / 5 for block in blocks.values() if block.high_pass)]
    )
    frequency, sizes, angles = np.geomspace(lowest, top, 400), [], []
    for colour, (title, block) in enumerate(blocks.items()):
        gain = block.response(frequency)
        sizes.append(Line(title, frequency, np.maximum(20 * np.log10(np.abs(gain)), -60), colour))
        angles.append(Line(title, frequency, np.degrees(np.unwrap(np.angle(gain))), colour))
    plots = [
        Chart("Filters", FREQUENCY, ("Gain", "dB"), sizes, log_x=True),
        Chart("Filters' phase", FREQUENCY, ("Phase", "°"), angles, log_x=True),
    ]
    if loop.curve:
        s = np.linspace(-1, 1, 201) * calibration.transfer.known
        alone = LoopModel(Filter(), curve=loop.curve, nonlinearity="identity")
        bent = simulate(alone, 1, s[:, None])[:, 0]
        lines = Line("Driver", s, bent), Line("Linear", s, s, -1, "dashed")
        plots.append(Chart("Driver's curve", ("Input", "rad"), ("Output", "rad"), lines))
    return plots


def history_plots(calibrations: Sequence[Calibration]) -> list[Chart]:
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
        line = Line("", x, y, style="dots", error=error)
        plots.append(Chart(f"History: {name}", ("Since the first", "h"), (name, unit), [line]))
    return plots
