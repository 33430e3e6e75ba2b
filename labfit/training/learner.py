"""One step of training, and the outputs and score of a network as it stands."""

import numpy as np

from labfit.data.augment import blend, distort, nudge, patch, warp
from labfit.data.dataset import Schema
from labfit.errors import LabFitError
from labfit.model.loop import Medium
from labfit.model.signals import Array
from labfit.network.chain import Network
from labfit.network.layers import Dense, Pass
from labfit.network.losses import cross_entropy, softmax, squared_error
from labfit.training.events import Metric
from labfit.training.optimisers import optimiser_for
from labfit.training.recipe import Training

METRICS: dict[str, Metric] = {"classification": "accuracy", "operator": "mse"}


def metric_of(schema: Schema) -> Metric:
    return METRICS.get(schema.task, "nmse")


def loss_of(
    schema: Schema, activations: Array, targets: Array, smoothing: float = 0
) -> tuple[float, Array]:
    """The loss and its gradient. Both arrays are (outputs, steps, batch)."""
    if schema.task == "classification":
        return cross_entropy(activations, targets, smoothing)
    return squared_error(activations, targets)


def unscaled(schema: Schema, values: Array) -> Array:
    """Targets (examples, steps, outputs) in the data's own units."""
    result: Array = values * np.array(schema.output_scale) + np.array(schema.output_shift)
    return result


def outputs_of(schema: Schema, activations: Array) -> Array:
    """Probabilities, or values in the data's own units: (examples, steps, outputs)."""
    if schema.task == "classification":
        return softmax(activations).T
    return unscaled(schema, activations.T)


def score_of(
    metric: Metric, outputs: Array, targets: Array, spread: tuple[float, ...] = (1.0,)
) -> float:
    """NMSE is each output's mean squared error over its target's variance, averaged.

    Where the targets are all equal, their `spread` in training keeps it free of units.
    """
    if metric == "accuracy":
        return float(np.mean(outputs.argmax(-1) == targets.argmax(-1)))
    counted = ~np.isnan(targets[..., 0])
    outputs, targets = outputs[counted], targets[counted]
    errors = np.mean((outputs - targets) ** 2, axis=0)
    if metric == "nmse":
        errors = errors / np.where(np.ptp(targets, axis=0), targets.var(axis=0), np.square(spread))
    return float(errors.mean())


class Learner:
    def __init__(self, network: Network, settings: Training, schema: Schema, seed: int) -> None:
        self.network, self.settings, self.schema = network, settings, schema
        self.rng = np.random.default_rng([seed, 1])
        self._mean_input = np.divide(schema.input_shift, schema.input_scale, dtype=np.float32)
        self.optimiser = optimiser_for(network, settings, schema.task == "classification")
        for layer in network.layers:
            if isinstance(layer, Dense):
                is_first = layer is network.layers[0]
                layer.dropout = settings.input_dropout if is_first else settings.dropout

    def step(
        self, inputs: Array, targets: Array, rate: float, medium: Medium | None = None
    ) -> tuple[float, Array]:
        """Forward, backward, update and project. Returns the loss and the output activations."""
        inputs, targets = self._varied(inputs, targets)
        return self.descend(inputs, targets, rate, Pass(targets.shape[1], self.rng, True, medium))

    def descend(self, inputs: Array, targets: Array, rate: float, how: Pass) -> tuple[float, Array]:
        network, targets = self.network, targets.T
        activations = network.forward(inputs, how)
        loss, gradient = loss_of(self.schema, activations, targets, self.settings.label_smoothing)
        if not loss < 1e30:
            raise LabFitError("Training has diverged. Lower training.rate or in_loop.rate.")
        network.backward(gradient)
        self.optimiser.update(rate, targets)
        network.project()
        return loss, activations

    def _varied(self, inputs: Array, targets: Array) -> tuple[Array, Array]:
        if shape := self.schema.image:
            images, how = inputs[:, 0], self.settings.distortion
            blank = -self.schema.input_shift[0] / self.schema.input_scale[0]
            if any(reach := (how.rotation, how.scale, how.shear, how.shift)):
                images = distort(images, shape, self.rng, *reach, blank)
            if how.nudge:
                images = nudge(images, shape, self.rng, how.nudge, blank)
            if how.patch:
                images, targets = patch(images, targets, shape, self.rng, how.patch)
            inputs = images[:, None]
        if self.settings.warp and len(self.schema.input_points) == 1:
            mean = self._mean_input
            inputs = (warp(inputs[:, 0] + mean, self.rng, self.settings.warp) - mean)[:, None]
        if self.settings.blend and self.schema.task != "classification":
            inputs, targets = blend(inputs, targets, self.rng, self.settings.blend)
        if noise := self.settings.input_noise:
            inputs = inputs + noise * self.rng.standard_normal(inputs.shape, np.float32)
        return inputs, targets
