"""The modulator's curve against J or the bias, and finding quadrature."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
from pydantic import Field

from labfit.errors import LabFitError
from labfit.events import Progress
from labfit.measurements.feedback import survey
from labfit.measurements.modulator import SWING, Modulator, Sweep, sweep
from labfit.measurements.probe import Probe
from labfit.measurements.record import Findings, Value
from labfit.model.signals import Array
from labfit.rig.errors import halts_rig
from labfit.settings import Settings, Volts
from labfit.shots.sampling import wrapped

POINTS, BIAS_STEPS = 60, 15
UNCONNECTED = 0.5  # radians: a bias source that does less over its whole range does nothing


class CurveSettings(Settings):
    """The modulator's curve, fitted: Vπ, extinction ratio and quadrature."""

    against: Literal["J", "bias"] = "J"
    """The voltage that is swept."""
    shots: int = Field(4, ge=2, le=1000)
    """Sweeps of J to average."""
    dark: Volts | None = None
    """The detector's voltage with no light, for the extinction ratio. Left out, it is measured if
    the rig has a laser controller, and otherwise taken as 0 V."""


@contextmanager
def set_points_kept(probe: Probe) -> Iterator[None]:
    """Put the bias and the laser back. After a stop or a fault, nothing is turned on to do so."""
    bench, bias, laser = probe.bench, probe.bench.bias, probe.bench.laser

    def put_back() -> None:
        if bias is not None and bench.bias != bias:
            bench.set_bias(bias)
        if laser is not None and bench.laser != laser:
            bench.set_laser(laser)

    try:
        yield
        put_back()
    except LabFitError as error:
        if not halts_rig(error):
            put_back()  # the rig stays on after a refusal
        raise
    finally:
        bench.bias, bench.laser = bias, laser


def in_the_dark(probe: Probe, samples: int) -> tuple[Array, float]:
    """The oscilloscope's points with the laser's current at 0, and their spacing."""
    with set_points_kept(probe):
        probe.bench.set_laser(0)
        capture = probe.play(np.zeros(samples), dark=True)
    return capture.raw(0, samples), capture.trace.step


def check(probe: Probe, settings: CurveSettings) -> None:
    if settings.against == "bias":
        _bias_limits(probe)


def curve(probe: Probe, settings: CurveSettings) -> Iterator[Findings]:
    modulator = survey(probe)
    dark, remark = _dark(probe, modulator, settings.dark)
    against = _against_J if settings.against == "J" else _against_bias
    for modulator, values, remarks in against(probe, modulator, settings):  # noqa: B020
        top, bottom = (modulator.middle + sign * modulator.amplitude for sign in (1, -1))
        dimmest, brightest = sorted([top - dark, bottom - dark], key=abs)
        ratio = 10 * math.log10(brightest / dimmest) if brightest * dimmest > 0 else math.nan
        if math.isnan(ratio) and not math.isnan(dark):
            remarks += ("The curve's dimmest point is at or beyond the dark level.",)
        if modulator.misfit > 0.1 * modulator.amplitude:
            remarks += ("A sine fits poorly: the signal is noisy, or something saturates.",)
        values |= {
            "extinction_ratio": Value(ratio, "dB"),
            "peak_to_peak": Value(top - bottom, "V"),
            "misfit": Value(modulator.misfit, "V"),
        }
        yield Findings(values, remarks + remark)


Step = tuple[Modulator, dict[str, Value], tuple[str, ...]]


def _against_J(probe: Probe, modulator: Modulator, settings: CurveSettings) -> Iterator[Step]:
    rest, fits, points = probe.rig.channels["J"].rest, [], []
    for number in range(settings.shots):
        shot = sweep(probe, seed=number + 1)
        fits.append(modulator := modulator.fitted(shot))
        points.append(_points(modulator, shot))
        volts, seen = np.hstack(points)
        counts, *sums = (np.histogram(volts, POINTS, weights=w)[0] for w in (None, volts, seen))
        volts, seen = (each[counts > 0] / counts[counts > 0] for each in sums)
        angle = modulator.saturated(modulator.slope * volts) + modulator.phase
        to_quadrature = float(modulator.volts_for(np.array(-modulator.phase)))
        values = {
            "v_pi": Value(float(np.mean([fit.v_pi for fit in fits])), "V"),
            "quadrature": Value(rest + to_quadrature, "V"),
            "phase": Value(modulator.phase, "rad"),
            "v_pi_scatter": Value(float(np.std([fit.v_pi for fit in fits])) or math.nan, "V"),
            "J": Value(rest + volts, "V"),
            "detector": Value(seen, "V"),
            "fit": Value(modulator.middle + modulator.amplitude * np.sin(angle), "V"),
        }
        probe.bench.control.emit(Progress("Sweeping J", number + 1, settings.shots))
        coupled = "The driver is AC-coupled, so only the bias can hold the quadrature point."
        yield modulator, values, () if modulator.holds_offset else (coupled,)


def _points(modulator: Modulator, shot: Sweep) -> Array:
    """The record against the volts that reached the modulator, with the filter's lag taken out."""
    residual, angle = modulator.tracked(shot)[1], modulator.angle(shot)[shot.body]
    seen = modulator.middle + modulator.amplitude * np.sin(angle) + residual
    return np.array([modulator.drive(shot)[shot.body] / modulator.slope, seen])


def _against_bias(probe: Probe, modulator: Modulator, _: CurveSettings) -> Iterator[Step]:
    with set_points_kept(probe):
        low, high, home = _bias_limits(probe)
        slope = _bias_slope(probe, modulator)
        width = min(2 * SWING * math.pi / abs(slope), high - low)
        first = min(max(home - width / 2, low), high - width)
        biases = np.linspace(first, min(first + width, high), BIAS_STEPS)
        phases, levels = list[float](), []
        for done, bias in enumerate(biases, 1):
            probe.bench.set_bias(float(bias))
            now = modulator.tracked(sweep(probe, cells=3000))[0]
            expected = phases[-1] if phases else modulator.phase + slope * (bias - home)
            phases.append(expected + wrapped(now.phase - expected))
            levels.append(now.middle + now.amplitude * math.sin(now.phase))
            probe.bench.control.emit(Progress("Sweeping the bias", done, BIAS_STEPS))
            if done < 4:
                continue
            (fitted, phase), spread = np.polyfit(biases[:done] - home, phases, 1, cov=True)
            v_pi, angles = math.pi / abs(fitted), phase + fitted * (biases[:done] - home)
            values = {
                "v_pi": Value(v_pi, "V", v_pi * math.sqrt(spread[0, 0]) / abs(fitted)),
                "quadrature": Value(_nearest(probe, home, phase, fitted), "V"),
                "phase": Value(wrapped(phase), "rad"),
                "bias": Value(biases[:done], "V"),
                "detector": Value(np.array(levels), "V"),
                "fit": Value(modulator.middle + modulator.amplitude * np.sin(angles), "V"),
            }
            yield modulator, values, ()


def _dark(
    probe: Probe, modulator: Modulator, stated: float | None
) -> tuple[float, tuple[str, ...]]:
    """The detector's volts with no light, or NaN if an extinction ratio has no meaning."""
    if not modulator.passes_dc:
        return math.nan, ("The detector is AC-coupled, so it cannot show an extinction ratio.",)
    if stated is not None:
        return stated, ()
    if abs(modulator.middle) < 0.6 * modulator.amplitude:
        return math.nan, (
            "The detector swings to both sides of 0 V, as a balanced one does, so it shows no "
            "extinction ratio. If that is only an offset, set dark.",
        )
    if probe.bench.laser is None:
        return 0, ("The extinction ratio takes 0 V for no light. If that is not so, set dark.",)
    return float(in_the_dark(probe, probe.room // 8)[0].mean()), ()


def _bias_limits(probe: Probe) -> tuple[float, float, float]:
    if not probe.rig.bias or probe.bench.bias is None:
        raise LabFitError("This rig has no bias source for LabFit to set. Sweep J instead.")
    return probe.rig.bias.min, probe.rig.bias.max, probe.bench.bias


def _bias_slope(probe: Probe, modulator: Modulator) -> float:
    """Radians a volt. Each step is small enough for the one before to count its whole turns."""
    low, high, home = _bias_limits(probe)
    far = max(low - home, high - home, key=abs)
    slope, moved, step = 0.0, 0.0, 0.3 * modulator.v_pi
    while moved != far and abs(slope * moved) < 1:
        moved, step = math.copysign(min(step, abs(far)), far), 3 * step
        probe.bench.set_bias(min(max(home + moved, low), high))
        turned = modulator.tracked(sweep(probe, cells=3000))[0].phase - modulator.phase
        slope += wrapped(turned - slope * moved) / moved
    if abs(slope) * (high - low) < UNCONNECTED:
        raise LabFitError("The bias source hardly moves the modulator's phase. Check its cable.")
    return slope


def _nearest(probe: Probe, bias: float, phase: float, slope: float) -> float:
    """The nearest bias at quadrature, on the rising slope if the limits allow. NaN if none."""
    low, high, _ = _bias_limits(probe)
    turns = sorted(np.pi * np.arange(-4, 5) - wrapped(phase), key=abs)
    turns.sort(key=lambda turn: math.cos(phase + turn) < 0)
    return next((bias + t / slope for t in turns if low <= bias + t / slope <= high), math.nan)


def go_to_quadrature(probe: Probe, modulator: Modulator) -> Modulator:
    """Move the bias source to quadrature, and return the modulator as it is there."""
    with set_points_kept(probe):
        slope = _bias_slope(probe, modulator)
    for _ in range(2):
        bias = _nearest(probe, _bias_limits(probe)[2], modulator.phase, slope)
        if math.isnan(bias):
            raise LabFitError("No quadrature point lies within the bias source's limits.")
        probe.bench.set_bias(round(float(bias), 3))  # the operator reads and keeps this value
        modulator = modulator.tracked(sweep(probe, cells=3000))[0]
    return modulator
