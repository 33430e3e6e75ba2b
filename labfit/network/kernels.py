"""The loop's forward pass and its exact adjoint, for tiles of WIDTH examples.

J, b and M hold over steps of `hold` cells. f(a) holds over a cell, the filter steps exactly,
and x is the mean over the cell. A tile's x has a row of WIDTH values for each cell: one spare,
a cycle of history, and then the cycles. All indices below count values, not rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from labfit.network.lanes import WIDTH, load, prefetch, spread, store, total
from labfit.network.neuron import respond_to
from labfit.network.signals import Array
from labfit.network.threads import compiled, threaded

NOISE_SIZE = 1 << 18
FLOOR = 1e-30  # keeps a decaying value out of the slow denormal range


class Plan(NamedTuple):
    """All that does not change from one batch to the next."""

    hold: int
    kind: int
    x0: float
    response: Array  # see `filtered`
    layers: Any  # for each cycle, its layer of b and M; negative for none
    arms: Any  # for each delay: its whole cells, and the start and end of its support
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
def _forward(
    tile: int, plan: Plan, J: Array, b: Array, M: Array, noise: Array, seeds: Any,
    x: Array, slope: Array, predicted: Array, out: Array,
) -> None:  # fmt: skip
    steps, driven, batch = J.shape
    cycles, span = len(plan.layers), plan.hold * WIDTH
    r = plan.response
    response = r[0], r[1], r[2], r[3], r[4]
    arms, fractions, kind = plan.arms, plan.fractions, plan.kind
    a = np.empty(span, x.dtype)
    zero, mean = spread(0.0, x), spread(1 / plan.hold, x)
    fast, slow = zero + plan.x0, zero
    now = WIDTH + steps * span
    x[:now] = plan.x0
    for cycle in range(cycles):
        layer, read = plan.layers[cycle], cycle - cycles + out.shape[1]
        for step in range(steps):
            first = step * span
            held = zero
            if cycle < driven:
                place = (step * driven + cycle) * batch + tile * WIDTH
                held = load(J, place)
                prefetch(J, place + batch)  # a sequence's steps lie far apart
            if layer >= 0:
                held += b[layer, step]
                for i in range(0, span, WIDTH):
                    store(a, i, held)
                for d in range(len(arms)):
                    start, end = max(arms[d, 1] - first, 0), min(arms[d, 2] - first, span)
                    far = M[layer, d, step] * fractions[d]
                    near = M[layer, d, step] - far
                    then = now - arms[d, 0]
                    i = start
                    while i < end:
                        fed = load(a, i) + near * load(x, then + i)
                        store(a, i, fed + far * load(x, then + i - WIDTH) if far else fed)
                        i += WIDTH
            f, df = (zero, zero) if layer >= 0 else respond_to(held, kind)
            summed = zero
            for i in range(0, span, WIDTH):
                if layer >= 0:
                    f, df = respond_to(load(a, i), kind)
                value, fast, slow = filtered(f, fast, slow, response)
                if len(noise):
                    value += load(noise, (seeds[cycle] + first + i) & (NOISE_SIZE - 1))
                if len(predicted):
                    store(predicted, now + i, value)
                    value = load(x, now + i)
                store(x, now + i, value)
                store(slope, now + i, df)
                summed += value
            if read >= 0:
                place = (step * out.shape[1] + read) * batch + tile * WIDTH
                store(out, place, summed * mean)
                prefetch(out, place + batch)
            now += span


@compiled
def _backward(
    tile: int, plan: Plan, M: Array, x: Array, slope: Array, d_out: Array, truncation: int,
    d_J: Array, d_b: Array, d_M: Array,
) -> None:  # fmt: skip
    steps, driven, batch = d_J.shape
    cycles, span = len(plan.layers), plan.hold * WIDTH
    r = plan.response
    response = r[0], r[1], r[2], r[3], r[4]
    arms, fractions = plan.arms, plan.fractions
    error = np.empty(span, x.dtype)
    # What later cycles ask of x in this cycle and in the one before; they swap halves.
    half = WIDTH + steps * span
    sources = np.full(2 * half, FLOOR, x.dtype)
    source, earlier = WIDTH, half + WIDTH
    zero, mean = spread(0.0, x), spread(1 / plan.hold, x)
    fast, slow = zero, zero
    now = WIDTH + (cycles + 1) * steps * span
    for cycle in range(cycles - 1, -1, -1):
        layer, read = plan.layers[cycle], cycle - cycles + d_out.shape[1]
        if truncation and (cycles - 1 - cycle) % truncation == 0:
            sources[:] = FLOOR
            fast, slow = zero, zero
        for step in range(steps - 1, -1, -1):
            now -= span
            first = step * span
            held, summed = zero, zero
            if read >= 0:
                place = (step * d_out.shape[1] + read) * batch + tile * WIDTH
                held = load(d_out, place) * mean
                prefetch(d_out, place - batch)
            for i in range(span - WIDTH, -1, -WIDTH):
                asked = held + load(sources, source + first + i)
                store(sources, source + first + i, FLOOR)
                value, fast, slow = filtered(asked, fast, slow, response)
                value *= load(slope, now + i)
                store(error, i, value)
                summed += value
            if cycle < driven:
                place = (step * driven + cycle) * batch + tile * WIDTH
                store(d_J, place, summed)
                prefetch(d_J, place - batch)
            if layer < 0:
                continue
            d_b[layer, step] += total(summed)
            for d in range(len(arms)):
                start, end = max(arms[d, 1] - first, 0), min(arms[d, 2] - first, span)
                if start >= end:
                    continue
                weight, fraction = M[layer, d, step], fractions[d]
                then, back = now - arms[d, 0], earlier + steps * span + first - arms[d, 0]
                # Interpolating x between two cells is, transposed, interpolating the error.
                summed, later = zero, zero
                i = end - WIDTH
                while i >= start:
                    value = load(error, i)
                    if fraction:
                        value, later = value + fraction * (later - value), value
                    summed += value * load(x, then + i)
                    store(sources, back + i, load(sources, back + i) + weight * value)
                    i -= WIDTH
                if fraction:
                    later *= fraction
                    summed += later * load(x, then + i)
                    store(sources, back + i, load(sources, back + i) + weight * later)
                d_M[layer, d, step] += total(summed)
        source, earlier = earlier, source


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
    """Theorems 1 and 2 in linear time. Each tile sums into its own `d_b` and `d_M`."""
    for k in prange(len(x)):
        _backward(np.int64(k), plan, M, x[k], slope[k], d_out, truncation, d_J, d_b[k], d_M[k])
