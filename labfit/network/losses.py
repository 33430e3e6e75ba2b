"""Losses of the output activations (outputs, steps, batch), each with its gradient."""

import numpy as np

from labfit.model.signals import Array


def softmax(activations: Array, axis: int = 0) -> Array:
    powers = np.exp(activations - activations.max(axis, keepdims=True))
    probabilities: Array = powers / powers.sum(axis, keepdims=True)
    return probabilities


def cross_entropy(activations: Array, targets: Array, smoothing: float = 0) -> tuple[float, Array]:
    """Eq. (24) after a softmax, as the mean over steps and examples."""
    count = targets.size // len(targets)
    if smoothing:
        targets = (1 - smoothing) * targets + smoothing / len(targets)
    shifted = activations - activations.max(0)
    powers = np.exp(shifted)
    total = powers.sum(0)
    loss = np.log(total).sum() - (targets * shifted).sum()
    return float(loss) / count, (powers / total - targets) / count


def squared_error(activations: Array, targets: Array) -> tuple[float, Array]:
    """Half the squared error, as the mean over steps and examples. A NaN target does not count."""
    padding = np.isnan(targets)
    count = max(int(targets.size - np.count_nonzero(padding)) // len(targets), 1)
    error = np.where(padding, 0, activations - targets)
    return float(np.vdot(error, error)) / (2 * count), error / count
