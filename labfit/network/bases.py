"""Weight functions on [0, 1] as coefficients in a basis."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labfit.model.signals import Array

KINDS = ("step", "spline", "fourier", "polynomial")
Points = tuple[float, ...]


@dataclass(frozen=True)
class Basis:
    """Steps and cubic B-splines sum to 1; Fourier and Legendre functions are orthonormal."""

    kind: str
    size: int

    @classmethod
    def parse(cls, text: str, size: int) -> Self:
        """From "spline:20", or from "spline" with the default `size`."""
        kind, _, given = text.partition(":")
        return cls(kind, int(given or size))

    @property
    def local(self) -> bool:
        return self.kind in ("step", "spline")

    def at(self, points: Array) -> Any:
        """Each function's value at each point, (points, size); sparse if the basis is local."""
        orders = np.arange(self.size)
        if self.kind == "fourier":  # 1, cos, sin, cos 2, sin 2, ...
            angles = 2 * np.pi * np.outer(points, (orders + 1) // 2)
            waves = np.where(orders % 2, np.cos(angles), np.sin(angles))
            return np.where(orders, np.sqrt(2) * waves, 1.0)
        if self.kind == "polynomial":
            legendre = np.polynomial.legendre.legvander(2 * points - 1, self.size - 1)
            return legendre * np.sqrt(2 * orders + 1)
        from scipy.interpolate import BSpline

        degree = min(3, self.size - 1) if self.kind == "spline" else 0
        knots = np.pad(self._breaks(), degree, mode="edge")
        return BSpline.design_matrix(points, knots, degree)

    def _breaks(self) -> Array:
        pieces = max(self.size - 3, 1) if self.kind == "spline" else self.size
        return np.linspace(0, 1, pieces + 1)

    def _quadrature(self, breaks: Array) -> tuple[Array, Array]:
        """Gauss points and weights on each piece between the basis's own breaks and `breaks`."""
        own = self._breaks()
        if self.kind == "polynomial":  # these oscillate fastest near the ends
            own = (1 - np.cos(np.pi * own)) / 2
        edges = np.union1d(own, breaks)
        nodes, weights = np.polynomial.legendre.leggauss(4 if self.local else 8)
        widths = np.diff(edges)[:, None]
        return (edges[:-1, None] + widths * (nodes + 1) / 2).ravel(), (widths * weights / 2).ravel()

    def inner(self, other: "Basis") -> Any:
        """∫ φ_i ψ_j with the functions ψ of another basis."""
        points, weights = self._quadrature(other._breaks())
        return (self.at(points).T * weights) @ other.at(points)

    def gram(self) -> Array:
        return dense(self.inner(self))

    def masses(self) -> Array:
        """∫ φ_i²."""
        if self.kind == "spline":
            return np.asarray(self.inner(self).diagonal())
        return np.full(self.size, 1 / self.size if self.kind == "step" else 1.0)

    def on_cells(self, cells: int) -> Any:
        """Each function's mean over each of `cells` equal cells: (cells, size)."""
        return self.inner(Basis("step", cells)).T * cells

    def integrals(self, points: Points) -> Array:
        """Takes samples of a function to its ∫ φ_i, through a cubic spline: (size, points)."""
        from scipy.interpolate import BSpline, make_interp_spline
        from scipy.sparse.linalg import splu

        samples = np.array(points)
        degree = min(3, len(samples) - 1)
        knots = make_interp_spline(samples, samples, degree).t
        nodes, weights = self._quadrature(samples)
        # Beyond its samples the function keeps its end values; a cubic would run away.
        pieces = BSpline.design_matrix(nodes.clip(samples[0], samples[-1]), knots, degree)
        through = splu(BSpline.design_matrix(samples, knots, degree).T.tocsc())
        return np.asarray(through.solve(dense((self.at(nodes).T * weights) @ pieces).T).T)


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def along(matrix: Array, values: Array, axis: int) -> Array:
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)


class Map:
    """A fixed matrix along the first axis, and its transpose. None stands for the identity."""

    def __init__(self, matrix: Any, dtype: Any) -> None:
        self.matrix: Any = None if matrix is None else matrix.astype(dtype)
        self._transposed: Any = None if self.matrix is None else self.matrix.T

    def __call__(self, values: Array) -> Array:
        return values if self.matrix is None else np.asarray(self.matrix @ values)

    def back(self, values: Array) -> Array:
        return values if self.matrix is None else np.asarray(self._transposed @ values)


@dataclass(frozen=True)
class Space:
    """What passes between layers: `size` numbers.

    For a function they are its means over equal cells or, if there are `points`, its samples
    on their grid, with a tuple of points for each variable.
    """

    size: int
    function: bool = False
    points: tuple[Points, ...] = ()


@lru_cache(maxsize=64)
def synthesis(basis: Basis, space: Space, dtype: Any) -> Map:
    """From coefficients to the function's values."""
    if space.points:
        return Map(basis.at(np.array(space.points[0])), dtype)
    return Map(None if basis == Basis("step", space.size) else basis.on_cells(space.size), dtype)


@lru_cache(maxsize=64)
def analysis(basis: Basis, space: Space, dtype: Any) -> tuple[Map, ...]:
    """From a function's values to ∫ φ_i · function / ∫ φ_i², a map for each variable.

    The scale makes these as large as the function itself, whatever the basis's size.
    """
    scale: NDArray[Any] = 1 / basis.masses()[:, None]
    if space.points:
        return tuple(Map(basis.integrals(points) * scale, dtype) for points in space.points)
    cells = Basis("step", space.size)
    if basis == cells:
        return (Map(None, dtype),)
    matrix = basis.inner(cells) * scale
    return (Map(matrix.tocsr() if basis.local else matrix, dtype),)
