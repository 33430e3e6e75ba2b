"""Ways to update a network's weights after a forward and a backward pass.

An optimiser's `state` is all zeros at the start.
"""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from labfit.errors import SettingError
from labfit.model.kernels.first_order import FLOOR
from labfit.model.kernels.threads import threaded
from labfit.model.signals import Array
from labfit.network.bases import along
from labfit.network.chain import Network
from labfit.network.layers import Dense
from labfit.training.recipe import Training

WARM_UP = 0.03
BETA1, BETA2 = 0.9, 0.999
BLOCK = 4096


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
        parameters = network.parameters
        in_loop = np.array([name.endswith((".M", ".b")) for name in parameters])
        self._shares = np.where(in_loop, settings.loop_rate, 1.0)
        self._decays = settings.weight_decay * np.array([p.decays for p in parameters.values()])

    def update(self, rate: float, targets: Array) -> None:
        if limit := self.settings.max_gradient:
            gradients = self.network.gradients
            gradients *= limit / max(math.sqrt(gradients @ gradients), limit)
        self._move(rate * self._shares)

    @cached_property
    def _duals(self) -> list[dict[int, Array]]:
        """For each parameter and function axis, from a gradient to a functional derivative."""
        return [
            {axis: np.linalg.inv(p.gram(axis)) for axis, basis in enumerate(p.bases) if basis}
            for p in self.network.parameters.values()
        ]

    def _move(self, rates: Array) -> None:
        for k, parameter in enumerate(self.network.parameters.values()):
            derivative = parameter.gradient
            for axis, dual in self._duals[k].items():
                derivative = along(dual, derivative, axis)
            parameter.value -= rates[k] * (derivative + self._decays[k] * parameter.value)

    def settle(self) -> None:
        """Bring the weights up to date before they are scored."""


@threaded
def _adam(
    values: Array, gradients: Array, mean: Array, square: Array,
    blocks: Any, rates: Array, decays: Array, count: int,
) -> None:  # fmt: skip
    for block in prange(len(blocks)):
        first, last, k = blocks[block]
        real, root = values.dtype.type, math.sqrt(1 - BETA2**count)
        rate, epsilon = real(rates[k] * root / (1 - BETA1**count)), real(1e-8 * root)
        shrink = real(1 - rates[k] * decays[k])
        w, g, m, v = values[first:last], gradients[first:last], mean[first:last], square[first:last]
        for i in range(len(w)):
            m[i] = real(BETA1) * m[i] + real(1 - BETA1) * g[i] + real(FLOOR)
            v[i] = real(BETA2) * v[i] + real(1 - BETA2) * g[i] * g[i] + real(FLOOR)
            w[i] = shrink * w[i] - rate * m[i] / (np.sqrt(v[i]) + epsilon)


class Adam(Descent):
    """Adam with decoupled weight decay."""

    def __init__(self, network: Network, settings: Training) -> None:
        super().__init__(network, settings)
        self.state = {name: np.zeros_like(network.values) for name in ("mean", "square")}
        self.state["count"] = np.zeros(1, np.int64)
        edges = np.cumsum([0] + [p.value.size for p in network.parameters.values()])
        self._blocks = np.array(
            [
                (first, min(first + BLOCK, end), k)
                for k, (start, end) in enumerate(pairwise(edges))
                for first in range(start, end, BLOCK)
            ]
        )

    def _move(self, rates: Array) -> None:
        network, (mean, square, count) = self.network, self.state.values()
        count[0] += 1
        weights = network.values, network.gradients
        _adam(*weights, mean, square, self._blocks, rates, self._decays, count[0])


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
            try:
                solution = np.linalg.solve(gram + np.diag(penalties), self.state["cross"]).T
            except np.linalg.LinAlgError:
                raise SettingError(
                    {"training.ridge": "is too small for a fit; raise it."}
                ) from None
            self.readout.w.value[:] = solution[:, :-1].reshape(self.readout.w.value.shape)
            self.readout.bias.value[:] = solution[:, -1]


OPTIMISERS: dict[str, type[Descent | Ridge]] = {"adam": Adam, "descent": Descent, "ridge": Ridge}
