"""Remark 3: Fourier coefficients of the functional derivatives, against central differences."""

from collections.abc import Callable, Iterator

import numpy as np

from labfit.model.signals import Array
from labfit.network.bases import Basis, Space, analysis
from labfit.network.chain import Network
from labfit.network.layers import Parameter

WAVES = Basis("fourier", 7)
STEPS = (2e-5, 1e-6, 5e-8)  # a loop near chaos, or at a limit, is only linear over a shorter one
SETTLED = 1e-7
MOST_GROUPS = 8  # of delays; up to this many, each M_d is checked by itself


def _waves(basis: Basis, support: Array) -> Array:
    """Fourier functions on a stretch of cells, and 0 outside it, in the basis: (size, waves)."""
    values, count = np.zeros((len(support), WAVES.size)), int(support.sum())
    values[support > 0] = WAVES.at((np.arange(count) + 0.5) / max(count, 1))
    return analysis(basis, Space(len(support), True), np.float64)[0](values)


def _directions(parameter: Parameter, cells: int, rng: np.random.Generator) -> Array:
    """Each Fourier function along every function axis, with random signs along the others."""
    directions = np.ones(WAVES.size)
    for size, basis in zip(parameter.value.shape, parameter.bases, strict=True):
        signs = rng.choice([-1, 1], (size, WAVES.size)) / np.sqrt(size)
        directions = directions[..., None, :] * (_waves(basis, np.ones(cells)) if basis else signs)
    return directions


def _probes(network: Network, rng: np.random.Generator) -> Iterator[tuple[str, Parameter, Array]]:
    loop = network.loop
    for name, parameter in network.parameters.items():
        if not (loop and parameter is loop.M):
            yield name, parameter, _directions(parameter, network.cells, rng)
            continue
        supports, basis = loop.clock(1).support(loop.model.delays), parameter.bases[-1]
        assert basis
        arms = np.arange(len(supports))
        for group in np.array_split(arms, min(len(arms), MOST_GROUPS)) if len(arms) else ():
            directions = np.zeros((*parameter.value.shape, WAVES.size))
            for d in group:
                signs = rng.choice([-1, 1], (len(directions), 1, WAVES.size))
                directions[:, d] = signs * _waves(basis, 1.0 * supports[d]) / np.sqrt(len(group))
            numbers = f"{group[0] + 1}" + f"-{group[-1] + 1}" * (len(group) > 1)
            yield name + numbers, parameter, directions


def _differences(
    parameter: Parameter, directions: Array, step: float, loss: Callable[[], tuple[float, Array]]
) -> Array:
    centre, differences = parameter.value.copy(), []
    for direction in np.moveaxis(directions, -1, 0):
        parameter.value[:] = centre + step * direction
        above = loss()[0]
        parameter.value[:] = centre - step * direction
        differences.append((above - loss()[0]) / (2 * step))
    parameter.value[:] = centre
    return np.array(differences)


def gradient_errors(
    network: Network, loss: Callable[[], tuple[float, Array]], seed: int = 0
) -> Iterator[tuple[str, float]]:
    """For each weight, the largest difference as a share of its largest coefficient.

    `loss` runs the network forward, and gives the loss and its gradient. Use float64.
    """
    network.backward(loss()[1])
    for name, parameter, directions in _probes(network, np.random.default_rng(seed)):
        if not parameter.value.size:
            continue
        exact, least = np.tensordot(parameter.gradient, directions, parameter.value.ndim), np.inf
        for step in STEPS:
            differences = _differences(parameter, directions, step, loss)
            largest = max(np.abs(exact).max(), np.abs(differences).max())
            least = np.minimum(least, np.abs(exact - differences).max() / (largest or 1))
            if least < SETTLED:
                break
        yield name, float(least)
