"""Recognising examples that were trained on in another file, even after rounding.

A run keeps a few random projections of some training examples, and not the examples themselves.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labfit.compiled import kernel
from labfit.data.dataset import Values
from labfit.data.source import Array, Rows

Landmarks = tuple[tuple[float, ...], ...]  # each has its projections, then its radius
COUNT, PROJECTIONS = 64, 3
NEAR = 0.01  # a landmark's radius, as a share of the way to its nearest neighbour
SERIES_STEPS = 8  # one step of a series says too little


def project(inputs: Values, is_series: bool) -> Array:
    """Of scaled rows: (projections, rows). A series' row stands for the steps from it on."""
    rng = np.random.default_rng(0)
    marks: Array = rng.standard_normal((PROJECTIONS, inputs.shape[1]), np.float32) @ inputs.T
    if is_series:
        steps = sliding_window_view(np.pad(marks, ((0, 0), (0, SERIES_STEPS - 1))), SERIES_STEPS, 1)
        marks = np.einsum("prs,ps->pr", steps, rng.standard_normal((PROJECTIONS, SERIES_STEPS)))
    return np.ascontiguousarray(marks, float)


def choose(marks: Array, trained: Rows) -> Landmarks:
    rows = np.random.default_rng(0).choice(trained, min(COUNT, len(trained)), replace=False)
    return tuple(
        (*marks[:, row].tolist(), NEAR * _nearest(marks, marks[:, row].copy(), row)) for row in rows
    )


def are_among(landmarks: Landmarks, rows: int, marks: Array) -> bool:
    """Whether more of them recur than would in fresh data like the `rows` they were chosen from."""
    found = sum(_nearest(marks, np.array(mark), -1) < mark[-1] for mark in landmarks)
    repeated = sum(mark[-1] == 0 for mark in landmarks)  # where rows repeat, fresh ones will too
    by_chance = (NEAR * len(landmarks) + repeated) * marks.shape[1] / rows
    return bool(found >= 3 + 4 * by_chance)


@kernel
def _nearest(marks: Array, mark: Array, but: int) -> float:
    """How far the nearest of `marks` is, but for one row."""
    least = 1e30
    for row in range(marks.shape[1]):
        away = 0.0
        for k in range(PROJECTIONS):
            away = max(away, abs(marks[k, row] - mark[k]))
        least = least if row == but else min(least, away)
    return least
