"""b and M_d on the loop's steps, from their coefficients, and the way back for their gradients."""

from typing import Any

import numpy as np

from labfit.compiled import kernel
from labfit.model.signals import Array
from labfit.network.bases import Basis, Space, dense, synthesis


@kernel
def _bands(back: bool, starts: Any, bands: Array, coefficients: Array, values: Array) -> None:
    for row in range(len(values)):
        for k in range(len(bands)):
            start, coefficient, summed = np.uint64(starts[k]), coefficients[row, k], np.float32(0)
            if back:
                for i in range(np.uint64(bands.shape[1])):
                    summed += bands[k, i] * values[row, start + i]
                coefficients[row, k] = summed
            else:
                for i in range(np.uint64(bands.shape[1])):
                    values[row, start + i] += coefficient * bands[k, i]


class Renderer:
    """Works along the last axis. A local basis is kept as one band of steps for each function.

    With many delays, SciPy's sparse products took a third as long as solving the loop.
    """

    def __init__(self, basis: Basis, space: Space, dtype: Any) -> None:
        self._matrix = synthesis(basis, space, dtype).matrix
        self._bands: tuple[Any, Array] | None = None
        if self._matrix is None or not basis.local or basis.size * space.size < 20_000:
            self._matrix = None if self._matrix is None else dense(self._matrix)
            return
        entries = self._matrix.tocoo()
        starts = np.full(basis.size, space.size)
        np.minimum.at(starts, entries.col, entries.row)
        width = (entries.row - starts[entries.col]).max() + 1
        starts = np.minimum(starts, space.size - width)
        self._bands = starts, np.zeros((basis.size, width), dtype)
        self._bands[1][entries.col, entries.row - starts[entries.col]] = entries.data

    def __call__(self, coefficients: Array) -> Array:
        return coefficients.copy() if self._matrix is None else self._apply(False, coefficients)

    def back(self, gradient: Array) -> Array:
        return gradient if self._matrix is None else self._apply(True, gradient)

    def _apply(self, back: bool, given: Array) -> Array:
        if self._bands is None:
            return np.asarray(given @ (self._matrix if back else self._matrix.T))
        rows = np.ascontiguousarray(given).reshape(-1, given.shape[-1])
        result = np.zeros((len(rows), self._matrix.shape[back]), given.dtype)
        _bands(back, *self._bands, *((result, rows) if back else (rows, result)))
        return result.reshape(*given.shape[:-1], result.shape[1])

    def count_outside(self, used: Array) -> int:
        """How many functions are 0 wherever a row of `used` is not, over all its rows."""
        return int(np.sum((used if self._matrix is None else used @ abs(self._matrix)) == 0))
