"""A GRU with as many parameters as a trained loop, on the same splits and with no noise."""

import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

import labfit
from labfit.data.load import load
from labfit.network.layers import Parameter
from labfit.training.learner import score_of
from labfit.training.optimisers import optimiser_for, scheduled

# Its best shot: LabFit's own optimisers, and the rate that validates best.
CANDIDATES = [("soap", 0.01), ("soap", 0.04), ("adam", 0.02)]


def size_of(units):
    return 3 * units * (units + 2) + units + 1


def outputs(values, inputs, units, scored):
    gates, readout = values[: -units - 1].reshape(units + 2, 3 * units), values[-units - 1 :]

    def step(state, u):
        fed, driven = state @ gates[:units], u * gates[units] + gates[-1]
        reset, keep = jnp.split(jax.nn.sigmoid((fed + driven)[:, : 2 * units]), 2, axis=1)
        new = jnp.tanh(driven[:, 2 * units :] + reset * fed[:, 2 * units :])
        state = keep * state + (1 - keep) * new
        return state, state @ readout[:-1] + readout[-1]

    return jax.lax.scan(step, jnp.zeros((len(inputs), units)), inputs.swapaxes(0, 1))[1][-scored:].T


def trained(recipe, dataset, units, seed, steps):
    """The NMSE on the validation and on the test split."""
    rng, train, settings = np.random.default_rng(seed), dataset.train, recipe.training
    values = rng.uniform(-1, 1, size_of(units)).astype(np.float32) / np.float32(units**0.5)
    weights, scored = Parameter(values, (None,)), train.targets.shape[1]
    network = SimpleNamespace(values=values, gradients=weights.gradient, parameters={"w": weights})
    optimiser = optimiser_for(network, settings, classes=False)

    @jax.jit
    @jax.grad
    def gradient(values, inputs, targets):
        return jnp.mean((outputs(values, inputs, units, scored) - targets[..., 0]) ** 2) / 2

    for done in range(steps):
        chosen = rng.integers(len(train), size=settings.batch)
        network.gradients[:] = gradient(values, train.inputs[chosen], train.targets[chosen])
        optimiser.update(settings.rate * scheduled(settings, done, steps), None)
    return [
        score_of("nmse", np.array(outputs(values, s.inputs, units, scored))[..., None], s.targets)
        for s in (dataset.validation, dataset.test)
    ]


def main(task: str = "narma10", parameters: int = 197, seeds: int = 3, steps: int = 6000):
    """The default of `parameters` is that of `narma10` on `sim:fixed`."""
    recipe, units = labfit.Recipe.find(task), 1
    while size_of(units) < parameters:
        units += 1
    dataset, tried = load(recipe.data), {}
    for optimiser, rate in CANDIDATES:
        changes = {"training.optimiser": optimiser, "training.rate": rate}
        candidate = recipe.changed(changes | {"training.weight_decay": 0})
        tried[candidate] = trained(candidate, dataset, units, 0, steps)
        print(optimiser, rate, "validation", tried[candidate][0], file=sys.stderr)
    best = min(tried, key=tried.get)
    errors = [
        tried[best][1],
        *(trained(best, dataset, units, n, steps)[1] for n in range(1, seeds)),
    ]
    chosen = {"optimiser": best.training.optimiser, "rate": best.training.rate}
    return {"units": units, "parameters": size_of(units), "nmse": errors, **chosen}
