"""A filter, a curve and a filter in a row, in numbers that are easy to fit.

A filter's numerator is fitted as a polynomial, in which the output is linear. As zeros it could
not pass through infinity, nor lose its gain at DC.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from numpy.polynomial import polynomial

from labfit.model.blocks import Curve, Echo, Factor, Filter
from labfit.model.loop import LoopModel
from labfit.model.parameters import named
from labfit.model.signals import Array

SIDES = ("front", "back")


def factors(times: Iterable[complex]) -> tuple[Factor, ...]:
    """Of the product of `1 + time·s` over times that are real or come in conjugate pairs."""
    return tuple(
        Factor(float(abs(time)), float(time.real / abs(time)))
        if time.imag
        else Factor(float(time.real))
        for time in times
        if time.imag >= 0 and time
    )


def expanded(parts: Iterable[Factor], unit: float) -> Array:
    """Their product, as the coefficients of rising powers of `unit`·s."""
    return np.asarray(reduce(np.convolve, (f.polynomial(unit)[::-1] for f in parts), np.ones(1)))


def apart(poles: Iterable[Factor]) -> tuple[Factor, ...]:
    """With each overdamped pair as two poles."""
    return tuple(each for pole in poles for each in factors(-1 / np.roots(pole.polynomial())))


def paired(poles: Iterable[Factor]) -> tuple[Factor, ...]:
    """With neighbouring real poles as pairs, which a fit is free to make resonant."""
    pairs = [pole for pole in apart(poles) if pole.order == 2]
    lone, far = sorted(pole.time for pole in apart(poles) if pole.order == 1), []
    while lone:
        time = lone.pop()
        if lone and time < 5 * lone[-1]:
            other = lone.pop()
            pairs.append(
                Factor(math.sqrt(time * other), (time + other) / 2 / math.sqrt(time * other))
            )
        else:
            far.append(Factor(time))
    return (*pairs, *far)


@dataclass(frozen=True)
class Stage:
    poles: tuple[Factor, ...] = ()
    top: tuple[float, ...] = (1.0,)  # coefficients of rising powers of unit·s
    echoes: tuple[Echo, ...] = ()
    delay: float = 0.0

    @classmethod
    def of(cls, poles: Iterable[Factor], zeros: Iterable[Factor] = (), gain: float = 1) -> Self:
        """With room for as many zeros as poles."""
        stage = cls(paired(tuple(poles)))
        top = gain * expanded(zeros, stage.unit)
        return replace(stage, top=tuple(np.pad(top, (0, stage.order + 1 - len(top))).tolist()))

    @property
    def order(self) -> int:
        return sum(pole.order for pole in self.poles)

    @property
    def unit(self) -> float:
        """The poles' geometric mean time, which keeps the coefficients near 1."""
        logarithms = [pole.order * math.log(pole.time) for pole in self.poles]
        return math.exp(sum(logarithms) / max(self.order, 1))

    @cached_property
    def block(self) -> tuple[Filter, float]:
        """The filter, and the gain that goes with it."""
        gain = self.top[0] or 1e-12
        zeros = factors(-self.unit * np.roots([gain, *self.top[1:]]))
        echoes = tuple(replace(echo, delay=max(echo.delay, 0.0)) for echo in self.echoes)
        return Filter(self.poles, zeros, 0.0, echoes, max(self.delay, 0.0)), gain

    def with_poles(self, poles: Iterable[Factor], band: Array) -> Self:
        """Other poles, under the numerator that best keeps the response at these frequencies."""
        new = replace(self, poles=paired(tuple(poles)))
        s = 2j * np.pi * band
        wanted = polynomial.polyval(s * self.unit, self.top) * Filter(self.poles).response(band)
        basis = (
            polynomial.polyvander(s * new.unit, new.order)
            * Filter(new.poles).response(band)[:, None]
        )
        top = solved(np.vstack([basis.real, basis.imag]), np.hstack([wanted.real, wanted.imag]))
        return replace(new, top=tuple(top.tolist()))


@dataclass(frozen=True)
class Chain:
    """From the scaled input to the scaled output. Without a curve there is only `back`."""

    back: Stage
    front: Stage = Stage()
    curve: Curve = Curve()
    offset: float = 0.0
    substeps: int = 1

    @property
    def model(self) -> LoopModel:
        return LoopModel(
            self.back.block[0],
            driver=self.front.block[0],
            curve=self.curve,
            nonlinearity="identity",
            substeps=self.substeps,
        )

    @property
    def free(self) -> list[str]:
        fixed = ("curve.knots", "curve.limit") + ("front.top",) * (not self.front.poles)
        numbers = named(self)
        return [n for n, v in numbers if not n.startswith(fixed) and (v > 0 or "delay" not in n)]


def solved(columns: Array, wanted: Array) -> Array:
    """Least squares, for columns of any size."""
    sizes = np.linalg.norm(columns, axis=0) + 1e-300
    return np.asarray(np.linalg.lstsq(columns / sizes, wanted, rcond=1e-10)[0] / sizes)
