"""Delays and correlations of signals that hold one value in each cell."""

import math

import numpy as np

from labfit.model.signals import Array


def delayed(signal: Array, cells: float) -> Array:
    """The cell means of `signal(t − cells)` along the last axis. Its end values hold beyond it."""
    whole = math.floor(cells)
    source = np.arange(-whole - 1, signal.shape[-1] - whole)
    values = signal.take(source, axis=-1, mode="clip")
    between: Array = values[..., 1:] + (cells - whole) * (values[..., :-1] - values[..., 1:])
    return between


def correlated(signal: Array, pattern: Array, lags: int) -> Array:
    """`Σ_i signal[i + lag] · pattern[i]` for each lag from 0, along the last axis."""
    size = 1 << max(signal.shape[-1], pattern.shape[-1] + lags).bit_length()
    spectrum = np.fft.rfft(signal, size) * np.fft.rfft(pattern, size).conj()
    return np.fft.irfft(spectrum, size)[..., :lags]


def block_means(signal: Array, count: int) -> Array:
    """The mean of each `count` values in turn. Any that are left over are dropped."""
    return np.asarray(signal[: len(signal) // count * count].reshape(-1, count).mean(1))


def wrapped(phase: float) -> float:
    """The same phase, within ±π."""
    return math.remainder(phase, math.tau)
