"""A measurement as charts, over the twin's prediction where it has one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labfit.charts import FREQUENCY, Axis, Chart, Image, Line, Values
from labfit.measurements.bifurcation import BINS
from labfit.measurements.record import Findings, Measurement

SWEPT = {"gain": "Loop gain", "laser": "Laser current", "bias": "Bias", "J": "J"}
PHASE: Axis = ("Phase", "rad")


def measurement_charts(made: Measurement) -> list[Chart]:
    return CHARTS[made.kind](made) if made.found.values else []


def _lines(
    made: Measurement, x: str, y: str, shown: Callable[[Values], Values] = np.asarray
) -> list[Line]:
    """What was measured, on top of what the twin gave."""
    twin = _line("Twin", made.twin, x, y, 1)
    lines = [replace(line, style="wide") for line in twin]
    lines += _line("Measured" * bool(twin), made.found, x, y, 0)
    return [replace(line, y=shown(line.y)) for line in lines]


def _line(label: str, found: Findings | None, x: str, y: str, colour: int) -> list[Line]:
    if not (found and y in found.values and np.size(found[y])):
        return []
    return [Line(label, found[x].astype(float), found[y], colour)]


def _swept(found: Findings) -> tuple[str, Axis]:
    key = next(key for key in SWEPT if key in found.columns())
    return key, (SWEPT[key], found.values[key].unit)


def _curve(made: Measurement) -> list[Chart]:
    key, x = _swept(made.found)
    lines = [replace(line, style="wide") for line in _line("Twin", made.twin, key, "fit", 1)]
    lines += _line("Fit", made.found, key, "fit", -1)
    lines.append(Line("Measured", made[key], made["detector"], style="dots"))
    return [Chart("Curve", x, ("Detector", "V"), lines)]


def _response(made: Measurement) -> list[Chart]:
    def chart(title: str, unit: str, lines: list[Line]) -> Chart:
        return Chart(title, FREQUENCY, (title, unit), lines, log_x=True)

    sizes = _lines(made, "frequency", "magnitude", lambda ratio: 20 * np.log10(ratio))
    coherence = _line("", made.found, "frequency", "coherence", 0)
    return [
        chart("Magnitude", "dB", sizes),
        chart("Phase", "°", _lines(made, "frequency", "phase", np.degrees)),
        replace(chart("Coherence", "", coherence), least_span=0.1),
    ]


def _spectrum(made: Measurement) -> list[Chart]:
    lines = [
        replace(line, style="wide") for line in _line("Twin", made.twin, "frequency", "density", 1)
    ]
    lines += _line("Dark", made.found, "frequency", "dark_density", -1)
    lines += _line("Lit", made.found, "frequency", "density", 0)
    lines = [replace(line, y=20 * np.log10(np.maximum(line.y, 1e-15))) for line in lines]
    y = "Noise density", "dBV/√Hz"
    return [Chart("Noise", FREQUENCY, y, lines, log_x=True, least_span=20)]


def _bifurcation(made: Measurement) -> list[Chart]:
    def chart(title: str, found: Findings) -> Chart:
        key, x = _swept(found)
        shares, values = found["share"].reshape(-1, BINS).T, found[key][::BINS]
        order = np.argsort(values)
        image = Image("Share of the time", shares[:, order], (), values[order], found["x"][:BINS])
        return Chart(title, x, ("x" if found is made.found else "x of the twin", ""), image=image)

    twin = [chart("Twin", made.twin)] if made.twin and made.twin.values else []
    return [chart("Bifurcation", made.found), *twin]


def _capacity(made: Measurement) -> list[Chart]:
    def lines(x: str, y: str) -> list[Line]:
        *twin, measured = _lines(made, x, y)
        return [*twin, replace(measured, style="marked")]

    last = max(line.x[line.y > 0].max(initial=0) for line in lines("lag", "memory"))
    memory = [line.within(0, 1.5 * last + 5) for line in lines("lag", "memory")]
    return [
        Chart("Memory", ("Lag", "cycles"), ("Memory", ""), memory),
        Chart("Capacity", ("Degree", ""), ("Capacity", ""), lines("degree", "capacity")),
    ]


def _drift(made: Measurement) -> list[Chart]:
    longest = made["time"][-1]
    unit, size = ("h", 3600) if longest > 7200 else ("min", 60) if longest > 300 else ("s", 1)
    charts = [
        Chart(y[0], ("Time", unit), y, [Line("", made["time"] / size, made[key], style="marked")])
        for key, y in {"phase": PHASE, "power": ("Power", "V"), "noise": ("Noise", "V")}.items()
    ]
    lines = _line("Phase (rad)", made.found, "averaging_time", "phase_allan", 0)
    lines += _line("Relative power", made.found, "averaging_time", "power_allan", 2)
    lines = [replace(line, style="marked") for line in lines if line.y.all()]
    axes = ("Averaging time", "s"), ("Allan deviation", "")
    return charts + [Chart("Allan deviation", *axes, lines, True, True)] * bool(lines)


CHARTS = {
    "curve": _curve,
    "response": _response,
    "spectrum": _spectrum,
    "bifurcation": _bifurcation,
    "capacity": _capacity,
    "drift": _drift,
}
