"""The forward pass and the exact adjoint of any chain of blocks, for tiles of WIDTH examples.

A block of cells that is shorter than the shortest delay depends on the past alone, so it passes
through one part of the loop after another. `x` has `lead` rows of history, and then the cycles.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from labfit.model.kernels.feedback import uint
from labfit.model.kernels.filters import BLOCK, Bank, filtered, new_memory
from labfit.model.kernels.first_order import NOISE_SIZE
from labfit.model.kernels.neuron import TANH, respond_to
from labfit.model.kernels.simd import WIDTH, bounded, load, spread, store, total
from labfit.model.kernels.threads import compiled, routine, threaded
from labfit.model.signals import Array

IDENTITY = -1
GENERATOR, FEEDBACK, DRIVER, DETECTOR = (np.int64(k) for k in range(4))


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
    kind: int
    rest: float  # J before the first cycle
    fed_at_rest: float
    settled: bool  # instead, the signals have held their first values for ever


@compiled
def _bend(pieces: Array, s: Array, bend: Array, slope: Array, count: int) -> None:
    starts = pieces[1:, 0].copy()
    for i in range(count):
        row = pieces[np.searchsorted(starts, s[i])]
        t = s[i] - row[0]
        bend[i] = ((row[1] * t + row[2]) * t + row[3]) * t + row[4]
        slope[i] = (3 * row[1] * t + 2 * row[2]) * t + row[3]


@compiled
def _signal(rows: Array, cell: int, column: Any) -> Any:
    if rows.shape[1] > 1:
        return load(rows, cell * rows.shape[1] + column)
    return spread(rows[uint(cell), 0], rows)


@routine
def forward_tile(
    bank: Bank, circuit: Circuit, column: Any, J: Array, b: Array, M: Array, levels: Array,
    noise: Array, seeds: Any, x: Array, measured: bool, slopes: Array, out: Array,
) -> None:  # fmt: skip
    """The examples from `column` on. `levels` has each one's phase and power.

    b is (layers, cells, 1) and M (layers, arms, cells, 1), or they have a column for each
    example. So has `x`, or it is this tile's own. Unless it was `measured`, it is filled. `out`
    gets the model's x in any case.
    """
    hold, block, lead, layers, shifts, fractions, pedestals = circuit[:7]
    low, high, offset, limit, pieces, kind, rest, fed_at_rest, settled = circuit[7:]
    steps, driven, batch = J.shape
    cycles, cells, memory = len(layers), steps * hold, new_memory(bank)
    work = np.zeros((4, BLOCK * WIDTH), x.dtype)
    s, fed, bend, steep = work[0], work[1], work[2], work[3]
    phase, power = load(levels, column), load(levels, batch + column)
    stride, origin = x.shape[1], column if x.shape[1] > WIDTH else 0
    zero, mean, inverse = spread(0.0, x), spread(1 / hold, x), spread(1 / (limit or 1), x)
    summed = zero
    # Cycle -1 is one cell, which the filters take for their rest.
    for cycle in range(-1, cycles):
        layer, read = layers[max(cycle, 0)], cycle - cycles + out.shape[1]
        bias = b[layer]
        for first in range(0, cells if cycle >= 0 else 1, block):
            n = min(block, cells - first) if cycle >= 0 else 1
            count, now = n if cycle >= 0 else 0, max(cycle, 0) * cells + first
            step, left = first // hold, hold - first % hold
            for i in range(n):
                value = zero
                if cycle < driven:
                    value += load(J, (step * driven + max(cycle, 0)) * batch + column)
                store(s, i * WIDTH, value)
                store(fed, i * WIDTH, zero)
                step, left = (step, left - 1) if left > 1 else (step + 1, hold)
            if cycle < 0 and not settled:
                store(s, 0, rest)
                store(fed, 0, fed_at_rest)
            filtered(bank, GENERATOR, memory, s, count)

            for d in range(len(shifts) if cycle >= 0 or (settled and measured) else 0):
                weights, place = M[layer, d], (lead + now - shifts[d]) * stride + origin
                before, fraction, pedestal = load(x, place - stride), fractions[d], pedestals[d]
                for i in range(n):
                    near = load(x, place + i * stride)
                    light = near + pedestal + fraction * (before - near)
                    light *= _signal(weights, first + i, column)
                    store(fed, i * WIDTH, load(fed, i * WIDTH) + light)
                    before = near
            filtered(bank, FEEDBACK, memory, fed, count)

            for i in range(n):
                value = load(s, i * WIDTH) + load(fed, i * WIDTH)
                if cycle >= 0 or settled:
                    value += _signal(bias, first + i, column)
                if low < high:
                    excess, value = value, bounded(value, low, high)
                    excess = (excess - value) * 1e15
                    if len(slopes) > 1:
                        gate = 1.0 - bounded(excess * excess, 0.0, 1.0)
                        store(slopes[1], (now + i) * WIDTH, gate)
                store(s, i * WIDTH, value)
            filtered(bank, DRIVER, memory, s, count)

            if len(pieces):
                for i in range(n):
                    store(fed, i * WIDTH, load(s, i * WIDTH) + offset)
                _bend(pieces, fed, bend, steep, n * WIDTH)
            for i in range(n):
                a, slope = load(s, i * WIDTH) + offset, zero + 1.0
                if limit:
                    a, slope = respond_to(a * inverse, TANH)
                    a *= limit
                store(s, i * WIDTH, a + load(bend, i * WIDTH) + phase)
                store(fed, i * WIDTH, (slope + load(steep, i * WIDTH)) * power)
            for i in range(n):
                f, slope = load(s, i * WIDTH), zero + 1.0
                if kind != IDENTITY:
                    f, slope = respond_to(f, kind)
                store(s, i * WIDTH, f * power)
                if len(slopes):
                    store(slopes, (now + i) * WIDTH, slope * load(fed, i * WIDTH))
            filtered(bank, DETECTOR, memory, s, count)

            if cycle < 0:
                for i in range(0 if measured else lead):
                    store(x, i * stride + origin, load(s, 0))
                continue
            step, left = first // hold, hold - first % hold
            for i in range(n):
                value = load(s, i * WIDTH)
                if len(noise):
                    value += load(noise, (seeds[cycle] + (first + i) * WIDTH) & (NOISE_SIZE - 1))
                if not measured:
                    store(x, (lead + now + i) * stride + origin, value)
                summed, left = summed + value, left - 1
                if not left:
                    if read >= 0:
                        store(out, (step * out.shape[1] + read) * batch + column, summed * mean)
                    step, left, summed = step + 1, hold, zero


@routine
def _backward_tile(
    bank: Bank, circuit: Circuit, column: Any, M: Array, x: Array, slopes: Array, d_out: Array,
    truncation: int, d_J: Array, d_b: Array, d_M: Array,
) -> None:  # fmt: skip
    """A block's rows run backwards in time, which makes each filter its own adjoint."""
    hold, block, lead, layers, shifts, fractions, pedestals = circuit[:7]
    steps, driven, batch = d_J.shape
    cycles, cells, memory = len(layers), steps * hold, new_memory(bank)
    size = 1 << int(np.ceil(np.log2(lead + BLOCK)))
    asked, wrap = np.zeros(size * WIDTH, x.dtype), size - 1  # what later cells ask of x: a ring
    work = np.zeros((2, BLOCK * WIDTH), x.dtype)
    error, driving = work[0], work[1]
    zero, mean = spread(0.0, x), spread(1 / hold, x)
    summed = zero
    for cycle in range(cycles - 1, -1, -1):
        layer, read = layers[cycle], cycle - cycles + d_out.shape[1]
        if truncation and (cycles - 1 - cycle) % truncation == 0:
            asked[:] = 0
            memory = new_memory(bank)
        for last in range(cells - 1, -1, -block):
            n, now = min(block, last + 1), cycle * cells + last
            step, left = last // hold, last % hold + 1
            for i in range(n):
                place = ((now - i) & wrap) * WIDTH
                value = load(asked, place)
                store(asked, place, zero)
                if read >= 0:
                    value += mean * load(d_out, (step * d_out.shape[1] + read) * batch + column)
                store(error, i * WIDTH, value)
                step, left = (step, left - 1) if left > 1 else (step - 1, hold)
            filtered(bank, DETECTOR, memory, error, n)
            for i in range(n):
                store(error, i * WIDTH, load(error, i * WIDTH) * load(slopes, (now - i) * WIDTH))
            filtered(bank, DRIVER, memory, error, n)
            for i in range(n):
                value = load(error, i * WIDTH)
                if len(slopes) > 1:
                    value *= load(slopes[1], (now - i) * WIDTH)
                    store(error, i * WIDTH, value)
                store(driving, i * WIDTH, value)
                d_b[layer, uint(last - i)] += total(value)

            filtered(bank, GENERATOR, memory, driving, n)
            step, left = last // hold, last % hold + 1
            for i in range(n):
                value = load(driving, i * WIDTH)
                summed, left = summed + value, left - 1
                if not left:
                    if cycle < driven:
                        store(d_J, (step * driven + cycle) * batch + column, summed)
                    step, left, summed = step - 1, hold, zero

            filtered(bank, FEEDBACK, memory, error, n)
            for d in range(len(shifts)):
                weights, d_weights, source = M[layer, d], d_M[layer, d], now - shifts[d]
                near, carried = load(x, (lead + source) * WIDTH), zero
                fraction, pedestal = fractions[d], pedestals[d]
                for i in range(n):
                    value, before = load(error, i * WIDTH), load(x, (lead + source - i - 1) * WIDTH)
                    light = near + pedestal + fraction * (before - near)
                    d_weights[uint(last - i)] += total(value * light)
                    value *= weights[uint(last - i), 0]
                    place = ((source - i) & wrap) * WIDTH
                    store(asked, place, load(asked, place) + carried + (value - fraction * value))
                    near, carried = before, fraction * value
                place = ((source - n) & wrap) * WIDTH
                store(asked, place, load(asked, place) + carried)


@threaded
def forward(
    bank: Bank, circuit: Circuit, J: Array, b: Array, M: Array, levels: Array, noise: Array,
    seeds: Any, x: Array, measured: bool, slopes: Array, out: Array,
) -> None:  # fmt: skip
    for k in prange(len(x)):
        column = np.int64(k) * WIDTH
        forward_tile(
            bank, circuit, column, J, b, M, levels, noise, seeds[k], x[k], measured, slopes[k], out
        )


@threaded
def backward(
    bank: Bank, circuit: Circuit, M: Array, x: Array, slopes: Array, d_out: Array, truncation: int,
    d_J: Array, d_b: Array, d_M: Array,
) -> None:  # fmt: skip
    """Each group of tiles adds to its own `d_b` and `d_M`."""
    for group in prange(len(d_M)):
        for k in range(group * len(x) // len(d_M), (group + 1) * len(x) // len(d_M)):
            column, own_b, own_M = np.int64(k) * WIDTH, d_b[group], d_M[group]
            _backward_tile(
                bank, circuit, column, M, x[k], slopes[k], d_out, truncation, d_J, own_b, own_M
            )
