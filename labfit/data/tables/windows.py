"""A series, cut into windows of `washout + window` steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labfit.data.dataset import Split, Values
from labfit.errors import LabFitError

SCORED = ("targets", "last", "level", "unit")
SHORT = 8  # wash-outs


@dataclass(frozen=True)
class _Views(Split):
    """Travels to a sweep's worker as its series. Pickled as windows, it would be far larger."""

    series: tuple[Split, int, int]

    def __reduce__(self) -> tuple[Any, ...]:
        return overlapping, self.series


def _slide(values: Values, steps: int) -> Values:
    return sliding_window_view(values, steps, axis=0).transpose(0, 2, 1)


def _scored(steps: Split, washout: int) -> dict[str, Any]:
    parts = {name: getattr(steps, name) for name in SCORED}
    return {name: part[washout:, 0] for name, part in parts.items() if part is not None}


def overlapping(steps: Split, washout: int, window: int) -> Split:
    """Of examples of one step each: a window from every step, as a view that takes no memory."""
    if len(steps) < washout + window:
        raise LabFitError(
            f"The series leaves {len(steps)} steps to train on, but one window needs "
            f"{washout + window}. Give a longer series, or lower data.washout and data.window."
        )
    views: Any = {name: _slide(part, window) for name, part in _scored(steps, washout).items()}
    inputs = _slide(steps.inputs[:, 0], washout + window)
    return _Views(inputs, series=(steps, washout, window), **views)


def padded(steps: Split, washout: int, window: int) -> Split:
    """With unscored steps at both ends, so that each real step is in equally many windows.

    A short series cannot spare a wash-out, so its first steps are scored after a blank one.
    """
    unscored = washout if len(steps) > SHORT * washout else min(washout, 2)
    ends = (window - 1 + washout - unscored, window - 1), (0, 0), (0, 0)
    parts = {name: getattr(steps, name) for name in SCORED}
    parts = {k: np.pad(v, ends, constant_values=np.nan) for k, v in parts.items() if v is not None}
    parts["targets"][: window - 1 + washout] = np.nan
    return Split(np.pad(steps.inputs, ends), **parts)


def tiled(steps: Split, washout: int, window: int) -> Split:
    """Windows that score each step after the first wash-out exactly once."""
    padding = ((0, (washout - len(steps)) % window), (0, 0))
    played = _slide(np.pad(steps.inputs[:, 0], padding), washout + window)[::window]
    scored = {
        name: np.pad(part, padding, constant_values=np.nan).reshape(len(played), window, -1)
        for name, part in _scored(steps, washout).items()
    }
    return Split(played.copy(), **scored)
