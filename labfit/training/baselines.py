"""What the task allows without the optics: a linear model, and the network without feedback."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from labfit.data.dataset import Dataset, Split
from labfit.events import Control, Event, Progress
from labfit.network.signals import Array
from labfit.training.learner import metric_of, score_of, unscaled
from labfit.training.plant import open_plant
from labfit.training.recipe import Recipe
from labfit.training.trainer import Trainer, phases_of

MAX_LAGS, MAX_FEATURES = 50, 1000
RIDGES = (1, 1e-1, 1e-2, 1e-3, 1e-5, 1e-8)  # penalties for each example


def lags_of(dataset: Dataset) -> int:
    """How many steps of a sequence the linear model sees."""
    _, steps, inputs = dataset.train.inputs.shape
    return int(max(min(steps, MAX_LAGS, MAX_FEATURES // inputs), 1))


def linear_score(dataset: Dataset, control: Control) -> float:
    """Logistic or ridge regression, with the penalty that the validation split prefers."""
    schema, metric, lags = dataset.schema, metric_of(dataset.schema), lags_of(dataset)
    splits = (dataset.train, dataset.validation, dataset.test)
    train, validation, test = (_rows(split, lags) for split in splits)
    fit, penalties = (_logistic, (100, 10, 1, 0.1)) if metric == "accuracy" else (_ridge, RIDGES)

    def score(weights: tuple[Array, Array], rows: tuple[Array, Array]) -> float:
        outputs = unscaled(schema, rows[0] @ weights[0].T + weights[1])
        return score_of(metric, outputs, unscaled(schema, rows[1]), schema.output_scale)

    fits = []
    control.emit(Progress("Fitting a linear model", 0, len(penalties)))
    for weights in fit(*train, penalties):
        fits.append(weights)
        control.emit(Progress("Fitting a linear model", len(fits), len(penalties)))
        control.check()
    best = max if metric == "accuracy" else min
    return score(best(fits, key=lambda weights: score(weights, validation)), test)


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
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(warm_start=True)
    for penalty in penalties:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=1 / penalty).fit(x, y.argmax(1))
        # A class that training lacks never wins. With two, the one row scores the second.
        weights, biases = np.zeros((y.shape[1], x.shape[1]), x.dtype), np.full(y.shape[1], -np.inf)
        biases[model.classes_], scored = 0, model.classes_[-len(model.coef_) :]
        weights[scored], biases[scored] = model.coef_, model.intercept_
        yield weights, biases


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
