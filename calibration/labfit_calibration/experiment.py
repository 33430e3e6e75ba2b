"""The shots that calibration plays, and first guesses from them by correlation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labfit.events import Progress
from labfit.model.signals import Array
from labfit.rig.bench import Bench
from labfit.rig.frames import PROBE_LEVELS
from labfit.rig.limits import Waveform
from labfit.shots.player import next_code
from labfit.shots.probes import Response, locate, quadratures
from labfit.shots.sampling import correlated, delayed
from labfit_calibration.model import Prediction, Take

BODY_LEVELS = 300
SKEWS = np.arange(-24, 25) / 2  # searched between J and another channel, in response times


@dataclass(frozen=True)
class Effect:
    """How a channel's volts act on a(t)."""

    strength: float  # its correlation with what J alone leaves unexplained, from 0 to 1
    slope: float
    skew: float
    delay: float | None  # of the x that it weights; None if it adds to a(t) by itself


class Experiment:
    """Fires calibration shots. Each opens with J alone, which gives its latency and phase."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.shots, loop = bench, 0, bench.settings.loop
        self.cell = 1 / loop.sample_rate
        self.hold = max(round(loop.response_time / self.cell), 4)
        longest = max(loop.delays, default=0)
        self.lags = math.ceil(max(2 * longest, longest + 30 * loop.node_time) / self.cell)
        self.opening = (4 + PROBE_LEVELS) * self.hold
        self.samples = self.opening + BODY_LEVELS * self.hold + self.lags
        self.proven: set[str] = set()  # channels that were seen to act no more strongly than stated
        self._expected = 2 * len(bench.settings.channels) + 9

    def count(self) -> None:
        self.shots += 1
        total = max(self._expected, self.shots + 1)
        self.bench.control.emit(Progress("Calibrating", self.shots, total))

    def span(self, channel: str, swing: float) -> tuple[float, float]:
        """The volts from rest, down and up, that the channel's limits allow of ±`swing`."""
        allowed = self.bench.voltage_range if channel in self.proven else self.bench.half_range
        low, high = allowed(channel)
        rest = self.bench.settings.channels[channel].rest
        return max(-swing, 0.9999 * (low - rest)), min(swing, 0.9999 * (high - rest))

    def fire(self, number: int, label: str, swings: Mapping[str, float]) -> Take:
        """Play random steps on the first channel, and random ramps on the others.

        Ramps, because a step that arrives within a cell has no exact model on the grid.
        """
        rng, channels = np.random.default_rng(next_code(self.bench)), self.bench.settings.channels
        played: dict[str, Array] = {name: np.zeros(self.samples) for name in channels}
        stepped, *ramped = swings
        levels = rng.uniform(*self.span(stepped, swings[stepped]), self.samples // self.hold - 8)
        played[stepped][4 * self.hold :][: len(levels) * self.hold] = levels.repeat(self.hold)
        knots = np.arange(self.opening + SKEWS[-1] * self.hold, self.samples - 2, 2 * self.hold)
        for name in ramped:
            # Levels crowd towards the ends of the range, where the curve shows.
            share = np.sin(rng.uniform(0, math.pi / 2, len(knots))) ** 2
            levels = np.interp(share, (0, 1), self.span(name, swings[name]))
            levels[0] = levels[-1] = 0
            played[name] = np.interp(np.arange(self.samples), knots, levels)
        trace = self.bench.shoot({name: Waveform(v) for name, v in self.volts(played).items()})
        self.count()
        return Take(number, label, self.cell, played, trace)

    def volts(self, swings: Mapping[str, Array]) -> dict[str, Array]:
        channels = self.bench.settings.channels
        return {name: (swings[name] + channels[name].rest).astype(np.float32) for name in swings}

    def response(
        self, take: Take, channel: str, v_pi: float, response_time: float, high_pass: float
    ) -> Response:
        """The response to the take's opening, if `channel` drives the neuron with this Vπ."""
        J = take.swings[channel][None, : self.opening] * (math.pi / v_pi)
        patterns, trace = quadratures(J, self.cell, response_time, high_pass), take.trace
        spare = trace.start + trace.step * len(trace.codes) - self.samples * self.cell
        return locate(trace, np.zeros(1), self.cell, patterns, spare)

    def effect(self, swing: Array, alone: Prediction, response_time: float) -> Effect:
        """Search every skew and delay for the one that best explains what J `alone` does not."""
        residual, half = alone.measured - alone.model, max(response_time / self.cell / 4, 1)
        rate = (delayed(residual, -half) - delayed(residual, half)) / (2 * half * self.cell)
        cosine = np.cos(alone.a)
        # Undoing the low-pass leaves cos(a) times what was added to a.
        added = residual + response_time * rate
        added[: self.opening] = 0
        swings = np.array([delayed(swing, skew * self.hold) for skew in SKEWS])
        weighted, x = swings * (cosine * added), alone.measured
        # Column 0 is for a channel that adds; column k, for one that weights x from k cells ago.
        overlaps = correlated(weighted, x, self.lags)
        overlaps[:, 0] = weighted.sum(axis=1)
        energy = np.full(self.lags, np.mean(x**2))
        energy[0] = 1
        energy *= np.sum((swing * cosine) ** 2)
        row, lag = divmod(int(np.argmax(overlaps**2 / energy)), self.lags)
        slope = overlaps[row, lag] / energy[lag]
        strength = abs(slope) * math.sqrt(energy[lag] / (added @ added))
        return Effect(strength, slope, SKEWS[row] * self.hold * self.cell, lag * self.cell or None)
