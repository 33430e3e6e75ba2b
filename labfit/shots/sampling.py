"""Delays, filters and correlations of signals that hold one value in each cell."""

import math

import numpy as np

from labfit.compiled import kernel
from labfit.model.signals import Array


def delayed(signal: Array, cells: float) -> Array:
    """The cell means of `signal(t − cells)` along the last axis. Its end values hold beyond it."""
    whole = math.floor(cells)
    source = np.arange(-whole - 1, signal.shape[-1] - whole)
    values = signal.take(source, axis=-1, mode="clip")
    between: Array = values[..., 1:] + (cells - whole) * (values[..., :-1] - values[..., 1:])
    return between


def filtered(drive: Array, response: float, corner: float) -> Array:
    """The cell means of x, from rest, when `drive` is f(a) less its value at rest.

    The response time is in cells and the high-pass corner in radians a cell.
    """
    rows = np.ascontiguousarray(drive, np.float64).reshape(-1, drive.shape[-1])
    x = _low_pass(rows, 1 / response)
    if corner:
        x -= _low_pass(x, corner)
    return np.reshape(x, drive.shape)


@kernel
def _low_pass(rows: Array, rate: float) -> Array:
    gain = -math.expm1(-rate)
    share = 1 - gain / rate  # of a step, on average over the cell in which it begins
    means = np.empty_like(rows)
    for row in range(rows.shape[0]):
        state = 0.0
        for i in range(rows.shape[1]):
            step = rows[row, i] - state
            means[row, i] = state + share * step
            state += gain * step
    return means


def correlated(signal: Array, pattern: Array, lags: int) -> Array:
    """`Σ_i signal[i + lag] · pattern[i]` for each lag from 0, along the last axis."""
    size = 1 << max(signal.shape[-1], pattern.shape[-1] + lags).bit_length()
    spectrum = np.fft.rfft(signal, size) * np.fft.rfft(pattern, size).conj()
    return np.fft.irfft(spectrum, size)[..., :lags]


def wrapped(phase: float) -> float:
    """The same phase, within ±π."""
    return math.remainder(phase, math.tau)
