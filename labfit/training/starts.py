"""Choosing where training starts: among random weights, and among a fixed fibre's gains."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from labfit.data.dataset import Dataset
from labfit.events import Progress
from labfit.model.signals import Array
from labfit.training.plants.plant import Plant
from labfit.training.scores.scoring import assess
from labfit.training.trainer import Trainer, phases_of

GAINS = 1.0, 1.4, 1.9
SHARE = 0.15  # of the training's steps, for each trial
TITLE = "Choosing a start"


def best_start(plant: Plant, dataset: Dataset) -> dict[str, Array] | None:
    """Train briefly from each on the twin. Sets the best one's gain, and returns its weights."""
    recipe, gains = plant.recipe, [0.0]
    if plant.rig and plant.model.fibres:
        wanted = np.unique(np.clip(GAINS, *plant.rig.gains)).tolist()
        gains = [recipe.in_loop.gain] if recipe.in_loop.gain else wanted[::-1]
    count = max(recipe.training.starts, len(gains))
    if count == 1 or (plant.rig and not recipe.in_loop.pretrain):
        plant.hold_gain(recipe.in_loop.gain or 0)
        return None
    (phase,) = phases_of(recipe, on_rig=False)
    phase = replace(phase, steps=max(round(SHARE * phase.steps), 1), validations=1)
    trials = []
    for number, gain in zip(range(count), cycle(gains)):
        plant.control.emit(Progress(TITLE, number, count))
        seeded = recipe.model_copy(update={"seed": recipe.seed + 1000 * number})
        trainer = Trainer(dataset, desk := replace(plant, recipe=seeded).at_a_desk(gain))
        trainer.run([phase])
        loss = assess(desk, trainer.network, dataset.schema, dataset.validation).loss
        trials.append((loss, gain, trainer.best))
    plant.control.emit(Progress(TITLE, count, count))
    _, gain, weights = min(trials, key=lambda trial: trial[0])
    plant.hold_gain(gain)
    return weights
