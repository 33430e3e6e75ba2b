"""One signal, on another number of evenly spaced samples."""

import numpy as np

from labfit.data.source import Array


def resample(values: Array, samples: int, t: Array | None = None) -> Array:
    """Span the same time, from first sample to last, with the signal linear between samples.

    Where there are fewer new samples than old, each is the mean over its own stretch, so
    that fast detail does not alias.
    """
    if t is None and len(values) == samples:
        return values
    t = np.linspace(0, 1, len(values)) if t is None else t
    new = np.linspace(t[0], t[-1], samples)
    if samples >= len(values):
        return np.asarray(np.interp(new, t, values))
    edges = np.concatenate([t[:1], (new[1:] + new[:-1]) / 2, t[-1:]])
    areas = np.concatenate([[0], np.cumsum(np.diff(t) * (values[1:] + values[:-1]) / 2)])
    before = np.searchsorted(t, edges, side="right") - 1
    rest = (edges - t[before]) * (values[before] + np.interp(edges, t, values)) / 2
    return np.asarray(np.diff(areas[before] + rest) / np.diff(edges))
