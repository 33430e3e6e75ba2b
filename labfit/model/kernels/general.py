"""The forward pass of any chain of blocks, for tiles of WIDTH examples.

A block of cells that is shorter than the shortest delay depends on the past alone, so it passes
through one part of the loop after another. `x` has `lead` rows of history, and then the cycles.
"""

from typing import Any, NamedTuple

import numpy as np

from labfit.model.kernels.filters import MAIN, SIDE, SPARE, Bank, fill, filtered, forget
from labfit.model.kernels.neuron import NOISE_SIZE, respond_to, tanh
from labfit.model.kernels.sharing import Turns, share
from labfit.model.kernels.simd import (
    WIDTH,
    bounded,
    load,
    row,
    set_row,
    spread,
    store,
    uint,
    will_write,
)
from labfit.model.kernels.threads import compiled, merged, routine, threaded
from labfit.model.signals import Array

IDENTITY = -1
GENERATOR, FEEDBACK, DRIVER, DETECTOR = (np.int64(k) for k in range(4))
OUTPUTS = (MAIN, SIDE, MAIN, MAIN)


class Circuit(NamedTuple):
    """All that does not change from one batch to the next."""

    hold: int  # cells in a step of J
    block: int
    lead: int
    layers: Any  # for each cycle, its layer of b and M
    shifts: Any  # each delay in whole cells
    fractions: Array  # and the rest of it
    pedestals: Array
    low: float  # the sum is limited if this is below `high`
    high: float
    offset: float
    limit: float
    pieces: Array
    guide: Any  # for even stretches from the first knot to the last, the piece at their start
    kind: int
    rest: float  # J before the first cycle
    fed_at_rest: float
    settled: bool  # instead, the signals have held their first values for ever
    idle: int = 0  # cycles at the start in which nothing is fed back


@compiled
def _signal(rows: Array, cell: int, column: Any) -> Any:
    if rows.shape[1] > 1:
        return load(rows, cell * rows.shape[1] + column)
    return spread(rows[uint(cell), 0], rows)


@routine
def hold_steps(
    work: Array, into: Any, n: Any, steps: Array, place: Any, stride: Any, left: Any, hold: Any,
    scale: float,
) -> None:  # fmt: skip
    """Fill `n` rows with steps of `hold` rows. Of the first, at `place`, so many are `left`."""
    value = load(steps, place) * scale
    for i in range(into, into + n):
        if not left:
            place, left = place + stride, hold
            value = load(steps, place) * scale
        set_row(work, i, value)
        left -= 1


@routine
def sum_steps(
    work: Array, n: Any, steps: Array, place: Any, stride: Any, left: Any, hold: Any, scale: float
) -> None:
    """The transpose, from the main block. A step that an earlier block began is added to."""
    zero = spread(0.0, work)
    summed = zero if left == hold else load(steps, place)
    for i in range(MAIN, MAIN + n):
        if not left:
            store(steps, place, summed)
            place, left, summed = place + stride, hold, zero
        summed, left = summed + row(work, i) * scale, left - 1
    store(steps, place, summed)


@routine
def _feed(
    work: Array, into: Any, n: Any, x: Array, place: Any, weights: Array, first: Any, column: Any,
    fraction: float, pedestal: float, arm: Any,
) -> None:  # fmt: skip
    stride, (so_far, moves) = x.shape[1], (into, 1) if arm else (0, 0)
    before = load(x, place - stride)
    for i in range(n):
        near = load(x, place + i * stride)
        light = near + pedestal + fraction * (before - near)
        fed = row(work, so_far + i * moves) + light * _signal(weights, first + i, column)
        set_row(work, into + i, fed)
        before = near


@routine
def _limit(work: Array, at: Any, n: Any, low: float, high: float, slopes: Array, now: Any) -> None:
    for i in range(n):
        value = row(work, at + i)
        within = bounded(value, low, high)
        set_row(work, at + i, within)
        if len(slopes) > 1:
            excess = (value - within) * 1e15
            set_row(slopes[1], now + i, 1.0 - bounded(excess * excess, 0.0, 1.0))


@routine
def _bend(work: Array, n: Any, pieces: Array, guide: Any, offset: float) -> None:
    """The spline at the main block: its value goes in the side block, its slope in the spare."""
    last, real = uint(len(pieces) - 1), work.dtype.type
    start, end = pieces[0, 0], real(len(guide) - 1)
    scale = real(len(guide)) / (pieces[last, 0] - start)
    for i in range(n * WIDTH):
        s = work[uint(MAIN * WIDTH + i)] + real(offset)
        at = (s - start) * scale
        at = at if at > 0 else real(0)  # as for a NaN
        k = uint(guide[uint(np.int64(at if at < end else end))])
        while k < last and s > pieces[k + uint(1), 0]:
            k += uint(1)
        t, cubic, square, linear = s - pieces[k, 0], pieces[k, 1], pieces[k, 2], pieces[k, 3]
        work[uint(SIDE * WIDTH + i)] = ((cubic * t + square) * t + linear) * t + pieces[k, 4]
        work[uint(SPARE * WIDTH + i)] = (real(3) * cubic * t + real(2) * square) * t + linear


@routine
def _curve(work: Array, n: Any, offset: float, limit: float, bent: bool) -> None:
    """In place in the main block, with the slope in the spare one."""
    inverse = spread(1 / (limit or 1), work)
    for i in range(n):
        a, slope = row(work, MAIN + i) + offset, spread(1.0, work)
        if limit:
            a = tanh(a * inverse)
            a, slope = a * limit, slope - a * a
        if bent:
            a, slope = a + row(work, SIDE + i), slope + row(work, SPARE + i)
        set_row(work, MAIN + i, a)
        set_row(work, SPARE + i, slope)


@routine
def _modulate(
    work: Array, into: Any, n: Any, kind: Any, phase: Any, power: Any, curved: bool, slopes: Array,
    now: Any, x: Array, place: Any,
) -> None:  # fmt: skip
    for i in range(n):
        f, slope = row(work, MAIN + i) + phase, spread(1.0, work)
        if kind != IDENTITY:
            f, slope = respond_to(f, kind)
        set_row(work, into + i, f * power)
        if len(slopes):
            set_row(slopes, now + i, slope * (power * row(work, SPARE + i) if curved else power))
            will_write(x, place + i * WIDTH)  # this loop has time to spare for the memory


@merged
def _forward(
    bank: Bank, circuit: Circuit, work: Array, column: Any, J: Array, b: Array, M: Array,
    levels: Array, noise: Array, seeds: Any, x: Array, measured: bool, slopes: Array, out: Array,
) -> None:  # fmt: skip
    """The examples from `column` on. `levels` has each one's phase and power.

    b is (layers, cells, 1) and M (layers, arms, cells, 1), or they have a column for each
    example. So has `x`, or it is this tile's own. Unless it was `measured`, it is filled. `out`
    gets the model's x in any case.
    """
    hold, block, lead, layers, shifts, fractions, pedestals, low, high = circuit[:9]
    offset, limit, pieces, guide, kind, rest, fed_at_rest, settled, idle = circuit[9:]
    (steps, driven, batch), inputs = J.shape, bank.inputs
    drive, fed, summed = inputs[GENERATOR], inputs[FEEDBACK], inputs[DRIVER]
    cycles, cells, bent, zero = len(layers), steps * hold, len(pieces) > 0, spread(0.0, x)
    curved = bent or limit != 0
    phase, power = load(levels, column) + (0.0 if curved else offset), load(levels, batch + column)
    stride, origin = x.shape[1], column if x.shape[1] > WIDTH else 0
    forget(bank, work)
    # Cycle -1 is one cell, which the filters take for their rest.
    for cycle in range(-1, cycles):
        began, resting = max(cycle, 0), cycle < 0 and not settled
        layer, read = layers[began], cycle - cycles + out.shape[1]
        bias, arms = b[layer], len(shifts) if cycle >= idle or (settled and measured) else 0
        for first in range(0, cells if cycle >= 0 else 1, block):
            n = min(block, cells - first) if cycle >= 0 else 1
            count, now = n if cycle >= 0 else 0, began * cells + first
            step, left = first // hold, hold - first % hold
            if cycle < driven and not resting:
                place = (step * driven + began) * batch + column
                hold_steps(work, drive, n, J, place, driven * batch, left, hold, 1.0)
            else:
                fill(work, drive, n, zero + (rest if resting else 0.0))
            filtered(bank, GENERATOR, work, count)

            if not arms:
                fill(work, fed, n, zero + (fed_at_rest if resting else 0.0))
            for d in range(arms):
                place, weights = (lead + now - shifts[d]) * stride + origin, M[layer, d]
                _feed(work, fed, n, x, place, weights, first, column, fractions[d], pedestals[d], d)
            filtered(bank, FEEDBACK, work, count)

            for i in range(n):
                value = row(work, MAIN + i) + row(work, SIDE + i)
                value = value if resting else value + _signal(bias, first + i, column)
                set_row(work, summed + i, value)
            if low < high:
                _limit(work, summed, n, low, high, slopes, now)
            filtered(bank, DRIVER, work, count)

            if bent:
                _bend(work, n, pieces, guide, offset)
            if curved:
                _curve(work, n, offset, limit, bent)
            place = (lead + now) * stride + origin
            _modulate(work, inputs[DETECTOR], n, kind, phase, power, curved, slopes, now, x, place)
            filtered(bank, DETECTOR, work, count)

            if cycle < 0:
                for i in range(0 if measured else lead):
                    store(x, i * stride + origin, row(work, MAIN))
                continue
            seed = seeds[cycle] + first * WIDTH if len(noise) else 0
            for i in range(0 if measured else n):
                value = row(work, MAIN + i)
                if len(noise):
                    value += load(noise, (seed + i * WIDTH) & (NOISE_SIZE - 1))
                    set_row(work, MAIN + i, value)
                store(x, place + i * stride, value)
            if read >= 0:
                place = (step * out.shape[1] + read) * batch + column
                sum_steps(work, n, out, place, out.shape[1] * batch, left, hold, 1 / hold)


@threaded
def forward(
    turns: Turns, bank: Bank, circuit: Circuit, work: Array, J: Array, b: Array, M: Array,
    levels: Array, noise: Array, seeds: Any, x: Array, measured: bool, slopes: Array, out: Array,
) -> None:  # fmt: skip
    """A turn for each tile. `x` is (tiles, rows, WIDTH), or (1, rows, examples)."""
    for k in range(*share(turns)):
        own = x[min(k, len(x) - 1)]
        _forward(
            bank, circuit, work[k], k * WIDTH, J, b, M, levels, noise, seeds[k], own, measured,
            slopes[k], out,
        )  # fmt: skip
