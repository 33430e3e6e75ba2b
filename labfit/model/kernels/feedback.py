"""Σ_d M_d(t) · x(t − τ_d) and its transpose, for one tile and one cycle.

`x` and `sources` start with a spare row, before those of the earlier cycle. With many delays,
memory is the limit, so arms that cover a whole block share one pass over it.
"""

from typing import Any

import numpy as np

from labfit.model.kernels.simd import add_totals, row, set_row, spread, total, uint
from labfit.model.kernels.threads import compiled
from labfit.model.signals import Array

Arms = tuple[int, Any, Array]
BLOCK_CELLS = 64  # that are worked on together, and then stay in the first-level cache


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
def feed(
    arms: Arms, fine: bool, M: Array, step: int, first: int, last: int, x: Array, a: Array
) -> None:
    """Add the feedback to `a`, the cells from `first` to `last`. Unless `fine`, they are a step."""
    plain, table, fractions = arms
    d = 0
    while d < len(table):
        if d + 3 < plain and table[d + 3, 2] <= first and last <= table[d, 3]:
            rows = _four(table, d, 0)
            s0, s1, s2, s3 = _four(table, d, 1)
            w0, w1, w2, w3 = _at(M, rows, step)
            for i in range(first, last):
                if fine:
                    w0, w1, w2, w3 = _at(M, rows, i)
                fed = row(a, i - first) + w0 * row(x, 1 + i - s0) + w1 * row(x, 1 + i - s1)
                fed += w2 * row(x, 1 + i - s2)
                set_row(a, i - first, fed + w3 * row(x, 1 + i - s3))
            d += 4
            continue
        arm, shift, fraction = uint(table[d, 0]), table[d, 1], fractions[d]
        start, end = max(table[d, 2], first), min(table[d, 3], last)
        if start < end:
            weight, before = M[arm, step], row(x, start - shift)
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
def _pair(fine: bool, one: Any, two: Any, j: int, arrays: Any) -> Any:
    """Carry two arms' errors to the source `j`. Returns their products with x there."""
    (arm0, shift0, w0), (arm1, shift1, w1) = one, two
    M, _, error, x, sources = arrays
    if fine:
        w0, w1 = M[arm0, uint(j + shift0)], M[arm1, uint(j + shift1)]
    e0, e1, source = row(error, j + shift0), row(error, j + shift1), row(x, 1 + j)
    set_row(sources, 1 + j, row(sources, 1 + j) + w0 * e0 + w1 * e1)
    return e0 * source, e1 * source


@compiled
def _two_back(fine: bool, one: Any, two: Any, first: int, last: int, arrays: Any) -> None:
    (arm0, shift0, step0), (arm1, shift1, step1) = one, two
    M, d_M, _, x, _ = arrays
    pair = (arm0, shift0, M[arm0, uint(step0)]), (arm1, shift1, M[arm1, uint(step1)])
    if fine:
        row0, row1 = np.int64(arm0) * M.shape[1] + shift0, np.int64(arm1) * M.shape[1] + shift1
        for j in range(first, last, 4):
            a0, a1 = _pair(True, pair[0], pair[1], j, arrays)
            b0, b1 = _pair(True, pair[0], pair[1], j + 1, arrays)
            c0, c1 = _pair(True, pair[0], pair[1], j + 2, arrays)
            d0, d1 = _pair(True, pair[0], pair[1], j + 3, arrays)
            add_totals(d_M, row0 + j, a0, b0, c0, d0)
            add_totals(d_M, row1 + j, a1, b1, c1, d1)
        return
    sum0 = sum1 = spread(0.0, x)
    for j in range(first, last):
        p0, p1 = _pair(False, pair[0], pair[1], j, arrays)
        sum0, sum1 = sum0 + p0, sum1 + p1
    d_M[arm0, uint(step0)] += total(sum0)
    d_M[arm1, uint(step1)] += total(sum1)


@compiled
def feed_back(arms: Arms, fine: bool, hold: int, cells: int, arrays: Any) -> None:
    """Add to the gradient of M, and to the `sources`: what the `error` asks of the earlier x."""
    plain, table, fractions = arms
    size = BLOCK_CELLS if fine else hold
    for block in range(cells // size + 1):
        first, last = block * size, min((block + 1) * size, cells)
        d, paired = 0, 0 if first >= last or (fine and (last - first) % 4) else plain
        while d < len(table):
            arm, shift, fraction = uint(table[d, 0]), table[d, 1], fractions[d]
            step = 0 if fine else block + table[d, 4]
            # Constant arguments let the compiler take these tests out of the inner loops.
            if d + 1 < paired and first + shift >= 0 and last + table[d + 1, 1] <= cells:
                one = arm, shift, step
                two = uint(table[d + 1, 0]), table[d + 1, 1], 0 if fine else block + table[d + 1, 4]
                if fine:
                    _two_back(True, one, two, first, last, arrays)
                else:
                    _two_back(False, one, two, first, last, arrays)
                d += 2
                continue
            start = first + shift if fine else step * size
            start, end = max(table[d, 2], start), min(table[d, 3], start + size)
            rows = arm, shift, step, start, end
            d += 1
            if start >= end:
                continue
            if fine and fraction:
                _one_back(True, True, fraction, rows, arrays)
            elif fine:
                _one_back(True, False, fraction, rows, arrays)
            elif fraction:
                _one_back(False, True, fraction, rows, arrays)
            else:
                _one_back(False, False, fraction, rows, arrays)
