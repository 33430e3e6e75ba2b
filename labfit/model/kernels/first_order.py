"""The forward pass and the exact adjoint of the paper's equation, for tiles of WIDTH examples.

J holds over steps of several cells. f(a) holds over a cell, the filter steps exactly,
and x is the mean over the cell. A tile's x has a row of WIDTH values for each cell: one spare,
a cycle of history, and then the cycles.
"""

from typing import Any, NamedTuple

import numpy as np

from labfit.model.kernels.feedback import feed, feed_back
from labfit.model.kernels.filters import fill
from labfit.model.kernels.neuron import NOISE_SIZE, respond_to
from labfit.model.kernels.sharing import Turns, share
from labfit.model.kernels.simd import WIDTH, load, spread, store, total, uint, will_read, will_write
from labfit.model.kernels.threads import compiled, merged, threaded
from labfit.model.signals import Array

AHEAD = 64  # rows to fetch early, for states that outgrow the cache
FLOOR = 1e-30  # keeps a decaying value out of the slow denormal range


class Schedule(NamedTuple):
    """All that does not change from one batch to the next."""

    hold: int  # cells in a step
    block: int  # steps that are worked on together
    fine: bool  # b and M change with every cell
    kind: int
    x0: float
    response: Array  # see `filtered`
    layers: Any  # for each cycle, its layer of b and M; negative for none
    plain: int  # these three are from `arms_of`
    table: Any
    fractions: Array


@compiled
def filtered(f: Any, fast: Any, slow: Any, response: Any) -> Any:
    """One cell of the detector: its mean output, and the two low-pass states after the cell.

    The slow state is the part that a high-pass removes. Backwards in time this same filter is
    its own adjoint.
    """
    direct, fast_weight, fast_step, slow_weight, slow_step = response
    x = direct * f + fast_weight * fast
    fast = (1.0 - fast_step) * fast + fast_step * f
    if slow_step:
        x += slow_weight * slow
        slow = (1.0 - slow_step) * slow + slow_step * f
    return x, fast, slow


@merged
def _forward(
    tile: Any, schedule: Schedule, a: Array, J: Array, b: Array, M: Array, noise: Array,
    seeds: Any, x: Array, slope: Array, measured: bool, out: Array,
) -> None:  # fmt: skip
    steps, driven, batch = J.shape
    hold, block, fine, kind, x0, r, layers, plain, table, fractions = schedule
    cycles, cells, response = len(layers), steps * hold, (r[0], r[1], r[2], r[3], r[4])
    zero, mean = spread(0.0, x), spread(1 / hold, x)
    fast, slow = zero + x0, zero
    if layers[0] >= 0:
        fill(x, np.int64(0), 1 + cells, fast)
    for cycle in range(cycles):
        layer, read = layers[cycle], cycle - cycles + out.shape[1]
        now = 1 + (cycle + 1) * cells
        earlier = x[(now - cells - 1) * WIDTH :]
        for begin in range(0, steps, block):
            finish = min(begin + block, steps)
            first = begin * hold
            for step in range(begin, finish):
                held = zero
                if cycle < driven:
                    place = (step * driven + cycle) * batch + tile * WIDTH
                    held = load(J, place)
                    will_read(J, place + batch)  # a sequence's cycles lie far apart
                for i in range(step * hold, (step + 1) * hold):
                    bias = b[layer, uint(i if fine else step)] if layer >= 0 else b.dtype.type(0)
                    store(a, (i - first) * WIDTH, held + bias)
            if layer >= 0:
                feed((plain, table, fractions), fine, M[layer], (begin, finish), hold, earlier, a)
            for step in range(begin, finish):
                summed, f = zero, zero
                for i in range(step * hold, (step + 1) * hold):
                    place = (now + i) * WIDTH
                    if layer >= 0 or i == step * hold:  # without b and M, a holds over a step
                        f, df = respond_to(load(a, (i - first) * WIDTH), kind)
                        store(slope, place, df)
                    value, fast, slow = filtered(f, fast, slow, response)
                    if len(noise):
                        value += load(noise, (seeds[cycle] + i * WIDTH) & (NOISE_SIZE - 1))
                    if measured:
                        value = load(x, place)
                    store(x, place, value)
                    will_write(x, place + AHEAD * WIDTH)
                    will_write(slope, place + AHEAD * WIDTH)
                    summed += value
                if read >= 0:
                    place = (step * out.shape[1] + read) * batch + tile * WIDTH
                    store(out, place, summed * mean)
                    will_write(out, place + batch)


@merged
def _backward(
    tile: Any, schedule: Schedule, work: Array, M: Array, x: Array, slope: Array, d_out: Array,
    truncation: int, d_J: Array, d_b: Array, d_M: Array,
) -> None:  # fmt: skip
    steps, driven, batch = d_J.shape
    hold, block, fine, _, _, r, layers, plain, table, fractions = schedule
    cycles, cells, response = len(layers), steps * hold, (r[0], r[1], r[2], r[3], r[4])
    error, sources = work[0], work[1]  # the second is what the next cycle asks of x
    zero, mean = spread(0.0, x), spread(1 / hold, x)
    fast, slow = zero, zero
    for cycle in range(cycles - 1, -1, -1):
        layer, read = layers[cycle], cycle - cycles + d_out.shape[1]
        now = 1 + (cycle + 1) * cells
        if (cycles - 1 - cycle) % (truncation or cycles) == 0:
            fill(sources, np.int64(0), 1 + cells, zero + FLOOR)
            fast, slow = zero, zero
        for step in range(steps - 1, -1, -1):
            held, summed = zero, zero
            if read >= 0:
                place = (step * d_out.shape[1] + read) * batch + tile * WIDTH
                held = load(d_out, place) * mean
                will_read(d_out, place - batch)
            for i in range((step + 1) * hold - 1, step * hold - 1, -1):
                asked = held + load(sources, (1 + i) * WIDTH)
                store(sources, (1 + i) * WIDTH, FLOOR)
                value, fast, slow = filtered(asked, fast, slow, response)
                value *= load(slope, (now + (i if layer >= 0 else step * hold)) * WIDTH)
                store(error, i * WIDTH, value)
                will_read(slope, (now + i - AHEAD) * WIDTH)
                will_read(x, (now + i - cells) * WIDTH)  # for `feed_back`
                summed += value
                if fine and layer >= 0:
                    d_b[layer, uint(i)] += total(value)
            if layer >= 0 and not fine:
                d_b[layer, step] += total(summed)
            if cycle < driven:
                place = (step * driven + cycle) * batch + tile * WIDTH
                store(d_J, place, summed)
                will_write(d_J, place - batch)
        if layer >= 0:
            arrays = M[layer], d_M[layer], error, x[(now - cells - 1) * WIDTH :], sources
            feed_back((plain, table, fractions), fine, hold, block, steps, arrays)


@threaded
def forward(
    turns: Turns, schedule: Schedule, work: Array, J: Array, b: Array, M: Array, noise: Array,
    seeds: Any, x: Array, slope: Array, measured: bool, out: Array,
) -> None:  # fmt: skip
    """Fill `x`, `slope` = f'(a), and `out`, the mean of x over each step of the last cycles.

    If `x` was `measured`, it stays as it is, and a is rebuilt from it.
    """
    for k in range(*share(turns)):
        _forward(k, schedule, work[k], J, b, M, noise, seeds[k], x[k], slope[k], measured, out)


@threaded
def backward(
    turns: Turns, schedule: Schedule, work: Array, M: Array, x: Array, slope: Array, d_out: Array,
    truncation: int, d_J: Array, d_b: Array, d_M: Array,
) -> None:  # fmt: skip
    """Theorems 1 and 2 in linear time. Each group of tiles sums into its own `d_b` and `d_M`."""
    for group in range(*share(turns)):
        own, own_b, own_M = work[group], d_b[group], d_M[group]
        for i in range(own_M.size):
            own_M.flat[i] = 0
        for k in range(group * len(x) // len(d_M), (group + 1) * len(x) // len(d_M)):
            _backward(k, schedule, own, M, x[k], slope[k], d_out, truncation, d_J, own_b, own_M)
