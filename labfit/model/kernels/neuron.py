"""The neuron's nonlinearities and their slopes, as polynomials that vectorise."""

from typing import Any, get_args

import numpy as np
from numba import types
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from labfit.model.kernels.sharing import Turns, share
from labfit.model.kernels.simd import WIDTH, bounded, load, rounded, store
from labfit.model.kernels.threads import compiled, threaded
from labfit.model.signals import Array, Nonlinearity

KINDS = {name: number for number, name in enumerate(get_args(Nonlinearity))}
SIN2, TANH = KINDS["sin2"], KINDS["tanh"]
ROWS = 8
NOISE_SIZE = 1 << 18  # values in the table that a solution reads its noise from


def _coefficients(function: Any, terms: int) -> tuple[float, ...]:
    """An even function on |turns| ≤ 1/2, as a polynomial in turns², highest power first."""
    fit = Chebyshev.interpolate(lambda square: function(np.sqrt(square)), terms - 1, [0, 0.25])
    return tuple(fit.convert(kind=Polynomial).coef[::-1])


def sine_cosine(a: Any) -> Any:
    raise NotImplementedError("only compiled code calls this")


def _sine_cosine(a: Any) -> Any:
    terms = 5 if a.dtype == types.float32 else 9  # enough for each type's precision
    sines = _coefficients(lambda turns: np.pi * np.sinc(turns), terms)
    cosines = _coefficients(lambda turns: 2 * np.cos(np.pi * turns), terms)

    def evaluate(a: Any) -> Any:
        turns = a * (0.5 / np.pi)
        turns -= rounded(turns)
        square = turns * turns
        sine, cosine = square * sines[0] + sines[1], square * cosines[0] + cosines[1]
        for k in range(2, terms):
            sine, cosine = square * sine + sines[k], square * cosine + cosines[k]
        sine *= turns  # of half the angle, as is the cosine, which is doubled
        return sine * cosine, 1.0 - 2.0 * sine * sine

    return evaluate


def tanh(a: Any) -> Any:
    raise NotImplementedError("only compiled code calls this")


def _tanh(a: Any) -> Any:
    doublings, flat = (2, 9.0) if a.dtype == types.float32 else (4, 20.0)
    part = 0.5**doublings

    def evaluate(a: Any) -> Any:
        """A Padé fraction for a part of the argument, and then the doubling formula."""
        z = bounded(a, -flat, flat) * part
        square = z * z
        top = z * (1.0 + square * (1 / 9 + square * (1 / 945)))
        bottom = 1.0 + square * (4 / 9 + square * (1 / 63))
        for _ in range(doublings):
            top, bottom = (top + top) * bottom, top * top + bottom * bottom
        return top / bottom

    return evaluate


overload(sine_cosine)(_sine_cosine)
overload(tanh)(_tanh)


@compiled
def respond_to(a: Any, kind: int) -> Any:
    """f(a) and f'(a)."""
    if kind == TANH:
        value = tanh(a)
        return value, 1.0 - value * value
    sine, cosine = sine_cosine(a)
    if kind == SIN2:
        return sine * sine, 2.0 * sine * cosine
    return sine, cosine


@threaded
def _activate(
    turns: Turns, z: Array, slope: Array, bias: Array, kind: int, scale: float, spare: Array
) -> None:
    for block in range(*share(turns)):
        whole, columns, last = z.shape[1] // WIDTH * WIDTH, z.shape[1], spare[block]
        for k in range(block * ROWS, min((block + 1) * ROWS, len(z))):
            for i in range(whole, columns):
                last[i - whole] = z[k, i]
            for i in range(0, columns, WIDTH):
                a = load(z, k * columns + i) if i < whole else load(last, 0)
                value, derivative = respond_to(a + bias[k], kind)
                if i < whole:
                    store(z, k * columns + i, value * scale)
                    store(slope, k * columns + i, derivative * scale)
                else:
                    store(last, 0, value * scale)
                    store(last, WIDTH, derivative * scale)
            for i in range(whole, columns):
                z[k, i], slope[k, i] = last[i - whole], last[WIDTH + i - whole]


def activate(z: Array, slope: Array, bias: Array, kind: int, scale: float) -> None:
    """For the host's layers: replace each row of z by scale · f(z + bias), and give its slope."""
    blocks = -(-len(z) // ROWS)
    _activate(blocks, z, slope, bias, kind, scale, np.zeros((blocks, 2 * WIDTH), z.dtype))
