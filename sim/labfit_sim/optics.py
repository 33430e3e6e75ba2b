"""The simulated optics: from volts at the modulators to volts at the oscilloscope."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labfit.errors import LabFitError
from labfit.rig.settings import Nominal
from labfit_sim import circuit, hidden, kernel
from labfit_sim.kernel import NOISE_TIME, Floats

CELLS_PER_RESPONSE_TIME = 16


@dataclass(frozen=True)
class Drive:
    """What one cable carries: a record, played `repeats` times, between stretches of `idle`."""

    volts: Floats
    repeats: int = 1
    idle: float = 0


SILENT = Drive(np.zeros(1, np.float32))


class Optics:
    """One unit, with its present state. `phase` and `power` hold for the last shot fired."""

    def __init__(self, name: str, nominal: Nominal, peak: float = hidden.PEAK) -> None:
        self.truth = hidden.truth(name, nominal, peak)
        self.nominal = nominal = self.truth.nominal
        self.channels = list(self.truth.skews)
        least, words = (
            (2, "two generator samples") if self.truth.structure else (1, "one generator sample")
        )
        if min(self.truth.delays, default=math.inf) * nominal.sample_rate < least:
            raise LabFitError(
                f"A simulated delay must last at least {words}. "
                f"Lengthen the shortest delay to {2 * least} samples, or raise the sample rate."
            )
        self.has_bias = not self.truth.structure or self.truth.structure.bias
        self.bias_volts = 0.0 if self.has_bias else hidden.BIAS_START
        self.laser_amps = 0.0
        self.phase_drift, self.power_drift = 0.0, 1.0
        self.shots = 0
        self._drift = np.random.default_rng([*self.truth.seed, 1])

    @property
    def phase(self) -> float:
        bias = math.pi * (self.bias_volts - hidden.BIAS_START) / self.truth.bias_v_pi
        return self.truth.phase + self.phase_drift + bias

    @property
    def power(self) -> float:
        if self.truth.fault == "laser-off":
            return 0
        above = max(0, self.laser_amps - hidden.LASER_THRESHOLD)
        return self.power_drift * above / (hidden.LASER_CURRENT - hidden.LASER_THRESHOLD)

    def fire(self, drives: Mapping[str, Drive], sample_rate: float) -> "Burst":
        """Play the cables that are named; the others carry 0 V."""
        preset = self.truth.preset
        phase_step, power_step = self._drift.standard_normal(2) / math.sqrt(1000)
        self.phase_drift += preset.phase_drift * float(phase_step)
        self.power_drift *= math.exp(preset.power_drift * power_step)
        self.shots += 1
        cables = [drives.get(name, SILENT) for name in self.channels]
        if self.truth.fault == "swapped":  # M1 with M2, or else with the channel before it
            one = self.channels.index("M1")
            other = one + 1 if "M2" in self.channels else one - 1
            cables[one], cables[other] = cables[other], cables[one]
        return Burst(self.truth, cables, sample_rate, self.phase, self.power, self.shots)


@dataclass(frozen=True)
class Burst:
    """One shot as it was played. The light is computed only when an oscilloscope asks for it."""

    truth: hidden.Truth
    cables: list[Drive]
    sample_rate: float
    phase: float
    power: float
    number: int

    def detector(self, start: float, step: float, points: int) -> Floats:
        """Volts at `start + step * i` seconds after the trigger, as an oscilloscope times it."""
        truth, rate = self.truth, self.sample_rate
        rng = np.random.Generator(np.random.SFC64([*truth.seed, 2, self.number]))
        if not truth.preset.exact:
            start += step * rng.uniform(-1, 1)
        start, step = (start - truth.latency) * rate, step * rate
        channels = self._channels()
        volts = np.empty(points, np.float32)
        if truth.structure:
            circuit.solve(truth, channels, rate, self.phase, self.power, rng, start, step, volts)
        else:
            loop = self._loop(channels.idle)
            samples = max(start, 0) + 1 + step * points + max(loop.delays, default=0) + 1024
            per_cell = min(1, 1 / (rate * loop.parts * NOISE_TIME)) if truth.noise else 0
            draws = kernel.draws(rng, samples * loop.parts * per_cell)
            # The nudge keeps rounding from moving an edge of the noise by a cell.
            noise = kernel.Noise(kernel.levels(truth.noise), draws, per_cell * (1 + 1e-12))
            kernel.integrate(loop, channels, noise, start, step, volts)
        volts *= np.float32(truth.detector_gain)
        volts += np.float32(truth.detector_offset)
        return volts

    def _modulate(self, channel: int, volts: Floats, out: Floats) -> None:
        truth = self.truth
        if truth.structure:  # its generators' filters come first
            out[:] = volts
        elif channel < 2:
            np.multiply(volts, math.pi / truth.v_pi, out=out)
            if channel == 1:
                out += self.phase
        elif truth.preset.exact:
            np.multiply(volts, truth.gains[channel - 2] / truth.volts_per_weight, out=out)
        else:
            np.sin(volts / (3 * truth.volts_per_weight) + truth.nulls[channel - 2], out=out)
            out *= 3 * truth.gains[channel - 2]

    def _channels(self) -> kernel.Channels:
        starts = np.cumsum([0, *(len(cable.volts) for cable in self.cables)], dtype=np.int64)
        values = np.empty(starts[-1], np.float32)
        idle = np.array([cable.idle for cable in self.cables], np.float32)
        for c, cable in enumerate(self.cables):
            self._modulate(c, cable.volts, values[starts[c] : starts[c + 1]])
            self._modulate(c, idle[c : c + 1], idle[c : c + 1])
        repeats = np.array([cable.repeats for cable in self.cables], np.int64)
        # The bounds here and on the delays matter only to a generator set to the wrong rate.
        skews = np.clip(np.array([*self.truth.skews.values()]) * self.sample_rate, -0.9999, 1)
        return kernel.Channels(values, starts, repeats, idle, skews)

    def _loop(self, idle: Floats) -> kernel.Loop:
        truth, rate = self.truth, self.sample_rate
        pedestals = np.array(truth.pedestals, np.float32)
        a, feedback = float(idle[0] + idle[1] + idle[2:] @ pedestals), float(idle[2:].sum())
        u = self.power * math.sin(a)
        for _ in range(0 if truth.high_pass else 60):  # a high-pass feeds nothing back at rest
            u = self.power * math.sin(a + feedback * u)
        parts = round(CELLS_PER_RESPONSE_TIME / (truth.response_time * rate))
        return kernel.Loop(
            parts=min(max(parts, 2), 64),
            delays=np.maximum(np.array(truth.delays, float) * rate, 1),
            pedestals=pedestals,
            response_time=truth.response_time * rate,
            corner=2 * math.pi * truth.high_pass / rate,
            power=float(self.power),
            u=float(u),
            z=float(u) if truth.high_pass else 0.0,
        )
