"""The loop's model, solved forward and backward for a batch of frames."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from labfit.model.kernels.neuron import NOISE_SIZE
from labfit.model.kernels.simd import WIDTH, aligned, padded
from labfit.model.loop import LoopModel
from labfit.model.passes import passes_for
from labfit.model.signals import Array, Signals, with_steps


@lru_cache(maxsize=2)
def _noise(rms: float, dtype: Any) -> Array:
    """Each cycle of each tile reads this from a random place, which is faster than drawing."""
    return np.random.default_rng(0).normal(0, rms, NOISE_SIZE + WIDTH).astype(dtype)


class Solution:
    """x(t) for a batch, solved or else `measured`, and ready for back-propagation.

    `out` is the mean of x over each of J's steps in the last `read` cycles: (steps, read, batch).
    `phases` are added to the modulator's: one for each example, all alike unless it is periodic.
    It takes over the memory of the one that it `replaces`: fresh pages cost as much as solving.
    """

    _states: Array

    def __init__(
        self,
        model: LoopModel,
        signals: Signals,
        read: int = 1,
        measured: Array | None = None,
        rng: np.random.Generator | None = None,
        replaces: "Solution | None" = None,
        phases: Array | None = None,
    ) -> None:
        if model.delays != signals.delays:
            raise ValueError("the signals were made for other delays")
        clock, dtype, steps = signals.clock, signals.J.dtype, len(signals.J)
        finest = math.lcm(steps, signals.b.shape[1], signals.M.shape[2])
        if clock.cells % finest or not 0 <= read <= clock.cycles:
            raise ValueError("the signals do not fit their clock")
        self._passes = passes = passes_for(model, signals, phases)
        self.model, self.signals, J = model, passes.signals, padded(passes.signals.J, dtype)
        tiles, rows = J.shape[2] // WIDTH, clock.cycles * clock.cells * passes.substeps
        shape = passes.states, tiles, (passes.lead + rows) * WIDTH
        fits = replaces and (replaces._states.shape, replaces._states.dtype) == (shape, dtype)
        self._states = replaces._states if replaces and fits else aligned(shape, dtype)
        if measured is not None:
            whole = with_steps(padded(measured.reshape(signals.batch, -1).T, dtype), rows, 0)
            self._cycles()[:] = whole.reshape(-1, tiles, WIDTH).swapaxes(0, 1)
        noise, seeds = np.empty(0, dtype), np.zeros((tiles, 0), np.int64)
        if rng and model.noise:
            noise = _noise(model.noise * math.sqrt(passes.substeps), dtype)
            seeds = rng.integers(NOISE_SIZE, size=(tiles, clock.cycles))
        out = aligned((steps, read, J.shape[2]), dtype)
        passes.forward(J, (noise, seeds), self._states, measured is not None, out)
        self.out = out[..., : signals.batch]

    def _cycles(self) -> Array:
        x: Array = self._states[0]
        return x.reshape(len(x), -1, WIDTH)[:, self._passes.lead :]

    @property
    def x(self) -> Array:
        """The mean of x over each cell: (batch, cycles, cells)."""
        clock = self.signals.clock
        means = with_steps(self._cycles(), clock.cycles * clock.cells, 1)
        examples = means.swapaxes(1, 2).reshape(-1, clock.cycles, clock.cells)
        return np.ascontiguousarray(examples[: self.signals.batch])

    def adjoint(self, d_out: Array, truncation: int = 0) -> tuple[Array, Array, Array]:
        """The loss's gradients for J, b and M, from its gradient for `out`.

        Each is the integral of the functional derivative over a step. With `truncation`, errors
        are carried back within blocks of that many cycles, counted from the last.
        """
        signals, dtype, tiles = self.signals, self._states.dtype, self._states.shape[1]
        if d_out.shape != self.out.shape:
            raise ValueError("the gradient does not fit the output")
        d_J = aligned((*signals.J.shape[:2], tiles * WIDTH), dtype)
        d_b, d_M = self._passes.backward(self._states, padded(d_out, dtype), truncation, d_J)
        return d_J[..., : signals.batch], d_b, d_M


def respond(
    model: LoopModel,
    signals: Signals,
    rng: np.random.Generator | None = None,
    phases: Array | None = None,
) -> Array:
    """The mean of x over each cell, (batch, cycles, cells), with noise if there is an `rng`."""
    return Solution(model, signals, 0, None, rng, phases=phases).x
