"""Each measurement, with its default settings, against the simulator's hidden truth."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq

import labfit
from labfit.measurements.record import Measurement
from labfit.rig.connect import connect
from labfit.rig.settings import Nominal
from labfit_sim.hidden import Truth

KINDS = "curve,response,bifurcation,spectrum,capacity"
# A ring of cells that the sine hardly bends. N nodes of it recall N inputs, and nothing else.
DELAY_LINE = """
import numpy as np
rng = np.random.default_rng(0)
def shoot(volts, sample_rate):
    drive, delay = np.pad(volts["J"], 500), {samples}
    x = np.zeros(len(drive) + delay)
    for k in range(0, len(drive), delay):
        part = drive[k : k + delay]
        x[k + delay :][: len(part)] = np.sin(part + {gain} * x[k:][: len(part)])
    return x + rng.normal(0, 1e-6, len(x)), sample_rate
def off(): pass
"""
DELAY_LINE_RIG = """
v_pi = "3.14 V"
script = {{ file = "bench.py", memory = 131072 }}
channels.J = {{ min = "-4 V", max = "4 V" }}
[loop]
feedback = "fixed"
sample_rate = "10 MHz"
response_time = "200 ns"
node_time = "800 ns"
delays = ["{microseconds} us"]
"""


def delay_line(folder: Path, nodes: int) -> Measurement:
    gain = 0.15 ** (1 / nodes)  # the oldest input stays above the noise, and then dies quickly
    (folder / "bench.py").write_text(DELAY_LINE.format(samples=8 * (nodes + 1), gain=gain))
    (folder / "rig.toml").write_text(DELAY_LINE_RIG.format(microseconds=0.8 * (nodes + 1)))
    made: Measurement = labfit.measure("capacity", folder / "rig.toml", changes={"amplitude": 0.02})
    return made


def measured(kind: str, rig: str, **changes: object) -> tuple[Measurement, Truth, float]:
    """With the unit's truth, and the phase to which it has drifted."""
    with connect(rig, Nominal(), labfit.Control()) as bench:
        live: Any = bench.instruments.scope
        return labfit.measure(kind, bench, changes=changes), live.bench.truth, live.bench.phase


def response_error(made: Measurement, unit: Truth) -> float:
    """The worst, in decibels, wherever the true response is above -20 dB."""
    true = np.abs(unit.response(made["frequency"]))
    ratio = made["magnitude"] / (true * unit.detector_gain * np.pi / unit.v_pi)
    return float(np.abs(20 * np.log10(ratio[true > 0.1])).max())


def unstable_gain(unit: Truth, phase: float) -> float:
    """The negative loop gain at which linear theory has the first arm's steady state oscillate."""
    echo, late = (unit.structure.echo, unit.structure.echo_delay) if unit.structure else (0, 0)
    f = np.linspace(0, 1 / unit.response_time, 200_001)[1:]
    delay = unit.delays[0] if unit.delays else 0
    loop = unit.driver(f) * unit.detector(f) * unit.feedback(f) * np.exp(-2j * np.pi * f * delay)
    loop *= (1 + echo * np.exp(-2j * np.pi * f * late)) / (1 + echo)
    modes = (np.diff(np.sign(loop.imag)) != 0) & (loop.real[1:] < 0)
    strongest = -loop.real[1:][modes].min() if delay else 1  # a host's loop is a map
    coupled = abs(unit.driver(1)) < 0.5
    pedestal = unit.pedestals[0] / (1 + echo) if delay else 0

    def excess(gain: float) -> float:
        def angle(x: float) -> float:
            return phase + gain * (x + pedestal) * (not (coupled and delay))

        x = brentq(lambda x: np.sin(angle(x)) - x, -1, 1)
        return float(-gain * np.cos(angle(x)) * strongest - 1)

    return float(brentq(excess, -2.2, -0.1))


def error(made: Measurement, unit: Truth, phase: float) -> float | None:
    if made.kind == "curve":
        return float(100 * abs(made["v_pi"] / unit.v_pi - 1))
    if made.kind == "bifurcation" and unit.nominal.feedback != "fixed":
        return float(100 * abs(made["first_instability"] / unstable_gain(unit, phase) - 1))
    return response_error(made, unit) if made.kind == "response" else None


def main(
    preset: str = "lab", units: int = 10, first: int = 1000, parts: str = "", kinds: str = KINDS
) -> dict[str, object]:
    """Errors are in decibels for `response`, and in percent for Vπ and the first instability."""
    figures: dict[str, object] = {"simulated": True}
    for kind in kinds.split(","):
        began = time.process_time()
        rigs = [f"sim:{preset}:{unit}:{parts}".rstrip(":") for unit in range(first, first + units)]
        every = [measured(kind, rig) for rig in rigs]
        errors = [round(each, 3) for one in every if (each := error(*one)) is not None]
        figures[kind] = {
            **({"worst_error": float(np.max(errors)), "errors": errors} if errors else {}),
            "most_shots": max(made.shots for made, _, _ in every),
            "cpu_seconds_each": round((time.process_time() - began) / units, 2),
        }
    if "capacity" in kinds:
        with tempfile.TemporaryDirectory() as folder:
            line = delay_line(Path(folder), 20)
        figures["delay_line_of_20_nodes"] = {k: v.value for k, v in line.found.figures().items()}
    return figures
