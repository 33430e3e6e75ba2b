"""The loop's signals J, b and M_d, and the grid that they are on."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Nonlinearity = Literal["sin", "sin2", "tanh"]


@dataclass(frozen=True)
class Clock:
    """The grid: `cycles` cycles of `cells` cells. On a rig, a cell is a generator sample."""

    cell: float  # seconds
    cells: int
    cycles: int

    @property
    def period(self) -> float:
        return self.cell * self.cells

    def shifts(self, delays: tuple[float, ...]) -> NDArray[np.float64]:
        """τ_d − T in cells. A delay within rounding error of the grid is put on it."""
        cells: NDArray[np.float64] = np.asarray(delays, float) / self.cell
        return np.round(cells - self.cells, 7)

    def support(self, delays: tuple[float, ...]) -> NDArray[np.bool_]:
        """Where each M_d may act, Eq. (10), rounded inward to whole cells: (delays, cells)."""
        source = np.arange(self.cells) - self.shifts(delays)[:, None]
        return (source >= 0) & (source <= self.cells - 1)


@dataclass(frozen=True)
class Signals:
    """J, b and M_d for a batch of frames, as step functions.

    Each signal has its own number of steps to a cycle, which divides the number of cells.
    J drives the first cycles and is 0 after them. Unless `periodic`, b and M have a layer for
    each of the last cycles and are 0 before them. M counts as 0 outside its support.
    """

    clock: Clock
    delays: tuple[float, ...]
    J: Array  # (steps, driven cycles, batch)
    b: Array  # (layers, steps)
    M: Array  # (layers, delays, steps)
    periodic: bool = False  # one layer serves every cycle, as in a Fit-RNN

    @property
    def batch(self) -> int:
        return int(self.J.shape[-1])

    def layer_of_cycle(self) -> NDArray[np.int64]:
        """Negative for a cycle without b and M."""
        cycles = self.clock.cycles
        return np.zeros(cycles, np.int64) if self.periodic else np.arange(-cycles, 0) + len(self.b)

    def on_cells(self) -> tuple[Array, Array, Array]:
        """J (batch, cycles, cells), b (cycles, cells) and M (delays, cycles, cells)."""
        cells, cycles = self.clock.cells, self.clock.cycles
        layers = self.layer_of_cycle()
        used = layers >= 0

        def held(steps: Array) -> Array:
            return steps.repeat(cells // steps.shape[-1], axis=-1)

        J = np.zeros((self.batch, cycles, cells), self.J.dtype)
        J[:, : self.J.shape[1]] = held(self.J.T)
        b = np.zeros((cycles, cells), J.dtype)
        b[used] = held(self.b)[layers[used]]
        M = np.zeros((cycles, len(self.delays), cells), J.dtype)
        M[used] = (held(self.M) * self.clock.support(self.delays))[layers[used]]
        return J, b, M.swapaxes(0, 1)


def with_steps(values: Array, steps: int, axis: int) -> Array:
    """A step function on a multiple of its steps, or its means on a divisor of them."""
    given = values.shape[axis]
    if steps >= given:
        return values if steps == given else values.repeat(steps // given, axis)
    parts = values.reshape(*values.shape[:axis], steps, given // steps, *values.shape[axis + 1 :])
    if axis == values.ndim - 1:  # NumPy's mean is ten times slower along a short last axis
        weights = np.full(given // steps, steps / given, np.result_type(values, 1.0))
        return np.asarray(parts.reshape(-1, len(weights)) @ weights).reshape(parts.shape[:-1])
    means: Array = parts.mean(axis + 1)
    return means


def shared_out(gradient: Array, steps: int, axis: int) -> Array:
    """A gradient on other steps, with the same sum."""
    share: float = gradient.shape[axis] / steps
    return gradient if share == 1 else with_steps(gradient, steps, axis) * share


def on_steps(signals: Signals, steps: int, weight_steps: int) -> Signals:
    J, b, M = signals.J, signals.b, signals.M
    if len(J) == steps and b.shape[1] == M.shape[2] == weight_steps:
        return signals
    b, M = with_steps(b, weight_steps, 1), with_steps(M, weight_steps, 2)
    return replace(signals, J=with_steps(J, steps, 0), b=b, M=M)
