"""Keeping the oscilloscope's time axis in step with the generator's clock.

Two crystals differ by some tens of parts in a million. The probes fix the start of a shot, so the
last frames of a long one would be read whole nodes early or late.
"""

import math
from dataclasses import replace

import numpy as np

from labfit.model.loop import LoopModel
from labfit.model.signals import Signals
from labfit.model.solver import respond
from labfit.rig.events import Layout
from labfit.rig.frames import frame_samples
from labfit.rig.protocols import Trace
from labfit.shots.locating import locate

MOST = 300e-6  # by which the clocks may differ
SHORT = 10_000  # samples, over which that hardly shows
EVERY = 50  # long shots between two comparisons, since crystals drift as they warm
MARKS, MARK_CELLS = 16, 2000  # the stretches of a shot that are timed
LEAST_SLIP = 0.1  # cells over the whole shot
SURE = 5  # standard errors


class Clocks:
    def __init__(self) -> None:
        self.excess = 0.0  # the share by which the oscilloscope's clock is the faster
        self._timed, self._since = 0, 0  # the samples in the last shot that was timed, and shots

    def corrected(self, trace: Trace) -> Trace:
        return replace(trace, step=trace.step / (1 + self.excess))

    def compare(
        self, trace: Trace, signals: Signals, layout: Layout, model: LoopModel, latency: float
    ) -> bool:
        """Time a `corrected` record, if that is due. Returns whether the correction changed."""
        samples = (layout.probes + signals.batch) * frame_samples(signals.clock, layout)
        self._since += samples > SHORT
        if samples <= max(SHORT, 1.5 * self._timed * (self._since < EVERY)):
            return False
        marks = _lateness(trace, signals, layout, model, latency)
        if len(marks) < MARKS / 2:
            return False
        self._timed, self._since = samples, 0
        times, latencies = np.transpose(marks)
        (slope, _), spread = np.polyfit(times, latencies, 1, cov=True)
        if abs(slope) < max(LEAST_SLIP / samples, SURE * math.sqrt(spread[0, 0])):
            return False
        self.excess += float(slope)
        return True


def _lateness(
    trace: Trace, signals: Signals, layout: Layout, model: LoopModel, latency: float
) -> list[tuple[float, float]]:
    """Times all along the shot, each with the latency at which the model's x shows there."""
    cell, frame = signals.clock.cell, frame_samples(signals.clock, layout)
    examples = np.unique(np.linspace(0, signals.batch - 1, MARKS).round().astype(int))
    frames = respond(
        model, replace(signals, delays=model.delays, J=signals.J[..., examples])
    ).reshape(len(examples), -1)
    pieces, marks = math.ceil(MARKS / len(examples)), []
    length = frames.shape[1] // pieces
    for example, whole in zip(examples, frames, strict=True):
        for first in range(0, pieces * length, length):
            x = whole[first : first + min(length, MARK_CELLS)].astype(float)
            if x.std() < 0.05:
                continue
            time = cell * ((layout.probes + example) * frame + layout.guard + first)
            patterns, leeway = np.array([[x], [x**2]]), MOST * time + 4 * cell
            seen = locate(
                trace, np.array([time]), cell, patterns, latency + leeway, latency - leeway
            )
            if seen.match > 0.7:
                marks.append((time, seen.latency))
    return marks
