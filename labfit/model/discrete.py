"""Filters on a grid: from an input that holds over each cell to the output's mean over each.

For such an input this is exact, whatever the filter's order and its delays.
"""

import math
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from scipy.linalg import expm

from labfit.model.blocks import Factor, Filter
from labfit.model.kernels.filters import BLOCK, MAIN, OWN, TAPS, Bank, filter_columns
from labfit.model.kernels.simd import WIDTH, aligned, padded
from labfit.model.signals import Array


def _product(polynomials: list[Any]) -> Array:
    return np.asarray(reduce(np.convolve, polynomials, np.ones(1)))


def _section(factor: Factor, cell: float) -> Array:
    """1 + a1/z + a2/z², whose roots are the factor's poles after one cell."""
    rate, damping = cell / factor.time, factor.damping
    if damping is None:
        return np.array([1, -math.exp(-rate), 0])
    poles = np.exp(rate * (-damping + np.array([1, -1]) * np.sqrt(complex(damping**2 - 1))))
    return np.array([1, -poles.sum().real, poles.prod().real])


def _impulse(top: Array, bottom: Array, late: float, count: int) -> Array:
    """The first cell means after one cell of input, `late` cells late: a ramp's differences."""
    bottom = np.append(bottom / bottom[0], [0, 0])
    system = np.eye(len(bottom) - 1, k=-1)
    system[0] = -bottom[1:]
    step, state, ramp = expm(system), expm(system * (1 - late))[:, 0], [0.0, 0.0]
    for _ in range(count):
        ramp.append(top @ state[-len(top) :])
        state = step @ state
    return np.diff(ramp, 2)


@lru_cache(maxsize=256)
def stages(block: Filter, cell: float, dtype: Any) -> Array:
    """Rows of a lag, TAPS taps from that lag on, and two sections' feedback. See `filtered`."""
    if not block:
        return np.empty((0, TAPS + 5))
    slow = [Factor(1 / (math.tau * block.high_pass))] if block.high_pass else []
    factors = [*block.poles, *slow]
    bottom = _product([factor.polynomial(cell) for factor in factors])
    top = _product([z.polynomial(cell) for z in block.zeros] + [[f.time / cell, 0] for f in slow])
    exact = np.reshape([_section(factor, cell) for factor in factors], (-1, 3))
    # With the rounded poles the gain must still be 1.
    sections, low = exact.astype(dtype).astype(float), len(block.poles)
    scale = np.prod(sections[:low].sum(1) / exact[:low].sum(1)) / bottom[0]
    rows = []
    for share, delay in [(1.0, 0.0), *((echo.share, echo.delay) for echo in block.echoes)]:
        lag, late = divmod(round((block.delay + delay) / cell, 9), 1)
        count = len(bottom) + bool(late)
        taps = np.convolve(_impulse(top, bottom, late, count), _product(list(exact)))[:count]
        taps = np.append(share * scale * taps, np.zeros(-count % TAPS)).reshape(-1, TAPS)
        rows += [[lag + TAPS * k, *group, 0, 0, 0, 0] for k, group in enumerate(taps)]
    pairs = np.append(-sections[:, 1:], np.zeros(2 * (len(sections) % 2))).reshape(-1, 4)
    table = np.vstack([rows, np.zeros((max(len(pairs) - 1, 0), TAPS + 5))])
    table[len(table) - len(pairs) :, -4:] = pairs
    return table


@lru_cache(maxsize=64)
def bank(blocks: tuple[Filter, ...], cell: float, dtype: Any, outputs: Any = MAIN) -> Bank:
    """`outputs` are the blocks of the kernels' work that the filters write to."""
    tables = [stages(block, cell, dtype) for block in blocks]
    sizes = [len(t) and 4 * len(t) + int(t[:, 0].max()) + TAPS + BLOCK for t in tables]
    whole, own = np.vstack(tables), np.cumsum([OWN, *sizes])
    return Bank(
        starts=np.cumsum([0, *map(len, tables)]),
        lags=whole[:, 0].astype(np.int64),
        coefficients=np.ascontiguousarray(whole[:, 1:], dtype),
        passes=np.array([block.dc_gain for block in blocks], dtype),
        own=own,
        inputs=np.where(sizes, own[1:] - BLOCK, outputs),
        outputs=np.full(len(blocks), outputs),
    )


def work_for(filters: Bank, *count: int) -> Array:
    return aligned((*count, int(filters.own[-1]) * WIDTH), filters.coefficients.dtype)


def filtered(block: Filter, cell: float, signal: Array, settled: bool = False) -> Array:
    """Along the first axis of (cells, columns), from 0 or as if `settled` at the first row.

    Backwards in time, a filter from 0 is its own adjoint.
    """
    if not (block and signal.size):
        return signal
    result = padded(signal, signal.dtype, copy=True)
    filters = bank((block,), cell, signal.dtype)
    filter_columns(filters, work_for(filters), result, settled)
    return result[:, : signal.shape[1]]
