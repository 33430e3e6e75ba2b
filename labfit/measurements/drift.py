"""The modulator's phase, the optical power and the noise over time."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from labfit.errors import LabFitError
from labfit.events import Progress
from labfit.measurements.feedback import survey
from labfit.measurements.modulator import sweep
from labfit.measurements.probe import Playable, Probe
from labfit.measurements.record import Findings, Value
from labfit.model.signals import Array
from labfit.settings import Seconds, Settings
from labfit.shots.sampling import wrapped

MOST_READINGS = 200_000
REPORTS = 0.5  # seconds between two, at least: each one rewrites the file


class DriftSettings(Settings):
    """Phase, power and noise over time, with their Allan deviations."""

    duration: Seconds = Field(3600, ge=0)
    """How long to measure, such as 8 h. A stop keeps what was measured."""
    interval: Seconds = Field(10, gt=0)
    """Time between readings, of one shot each."""

    @model_validator(mode="after")
    def _check_readings(self) -> Self:
        if self.duration / self.interval > MOST_READINGS:
            raise ValueError(f"that is over {MOST_READINGS:,} readings; lengthen the interval")
        return self


class DriftReading(NamedTuple):
    phase: float  # radians, unwrapped
    power: float  # the amplitude of the modulator's curve, in volts at the detector
    noise: float  # volts rms, at rest


class Monitor:
    """Making one fires a few shots. Each reading is one more."""

    def __init__(self, bench: Playable | Probe) -> None:
        self.probe = bench if isinstance(bench, Probe) else Probe(bench)
        self._modulator = survey(self.probe)
        self._phase = self._modulator.phase

    def read(self) -> DriftReading:
        rest = min(round(500 * self.probe.pace), self.probe.room // 3)
        shot = sweep(self.probe, cells=4000, rest=rest)
        now = self._modulator.tracked(shot)[0]
        self._phase += wrapped(now.phase - self._phase)
        # A fixed loop need not come to rest, so its noise is what the fit leaves.
        noise = now.misfit if now.fibres else float(shot.capture.seen()[-rest // 2 :].std())
        return DriftReading(self._phase, now.amplitude, noise)


def allan(values: Array) -> tuple[Array, Array]:
    """The overlapping Allan deviation, for averages of 1, 2, 4, ... evenly spaced values."""
    sums = np.concatenate([[0], np.cumsum(values - values[:1])])
    counts = 2 ** np.arange((len(values) // 3).bit_length())
    steps = [(sums[2 * m :] - 2 * sums[m:-m] + sums[: -2 * m]) / m for m in counts]
    return counts.astype(float), np.array([math.sqrt(np.mean(step**2) / 2) for step in steps])


def drift(probe: Probe, settings: DriftSettings) -> Iterator[Findings]:
    monitor, control = Monitor(probe), probe.bench.control
    rows: list[tuple[float, ...]] = []
    began, reported, slot = time.monotonic(), -math.inf, 0
    slots = math.floor(settings.duration / settings.interval + 1e-9) + 1
    try:
        while slot < slots and not (rows and probe.enough.is_set()):
            while (left := began + slot * settings.interval - time.monotonic()) > 0:
                control.check()
                if probe.enough.wait(min(left, 0.05)):
                    break
            rows.append((time.monotonic() - began, *monitor.read()))
            slot = max(slot + 1, int((time.monotonic() - began) / settings.interval))
            control.emit(Progress("Following the drift", min(slot, slots), slots))
            if time.monotonic() - reported >= REPORTS:
                yield _findings(np.array(rows))
                reported = time.monotonic()
    except LabFitError:
        if rows:
            yield _findings(np.array(rows))
        raise
    yield _findings(np.array(rows))


def _findings(rows: Array) -> Findings:
    t, phase, power, noise = rows.T
    counts, phase_allan = allan(phase)
    values = {
        "phase_range": Value(float(np.ptp(phase)), "rad"),
        "power_range": Value(float(100 * np.ptp(power) / power.mean()), "%"),
        "mean_noise": Value(float(noise.mean()), "V"),
        "time": Value(t, "s"),
        "phase": Value(phase, "rad"),
        "power": Value(power, "V"),
        "noise": Value(noise, "V"),
        "averaging_time": Value(counts * np.ptp(t) / max(len(t) - 1, 1), "s"),
        "phase_allan": Value(phase_allan, "rad"),
        "power_allan": Value(allan(power / power.mean())[1]),
    }
    return Findings(values)
