"""The layers n, n1, n2 and o, which are one layer with or without a basis on each side."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labfit.model.kernels.neuron import KINDS, activate
from labfit.model.kernels.threads import matmul
from labfit.model.loop import Medium
from labfit.model.signals import Array
from labfit.network.bases import Basis, Map, Space, analysis, synthesis
from labfit.network.settings import Activation


@dataclass
class Parameter:
    """Coefficients of weight functions, with the basis (or None) along each axis.

    An axis in `integrated` is one that the layer integrates over: along it the functions are
    the basis's, each divided by its ∫ φ².
    """

    value: Array
    bases: tuple[Basis | None, ...]
    decays: bool = True
    integrated: tuple[int, ...] = ()
    gradient: Array = field(init=False)

    def __post_init__(self) -> None:
        self.gradient = np.zeros_like(self.value)

    def gram(self, axis: int) -> Array:
        """The inner products of the functions along an axis."""
        basis = self.bases[axis]
        assert basis
        scale = basis.masses() if axis in self.integrated else np.ones(1)
        gram: Array = basis.gram() / np.outer(scale, scale)
        return gram


@dataclass(frozen=True)
class Pass:
    """How to run forward."""

    scored: int = 1  # the last steps, whose outputs count
    rng: np.random.Generator | None = None  # for the loop's noise, and dropout
    training: bool = False
    medium: Medium | None = None  # the rig that plays the loop; without one, it is solved
    missed: Array | None = None  # added to the solved x: what a rig gave beyond its twin


def random_coefficients(
    rng: np.random.Generator, shape: tuple[int, ...], basis: Basis | None, rms: float, dtype: Any
) -> Array:
    """Coefficients of random functions of about this rms."""
    spread = rms if basis is None or basis.local else rms / np.sqrt(basis.size)
    return rng.normal(0, spread, shape).astype(dtype)


class Dense:
    """σ ↦ scale · g(T[σ] + β), on values of shape (size, steps, batch).

    A function comes in as its integrals against `takes`, and goes out as a sum of `gives`.
    """

    def __init__(
        self,
        source: Space,
        target: Space,
        takes: Basis | None,
        gives: Basis | None,
        activation: Activation,
        scale: float,
        init: float,
        rng: np.random.Generator,
        dtype: Any,
    ) -> None:
        self.source, self.target, self.takes, self.gives = source, target, takes, gives
        self.activation, self.scale = activation, scale
        self.dropout = 0.0
        self._analysis = analysis(takes, source, dtype) if takes else ()
        self.render = synthesis(gives, target, dtype) if gives else Map(None, dtype)
        variables = len(self._analysis) or 1
        columns = (takes.size,) * variables if takes else (source.size,)
        rows = gives.size if gives else target.size
        # A smooth function's integrals against a global basis are small after the first few.
        terms = np.prod(columns) if takes is None or takes.local else 1
        w = random_coefficients(rng, (rows, *columns), gives, init / np.sqrt(terms), dtype)
        self.w = Parameter(w, (gives, *[takes] * variables), integrated=(1, 2))
        self.bias = Parameter(np.zeros(rows, dtype), (gives,), decays=False)
        self.parameters = {"w": self.w, "bias": self.bias}

    def features(self, values: Array) -> Array:
        """What the weights multiply: (features, steps × batch)."""
        flat = values.reshape(len(values), -1)
        if len(self._analysis) == 2:
            rows, columns = map(len, self.source.points)
            half = self._analysis[0](flat.reshape(rows, -1)).reshape(-1, columns, flat.shape[1])
            return self._analysis[1](half).reshape(-1, flat.shape[1])
        return self._analysis[0](flat) if self._analysis else flat

    def forward(self, values: Array, how: Pass) -> Array:
        features = self.features(values)
        self._kept = None
        if how.training and how.rng and self.dropout and how.missed is None:
            # Raw bits, laid out as the features are, cost a fifth of random floats.
            bits = np.asarray(how.rng.bit_generator.random_raw(features.size // 4 + 1))
            order: Any = "F" if features.flags.f_contiguous else "C"
            draws = bits.view(np.uint16)[: features.size].reshape(features.shape, order=order)
            scale = features.dtype.type(1 / (1 - self.dropout))
            self._kept = (draws >= int(self.dropout * 2**16)) * scale
            features = features * self._kept
        self.seen = features
        z = matmul(self.w.value.reshape(len(self.w.value), -1), features)
        z, bias = np.ascontiguousarray(self.render(z)), self.render(self.bias.value)
        self._slope: Array | float = self.scale
        if self.activation == "identity":
            z += bias[:, None]
            if self.scale != 1:
                z *= self.scale
        else:
            self._slope = np.empty_like(z)
            activate(z, self._slope, bias, KINDS[self.activation], self.scale)
        return z.reshape(-1, *values.shape[1:])

    def backward(self, gradient: Array, first: bool) -> Array:
        """Set the parameters' gradients. Unless this is the `first` layer, return the input's."""
        error = self.render.back(gradient.reshape(len(gradient), -1) * self._slope)
        w = self.w.value.reshape(len(error), -1)
        matmul(error, self.seen.T, self.w.gradient.reshape(w.shape))
        np.dot(error, np.ones(error.shape[1], error.dtype), self.bias.gradient)
        if first:
            return gradient
        error = matmul(w.T, error)
        if self._kept is not None:
            error *= self._kept
        if self._analysis:
            error = self._analysis[0].back(error)
        return error.reshape(-1, *gradient.shape[1:])
