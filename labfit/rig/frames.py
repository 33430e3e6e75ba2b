"""How a batch of signals is laid out in time: guards, probe frames and the examples' frames."""

import math
from dataclasses import replace

import numpy as np

from labfit.model.loop import LoopModel
from labfit.model.signals import Array, Clock, Signals
from labfit.rig.events import Layout

# A probe plays this many random levels, of one response time each, while b = M = 0. That fixes
# the phase to about 1 mrad at 30 dB, and leaves a stale record no chance to match.
PROBE_LEVELS = 150
PROBE_PEAK = 2.4  # radians: enough of the sine to tell phase from offset
MAX_PROBES = 8


def plan(clock: Clock, periodic: bool, batch: int, model: LoopModel, skew: float = 0) -> Layout:
    """The shortest layout for `batch` frames, if channels arrive up to `skew` seconds apart.

    A `periodic` frame has b and M in its first cycle, so its guard ends with a cycle without.
    """
    hold = math.ceil(model.response_time / clock.cell - 1e-6)
    margin = 2 + max(2, math.ceil(skew / clock.cell))
    start = margin + math.ceil(model.settling / clock.cell - 1e-6)

    def layout(probes: int) -> Layout:
        stretch = max(clock.cells, math.ceil(PROBE_LEVELS * hold / probes))
        guard = start + stretch - (0 if periodic else clock.cells)
        return Layout(guard, margin, probes, 0, start, stretch, hold)

    # b and M repeat, so a probe frame is as long as any other: long frames get one long probe.
    layouts = map(layout, range(1, MAX_PROBES + 1))
    return min(layouts, key=lambda each: (each.probes + batch) * frame_samples(clock, each))


def frame_samples(clock: Clock, layout: Layout) -> int:
    return layout.guard + clock.cycles * clock.cells + layout.tail


def shot_samples(
    clock: Clock, periodic: bool, batch: int, model: LoopModel, skew: float = 0
) -> int:
    """The generator samples in a shot of `batch` frames."""
    layout = plan(clock, periodic, batch, model, skew)
    return (layout.probes + batch) * frame_samples(clock, layout)


def probe_J(clock: Clock, layout: Layout) -> Array:
    """(probes, samples) from `layout.start` on: the stretch, then a few cycles to test the arms."""
    left = layout.guard + clock.cycles * clock.cells - layout.start
    samples = min(left, layout.stretch + max(2 * clock.cells, layout.stretch))
    # Recorded shots are rebuilt from the code, and NumPy keeps only the raw stream stable.
    bits = np.random.PCG64(layout.code).random_raw((layout.probes, samples // layout.hold + 1))
    levels = PROBE_PEAK * (np.asarray(bits) / 2.0**63 - 1)
    return levels.repeat(layout.hold, axis=1)[:, :samples]


def shot_J(signals: Signals, layout: Layout) -> Array:
    """J in every frame of the shot: (probes + batch, frame samples)."""
    clock, (steps, driven, batch) = signals.clock, signals.J.shape
    J = np.zeros((layout.probes + batch, frame_samples(clock, layout)), np.float32)
    probe = probe_J(clock, layout)
    J[: layout.probes, layout.start : layout.start + probe.shape[1]] = probe
    held = signals.J.T.reshape(batch, driven * steps).repeat(clock.cells // steps, axis=1)
    J[layout.probes :, layout.guard : layout.guard + held.shape[1]] = held
    return J


def frame_weights(signals: Signals, layout: Layout) -> tuple[Array, Array]:
    """b (frame samples) and M (delays, frame samples), which every frame shares."""
    _, b, M = replace(signals, J=signals.J[..., :0]).on_cells()
    rows = np.zeros((1 + len(M), frame_samples(signals.clock, layout)))
    rows[:, layout.guard : layout.guard + b.size] = np.vstack([b[None], M]).reshape(-1, b.size)
    return rows[0], rows[1:]


def shot_signals(signals: Signals, layout: Layout) -> tuple[Array, Array, Array]:
    """J, b and M (a row for each delay) over the whole shot, on the generator's grid."""
    J, (b, M) = shot_J(signals, layout), frame_weights(signals, layout)
    return J.ravel(), np.tile(b, len(J)), np.tile(M, len(J))
