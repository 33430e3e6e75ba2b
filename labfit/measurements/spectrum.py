"""The detector's noise at rest, with light and without."""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field
from scipy.signal import welch

from labfit.events import Progress
from labfit.measurements.curve import in_the_dark
from labfit.measurements.feedback import survey
from labfit.measurements.probe import NoSignal, Probe
from labfit.measurements.record import Findings, Value
from labfit.model.signals import Array
from labfit.settings import Settings

NO_LIGHT = "The detector does not answer J, so this is its noise with no light."
OSCILLATES = "The loop does not keep still, so this is more its oscillation than its noise."
NO_CONTROLLER = "LabFit cannot dim this laser. For the dark noise, block the light and repeat."


class SpectrumSettings(Settings):
    """Noise density and signal-to-noise ratio, lit and dark."""

    shots: int = Field(4, ge=1, le=10_000)
    """Shots to average with light."""
    points: int = Field(4096, ge=64, le=2**20)
    """Points in each Fourier transform. More resolve finer lines, and are averaged less."""
    dark: bool = True
    """Also measure with the laser's current at 0, which lets it cool for a moment."""


def spectrum(probe: Probe, settings: SpectrumSettings) -> Iterator[Findings]:
    remarks: tuple[str, ...] = ()
    try:
        amplitude, name = survey(probe).amplitude, ""
    except NoSignal:
        amplitude, name, remarks = math.nan, "dark_", (NO_LIGHT,)
    if settings.dark and not name and probe.bench.laser is None:
        remarks = (NO_CONTROLLER,)
    settling, densities = probe.room // 8, []  # the marker's echoes die away first

    def density(points: Array, step: float) -> tuple[Array, Array]:
        """Up to half the generator's rate: LabFit averages the rest away."""
        length = min(settings.points, len(points) // 4 * 2)
        frequency, power = welch(points, 1 / step, nperseg=length)
        band = (frequency > 1.5 * frequency[1]) & (frequency <= probe.rate / 2)
        return frequency[band], power[band]

    def figures(prefix: str, frequency: Array, power: Array) -> dict[str, Value]:
        rms = math.sqrt(power.sum() * (frequency[1] - frequency[0]))
        ratio = 20 * math.log10(amplitude / math.sqrt(2) / rms) if rms else math.nan
        return {
            f"{prefix}snr": Value(ratio, "dB"),
            f"{prefix}noise": Value(rms, "V"),
            f"{prefix}density": Value(np.sqrt(power), "V/√Hz"),
        }

    rest = np.zeros(probe.room)
    if probe.rig.loop.feedback == "fixed":  # or the markers would leave it latched in pieces
        rest[: settling // 2] = probe.reach(probe.v_pi / 3)[1]
    for number in range(settings.shots):
        capture = probe.play(rest, dark=bool(name))
        frequency, power = density(capture.raw(settling, probe.room - settling), capture.trace.step)
        densities.append(power)
        values = {"frequency": Value(frequency, "Hz")}
        values |= figures(name, frequency, np.mean(densities, axis=0))
        probe.bench.control.emit(Progress("Recording noise", number + 1, settings.shots))
        restless = (OSCILLATES,) * (values[f"{name}noise"].value > 0.2 * amplitude)
        yield Findings(values, remarks + restless)
    if settings.dark and not remarks:
        power = np.interp(frequency, *density(*in_the_dark(probe, probe.room)))
        yield Findings(values | figures("dark_", frequency, power), restless)
