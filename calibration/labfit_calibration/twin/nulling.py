"""Cancelling, through b, the part of a twin's error that is the same for every example.

Whatever b and M_d do on a rig beyond its twin, they do in every frame. Its cause need not be known.
"""

from dataclasses import replace

import numpy as np

from labfit.model.kernels.simd import WIDTH
from labfit.model.loop import LoopModel
from labfit.model.records import shared_signals, simulate, with_history
from labfit.model.signals import Array, Signals, with_steps
from labfit.rig.events import Shot
from labfit.shots.alignment import frames_x

MOST_VALUES = 600  # that are fitted
CYCLES, LEAD = 7, 3  # of a long frame: the last few, of which the first only settle the filters
DAMPING = 0.003  # of the mean sensitivity: what x hardly shows is left alone


def no_offsets(signals: Signals) -> Array | None:
    """As fine as a quick fit allows, or None if there are none to fit."""
    layers, steps = signals.b.shape
    sizes = (each for each in (signals.clock.cells, steps) if 0 < layers * each <= MOST_VALUES)
    return next((np.zeros((layers, size), signals.b.dtype) for size in sizes), None)


def nulled(signals: Signals, offsets: Array, twin: LoopModel) -> Signals:
    """Within the channels' ranges."""
    steps, reach, J = offsets.shape[1], twin.reach, signals.J
    b = (with_steps(signals.b, steps, 1) - offsets).clip(*reach.b or (None, np.inf))
    if reach.J and reach.shared and signals.periodic:
        beside = b[0].reshape(len(J), -1) if steps > len(J) else with_steps(b.T, len(J), 0)
        low, high = reach.J[0] - beside.min(1), reach.J[1] - beside.max(1)
        J = J.clip(low[:, None, None], high[:, None, None])
    return replace(signals, J=J, b=b)


def remaining_offsets(twin: LoopModel, wanted: Signals, shot: Shot, like: Array) -> Array:
    """What, added to the `wanted` b, best explains the shot: one Gauss-Newton step from 0."""
    clock, wanted = wanted.clock, replace(wanted, J=wanted.J[..., :WIDTH])
    is_long = wanted.periodic and clock.cycles > CYCLES
    first, lead = (clock.cycles - CYCLES, LEAD * clock.cells) if is_long else (0, 0)
    J, _, M = wanted.on_cells()
    x = frames_x(replace(shot, signals=replace(shot.signals, J=wanted.J)), twin.substeps)
    drive, x = (each[:, first:].reshape(len(each), -1).T for each in (J, x))
    M, fed = M[:, first:].reshape(len(M), len(drive)), with_history(twin, clock.cell, x)
    b = with_steps(wanted.b, like.shape[1], 1).astype(float)
    weights = shared_signals(twin, clock.cell, np.zeros(len(drive)), M)[1]
    alone = replace(twin, delays=(), skews=twin.skews[:1])

    def predicted(b: Array) -> Array:
        held = replace(wanted, J=wanted.J[..., :0], b=b).on_cells()[1][first:].ravel()
        arrived = shared_signals(alone, clock.cell, held, M[:0])[0]
        x = simulate(twin, clock.cell, drive, weights, fed, shot.reading.error, b=arrived)
        return x[lead:].ravel()

    before, nudges = predicted(b), 1e-6 * np.eye(b.size).reshape(-1, *b.shape)
    slopes = np.array([(predicted(b + nudge) - before) * 1e6 for nudge in nudges], np.float32)
    normal = slopes @ slopes.T
    normal += DAMPING * normal.diagonal().mean() * np.eye(b.size)
    misfit = with_steps(x, len(drive), 0)[lead:].ravel() - before
    return np.linalg.solve(normal, slopes @ misfit).reshape(b.shape).astype(like.dtype)
