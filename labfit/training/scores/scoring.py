"""Running a trained network over many examples, and its score on them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labfit.data.dataset import Schema, Split
from labfit.events import Notice, Progress
from labfit.model.signals import Array
from labfit.network.chain import Network
from labfit.network.layers import Pass
from labfit.training.events import Result
from labfit.training.learner import loss_of, metric_of, outputs_of, score_of, unscaled
from labfit.training.plants.plant import Plant

MODEL_BATCH = 256
MODEL_BATCH_CELLS = 100_000_000
FAR_BELOW, FAR_ABOVE, NEGLIGIBLE = 0.03, 2.5, 0.005  # accuracy; times the loss; loss
LIMITED = "The arms cannot reach the largest weights now, so those play at their limit."

Follow = Callable[[Network], Network]  # gives a network that suits the rig as it has drifted


class Assessment(NamedTuple):
    loss: float
    score: float
    outputs: Array  # in the data's own units, as are the targets
    targets: Array


def infer(
    plant: Plant,
    network: Network,
    inputs: Array,
    scored: int,
    title: str = "",
    on_rig: bool = True,
    follow: Follow | None = None,
) -> Array:
    """Output activations (outputs, scored, examples). A model's noise is the same each time."""
    how = Pass(scored, np.random.default_rng(0), medium=plant.medium if on_rig else None)
    batch, settings, results = plant.recipe.in_loop.batch, network.settings, []
    if not how.medium:
        cells = network.cells * (inputs.shape[1] if settings.recurrent else settings.cycles)
        batch = min(max(MODEL_BATCH // inputs.shape[1], 32), max(MODEL_BATCH_CELLS // cells, 16))
    elif plant.digital:  # each cycle of a batch takes a shot, however few its examples are
        batch = max(
            batch,
            MODEL_BATCH_CELLS // 10 // (network.cells * max(inputs.shape[1], settings.cycles)),
        )
    was_limited = network.loop and network.loop.limited
    for start in range(0, len(inputs), batch):
        plant.control.check()
        network = follow(network) if follow and how.medium else network
        results.append(network.forward(inputs[start : start + batch], how))
        if title:
            plant.control.emit(Progress(title, min(start + batch, len(inputs)), len(inputs)))
    if network.loop and network.loop.limited and not was_limited:
        plant.control.emit(Notice(LIMITED, warning=True))
    return np.concatenate(results, axis=-1)


def assess(
    plant: Plant,
    network: Network,
    schema: Schema,
    split: Split,
    title: str = "",
    on_rig: bool = True,
    follow: Follow | None = None,
) -> Assessment:
    scored = split.targets.shape[1]
    activations = infer(plant, network, split.inputs, scored, title, on_rig, follow)
    outputs = split.with_trend(outputs_of(schema, activations))
    targets = split.with_trend(unscaled(schema, split.targets))
    loss = loss_of(schema, activations, split.targets.T)[0]
    score = score_of(metric_of(schema), outputs, targets, schema.output_scale)
    return Assessment(loss, score, outputs, targets)


def beside_twin(
    result: Result, plant: Plant, network: Network, schema: Schema, test: Split, rig: Assessment
) -> Result:
    """With the twin's score for the same weights, and whether the rig falls far short of it."""
    if not plant.rig:
        return result
    twin = assess(plant, network, schema, test, on_rig=False)
    if result.metric == "accuracy":
        count = test.targets.size // test.targets.shape[-1]
        short = twin.score - rig.score > FAR_BELOW + 1.5 / math.sqrt(count)
    else:  # the loss is in units of the targets' spread
        short = rig.loss > FAR_ABOVE * twin.loss + NEGLIGIBLE
    return replace(result, twin_score=twin.score, short_of_twin=short)
