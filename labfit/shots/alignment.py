"""From an oscilloscope's record, on its own time axis, to x(t) on the generator's grid."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from labfit.compiled import kernel
from labfit.model.signals import Array
from labfit.rig.events import Shot
from labfit.rig.frames import frame_samples
from labfit.rig.protocols import Trace


def cell_means(
    trace: Trace, starts: Array, cell: float, cells: int, dtype: DTypeLike = np.float64
) -> Array:
    """The mean volts in `cells` cells from each time in `starts`: (starts, cells)."""
    means = np.empty((len(starts), cells), dtype)
    first = (starts - trace.start) / trace.step
    _integrate(trace.codes, first, cell / trace.step, float(trace.gain), float(trace.offset), means)
    return means


@kernel
def _integrate(
    codes: NDArray[Any], first: Array, width: float, gain: float, offset: float, means: Array
) -> None:
    """Average the line through the samples, so that every one of them helps against noise."""
    last = len(codes) - 1
    for row in range(len(first)):
        i = math.floor(first[row])
        left = np.float64(codes[min(max(i, 0), last)])
        right = np.float64(codes[min(max(i + 1, 0), last)])
        area = before = 0.0
        for edge in range(means.shape[1] + 1):
            position = first[row] + edge * width
            while i + 1 <= position:
                area += 0.5 * (left + right)
                i += 1
                left, right = right, np.float64(codes[min(max(i + 1, 0), last)])
            part = position - i
            total = area + part * (left + 0.5 * part * (right - left))
            if edge:
                means[row, edge - 1] = (total - before) * (gain / width) + offset
            before = total


def frames_x(shot: Shot, parts: int = 1) -> Array:
    """The examples' x, as its mean over `parts` of each cell: (batch, cycles, cells)."""
    signals, layout, reading, clock = shot.signals, shot.layout, shot.reading, shot.signals.clock
    frames, cells = layout.probes + np.arange(signals.batch), parts * clock.cells
    starts = reading.latency + clock.cell * (frames * frame_samples(clock, layout) + layout.guard)
    x = cell_means(shot.trace, starts, clock.cell / parts, clock.cycles * cells, signals.J.dtype)
    x -= reading.offset
    x /= reading.gain
    return x.reshape(signals.batch, clock.cycles, cells)


def sample_x(shot: Shot) -> Array:
    """x at the start of every generator sample of the shot."""
    trace, reading, clock = shot.trace, shot.reading, shot.signals.clock
    samples = (shot.layout.probes + shot.signals.batch) * frame_samples(clock, shot.layout)
    positions = (reading.latency + clock.cell * np.arange(samples) - trace.start) / trace.step
    volts = np.interp(positions, np.arange(len(trace.codes)), trace.volts())
    return (volts - reading.offset) / reading.gain
