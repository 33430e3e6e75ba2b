"""A series, cut into windows of `washout + window` steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labfit.data.dataset import Split, Values
from labfit.errors import LabFitError


@dataclass(frozen=True)
class _Views(Split):
    """Travels to a sweep's worker as its series. Pickled as windows, it would be far larger."""

    series: tuple[Values, Values, int, int]

    def __reduce__(self) -> tuple[Any, ...]:
        return overlapping, self.series


def _slide(values: Values, steps: int) -> Values:
    return sliding_window_view(values, steps, axis=0).transpose(0, 2, 1)


def overlapping(inputs: Values, targets: Values, washout: int, window: int) -> Split:
    """A window from every step, as a view that takes no memory."""
    if len(inputs) < washout + window:
        raise LabFitError(
            f"The series leaves {len(inputs)} steps to train on, but one window needs "
            f"{washout + window}. Give a longer series, or lower data.washout and data.window."
        )
    views = _slide(inputs, washout + window), _slide(targets[washout:], window)
    return _Views(*views, (inputs, targets, washout, window))


def tiled(inputs: Values, targets: Values, washout: int, window: int) -> Split:
    """Windows that score each step after the first wash-out exactly once."""
    padding = ((0, (washout - len(inputs)) % window), (0, 0))
    played = _slide(np.pad(inputs, padding), washout + window)[::window]
    scored = np.pad(targets[washout:], padding, constant_values=np.nan)
    return Split(played.copy(), scored.reshape(len(played), window, -1))
