"""Training on a rig with no model of it, by simultaneous perturbation."""

import numpy as np

from labfit.network.layers import Pass
from labfit.training.learner import Learner, loss_of
from labfit.training.optimisers import scheduled


def spsa(network, dataset, plant, shots, size=0.01, rate=0.3, share=0.0005):
    """Two shots a step estimate the gradient of everything before the oscilloscope.

    The readout is on the host and needs no model, so it gets its exact gradient at `rate`. The
    other weights are perturbed by ±`size` and learn at `share` of that rate.
    """
    recipe = plant.recipe
    learner = Learner(network, recipe.training, dataset.schema, recipe.seed)
    rng, train, readout = learner.rng, dataset.train, network.layers[-1]
    count = network.values.size - sum(p.value.size for p in readout.parameters.values())
    weights = network.values[:count]
    for step in range(shots // 2):
        chosen = rng.choice(len(train), recipe.in_loop.batch, replace=False)
        inputs, targets, centre = train.inputs[chosen], train.targets[chosen].T, weights.copy()
        direction, losses = rng.choice(np.float32([-1, 1]), count), []
        for sign in (1, -1):
            weights[:] = centre + sign * size * direction
            outputs = network.forward(inputs, Pass(1, rng, medium=plant.medium))
            loss, gradient = loss_of(dataset.schema, outputs, targets)
            losses.append(loss)
        readout.backward(gradient, True)
        weights[:] = centre
        network.gradients[:count] = (losses[0] - losses[1]) / (2 * size) * direction
        learner.optimiser.update(rate * scheduled(recipe.training, step, shots // 2), targets)
        weights[:] = centre + share * (weights - centre)
        network.project()
