"""Linear filters, for a block of cells of one tile at a time."""

from typing import Any, NamedTuple

import numpy as np

from labfit.model.kernels.simd import WIDTH, load, spread, store
from labfit.model.kernels.threads import compiled, routine
from labfit.model.signals import Array

TAPS = 4  # in a stage
BLOCK = 96  # cells that are worked on together, and then stay in the first-level cache
FLOOR = 1e-20  # keeps a decaying value out of the slow denormal range


class Bank(NamedTuple):
    """Several filters. Each is a run of stages, which add taps and then apply two sections."""

    starts: Any  # each filter's first stage, and the end of the last
    lags: Any  # of each stage's first tap
    coefficients: Array  # each stage's taps, then its sections' feedback
    history: Any  # how many earlier inputs each filter needs
    passes: Array  # each filter's gain at DC


@compiled
def new_memory(bank: Bank) -> Any:
    """Each filter's input at rest with its recent inputs, and each stage's recent outputs."""
    dtype = bank.coefficients.dtype
    lines = np.zeros((len(bank.history), (1 + bank.history.max() + BLOCK) * WIDTH), dtype)
    return lines, np.zeros((len(bank.lags), 4 * WIDTH), dtype)


@routine
def filtered(bank: Bank, k: Any, memory: Any, signal: Array, cells: Any) -> None:
    """Filter `k` on the first `cells` rows, in place. With none, the first row is its rest."""
    first, last, history = bank.starts[k], bank.starts[k + 1], bank.history[k]
    if first == last:
        return
    line, states = memory[0][k], memory[1]
    if not cells:
        store(line, 0, load(signal, 0))
        store(signal, 0, load(signal, 0) * bank.passes[k])
        return
    rest, floor = load(line, 0), spread(FLOOR, signal)
    for i in range(cells):
        store(line, (1 + history + i) * WIDTH, load(signal, i * WIDTH) - rest)
        store(signal, i * WIDTH, floor)
    for stage in range(first, last):
        c, state = bank.coefficients[stage], states[stage]
        t0, t1, t2, t3, a1, a2, b1, b2 = c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
        level = rest * bank.passes[k] if stage == last - 1 else floor
        now = (1 + history - bank.lags[stage]) * WIDTH
        u1, u2, u3 = (
            load(line, now - WIDTH),
            load(line, now - 2 * WIDTH),
            load(line, now - 3 * WIDTH),
        )
        y1, y2 = load(state, 0), load(state, WIDTH)
        z1, z2 = load(state, 2 * WIDTH), load(state, 3 * WIDTH)
        for i in range(cells):
            u = load(line, now + i * WIDTH)
            y = load(signal, i * WIDTH) + t0 * u + t1 * u1 + t2 * u2 + t3 * u3 + a2 * y2 + a1 * y1
            z = y + b2 * z2 + b1 * z1
            store(signal, i * WIDTH, z + level)
            u1, u2, u3, y1, y2, z1, z2 = u, u1, u2, y, y1, z, z1
        store(state, 0, y1)
        store(state, WIDTH, y2)
        store(state, 2 * WIDTH, z1)
        store(state, 3 * WIDTH, z2)
    for i in range(1, 1 + history):
        store(line, i * WIDTH, load(line, (cells + i) * WIDTH))


@routine
def filter_columns(bank: Bank, signals: Array, settled: bool) -> None:
    """The bank's first filter, in place, down each column of whole tiles."""
    length, columns = signals.shape
    block, only = np.empty(BLOCK * WIDTH, signals.dtype), np.int64(0)
    for column in range(0, columns, WIDTH):
        memory = new_memory(bank)
        if settled:
            store(block, 0, load(signals, column))
            filtered(bank, only, memory, block, only)
        for first in range(0, length, BLOCK):
            cells = min(BLOCK, length - first)
            for i in range(cells):
                store(block, i * WIDTH, load(signals, (first + i) * columns + column))
            filtered(bank, only, memory, block, cells)
            for i in range(cells):
                store(signals, (first + i) * columns + column, load(block, i * WIDTH))
