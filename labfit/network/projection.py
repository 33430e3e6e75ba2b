"""Remark 2: the nearest weight function, in the L² norm, that a rig can play."""

import numpy as np

from labfit.model.signals import Array
from labfit.network.bases import Basis, dense


class Projection:
    """Onto the functions of a basis that stay between two limits on every cell.

    With `harmonics`, their coefficients also hold no more than that many periods a cycle.
    """

    def __init__(self, basis: Basis, cells: int, harmonics: int | None = None) -> None:
        self._is_box = basis.kind == "step" and harmonics is None
        if self._is_box:
            return
        allowed = np.eye(basis.size)
        if harmonics is not None and 2 * harmonics + 1 < basis.size:
            waves = Basis("fourier", 2 * harmonics + 1)
            is_fourier = basis.kind == "fourier"
            places = (np.arange(basis.size) + 0.5) / basis.size
            allowed = allowed[:, : waves.size] if is_fourier else waves.at(places)
        self._limits_band = allowed.shape[1] < basis.size
        # Coordinates in which the L² distance is the ordinary one.
        gram = basis.gram()
        self._coefficients = (
            allowed @ np.linalg.inv(np.linalg.cholesky(allowed.T @ gram @ allowed)).T
        )
        self._coordinates = gram @ self._coefficients
        self._render = np.eye(basis.size) if basis.kind == "step" else basis.on_cells(cells)
        self._values = dense(self._render @ self._coefficients)
        self._is_convex = basis.local  # no value exceeds the largest coefficient

    def __call__(self, functions: Array, low: Array | float, high: Array | float) -> None:
        """In place, for coefficients (..., size) and limits that broadcast to (..., 1)."""
        if self._is_box:
            np.minimum(np.maximum(functions, low, out=functions), high, out=functions)
            return
        if self._limits_band:
            functions[:] = functions @ self._coordinates @ self._coefficients.T
        if self._is_convex and not np.count_nonzero((functions < low) | (functions > high)):
            return
        rows = functions.reshape(-1, functions.shape[-1])
        lows, highs = (np.broadcast_to(v, (*functions.shape[:-1], 1)).ravel() for v in (low, high))
        values = self._render @ rows.T
        slack = 8 * np.finfo(rows.dtype).eps * highs  # what rounding leaves of a projection
        for k in np.flatnonzero((values.min(0) < lows - slack) | (values.max(0) > highs + slack)):
            nearest = self._nearest(rows[k] @ self._coordinates, lows[k], highs[k])
            rows[k] = self._coefficients @ nearest

    def _nearest(self, point: Array, low: float, high: float) -> Array:
        """Least-distance programming, through non-negative least squares (Lawson and Hanson)."""
        from scipy.optimize import nnls

        if high == low:
            return np.zeros_like(point)
        values = self._values @ point
        system = np.block([[self._values.T, -self._values.T], [low - values, values - high]])
        goal = np.zeros(len(system))
        goal[-1] = 1
        residual = system @ nnls(system, goal, maxiter=50 * system.shape[1])[0] - goal
        nearest: Array = point - residual[:-1] / residual[-1]
        return nearest
