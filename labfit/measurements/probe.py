"""Playing any volts, and finding them again in the detector's record.

A shot begins and ends with a random marker on J, so it needs no trigger, no known latency and no
common clock. The marker is always the same, so that whatever a filter does to it moves all shots
alike. A tag follows it that is new each time, so that a stale record cannot pass for a new one.
"""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from scipy.signal import correlate

from labfit.errors import LabFitError
from labfit.events import Control
from labfit.model.signals import Array
from labfit.rig.errors import BadTrace
from labfit.rig.limits import Waveform
from labfit.rig.protocols import Trace
from labfit.rig.settings import RigSettings
from labfit.shots.alignment import cell_means

T = TypeVar("T")

MARKER_LEVELS, TAG_LEVELS = 192, 128
MATCH = 0.3  # a marker's correlation with a record that lacks it is 0.07 rms
CLOCK_ERROR = 200e-6  # between the generator and the oscilloscope, at most
LONGEST = 2**18  # samples in a shot, unless the loop is so slow that it needs more
LEAST_MEMORY = 3000  # response times


class Playable(Protocol):
    """What a measurement needs of a `Bench`. A twin offers the same."""

    settings: RigSettings
    capacity: int
    bias: float | None
    laser: float | None

    @property
    def control(self) -> Control: ...
    def voltage_range(self, channel: str) -> tuple[float, float]: ...
    def shoot(self, volts: Mapping[str, Waveform]) -> Trace: ...
    def retry(self, attempt: Callable[[], T]) -> T: ...
    def set_bias(self, volts: float) -> None: ...
    def set_laser(self, amps: float) -> None: ...


class NoSignal(LabFitError):
    """The detector has not answered J in any shot so far."""


@dataclass(frozen=True)
class Capture:
    """A shot and its record. Sample `i` acts most strongly from `start + i * cell` seconds on."""

    J: Array  # volts from rest, with the markers
    body: slice  # the samples that were asked for
    trace: Trace
    start: float
    cell: float

    def means(self, first: int, count: int, width: int = 1) -> Array:
        """The detector's mean volts over `count` stretches of `width` samples."""
        start = np.array([self.start + first * self.cell])
        return cell_means(self.trace, start, width * self.cell, count).ravel()

    def seen(self) -> Array:
        """The detector's volts for each sample of the body."""
        return self.means(self.body.start, self.body.stop - self.body.start)

    def raw(self, first: int, samples: int) -> Array:
        """The oscilloscope's own points for part of the body."""
        trace, time = self.trace, self.start + (self.body.start + first) * self.cell
        begin = max(round((time - trace.start) / trace.step), 0)
        codes = trace.codes[begin : begin + round(samples * self.cell / trace.step)]
        return np.asarray(trace.offset + trace.gain * codes.astype(float))


def glide(levels: Array, samples: int) -> Array:
    """From 0 through each level and back to 0, with no corners, in steps of `samples`."""
    knots = np.pad(levels, 1)
    ease = np.sin(np.pi / 2 * (np.arange(samples) + 0.5) / samples) ** 2
    return np.ravel(knots[:-1, None] + np.diff(knots)[:, None] * ease)


class Probe:
    """Fires a measurement's shots, and counts them. J is in volts from its rest voltage."""

    def __init__(self, bench: Playable) -> None:
        self.bench, self.rig, self.rate = bench, bench.settings, bench.settings.loop.sample_rate
        self.v_pi = self.rig.v_pi
        self.share = 0.5  # of its range that J may use, until its strength has been seen
        self.nulls: dict[str, float] = {}  # volts that the arms hold during a shot
        self.shots = 0
        self.enough = threading.Event()  # set to end a drift early
        self._latency: float | None = None
        pace = max(self.rig.loop.response_time * self.rate, 2)
        if not self.set_pace(pace):
            raise LabFitError(
                f"A measurement needs shots of {math.ceil(LEAST_MEMORY * pace):,} samples, and "
                f"this rig holds {bench.capacity:,}. Lower loop.sample_rate."
            )

    def set_pace(self, pace: float) -> bool:
        """Take the loop's response time to be so many samples, if shots can be long enough."""
        if self.bench.capacity < LEAST_MEMORY * pace:
            return False
        self.pace, self._hold, self._gap = pace, round(2 * pace), round(20 * pace)
        marked = (2 * MARKER_LEVELS + TAG_LEVELS + 3) * self._hold + 6 * self._gap
        self.most = self.bench.capacity - marked  # samples that a shot's body can hold
        self.room = min(self.most, max(LONGEST, round(10 * LEAST_MEMORY * pace)))
        return True

    def reach(self, swing: float = math.inf) -> tuple[float, float]:
        """The part of ±`swing` volts that J may play."""
        rest = self.rig.channels["J"].rest
        low, high = (self.share * 0.9999 * (end - rest) for end in self.bench.voltage_range("J"))
        return max(low, -swing), min(high, swing)

    def play(
        self, J: Array, arms: Mapping[str, Array | float] | None = None, dark: bool = False
    ) -> Capture:
        """If the shot may be `dark`, a missing marker is no fault."""
        self.bench.control.check()
        return self.bench.retry(lambda: self._attempt(J, arms or {}, dark))

    def _attempt(self, J: Array, arms: Mapping[str, Array | float], dark: bool) -> Capture:
        self.shots += 1
        marker = self._marker(MARKER_LEVELS, [0])
        tag = self._marker(TAG_LEVELS, [self.shots, len(J)])  # seeded, so a measurement repeats
        whole, lead = np.concatenate([marker, tag, J, marker]), len(marker) + len(tag)
        body = slice(lead, lead + len(J))
        volts = {"J": whole + self.rig.channels["J"].rest}
        for name in {*self.nulls, *arms}:
            rest = self.rig.channels[name].rest
            volts[name] = np.pad(np.zeros(len(whole) - 2) + self.nulls.get(name, rest), 1)
            volts[name][[0, -1]] = rest
            volts[name][body] = arms.get(name, volts[name][body])
        trace = self.bench.shoot({k: Waveform(v.astype(np.float32)) for k, v in volts.items()})

        cell = 1 / self.rate
        spare = trace.step * len(trace.codes) - len(whole) * cell
        leeway = (CLOCK_ERROR * len(whole) + self._hold) * cell
        apart, span = body.stop * cell, max(spare, 0) + 3 * leeway
        found, match = self._find(trace, marker, trace.start - leeway, span)
        for side in (1, -1) if match > MATCH else ():  # a long record may show the last one best
            other, again = self._find(trace, marker, found + side * apart - leeway, 2 * leeway)
            start, end = sorted([found, other])
            fresh = self._find(trace, tag, start + len(marker) * cell - leeway, 2 * leeway)[1]
            if again > MATCH / 2 and fresh > MATCH:
                self._latency = start
                return Capture(whole, body, trace, start, (end - start) / body.stop)
        if dark:
            return Capture(whole, body, trace, self._latency or max(trace.start, 0), cell)
        if self._latency is not None:
            raise BadTrace("The oscilloscope's record does not show what was played.")
        raise NoSignal(
            "The detector does not answer channel J. Check that there is light, that J drives "
            "the modulator, that the record holds the whole shot, and that loop.response_time is "
            "not far too short."
        )

    def _marker(self, count: int, seed: list[int]) -> Array:
        levels = np.random.default_rng(seed).uniform(*self.reach(self.v_pi / 2), count)
        return np.pad(glide(levels, self._hold), self._gap)

    def _find(self, trace: Trace, marker: Array, early: float, span: float) -> tuple[float, float]:
        """When a marker begins, and how well it matches, from 0 to 1.

        It is sought with its square, which is all that a crest of the sine passes. Only changes
        are compared, so hum and slow tails do not count.
        """
        cell, hold = 1 / self.rate, self._hold
        seen = cell_means(trace, np.array([early]), cell, round(span / cell) + len(marker))[0]
        seen = seen[hold:] - seen[:-hold]
        powers = np.column_stack([marker, marker**2])
        shapes = np.linalg.qr(powers[hold:] - powers[:-hold])[0].T
        score = sum(correlate(seen, shape, "valid") ** 2 for shape in shapes)
        best = int(np.argmax(score))
        energy = np.sum(seen[best : best + shapes.shape[1]] ** 2)
        before, peak, after = np.pad(score, 1, "reflect")[best : best + 3]
        shift = 0.5 * (after - before) / (2 * peak - before - after or 1)
        return early + (best + shift) * cell, math.sqrt(peak / (energy or 1))
