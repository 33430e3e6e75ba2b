"""The exact adjoint of the general pass.

A block's rows run backwards in time, which makes each filter its own adjoint.
"""

from typing import Any

import numpy as np

from labfit.model.kernels.filters import BLOCK, MAIN, SIDE, SPARE, Bank, fill, filtered, forget
from labfit.model.kernels.general import (
    DETECTOR,
    DRIVER,
    FEEDBACK,
    GENERATOR,
    Circuit,
    hold_steps,
    sum_steps,
)
from labfit.model.kernels.sharing import Turns, share
from labfit.model.kernels.simd import (
    WIDTH,
    add_totals,
    row,
    set_row,
    spread,
    total,
    uint,
    will_read,
)
from labfit.model.kernels.threads import merged, routine, threaded
from labfit.model.signals import Array


def ring_rows(circuit: Circuit) -> int:
    """Of the ring that holds what later cells ask of x: a power of two."""
    return 1 << (circuit.lead + BLOCK).bit_length()


@routine
def _add_totals(work: Array, at: Any, n: Any, sums: Array, first: Any) -> None:
    for i in range(0, n - 3, 4):
        a, b = row(work, at + i), row(work, at + i + 1)
        add_totals(sums, first + i, a, b, row(work, at + i + 2), row(work, at + i + 3))
    for i in range(n - n % 4, n):
        sums[uint(first + i)] += total(row(work, at + i))


@routine
def _times_light(work: Array, n: Any, x: Array, at: Any, fraction: float, pedestal: float) -> None:
    """From the side block to the spare one."""
    near = row(x, at)
    for i in range(n):
        before = row(x, at - i - 1)
        light = near + pedestal + fraction * (before - near)
        set_row(work, SPARE + i, row(work, SIDE + i) * light)
        near = before


@routine
def _ask(
    work: Array, n: Any, weights: Array, last: Any, fraction: float, asked: Array, source: Any
) -> None:
    """Transposed, the interpolation of x shares the side block's error between two cells."""
    wrap, carried = len(asked) // WIDTH - 1, spread(0.0, work)
    for i in range(n):
        value, at = row(work, SIDE + i) * weights[uint(last - i), 0], (source - i) & wrap
        set_row(asked, at, row(asked, at) + carried + (value - fraction * value))
        carried = fraction * value
    at = (source - n) & wrap
    set_row(asked, at, row(asked, at) + carried)


@merged
def _backward(
    bank: Bank, circuit: Circuit, work: Array, asked: Array, column: Any, M: Array, x: Array,
    slopes: Array, d_out: Array, truncation: int, d_J: Array, d_shared: Array,
) -> None:  # fmt: skip
    hold, block, lead, layers, shifts, fractions, pedestals = circuit[:7]
    (steps, driven, batch), inputs, zero = d_J.shape, bank.inputs, spread(0.0, x)
    drive, fed, summed, seen = inputs[GENERATOR], inputs[FEEDBACK], inputs[DRIVER], inputs[DETECTOR]
    cycles, cells, wrap = len(layers), steps * hold, len(asked) // WIDTH - 1
    for cycle in range(cycles - 1, -1, -1):
        layer, read = layers[cycle], cycle - cycles + d_out.shape[1]
        sums = d_shared[len(d_shared) - 1 - layer]
        if (cycles - 1 - cycle) % (truncation or cycles) == 0:
            fill(asked, np.int64(0), wrap + 1, zero)
            forget(bank, work)
        for last in range(cells - 1, -1, -block):
            n, now, done = min(block, last + 1), cycle * cells + last, cells - 1 - last
            step, left = last // hold, last % hold + 1
            if read >= 0:
                stride = d_out.shape[1] * batch
                place = step * stride + read * batch + column
                hold_steps(work, seen, n, d_out, place, -stride, left, hold, 1 / hold)
            for i in range(n):
                value = row(asked, (now - i) & wrap)
                set_row(asked, (now - i) & wrap, zero)
                set_row(work, seen + i, value + row(work, seen + i) if read >= 0 else value)
            filtered(bank, DETECTOR, work, n)
            for i in range(n):
                set_row(work, summed + i, row(work, MAIN + i) * row(slopes, now - i))
                will_read(slopes, (now - i - n) * WIDTH)
                will_read(x, (now - i - n) * WIDTH)  # for the longest delay
            filtered(bank, DRIVER, work, n)
            for i in range(n if len(slopes) > 1 else 0):
                set_row(work, MAIN + i, row(work, MAIN + i) * row(slopes[1], now - i))
            _add_totals(work, MAIN, n, sums[0], done)
            for i in range(n):
                set_row(work, fed + i, row(work, MAIN + i))
            if cycle < driven or drive != MAIN:
                for i in range(n if drive != MAIN else 0):
                    set_row(work, drive + i, row(work, MAIN + i))
                filtered(bank, GENERATOR, work, n)
            if cycle < driven:
                place = (step * driven + cycle) * batch + column
                sum_steps(work, n, d_J, place, -driven * batch, left, hold, 1.0)

            if cycle < circuit.idle:
                continue
            filtered(bank, FEEDBACK, work, n)
            for d in range(len(shifts)):
                source = now - shifts[d]
                if d + 1 < len(sums):  # a fibre's gain is not trained
                    _times_light(work, n, x, lead + source, fractions[d], pedestals[d])
                    _add_totals(work, SPARE, n, sums[d + 1], done)
                _ask(work, n, M[layer, d], last, fractions[d], asked, source)


@threaded
def backward(
    turns: Turns, bank: Bank, circuit: Circuit, work: Array, asked: Array, M: Array, x: Array,
    slopes: Array, d_out: Array, truncation: int, d_J: Array, d_shared: Array,
) -> None:  # fmt: skip
    """Each group of tiles adds to its own part of `d_shared`.

    That is (groups, layers, b and each M_d, cells), with time running backwards.
    """
    for group in range(*share(turns)):
        for k in range(group * len(x) // len(work), (group + 1) * len(x) // len(work)):
            _backward(
                bank, circuit, work[group], asked[group], k * WIDTH, M, x[k], slopes[k], d_out,
                truncation, d_J, d_shared[group],
            )  # fmt: skip
