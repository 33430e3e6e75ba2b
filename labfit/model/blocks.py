"""The blocks that a loop is made of: linear filters, pointwise curves and fibres."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labfit.model.signals import Array


@dataclass(frozen=True)
class Factor:
    """`1 + time·s`, or with a damping `1 + 2·damping·time·s + (time·s)²`."""

    time: float
    damping: float | None = None

    @property
    def order(self) -> int:
        return 1 if self.damping is None else 2

    def polynomial(self, unit: float = 1) -> list[float]:
        """Highest power first, with time counted in `unit` seconds."""
        time = self.time / unit
        return [time, 1] if self.damping is None else [time**2, 2 * self.damping * time, 1]

    @property
    def decay(self) -> float:
        """The time constant of the slower of its poles."""
        if self.damping is None:
            return self.time
        if self.damping < 1:
            return self.time / self.damping
        return self.time * (self.damping + math.sqrt(self.damping**2 - 1))


@dataclass(frozen=True)
class Echo:
    share: float  # of the direct signal
    delay: float


@dataclass(frozen=True)
class Filter:
    """A linear filter whose poles and zeros have a gain of 1 at DC. Its echoes add to that.

    It has no more zeros than poles. The default passes everything unchanged.
    """

    poles: tuple[Factor, ...] = ()
    zeros: tuple[Factor, ...] = ()
    high_pass: float = 0.0  # corner in hertz; 0 if DC-coupled
    echoes: tuple[Echo, ...] = ()
    delay: float = 0.0

    @classmethod
    def low_pass(cls, time: float, high_pass: float = 0.0) -> Self:
        return cls((Factor(time),), high_pass=high_pass)

    def __bool__(self) -> bool:
        return bool(self.poles or self.high_pass or self.echoes or self.delay)

    @property
    def order(self) -> int:
        return sum(factor.order for factor in self.poles)

    @property
    def dc_gain(self) -> float:
        return 0.0 if self.high_pass else 1 + sum(echo.share for echo in self.echoes)

    @property
    def settling(self) -> float:
        """Seconds until under a hundredth of a step's transient is left."""
        decays = [factor.decay for factor in self.poles]
        late = self.delay + max((echo.delay for echo in self.echoes), default=0)
        droop = 5 / (math.tau * self.high_pass) if self.high_pass else 0
        return late + sum(decays) + 5 * max(decays, default=0) + droop

    @cached_property
    def corner(self) -> float:
        """Where its poles and zeros first halve the power, in hertz."""
        if self.order <= 1 and not self.zeros:
            return 1 / (math.tau * self.poles[0].time) if self.poles else math.inf
        slowest = 1 / (math.tau * max(factor.decay for factor in self.poles))
        frequency = slowest * np.geomspace(0.05, 1000, 4000)
        below = np.abs(Filter(self.poles, self.zeros).response(frequency)) < math.sqrt(0.5)
        return float(frequency[below.argmax()]) if below.any() else math.inf

    def response(self, frequency: Array) -> NDArray[Any]:
        """The complex gain at frequencies in hertz."""
        s = 2j * np.pi * np.asarray(frequency)
        gain = np.exp(-s * self.delay) * (
            1 + sum(e.share * np.exp(-s * e.delay) for e in self.echoes)
        )
        for factor in self.zeros:
            gain = gain * np.polyval(factor.polynomial(), s)
        for factor in self.poles:
            gain = gain / np.polyval(factor.polynomial(), s)
        return np.asarray(gain * s / (s + math.tau * self.high_pass) if self.high_pass else gain)


@dataclass(frozen=True)
class Curve:
    """`limit · tanh(s / limit)`, plus a natural cubic spline with the values `bends` at `knots`.

    The spline goes on straight beyond its knots. The default leaves s as it is.
    """

    limit: float = 0.0  # 0 if it does not saturate
    knots: tuple[float, ...] = ()
    bends: tuple[float, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.limit or self.knots)

    @cached_property
    def pieces(self) -> Array:
        """A row for each piece of the spline: where it starts, then its four coefficients."""
        if not self.knots:
            return np.empty((0, 5))
        coefficients = _splines(self.knots)[0] @ self.bends
        return np.column_stack([(self.knots[0], *self.knots), coefficients])

    @property
    def guide(self) -> NDArray[np.intp]:
        """For even stretches between the outer knots, the piece that each starts in."""
        return _splines(self.knots)[1] if self.knots else np.empty(0, np.intp)


@lru_cache(maxsize=16)
def _splines(knots: tuple[float, ...]) -> tuple[Array, NDArray[np.intp]]:
    """The pieces' coefficients for a bend at each knot, and the guide. A fit keeps its knots."""
    from scipy.interpolate import CubicSpline

    spline, flat = CubicSpline(knots, np.eye(len(knots)), bc_type="natural"), np.zeros(len(knots))
    first, last = ([[flat, flat, spline(end, 1), spline(end)]] for end in spline.x[[0, -1]])
    guide = np.searchsorted(knots, np.linspace(knots[0], knots[-1], 1024, endpoint=False))
    return np.concatenate([first, spline.c.swapaxes(0, 1), last]), guide


@dataclass(frozen=True)
class Fibre:
    """A delay whose weight never changes."""

    delay: float
    gain: float
