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
LEAST_HOLD = 4  # samples: no grid can model a steep step in every one
MAX_PROBES = 8
MAX_TRIPS = 12


def plan(clock: Clock, periodic: bool, batch: int, model: LoopModel, skew: float = 0) -> Layout:
    """The shortest layout for `batch` frames, if channels arrive up to `skew` seconds apart.

    A `periodic` frame has b and M in its first cycle, so its guard ends with a cycle without.
    """
    hold = max(math.ceil(model.response_time / clock.cell - 1e-6), LEAST_HOLD)
    margin = 2 + max(2, math.ceil(skew / clock.cell))
    trip = math.ceil(max((fibre.delay for fibre in model.fibres), default=0) / clock.cell)
    settling = math.ceil(model.settling / clock.cell - 1e-6)
    rest, fed = model.rest
    start = margin + settling + (trip and (trip + settling) * (len(_shortfalls(fed)) + 1))
    peak = min([max(PROBE_PEAK, abs(rest), abs(rest + fed)), *map(abs, model.reach.J or ())])

    def layout(probes: int) -> Layout:
        stretch = max(clock.cells, math.ceil(PROBE_LEVELS * hold / probes))
        guard = start + stretch - (0 if periodic else clock.cells)
        return Layout(
            guard,
            margin,
            probes,
            0,
            start,
            stretch,
            hold,
            peak,
            model.reach.shared,
            trip,
            rest,
            fed,
        )

    # b and M repeat, so a probe frame is as long as any other: long frames get one long probe.
    layouts = map(layout, range(1, MAX_PROBES + 1))
    return min(layouts, key=lambda each: (each.probes + batch) * frame_samples(clock, each))


def _shortfalls(fed: float) -> list[float]:
    """For each round trip of a guard, how far the middle of x's range lies below the crest."""
    width = 1.0
    found: list[float] = []
    while width > 0.01 and len(found) < MAX_TRIPS:
        found.append(width)
        width = (1 - math.cos(min(fed * width, math.pi, key=abs))) / 2
    return found


def guard_J(layout: Layout) -> Array:
    """Whatever x was, each round trip centres its range on the crest, which narrows it.

    A constant J would not do: above a gain of 1 the loop can latch on the opposite crest.
    """
    J = np.full(layout.guard, layout.rest)
    steps = np.repeat(_shortfalls(layout.fed), layout.trip)
    J[: len(steps)] += layout.fed * steps
    return J.clip(-layout.peak, layout.peak)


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
    levels = layout.peak * (np.asarray(bits) / 2.0**63 - 1)
    return levels.repeat(layout.hold, axis=1)[:, :samples]


def played_probes(signals: Signals, layout: Layout) -> Array:
    """Where one weak channel plays both, `probe_J` gives way to b, as an example's J does."""
    J = probe_J(signals.clock, layout)
    if not layout.shared:
        return J
    b = frame_weights(signals, layout)[0][layout.start : layout.start + J.shape[1]]
    return np.asarray((J + b).clip(-layout.peak, layout.peak) - b)


def shot_J(signals: Signals, layout: Layout) -> Array:
    """J in every frame of the shot: (probes + batch, frame samples)."""
    clock, (steps, driven, batch) = signals.clock, signals.J.shape
    J = np.zeros((layout.probes + batch, frame_samples(clock, layout)), np.float32)
    probe = played_probes(signals, layout)
    if layout.trip:
        J[:, : layout.guard] = guard_J(layout)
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
