"""The loop's forward pass and its exact adjoint, for tiles of WIDTH examples.

J holds over steps of several cells. f(a) holds over a cell, the filter steps exactly,
and x is the mean over the cell. A tile's x has a row of WIDTH values for each cell: one spare,
a cycle of history, and then the cycles.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from labfit.network.lanes import WIDTH, load, prefetch, spread, store, total
from labfit.network.neuron import respond_to
from labfit.network.signals import Array
from labfit.network.threads import compiled, threaded

NOISE_SIZE = 1 << 18
uint = np.uint64  # spares an index the test for being negative
FLOOR = 1e-30  # keeps a decaying value out of the slow denormal range


class Plan(NamedTuple):
    """All that does not change from one batch to the next."""

    hold: int  # cells in a step
    block: int  # steps that are worked on together
    fine: bool  # b and M change with every cell; if not, a block is one step
    kind: int
    x0: float
    response: Array  # see `filtered`
    layers: Any  # for each cycle, its layer of b and M; negative for none
    arms: Any  # for each delay: its whole cells, its support's start and end, its shift in blocks
    fractions: Array  # for each delay: the rest, as a fraction of a cell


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


@compiled
def _delayed(x: Array, row: int, fraction: float) -> Any:
    near = load(x, row * WIDTH)
    return near + fraction * (load(x, (row - 1) * WIDTH) - near) if fraction else near


@compiled
def _add(rows: Array, row: int, value: Any) -> None:
    store(rows, row * WIDTH, load(rows, row * WIDTH) + value)


@compiled
def _forward(
    tile: Any, plan: Plan, J: Array, b: Array, M: Array, noise: Array, seeds: Any,
    x: Array, slope: Array, predicted: Array, out: Array,
) -> None:  # fmt: skip
    steps, driven, batch = J.shape
    hold, block, fine, kind, x0, r, layers, arms, fractions = plan
    cycles, cells, response = len(layers), steps * hold, (r[0], r[1], r[2], r[3], r[4])
    a = np.empty(block * hold * WIDTH, x.dtype)
    zero, mean = spread(0.0, x), spread(1 / hold, x)
    fast, slow = zero + x0, zero
    x[: (1 + cells) * WIDTH] = x0
    for cycle in range(cycles):
        layer, read = layers[cycle], cycle - cycles + out.shape[1]
        now = 1 + (cycle + 1) * cells
        for begin in range(0, steps, block):
            finish = min(begin + block, steps)
            first, last = begin * hold, finish * hold
            for step in range(begin, finish):
                held = zero
                if cycle < driven:
                    place = (step * driven + cycle) * batch + tile * WIDTH
                    held = load(J, place)
                    prefetch(J, place + batch)  # a sequence's cycles lie far apart
                for i in range(step * hold, (step + 1) * hold):
                    bias = b[layer, uint(i if fine else step)] if layer >= 0 else b.dtype.type(0)
                    store(a, (i - first) * WIDTH, held + bias)
            for d in range(len(arms) if layer >= 0 else 0):
                weight, fraction, then = M[layer, d, begin], fractions[d], now - arms[d, 0]
                for i in range(max(arms[d, 1], first), min(arms[d, 2], last)):
                    weight = M[layer, d, uint(i)] if fine else weight
                    fed = load(a, (i - first) * WIDTH) + weight * _delayed(x, then + i, fraction)
                    store(a, (i - first) * WIDTH, fed)
            for step in range(begin, finish):
                summed, f, df = zero, zero, zero
                for i in range(step * hold, (step + 1) * hold):
                    if layer >= 0 or i == step * hold:
                        f, df = respond_to(load(a, (i - first) * WIDTH), kind)
                    value, fast, slow = filtered(f, fast, slow, response)
                    if len(noise):
                        value += load(noise, (seeds[cycle] + i * WIDTH) & (NOISE_SIZE - 1))
                    place = (now + i) * WIDTH
                    if len(predicted):
                        store(predicted, place, value)
                        value = load(x, place)
                    store(x, place, value)
                    store(slope, place, df)
                    summed += value
                if read >= 0:
                    place = (step * out.shape[1] + read) * batch + tile * WIDTH
                    store(out, place, summed * mean)
                    prefetch(out, place + batch)


@compiled
def _arm_back(
    fine: bool, between: bool, fraction: float, step: int, rows: Any, arrays: Any
) -> None:
    """One delay's part in a block: the gradient of its M, and what it asks of the earlier x."""
    start, end, then, back = rows
    weights, d_weights, error, x, sources = arrays
    weight, summed = weights[uint(step)], spread(0.0, x)
    earlier = summed
    for i in range(start, end):
        value = load(error, i * WIDTH)
        product = value * _delayed(x, then + i, fraction if between else x.dtype.type(0))
        if fine:
            weight = weights[uint(i)]
            d_weights[uint(i)] += total(product)
        else:
            summed += product
        value *= weight
        if between:  # transposed, the interpolation of x shares the error between two cells
            _add(sources, back + i - 1, earlier + fraction * value)
            earlier = value - fraction * value
        else:
            _add(sources, back + i, value)
    _add(sources, back + end - 1, earlier)
    if not fine:
        d_weights[uint(step)] += total(summed)


@compiled
def _backward(
    tile: Any, plan: Plan, M: Array, x: Array, slope: Array, d_out: Array, truncation: int,
    d_J: Array, d_b: Array, d_M: Array,
) -> None:  # fmt: skip
    steps, driven, batch = d_J.shape
    hold, block, fine, _, _, r, layers, arms, fractions = plan
    cycles, cells, response = len(layers), steps * hold, (r[0], r[1], r[2], r[3], r[4])
    blocks, error = (steps + block - 1) // block, np.empty(cells * WIDTH, x.dtype)
    sources = np.full((1 + cells) * WIDTH, FLOOR, x.dtype)  # what the next cycle asks of x
    zero, mean = spread(0.0, x), spread(1 / hold, x)
    fast, slow = zero, zero
    for cycle in range(cycles - 1, -1, -1):
        layer, read = layers[cycle], cycle - cycles + d_out.shape[1]
        now = 1 + (cycle + 1) * cells
        if truncation and (cycles - 1 - cycle) % truncation == 0:
            sources[:] = FLOOR
            fast, slow = zero, zero
        for step in range(steps - 1, -1, -1):
            held, summed = zero, zero
            if read >= 0:
                place = (step * d_out.shape[1] + read) * batch + tile * WIDTH
                held = load(d_out, place) * mean
                prefetch(d_out, place - batch)
            for i in range((step + 1) * hold - 1, step * hold - 1, -1):
                asked = held + load(sources, (1 + i) * WIDTH)
                store(sources, (1 + i) * WIDTH, FLOOR)
                value, fast, slow = filtered(asked, fast, slow, response)
                value *= load(slope, (now + i) * WIDTH)
                store(error, i * WIDTH, value)
                summed += value
                if fine and layer >= 0:
                    d_b[layer, uint(i)] += total(value)
            if layer >= 0 and not fine:
                d_b[layer, step] += total(summed)
            if cycle < driven:
                place = (step * driven + cycle) * batch + tile * WIDTH
                store(d_J, place, summed)
                prefetch(d_J, place - batch)
        # Each arm takes the block that is fed from about `origin`, so the earlier x stays in cache.
        for origin in range(blocks if layer >= 0 else 0):
            for d in range(len(arms)):
                fed = origin + arms[d, 3]
                begin = (fed - blocks if fed >= blocks else fed) * block
                start, end = max(arms[d, 1], begin * hold), min(arms[d, 2], (begin + block) * hold)
                if start >= end:
                    continue
                weights, d_weights, fraction = M[layer, d], d_M[layer, d], fractions[d]
                rows = start, end, now - arms[d, 0], 1 + cells - arms[d, 0]
                arrays = weights, d_weights, error, x, sources
                # Constant arguments let the compiler take these tests out of the inner loop.
                if fine and fraction:
                    _arm_back(True, True, fraction, begin, rows, arrays)
                elif fine:
                    _arm_back(True, False, fraction, begin, rows, arrays)
                elif fraction:
                    _arm_back(False, True, fraction, begin, rows, arrays)
                else:
                    _arm_back(False, False, fraction, begin, rows, arrays)


@threaded
def forward(
    plan: Plan, J: Array, b: Array, M: Array, noise: Array, seeds: Any,
    x: Array, slope: Array, predicted: Array, out: Array,
) -> None:  # fmt: skip
    """Fill `x`, `slope` = f'(a), and `out`, the mean of x over each step of the last cycles.

    If `predicted` is not empty, `x` was measured: a is rebuilt from it, and the filter's
    output goes to `predicted` instead.
    """
    for k in prange(len(x)):
        _forward(np.int64(k), plan, J, b, M, noise, seeds[k], x[k], slope[k], predicted[k], out)


@threaded
def backward(
    plan: Plan, M: Array, x: Array, slope: Array, d_out: Array, truncation: int,
    d_J: Array, d_b: Array, d_M: Array,
) -> None:  # fmt: skip
    """Theorems 1 and 2 in linear time. Each group of tiles sums into its own `d_b` and `d_M`."""
    for group in prange(len(d_M)):
        own_b, own_M = d_b[group], d_M[group]
        for k in range(group * len(x) // len(d_M), (group + 1) * len(x) // len(d_M)):
            _backward(np.int64(k), plan, M, x[k], slope[k], d_out, truncation, d_J, own_b, own_M)
