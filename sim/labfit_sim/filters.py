"""Analogue filters on the simulator's fine grid. Times are in cells.

A filter is a sum of modes, s' = pole * s + input. It advances a chunk of cells at a time: only the
modes' states pass from chunk to chunk, and the rest is two matrix products.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labfit.compiled import kernel
from labfit_sim.kernel import Floats, f32, index
from labfit_sim.structure import Analogue

Complex = NDArray[np.complex128]
# Gregory's weights, less 1, for the first three terms of a convolution: a fourth-order rule.
GREGORY = np.array([3 / 8, 7 / 6, 23 / 24]) - 1


class Filter(NamedTuple):
    """A filter at work on blocks of one size. It has no modes if it is absent."""

    charge: Floats  # from a chunk's inputs to each mode's real and imaginary part at its end
    decay: Complex  # of each mode over a chunk
    output: Floats  # from a row of `rows` to a chunk's outputs
    rows: Floats  # for each chunk: the two inputs before it, its own, and the states at its start
    charges: Floats
    state: Complex
    last: Floats  # the last two inputs


def _modes(analogue: Analogue, cell: float) -> tuple[Complex, Complex]:
    """Poles and residues. One of each conjugate pair stands for both."""
    poles = np.array(analogue.poles, complex)
    gaps = poles[:, None] - poles + np.eye(len(poles))
    residues = analogue.gain * poles**analogue.zeros / gaps.prod(axis=1)
    tilt = np.round(poles.imag / np.abs(poles), 9)
    return poles[tilt >= 0] * cell, (residues * (1 + (tilt > 0)))[tilt >= 0] * cell


def _filter(
    poles: Complex, residues: Complex, charge: Complex, taps: Floats, chunks: int
) -> Filter:
    cells = taps.shape[1]
    free = residues[:, None] * np.exp(poles[:, None] * np.arange(cells))
    output = np.vstack([taps, np.stack([free.real, -free.imag], 1).reshape(-1, cells)])
    return Filter(
        charge=np.ascontiguousarray(charge, np.complex64).view(f32),
        decay=np.exp(poles * cells),
        output=np.where(np.abs(output) > 1e-15, output, 0).astype(f32, "C"),  # no subnormals
        rows=np.zeros((chunks, len(output)), f32),
        charges=np.zeros((chunks, 2 * len(poles)), f32),
        state=np.zeros(len(poles), complex),
        last=np.zeros(2, f32),
    )


def of_steps(analogue: Analogue, cell: float, parts: int, samples: int, chunks: int) -> Filter:
    """For a generator's staircase: one input a sample, and `parts` exact outputs."""
    poles, residues = _modes(analogue, cell)
    ages = np.arange(samples * parts + 1) - parts * np.arange(samples + 1)[:, None]
    pulses = -np.diff(np.expm1(np.maximum(ages, 0)[..., None] * poles) / poles, axis=0)
    taps = np.pad((pulses[:, :-1] @ residues).real, ((2, 0), (0, 0)))
    return _filter(poles, residues, pulses[:, -1], taps, chunks)


def of_smooth(analogue: Analogue, cell: float, cells: int, chunks: int) -> Filter:
    """For a smooth signal, known at each cell."""
    poles, residues = _modes(analogue, cell)
    powers = np.exp(np.arange(cells + 1)[:, None] * poles)
    impulse = (powers @ residues).real
    ends = GREGORY * impulse[:3]
    # The first weight makes the gain for a constant exact.
    ends[0] = analogue(0).real + (residues / np.expm1(poles)).sum().real - ends[1:].sum()
    ages = np.arange(cells) - np.arange(-2, cells)[:, None]
    taps = np.where(ages >= 0, impulse[ages.clip(0, cells)], 0)
    taps[:2] = 0  # the states already hold these inputs, but for Gregory's corrections
    taps += np.where((ages >= 0) & (ages < 3), ends[ages.clip(0, 2)], 0)
    return _filter(poles, residues, powers[:0:-1], taps, chunks)


def stack(filters: list[Filter]) -> Filter:
    """Filters of one shape as one value, so that Numba compiles once for any number of them."""
    return Filter(*map(np.array, zip(*filters, strict=True)))


@kernel
def one_of(f: Filter, k: int) -> Filter:
    return Filter(
        f.charge[k], f.decay[k], f.output[k], f.rows[k], f.charges[k], f.state[k], f.last[k]
    )


@kernel
def apply(f: Filter, signal: Floats, out: Floats, at_rest: bool) -> None:
    """Filter a block; `out` may be `signal`. `at_rest` starts from its first value, held."""
    rows, charges, state, decay = f.rows, f.charges, f.state, f.decay
    chunks, width = len(rows), len(f.charge)
    if at_rest:
        f.last[:] = signal[0]
        for m in range(len(state)):
            total = complex(f.charge[:, 2 * m].sum(), f.charge[:, 2 * m + 1].sum())
            state[m] = signal[0] * total / (1 - decay[m])
    np.dot(signal.reshape(chunks, width), f.charge, charges)
    older, old = f.last[0], f.last[1]
    for k in range(chunks):
        rows[k, 0], rows[k, 1] = older, old
        for i in range(width):
            rows[k, index(2 + i)] = signal[index(k * width + i)]
        older, old = rows[k, index(width)], rows[k, index(width + 1)]
    f.last[0], f.last[1] = older, old
    for m in range(len(state)):
        s, factor, column = state[m], decay[m], index(2 + width + 2 * m)
        for k in range(chunks):
            rows[k, column], rows[k, column + index(1)] = s.real, s.imag
            # The tiny constant keeps a decaying state from becoming a slow subnormal.
            s = factor * s + complex(charges[k, 2 * m] + 1e-15, charges[k, 2 * m + 1])
        state[m] = s
    np.dot(rows, f.output, out.reshape(chunks, f.output.shape[1]))
