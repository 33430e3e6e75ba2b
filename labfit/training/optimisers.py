"""Ways to update a network's weights after a forward and a backward pass.

An optimiser's `state` is all zeros at the start.
"""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labfit.errors import SettingError
from labfit.model.kernels.first_order import FLOOR
from labfit.model.kernels.sharing import Turns, share
from labfit.model.kernels.threads import threaded
from labfit.model.signals import Array
from labfit.network.bases import along
from labfit.network.chain import Network
from labfit.network.layers import Dense, Parameter
from labfit.training.recipe import Training

WARM_UP = 0.03
BETA1, BETA2 = 0.9, 0.999
BLOCK = 4096
SOAP_BETAS = 0.95, 0.99
GROUP = 400  # weights, at most, that share their axes
EVERY, MEMORY = 20, 0.9  # steps between new axes, and the share of older gradients that is kept


def scheduled(settings: Training, done: int, steps: int) -> float:
    """The learning rate of the next step, as a share of the top rate."""
    if settings.schedule == "constant":
        return 1.0
    return min((done + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * done / steps)) / 2)


class Optimiser:
    state: dict[str, NDArray[Any]]

    def restart(self) -> None:
        """For a new phase of training."""
        for values in self.state.values():
            values[:] = 0

    def settle(self) -> None:
        """Bring the weights up to date before they are scored."""


class Descent(Optimiser):
    """Eq. (65): w ← w − rate · δE/δw within each weight's basis, with time in cycles."""

    def __init__(self, network: Network, settings: Training) -> None:
        self.network, self.settings = network, settings
        self.state = {}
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


@threaded
def _adam(
    turns: Turns, values: Array, gradients: Array, mean: Array, square: Array,
    blocks: Any, rates: Array, decays: Array, count: int,
) -> None:  # fmt: skip
    for block in range(*share(turns)):
        first, last, k = blocks[block, 0], blocks[block, 1], blocks[block, 2]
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
        weights, blocks = (network.values, network.gradients), self._blocks
        _adam(len(blocks), *weights, mean, square, blocks, rates, self._decays, count[0])


class Soap(Descent):
    """Adam along the principal axes of the gradients, as in SOAP (Vyas et al., 2024).

    A recurrent network's weights act on the error together, so Adam crawls along narrow valleys.
    The axes are found within groups of neighbouring nodes, which keeps the cost linear.
    """

    def __init__(self, network: Network, settings: Training) -> None:
        super().__init__(network, settings)
        parameters, count = network.parameters.values(), network.values.size
        groups = math.ceil(count / GROUP)
        size = math.ceil(count / groups)
        self._sizes = [p.value.size for p in parameters]
        order = np.argsort(np.concatenate([_places(p) for p in parameters]), kind="stable")
        self._places = np.argsort(order)  # of each weight, among those of all groups
        shapes = {"mean": (1,), "square": (1,), "recent": (EVERY,), "spread": (size,)}
        self.state = {
            name: np.zeros((groups, size, *shape), network.values.dtype)
            for name, shape in (shapes | {"axes": (size,)}).items()
        }
        self.state["count"] = np.zeros(1, np.int64)

    def restart(self) -> None:
        """The axes still hold, and make each of a rig's few shots count for more."""
        self.state["mean"][:] = 0

    def _move(self, rates: Array) -> None:
        mean, square, recent, spread, axes, count = self.state.values()
        values, done, gradient = self.network.values, int(count[0]), np.zeros_like(mean)
        gradient.ravel()[self._places] = self.network.gradients
        if not done:
            axes[:] = np.eye(axes.shape[1])
        elif done % EVERY == 0:
            spread[:] = MEMORY * spread + recent @ recent.mT
            new = np.linalg.eigh(spread)[1]
            square[:], axes[:] = (new.mT @ axes) ** 2 @ square, new
        count[0], recent[..., done % EVERY] = done + 1, gradient[..., 0]
        mean += (1 - SOAP_BETAS[0]) * (gradient - mean)
        square += (1 - SOAP_BETAS[1]) * ((axes.mT @ gradient) ** 2 - square)
        first, second = (1 - beta ** (done + 1) for beta in SOAP_BETAS)
        step = axes @ (axes.mT @ mean / (np.sqrt(square / second) + 1e-10))
        values *= np.repeat(1 - rates * self._decays, self._sizes)
        values -= np.repeat(rates / first, self._sizes) * step.ravel()[self._places]


def _places(parameter: Parameter) -> Array:
    """Where along the cycle each coefficient acts, from 0 to 1."""
    shape = parameter.value.shape
    axis = max((k for k, basis in enumerate(parameter.bases) if basis), default=0)
    return np.asarray(np.indices(shape)[axis].ravel() / max(shape[axis], 1))


def readout(gram: Array, cross: Array, penalty: float, classes: bool) -> Array:
    """(outputs, features and a constant), from sums over features that end with a constant 1.

    For classes it is the linear discriminant: least squares would hide a class between two others.
    """
    examples = gram[-1, -1]
    penalties = np.diag(np.append(np.full(len(gram) - 1, penalty * examples), 0))
    if not classes:
        return np.asarray(np.linalg.solve(gram + penalties, cross).T)
    counts = np.maximum(cross[-1], 1e-9)
    means = cross[:-1] / counts
    within = (gram + penalties)[:-1, :-1] - means * counts @ means.T
    centred = means - gram[:-1, -1:] / examples
    weights = np.linalg.solve(within / examples, centred)
    middles = means - centred / 2
    return np.column_stack([weights.T, np.log(counts / examples) - (weights * middles).sum(0)])


class Ridge(Optimiser):
    """The reservoir mode: sums the last layer's normal equations, and leaves the rest alone."""

    def __init__(self, network: Network, settings: Training, classes: bool) -> None:
        last = network.layers[-1]
        assert isinstance(last, Dense)
        self.readout, self.penalty, self.classes = last, settings.ridge, classes
        outputs, features = len(last.w.value), last.w.value[0].size + 1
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
        gram, cross = self.state.values()
        if gram[-1, -1]:
            try:
                solution = readout(gram, cross, self.penalty, self.classes)
            except np.linalg.LinAlgError:
                raise SettingError(
                    {"training.ridge": "is too small for a fit; raise it."}
                ) from None
            self.readout.w.value[:] = solution[:, :-1].reshape(self.readout.w.value.shape)
            self.readout.bias.value[:] = solution[:, -1]


def optimiser_for(network: Network, settings: Training, classes: bool) -> Descent | Ridge:
    if settings.optimiser == "ridge":
        return Ridge(network, settings, classes)
    return {"adam": Adam, "soap": Soap, "descent": Descent}[settings.optimiser](network, settings)
