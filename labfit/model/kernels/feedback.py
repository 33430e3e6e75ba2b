"""Σ_d M_d(t) · x(t − τ_d) and its transpose, for one tile and one cycle.

`x` and `sources` start with a spare row, before those of the earlier cycle. With many delays,
memory is the limit, so arms that cover a whole block share one pass over it, and a block is long
enough that the next arms find most of their x in the first-level cache.
"""

from typing import Any

import numpy as np

from labfit.model.kernels.simd import add_totals, row, set_row, spread, total, uint
from labfit.model.kernels.threads import compiled
from labfit.model.signals import Array

Arms = tuple[int, Any, Array]


def block_steps(hold: int, fine: bool) -> int:
    """How many steps are worked on together."""
    return max(64 // hold, 1) if fine else max(min(192 // hold, 6), 1)


def arms_of(shifts: Array, cells: int, hold: int, dtype: Any) -> Arms:
    """For shifts τ_d − T in cells, and an M that holds over `hold` cells: plain, table, fractions.

    The `plain` arms, which shift by whole steps of M, come first and in rising order. An arm's row
    of the table has its row of M, its shift in whole cells, its support's start and end, and its
    shift in whole steps. Its fraction is the rest of its shift.
    """
    uneven = shifts % hold != 0
    order = np.lexsort((shifts, uneven))
    shifts, whole = shifts[order], np.floor(shifts[order])
    start, end = np.ceil(shifts).clip(0), cells + whole.clip(max=0)
    table = np.stack([order, whole, start, end, whole // hold], axis=1)
    return int(np.sum(~uneven)), table.astype(np.int64), (shifts - whole).astype(dtype)


@compiled
def _add(rows: Array, at: int, value: Any) -> None:
    set_row(rows, at, row(rows, at) + value)


@compiled
def _delayed(x: Array, at: int, before: Any, fraction: float) -> Any:
    """x at a `fraction` of the way to the row `before`, and this row, for the next call."""
    near = row(x, at)
    return near + fraction * (before - near) if fraction else near, near


@compiled
def _four(table: Any, d: int, column: int) -> Any:
    return table[d, column], table[d + 1, column], table[d + 2, column], table[d + 3, column]


@compiled
def _at(M: Array, rows: Any, step: int) -> Any:
    i = uint(step)
    return M[uint(rows[0]), i], M[uint(rows[1]), i], M[uint(rows[2]), i], M[uint(rows[3]), i]


@compiled
def feed(arms: Arms, fine: bool, M: Array, steps: Any, hold: int, x: Array, a: Array) -> None:
    """Add the feedback to `a`, a block of `steps`. Unless it is `fine`, M holds over each."""
    (plain, table, fractions), (begin, finish) = arms, steps
    first, last, d = begin * hold, finish * hold, 0
    runs, run = (1, last - first) if fine else (finish - begin, hold)
    while d < len(table):
        if d + 3 < plain and table[d + 3, 2] <= first and last <= table[d, 3]:
            rows = _four(table, d, 0)
            s0, s1, s2, s3 = _four(table, d, 1)
            for k in range(runs):
                w0, w1, w2, w3 = _at(M, rows, begin + k)
                for i in range(first + k * run, first + (k + 1) * run):
                    if fine:
                        w0, w1, w2, w3 = _at(M, rows, i)
                    fed = row(a, i - first) + w0 * row(x, 1 + i - s0) + w1 * row(x, 1 + i - s1)
                    set_row(a, i - first, fed + w2 * row(x, 1 + i - s2) + w3 * row(x, 1 + i - s3))
            d += 4
            continue
        arm, shift, fraction = uint(table[d, 0]), table[d, 1], fractions[d]
        low, high = max(table[d, 2], first), min(table[d, 3], last)
        for k in range(runs if low < high else 0):
            start, end = max(low, first + k * run), min(high, first + (k + 1) * run)
            if start < end:
                weight, before = M[arm, uint(begin + k)], row(x, start - shift)
                for i in range(start, end):
                    weight = M[arm, uint(i)] if fine else weight
                    delayed, before = _delayed(x, 1 + i - shift, before, fraction)
                    _add(a, i - first, weight * delayed)
        d += 1


@compiled
def _one_back(fine: bool, between: bool, fraction: float, rows: Any, arrays: Any) -> None:
    arm, shift, step, start, end = rows
    M, d_M, error, x, sources = arrays
    weight, summed = M[arm, uint(step)], spread(0.0, x)
    earlier, before = summed, row(x, start - shift)
    for i in range(start, end):
        value = row(error, i)
        delayed, before = _delayed(
            x, 1 + i - shift, before, fraction if between else x.dtype.type(0)
        )
        product = value * delayed
        if fine:
            weight = M[arm, uint(i)]
            d_M[arm, uint(i)] += total(product)
        else:
            summed += product
        value *= weight
        if between:  # transposed, the interpolation of x shares the error between two cells
            _add(sources, i - shift, earlier + fraction * value)
            earlier = value - fraction * value
        else:
            _add(sources, 1 + i - shift, value)
    _add(sources, end - shift, earlier)
    if not fine:
        d_M[arm, uint(step)] += total(summed)


@compiled
def _pair(one: Any, two: Any, j: int, arrays: Any) -> Any:
    """Carry two arms' errors to the source `j`. Returns their products with x there."""
    (arm0, shift0), (arm1, shift1) = one, two
    M, _, error, x, sources = arrays
    w0, w1 = M[arm0, uint(j + shift0)], M[arm1, uint(j + shift1)]
    e0, e1, source = row(error, j + shift0), row(error, j + shift1), row(x, 1 + j)
    set_row(sources, 1 + j, row(sources, 1 + j) + w0 * e0 + w1 * e1)
    return e0 * source, e1 * source


@compiled
def _two_back(table: Any, d: int, first: int, last: int, arrays: Any) -> None:
    """For an M that changes with every cell."""
    one, two = (uint(table[d, 0]), table[d, 1]), (uint(table[d + 1, 0]), table[d + 1, 1])
    d_M = arrays[1]
    row0, row1 = table[d, 0] * d_M.shape[1] + one[1], table[d + 1, 0] * d_M.shape[1] + two[1]
    for j in range(first, last, 4):
        (a0, a1), (b0, b1) = _pair(one, two, j, arrays), _pair(one, two, j + 1, arrays)
        (c0, c1), (d0, d1) = _pair(one, two, j + 2, arrays), _pair(one, two, j + 3, arrays)
        add_totals(d_M, row0 + j, a0, b0, c0, d0)
        add_totals(d_M, row1 + j, a1, b1, c1, d1)


@compiled
def _four_back(table: Any, d: int, step: int, hold: int, arrays: Any) -> None:
    """For an M that holds over a step, and the sources in that step."""
    M, d_M, error, x, sources = arrays
    (r0, r1, r2, r3), (s0, s1, s2, s3) = _four(table, d, 0), _four(table, d, 1)
    k0, k1, k2, k3 = _four(table, d, 4)
    at0, at1 = (uint(r0), uint(step + k0)), (uint(r1), uint(step + k1))
    at2, at3 = (uint(r2), uint(step + k2)), (uint(r3), uint(step + k3))
    w0, w1, w2, w3 = M[at0], M[at1], M[at2], M[at3]
    t0 = t1 = t2 = t3 = spread(0.0, x)
    for j in range(step * hold, (step + 1) * hold):
        e0, e1 = row(error, j + s0), row(error, j + s1)
        e2, e3, source = row(error, j + s2), row(error, j + s3), row(x, 1 + j)
        set_row(sources, 1 + j, row(sources, 1 + j) + w0 * e0 + w1 * e1 + w2 * e2 + w3 * e3)
        t0, t1, t2, t3 = t0 + e0 * source, t1 + e1 * source, t2 + e2 * source, t3 + e3 * source
    d_M[at0] += total(t0)
    d_M[at1] += total(t1)
    d_M[at2] += total(t2)
    d_M[at3] += total(t3)


@compiled
def feed_back(arms: Arms, fine: bool, hold: int, block: int, steps: int, arrays: Any) -> None:
    """Add to the gradient of M, and to the `sources`: what the `error` asks of the earlier x.

    It goes through the sources in blocks of so many steps.
    """
    (plain, table, fractions), cells = arms, steps * hold
    together, (runs, run) = 2 if fine else 4, (1, block * hold) if fine else (block, hold)
    for begin in range(0, steps + 1, block):
        first, last = begin * hold, min(begin + block, steps) * hold
        d, grouped = 0, 0 if first >= last or (fine and (last - first) % 4) else plain
        while d < len(table):
            arm, shift, fraction = uint(table[d, 0]), table[d, 1], fractions[d]
            final = d + together - 1
            if final < grouped and first + shift >= 0 and last + table[final, 1] <= cells:
                if fine:
                    _two_back(table, d, first, last, arrays)
                else:
                    for step in range(begin, min(begin + block, steps)):
                        _four_back(table, d, step, hold, arrays)
                d += together
                continue
            step = 0 if fine else begin + table[d, 4]
            start, low, high = first + shift if fine else step * hold, table[d, 2], table[d, 3]
            d += 1
            for k in range(runs if start < high and start + runs * run > low else 0):
                since, until = max(low, start + k * run), min(high, start + (k + 1) * run)
                rows = arm, shift, step + k, since, until
                # Constant arguments let the compiler take these tests out of the inner loops.
                if since >= until:
                    continue
                if fine and fraction:
                    _one_back(True, True, fraction, rows, arrays)
                elif fine:
                    _one_back(True, False, fraction, rows, arrays)
                elif fraction:
                    _one_back(False, True, fraction, rows, arrays)
                else:
                    _one_back(False, False, fraction, rows, arrays)
