"""What the task allows without the optics: a linear model, and the network without feedback."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from labfit.data.dataset import Dataset, Split
from labfit.events import Control, Event, Progress
from labfit.model.signals import Array
from labfit.network.losses import cross_entropy
from labfit.training.learner import metric_of, score_of, unscaled
from labfit.training.plant import open_plant
from labfit.training.recipe import Recipe
from labfit.training.trainer import Trainer, phases_of

MAX_LAGS, MAX_FEATURES, MAX_VALUES = 50, 1000, 10_000_000
CLEAR = 1000  # validation examples that are enough to tell when a penalty has become too weak
RIDGES = (1, 1e-1, 1e-2, 1e-3, 1e-5, 1e-8)  # penalties for each example
CURVATURE = 0.01  # typical of the cross-entropy near its minimum; only the speed depends on it
BLOCK_VALUES = 200_000  # stay in the cache between the forward and the backward product


def lags_of(dataset: Dataset) -> int:
    """How many steps of a sequence the linear model sees."""
    _, steps, inputs = dataset.train.inputs.shape
    return int(max(min(steps, MAX_LAGS, MAX_FEATURES // inputs), 1))


def linear_score(dataset: Dataset, control: Control) -> float:
    """Logistic or ridge regression, with the penalty that the validation split prefers."""
    schema, metric, lags = dataset.schema, metric_of(dataset.schema), lags_of(dataset)
    splits = (_thinned(dataset.train, lags), dataset.validation, dataset.test)
    train, validation, test = (_rows(split, lags) for split in splits)
    fit, penalties = (_logistic, (100, 10, 1, 0.1)) if metric == "accuracy" else (_ridge, RIDGES)

    def score(weights: tuple[Array, Array], rows: tuple[Array, Array]) -> float:
        outputs = unscaled(schema, rows[0] @ weights[0].T + weights[1])
        return score_of(metric, outputs, unscaled(schema, rows[1]), schema.output_scale)

    sign, least, title = -1 if metric == "accuracy" else 1, np.inf, "Fitting a linear model"
    control.emit(Progress(title, 0, len(penalties)))
    for done, weights in enumerate(fit(*train, penalties), 1):
        control.check()
        if (error := sign * score(weights, validation)) < least or done == 1:
            least, best = error, weights
        elif fit is _logistic and len(dataset.validation) >= CLEAR and error > least:
            break
        control.emit(Progress(title, done, len(penalties)))
    control.emit(Progress(title, len(penalties), len(penalties)))
    return score(best, test)


def _thinned(train: Split, lags: int) -> Split:
    """A series has a window from every step. Far fewer of them still score every step."""
    count, scored, _ = train.targets.shape
    every = min(scored, count * scored * lags * train.inputs.shape[2] // MAX_VALUES + 1)
    return Split(train.inputs[::every], train.targets[::every])


def _rows(split: Split, lags: int) -> tuple[Array, Array]:
    """A row for each scored step, of its inputs and those before it."""
    scored, inputs = split.targets.shape[1], split.inputs
    if lags > 1:
        inputs = np.pad(inputs, ((0, 0), (lags - 1, 0), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(inputs, lags, axis=1)[:, -scored:]
    counted = ~np.isnan(split.targets[..., 0])
    return windows[counted].reshape(counted.sum(), -1), split.targets[counted]


def _ridge(x: Array, y: Array, penalties: Any) -> Iterator[tuple[Array, Array]]:
    from sklearn.linear_model import Ridge

    for penalty in penalties:
        model = Ridge(penalty * len(x)).fit(x.astype(float), y)
        yield np.atleast_2d(model.coef_), model.intercept_


def _logistic(x: Array, y: Array, penalties: Any) -> Iterator[tuple[Array, Array]]:
    """By L-BFGS on whitened inputs, which needs a fraction of the passes over correlated ones."""
    from scipy import optimize, sparse

    x = np.column_stack([x, np.ones(len(x), x.dtype)])
    features, rows = x.shape[1], max(BLOCK_VALUES // x.shape[1], 16)
    powers, axes = np.full(features, len(x)), sparse.identity(features)
    if features <= MAX_FEATURES:
        powers, axes = np.linalg.eigh((x.T @ x).astype(float))

    def loss(step: Array, start: Array, scales: Array, penalty: float) -> tuple[float, Array]:
        weights = start + axes @ (scales * step.reshape(start.shape))
        gradient, single = penalty * weights, weights.astype(x.dtype)
        gradient[-1] = 0  # the biases are free
        total = float(np.vdot(gradient, weights)) / 2
        for at in range(0, len(x), rows):
            block = x[at : at + rows]
            mean, errors = cross_entropy((block @ single).T.copy(), y[at : at + rows].T)
            total += len(block) * mean
            gradient += len(block) * (errors @ block).T
        return total, (scales * (axes.T @ gradient)).ravel()

    # With many examples, the last per mille of the loss takes half the time and gains no accuracy.
    options = {"ftol": 3e-4 if len(x) > 10_000 else 1e-7, "maxiter": 100}
    weights = np.zeros((features, y.shape[1]))
    for penalty in penalties:
        scales = (CURVATURE * np.abs(powers[:, None]) + penalty) ** -0.5
        given = np.zeros(weights.size), (weights, scales, penalty)
        step = optimize.minimize(loss, *given, "L-BFGS-B", jac=True, options=options).x
        weights = weights + axes @ (scales * step.reshape(weights.shape))
        yield weights[:-1].T, weights[-1]


def without_feedback(recipe: Recipe) -> Recipe:
    """Every M_d is 0. J reaches a later cycle only through M_d, so that cycle would know nothing
    of the input: a feed-forward network is read out from its first cycle instead.
    """
    return recipe.changed({"rig": "model", "network.max_weight": 0, "network.cycles": 1})


def model_score(recipe: Recipe, dataset: Dataset, control: Control) -> float:
    """Train and test on the model. The operator's listeners hear of nothing but the progress."""

    def relay(event: Event) -> None:
        if isinstance(event, Progress):
            control.check()
            control.emit(Progress("Training without feedback", event.done, event.total))

    with open_plant(recipe, "model", Control([relay])) as plant:
        network = plant.build(dataset.schema)
        Trainer(dataset, network, plant).run(phases_of(recipe, on_rig=False))
        return plant.assess(network, dataset.schema, dataset.test)[1]
