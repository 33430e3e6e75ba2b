"""The loop's equation, solved forward and backward for a batch of signals."""

import ctypes
import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from labfit.model.kernels import first_order
from labfit.model.kernels.feedback import BLOCK_CELLS, arms_of
from labfit.model.kernels.neuron import KINDS
from labfit.model.kernels.simd import WIDTH
from labfit.model.signals import Array, Clock, Physics, Signals


def _response(physics: Physics, cell: float) -> list[float]:
    """A low-pass and a high-pass in series are the difference of two low-passes."""
    fast, slow = cell / physics.response_time, 2 * math.pi * physics.high_pass * cell
    gain = fast / (fast - slow)
    fast_step, slow_step = -math.expm1(-fast), -math.expm1(-slow)
    fast_weight, slow_weight = gain * fast_step / fast, -gain * (slow_step / slow if slow else 1)
    direct = -fast_weight - slow_weight
    return [direct, fast_weight, fast_step, slow_weight, slow_step]


@lru_cache(maxsize=32)
def _schedule(
    physics: Physics, clock: Clock, steps: int, fine: bool, layers: bytes, dtype: Any
) -> first_order.Schedule:
    hold = clock.cells // steps
    shifts = clock.shifts(physics.delays)
    plain, table, fractions = arms_of(shifts, clock.cells, 1 if fine else hold, dtype)
    return first_order.Schedule(
        hold=hold,
        block=max(BLOCK_CELLS // hold, 1) if fine else 1,
        fine=fine,
        kind=KINDS[physics.nonlinearity],
        x0=float(physics.x0),
        response=np.array(_response(physics, clock.cell), dtype),
        layers=np.frombuffer(layers, np.int64).copy(),
        plain=plain,
        table=table,
        fractions=fractions,
    )


@lru_cache(maxsize=2)
def _noise(rms: float, dtype: Any) -> Array:
    """Each cycle of each tile reads this from a random place, which is faster than drawing."""
    table = np.random.default_rng(0).normal(0, rms, first_order.NOISE_SIZE + WIDTH)
    return table.astype(dtype)


def _padded(values: Array, dtype: Any) -> Array:
    """With the batch filled up to whole tiles."""
    batch = values.shape[-1]
    if batch % WIDTH == 0:
        return np.ascontiguousarray(values, dtype)
    result = np.zeros((*values.shape[:-1], batch + -batch % WIDTH), dtype)
    result[..., :batch] = values
    return result


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Empty, and starting on a cache line, so that no row of a tile straddles two."""
    size = math.prod(shape)
    raw = np.empty(size + WIDTH, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64 // raw.itemsize
    return raw[skip : skip + size].reshape(shape)


def with_steps(values: Array, steps: int, axis: int) -> Array:
    """A step function on a multiple of its steps, or its means on a divisor of them."""
    given = values.shape[axis]
    if steps >= given:
        return values if steps == given else values.repeat(steps // given, axis)
    means: Array = values.reshape(
        *values.shape[:axis], steps, given // steps, *values.shape[axis + 1 :]
    ).mean(axis + 1)
    return means


def on_steps(signals: Signals, steps: int, weight_steps: int) -> Signals:
    J, b, M = signals.J, signals.b, signals.M
    if len(J) == steps and b.shape[1] == M.shape[2] == weight_steps:
        return signals
    b, M = with_steps(b, weight_steps, 1), with_steps(M, weight_steps, 2)
    return replace(signals, J=with_steps(J, steps, 0), b=b, M=M)


class Solution:
    """x(t) for a batch, solved or else `measured`, and ready for back-propagation.

    `out` is the mean of x over each of J's steps in the last `read` cycles: (steps, read, batch).
    It takes over the memory of the one that it `replaces`: fresh pages cost as much as solving.
    """

    _states: Array

    def __init__(
        self,
        physics: Physics,
        signals: Signals,
        read: int = 1,
        measured: Array | None = None,
        rng: np.random.Generator | None = None,
        replaces: "Solution | None" = None,
    ) -> None:
        if physics.delays != signals.delays:
            raise ValueError("the signals were made for other delays")
        clock, dtype, steps = signals.clock, signals.J.dtype, len(signals.J)
        finest = math.lcm(steps, signals.b.shape[1], signals.M.shape[2])
        if clock.cells % finest or not 0 <= read <= clock.cycles:
            raise ValueError("the signals do not fit their clock")
        fine = finest > steps or steps == clock.cells
        signals = on_steps(signals, steps, clock.cells if fine else steps)
        self.physics, self.signals = physics, signals
        self._schedule = _schedule(
            physics, clock, steps, fine, signals.layer_of_cycle().tobytes(), dtype
        )
        J = _padded(signals.J, dtype)
        self._M = np.ascontiguousarray(signals.M, dtype)
        tiles, rows = J.shape[2] // WIDTH, 1 + (clock.cycles + 1) * clock.cells
        shape = 2, tiles, rows * WIDTH
        fits = replaces and (replaces._states.shape, replaces._states.dtype) == (shape, dtype)
        self._states = replaces._states if replaces and fits else _aligned(shape, dtype)
        self._x, self._slope = self._states
        self._predicted = np.empty((tiles, 0 if measured is None else rows * WIDTH), dtype)
        if measured is not None:
            whole = _padded(measured.reshape(signals.batch, -1).T, dtype)
            self._cycles(self._x)[:] = whole.reshape(-1, tiles, WIDTH).swapaxes(0, 1)
        noise, seeds = np.empty(0, dtype), np.zeros((tiles, 0), np.int64)
        if rng and physics.noise:
            noise = _noise(physics.noise, dtype)
            seeds = rng.integers(first_order.NOISE_SIZE, size=(tiles, clock.cycles))
        out = _aligned((steps, read, J.shape[2]), dtype)
        b = np.ascontiguousarray(signals.b, dtype)
        first_order.forward(
            self._schedule, J, b, self._M, noise, seeds, self._x, self._slope, self._predicted, out
        )
        self.out = out[..., : signals.batch]

    def _cycles(self, tiled: Array) -> Array:
        return tiled.reshape(len(tiled), -1, WIDTH)[:, 1 + self.signals.clock.cells :]

    def _by_example(self, tiled: Array) -> Array:
        clock = self.signals.clock
        examples = self._cycles(tiled).swapaxes(1, 2).reshape(-1, clock.cycles, clock.cells)
        return np.ascontiguousarray(examples[: self.signals.batch])

    @property
    def x(self) -> Array:
        """The mean of x over each cell: (batch, cycles, cells)."""
        return self._by_example(self._x)

    @property
    def predicted(self) -> Array:
        """Like `x`; if that was measured, what the equation gives from each cycle before."""
        return self._by_example(self._predicted if self._predicted.size else self._x)

    def adjoint(self, d_out: Array, truncation: int = 0) -> tuple[Array, Array, Array]:
        """The loss's gradients for J, b and M, from its gradient for `out`.

        Each is the integral of the functional derivative over a step. With `truncation`, errors
        are carried back within blocks of that many cycles, counted from the last.
        """
        signals, dtype, tiles = self.signals, self._x.dtype, len(self._x)
        if d_out.shape != self.out.shape:
            raise ValueError("the gradient does not fit the output")
        d_J = _aligned((*signals.J.shape[:2], tiles * WIDTH), dtype)
        groups = min(tiles, 16 if signals.M.size < 100_000 else 4)
        d_b = np.empty((groups, *signals.b.shape), dtype)
        d_M = np.empty((groups, *signals.M.shape), dtype)
        d_out = _padded(d_out, dtype)
        first_order.backward(
            self._schedule, self._M, self._x, self._slope, d_out, truncation, d_J, d_b, d_M
        )
        return d_J[..., : signals.batch], d_b[0], d_M[0]


def respond(
    physics: Physics,
    signals: Signals,
    measured: Array | None = None,
    rng: np.random.Generator | None = None,
) -> Array:
    """The mean of x over each cell, (batch, cycles, cells), with noise if there is an `rng`.

    Given the `measured` x, each cycle is predicted from the measured one before it.
    """
    return Solution(physics, signals, 0, measured, rng).predicted
