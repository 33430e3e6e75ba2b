"""The shots that calibration plays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labfit.events import Progress
from labfit.model.signals import Array
from labfit.rig.bench import Bench
from labfit.rig.errors import RigError
from labfit.rig.frames import PROBE_LEVELS
from labfit.rig.limits import Waveform
from labfit.rig.protocols import Trace
from labfit.shots.player import next_code
from labfit.shots.ports import Ports

BODY_LEVELS, FEWEST_LEVELS = 450, 150  # as usual, and in a small memory
MOST_SKEW = 12  # response times between J and another channel
STRIDE = 0.4  # rms of a step over J's whole range, in Vπ


@dataclass(frozen=True)
class Take:
    """A stretch of a shot, to be fitted."""

    label: str
    swings: dict[str, Array]  # volts from rest, for every channel
    trace: Trace


class Experiment:
    """Fires calibration shots. Each opens with J alone, which gives its latency and phase."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.ports, self.shots, loop = bench, Ports.of(bench), 0, bench.settings.loop
        self.cell = 1 / loop.sample_rate
        self.hold = max(round(loop.response_time / self.cell), 4)
        longest = max(loop.delays, default=0)
        self.lags = math.ceil(max(2 * longest, longest + 30 * loop.node_time) / self.cell)
        # What fibres bring back in the first round trip was not recorded.
        self.unknown = math.ceil(1.1 * longest / self.cell) * (loop.feedback == "fixed")
        self.opening = self.unknown + (4 + PROBE_LEVELS) * self.hold
        around = self.opening + self.lags // 2
        self.samples = min(around + BODY_LEVELS * self.hold, bench.capacity)
        if self.samples < (least := around + FEWEST_LEVELS * self.hold):
            raise RigError(
                f"Measuring this loop takes shots of {least:,} samples, but the instruments hold "
                f"{bench.capacity:,}. Lower loop.sample_rate, so that a shot lasts longer."
            )
        self._expected = 2 * len(bench.settings.channels) + 4 + 4 * bool(bench.settings.bias)

    def count(self) -> None:
        self.shots += 1
        total = max(self._expected, self.shots + 1)
        self.bench.control.emit(Progress("Calibrating", self.shots, total))

    def span(self, channel: str, swing: float) -> tuple[float, float]:
        """The volts from rest, down and up, that the channel's limits allow of ±`swing`."""
        low, high = self.ports.swings(channel)
        return max(-swing, 0.9999 * low), min(swing, 0.9999 * high)

    def fire(
        self, label: str, swings: Mapping[str, float], roam: float = 0, steps: bool = False
    ) -> Take:
        """Play random steps on the first channel, and ramps or `steps` on the others.

        Ramps, because a step that arrives within a cell has no exact model on the grid. After the
        opening, the first channel may `roam` over so many volts, in steps of a usual size.
        """
        rng, channels = np.random.default_rng(next_code(self.bench)), self.bench.settings.channels
        played: dict[str, Array] = {name: np.zeros(self.samples) for name in channels}
        stepped, *ramped = swings
        levels = rng.uniform(*self.span(stepped, swings[stepped]), self.samples // self.hold - 8)
        if roam:
            (low, high), body = self.span(stepped, roam), levels[self.opening // self.hold :]
            walk = np.cumsum(rng.normal(0, STRIDE * self.bench.settings.v_pi, len(body))) - low
            body[:] = high - abs(walk % (2 * (high - low)) - (high - low))
            body[-16:] *= np.linspace(1, 0, 16)
        played[stepped][4 * self.hold :][: len(levels) * self.hold] = levels.repeat(self.hold)
        # A channel's own filter and its timing show only under steps, as a network plays them.
        apart = max(self.hold // 2, 4) if steps else 2 * self.hold
        knots = np.arange(self.opening + MOST_SKEW * self.hold, self.samples - 2, apart)
        for name in ramped:
            # Levels crowd towards the ends of the range, where the curve shows.
            share = np.sin(rng.uniform(0, math.pi / 2, len(knots))) ** 2
            levels = np.interp(share, (0, 1), self.span(name, swings[name]))
            levels[0] = levels[-1] = 0
            times = np.arange(self.samples)
            times -= (times - knots[0]) % apart * steps
            played[name] = np.interp(times, knots, levels)
        trace = self.bench.shoot({name: Waveform(v) for name, v in self.volts(played).items()})
        self.count()
        return Take(label, played, trace)

    def volts(self, swings: Mapping[str, Array]) -> dict[str, Array]:
        channels = self.bench.settings.channels
        return {name: (swings[name] + channels[name].rest).astype(np.float32) for name in swings}
