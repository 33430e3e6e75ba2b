"""Linear filters, for a block of cells of one tile at a time.

All that a tile works on lies in one small array, `work`, and is named by its first row there.
"""

from typing import Any, NamedTuple

import numpy as np

from labfit.model.kernels.simd import WIDTH, load, row, set_row, spread, store
from labfit.model.kernels.threads import compiled, entry, routine
from labfit.model.signals import Array

TAPS = 4  # in a stage
BLOCK = 64  # cells that are worked on together, and then stay in the first-level cache
FLOOR = 1e-20  # keeps a decaying value out of the slow denormal range
# The first row of `work` holds FLOOR. Then come three blocks, and then each filter's own rows.
MAIN, SIDE, SPARE, OWN = (np.int64(1 + k * BLOCK) for k in range(4))


class Bank(NamedTuple):
    """Several filters. Each is a run of stages, which add taps and then apply two sections.

    A filter's own rows are its input at rest, four for each stage, its recent inputs and a block.
    """

    starts: Any  # each filter's first stage, and the end of the last
    lags: Any  # of each stage's first tap
    coefficients: Array  # each stage's taps, then its sections' feedback
    passes: Array  # each filter's gain at DC
    own: Any  # where each filter's own rows start, and where the last's end
    inputs: Any  # where its block goes in. For a filter that is absent, that is its output.
    outputs: Any


@routine
def fill(work: Array, first: Any, count: Any, value: Any) -> None:
    for i in range(first, first + count):
        set_row(work, i, value)


@compiled
def forget(bank: Bank, work: Array) -> None:
    set_row(work, 0, FLOOR)
    fill(work, OWN, bank.own[len(bank.inputs)] - OWN, spread(0.0, work))


@routine
def _filtered(bank: Bank, k: Any, work: Array, cells: Any) -> None:
    first, last, own = bank.starts[k], bank.starts[k + 1], bank.own[k]
    line, out, recent = bank.inputs[k], bank.outputs[k], own + 1 + 4 * (last - first)
    if not cells:
        set_row(work, own, row(work, line))
        set_row(work, out, row(work, line) * bank.passes[k])
        fill(work, recent, line - recent, row(work, line))
        return
    # Only the change from rest is filtered, so a filter at rest stays exactly there.
    rest, floor = row(work, own), row(work, 0)
    for stage in range(first, last):
        c, state, now = bank.coefficients[stage], own + 1 + 4 * (stage - first), line
        t0, t1, t2, t3, a1, a2, b1, b2 = c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
        level = rest * bank.passes[k] if stage == last - 1 else floor
        now -= bank.lags[stage]
        u1, u2, u3 = row(work, now - 1) - rest, row(work, now - 2) - rest, row(work, now - 3) - rest
        so_far, stride = (out, 1) if stage > first else (0, 0)
        if not (a1 or a2 or b1 or b2) and stage < last - 1:
            for i in range(cells):
                u = row(work, now + i) - rest
                y = row(work, so_far + i * stride) + t3 * u3 + t2 * u2 + t1 * u1 + t0 * u
                set_row(work, out + i, y)
                u1, u2, u3 = u, u1, u2
            continue
        y1, y2 = row(work, state), row(work, state + 1)
        z1, z2 = row(work, state + 2), row(work, state + 3)
        for i in range(cells):
            u = row(work, now + i) - rest
            y = row(work, so_far + i * stride) + t3 * u3 + t2 * u2 + t1 * u1 + t0 * u
            y = y + a2 * y2 + a1 * y1
            z = y + b2 * z2 + b1 * z1
            set_row(work, out + i, z + level)
            u1, u2, u3, y1, y2, z1, z2 = u, u1, u2, y, y1, z, z1
        set_row(work, state, y1)
        set_row(work, state + 1, y2)
        set_row(work, state + 2, z1)
        set_row(work, state + 3, z2)
    for i in range(recent, line):
        set_row(work, i, row(work, i + cells))


@compiled
def filtered(bank: Bank, k: Any, work: Array, cells: Any) -> None:
    """So many rows from filter `k`'s input to its output. With none, the first row is its rest."""
    if bank.inputs[k] != bank.outputs[k]:
        _filtered(bank, k, work, cells)


@entry
def filter_columns(bank: Bank, work: Array, signals: Array, settled: bool) -> None:
    """The bank's first filter, in place, down each column of whole tiles."""
    (length, columns), line, only = signals.shape, bank.inputs[0], np.int64(0)
    for column in range(0, columns, WIDTH):
        forget(bank, work)
        if settled:
            set_row(work, line, load(signals, column))
            filtered(bank, only, work, only)
        for first in range(0, length, BLOCK):
            cells = min(BLOCK, length - first)
            for i in range(cells):
                set_row(work, line + i, load(signals, (first + i) * columns + column))
            filtered(bank, only, work, cells)
            for i in range(cells):
                store(signals, (first + i) * columns + column, row(work, bank.outputs[0] + i))


@entry
def filter_rows(bank: Bank, work: Array, signals: Array) -> None:
    """Each filter in place, from 0, on its own channel of (layers, channels, cells)."""
    layers, channels, length = signals.shape
    forget(bank, work)
    for k in range(channels):
        line, out = bank.inputs[k], bank.outputs[k]
        for layer in range(layers if line != out else 0):
            for first in range(0, length, BLOCK):
                cells = min(BLOCK, length - first)
                for i in range(cells):
                    set_row(work, line + i, signals[layer, k, first + i])
                filtered(bank, k, work, cells)
                for i in range(cells):
                    signals[layer, k, first + i] = work[(out + i) * WIDTH]
