"""Ways to update a network's weights after a forward and a backward pass.

An optimiser's `state` is all zeros at the start.
"""

import math
from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from labfit.network.chain import Network
from labfit.network.layers import Dense, Parameter
from labfit.network.signals import Array
from labfit.network.threads import threaded
from labfit.training.recipe import Training

WARM_UP = 0.03
BETAS = 0.9, 0.999
BLOCK = 8192


def scheduled(settings: Training, done: int, steps: int) -> float:
    """The learning rate of the next step, as a share of the top rate."""
    if settings.schedule == "constant":
        return 1.0
    return min((done + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * done / steps)) / 2)


class Descent:
    """Eq. (65): w ← w − rate · δE/δw within each weight's basis, with time in cycles."""

    def __init__(self, network: Network, settings: Training) -> None:
        self.network, self.settings = network, settings
        self.state: dict[str, NDArray[Any]] = {}
        self._duals: dict[tuple[int, int], Array | None] = {}
        in_loop = (network.loop.M, network.loop.b) if network.loop else ()
        self._rules = [
            (
                parameter,
                settings.loop_rate if any(parameter is p for p in in_loop) else 1.0,
                settings.weight_decay * parameter.decays,
            )
            for parameter in network.parameters.values()
        ]

    def update(self, rate: float, targets: Array) -> None:
        if limit := self.settings.max_gradient:
            gradients = self.network.gradients
            gradients *= limit / max(math.sqrt(gradients @ gradients), limit)
        start = 0
        for parameter, share, decay in self._rules:
            self._move(parameter, start, rate * share, 1 - rate * share * decay)
            start += parameter.value.size

    def _move(self, parameter: Parameter, start: int, rate: float, shrink: float) -> None:
        derivative = parameter.gradient
        for axis in range(derivative.ndim):
            if (start, axis) not in self._duals:
                gram = parameter.gram(axis)
                self._duals[start, axis] = None if gram is None else np.linalg.inv(gram)
            if (dual := self._duals[start, axis]) is not None:
                derivative = np.moveaxis(np.tensordot(dual, derivative, (1, axis)), 0, axis)
        parameter.value[:] = shrink * parameter.value - rate * derivative

    def settle(self) -> None:
        """Bring the weights up to date before they are scored."""


@threaded
def _adam(
    values: Array, gradients: Array, mean: Array, square: Array, start: int, end: int, c: Array
) -> None:
    for block in prange((end - start + BLOCK - 1) // BLOCK):
        shrink, rate, epsilon, beta1, rest1, beta2, rest2, floor = c
        first = start + block * BLOCK
        part = slice(first, min(first + BLOCK, end))
        w, g, m, v = values[part], gradients[part], mean[part], square[part]
        for i in range(len(w)):
            m[i] = beta1 * m[i] + rest1 * g[i] + floor
            v[i] = beta2 * v[i] + rest2 * g[i] * g[i] + floor
            w[i] = shrink * w[i] - rate * m[i] / (np.sqrt(v[i]) + epsilon)


class Adam(Descent):
    """Adam with decoupled weight decay."""

    def __init__(self, network: Network, settings: Training) -> None:
        super().__init__(network, settings)
        self.state = {name: np.zeros_like(network.values) for name in ("mean", "square")}
        self.state["count"] = np.zeros(1, np.int64)

    def update(self, rate: float, targets: Array) -> None:
        self.state["count"] += 1
        count = int(self.state["count"][0])
        self._unbias = 1 - BETAS[0] ** count, math.sqrt(1 - BETAS[1] ** count)
        super().update(rate, targets)

    def _move(self, parameter: Parameter, start: int, rate: float, shrink: float) -> None:
        network, (mean, root), (beta1, beta2) = self.network, self._unbias, BETAS
        # The last keeps the averages of an idle weight out of the slow denormal range.
        constants = (
            shrink,
            rate * root / mean,
            1e-8 * root,
            beta1,
            1 - beta1,
            beta2,
            1 - beta2,
            1e-30,
        )
        averages = self.state["mean"], self.state["square"]
        end = start + parameter.value.size
        typed = np.array(constants, network.values.dtype)
        _adam(network.values, network.gradients, *averages, start, end, typed)


class Ridge:
    """The reservoir mode: sums the last layer's normal equations, and leaves the rest alone."""

    def __init__(self, network: Network, settings: Training) -> None:
        readout = network.layers[-1]
        assert isinstance(readout, Dense)
        self.readout, self.penalty = readout, settings.ridge
        outputs, features = len(readout.w.value), readout.w.value[0].size + 1
        self.state = {
            "gram": np.zeros((features, features)),
            "cross": np.zeros((features, outputs)),
        }

    def update(self, rate: float, targets: Array) -> None:
        targets = targets.reshape(len(targets), -1)
        counts = ~np.isnan(targets[0])
        features = np.vstack([self.readout.seen, np.ones(len(counts))])[:, counts]
        self.state["gram"] += features @ features.T
        self.state["cross"] += features @ targets[:, counts].T

    def settle(self) -> None:
        gram = self.state["gram"]
        if examples := gram[-1, -1]:
            penalties = np.append(np.full(len(gram) - 1, self.penalty * examples), 0)
            solution = np.linalg.solve(gram + np.diag(penalties), self.state["cross"]).T
            self.readout.w.value[:] = solution[:, :-1].reshape(self.readout.w.value.shape)
            self.readout.bias.value[:] = solution[:, -1]


OPTIMISERS: dict[str, type[Descent | Ridge]] = {"adam": Adam, "descent": Descent, "ridge": Ridge}
