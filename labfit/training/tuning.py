"""Choosing how long to train on a user's data, and how hard to regularise, before a run.

Each candidate trains on the plant's model, and is judged on examples that it did not see. No
output is on, and the test split has no part in it.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from labfit.data.dataset import Dataset
from labfit.data.folds import ENOUGH, folds_of
from labfit.events import Control, Notice, Progress
from labfit.model.signals import Array
from labfit.training.learner import outputs_of
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe
from labfit.training.scores.scoring import infer
from labfit.training.trainer import Trainer, phases_of

STEPS, DECAY, NOISE = "training.steps", "training.weight_decay", "training.input_noise"
BLEND, WARP, FEEDBACK = "training.blend", "training.warp", "network.max_weight"
BASIS = "network.layers.0.input_basis"
# From the most flexible network to one that is nearly linear, or that nearly ignores timing.
CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "classification": [
        {STEPS: 2000, DECAY: 0.1},
        {STEPS: 1200, DECAY: 0.3, NOISE: 0.3},
        {STEPS: 600, DECAY: 1, NOISE: 0.1},
        {STEPS: 400, DECAY: 0.3, NOISE: 0.7},
        {STEPS: 200, DECAY: 1.5},
    ],
    "regression": [
        {STEPS: 2500, DECAY: 0.05},
        {STEPS: 1200, DECAY: 0.7},
        {STEPS: 500, DECAY: 1.5},
        {STEPS: 500, DECAY: 0.3, BLEND: 1},
        {STEPS: 300, DECAY: 1, BLEND: 1, NOISE: 0.3},
        {STEPS: 150, DECAY: 1},
    ],
    "forecast": [
        {STEPS: 2500, DECAY: 0.03},
        {STEPS: 800, DECAY: 0.3},
        {STEPS: 400, DECAY: 0.3, FEEDBACK: 0.5},
        {STEPS: 600, DECAY: 0.1, BLEND: 1, FEEDBACK: 0.5},
        {STEPS: 400, DECAY: 1, BLEND: 1},
        {STEPS: 200, DECAY: 1, BLEND: 0.5},
    ],
    "signals": [
        {STEPS: 400, NOISE: 0.5, DECAY: 1, BASIS: 400},
        {STEPS: 500, NOISE: 0.1},
        {STEPS: 300, NOISE: 0.7, DECAY: 1},
        {STEPS: 1000, NOISE: 0.3, WARP: 0.02},
        {STEPS: 2000, NOISE: 0.1, WARP: 0.07},
    ],
}
METHOD = "network.layers", "training.optimiser", "in_loop.pretrain"  # which the candidates assume
OWN_CHOICE = STEPS, DECAY, NOISE, BLEND, WARP, FEEDBACK, *METHOD
SPARED = 0.05  # of the examples, to watch a run that has nothing left to choose
TITLE = "Choosing the settings"


def prepared(recipe: Recipe, given: Collection[str]) -> Recipe:
    """Ready to load its data. It is not tuned if the user has `given` or changed a candidate's
    setting, and then keeps a validation split that is large enough to stop early by.
    """
    if not recipe.training.tune:
        return recipe
    if recipe.data.kind in ("table", "series", "signals") and not set(given) & set(OWN_CHOICE):
        own, usual = recipe.as_written(), Recipe.find(recipe.data.kind).as_written()
        keys = (key.split(".") for key in OWN_CHOICE)
        if all(own[table][key] == usual[table][key] for table, key in keys):
            # So small a split would pick its favourite weights by chance, so it sees just the last.
            is_usual = own["training"]["validations"] == usual["training"]["validations"]
            once = {"training.validations": 1} if is_usual else {}
            return recipe.changed({"data.validation": recipe.data.validation or SPARED, **once})
    return recipe.changed({"training.tune": False})


def tuned(plant: Plant, dataset: Dataset) -> tuple[Plant, list[Notice]]:
    """The plant with the best candidate in its `prepared` recipe, and what to tell the operator."""
    if not (recipe := plant.recipe).training.tune:
        return plant, []
    longer = min(max(len(dataset.train) / ENOUGH, 1), 3)
    kind = "signals" if recipe.data.kind == "signals" else dataset.schema.task
    candidates = [each | {STEPS: int(round(longer * each[STEPS], -1))} for each in CANDIDATES[kind]]
    samples = dataset.schema.samples
    for each in (each for each in candidates if BASIS in each):  # no finer than the signals are
        each[BASIS] = f"spline:{min(max(samples, 4), each[BASIS])}"
    recipe = recipe.changed({"training.tune": False})
    plants = [replace(plant, recipe=recipe.changed(each)) for each in candidates]
    best = _race(plants, list(folds_of(dataset)))
    chosen = ", ".join(f"{key} = {value}" for key, value in candidates[best].items())
    text = f"Cross-validation chose {chosen}. To skip that, set training.tune = false."
    return plants[best], [Notice(text)]


def _race(plants: list[Plant], folds: list[Dataset]) -> int:
    """The best one's place. After each fold, those that are clearly behind drop out."""
    control, losses = plants[0].control, {place: np.zeros(0) for place in range(len(plants))}
    for number, fold in enumerate(folds):
        for place in losses if len(losses) > 1 else ():
            control.emit(Progress(TITLE, number * len(plants) + place, len(folds) * len(plants)))
            losses[place] = np.append(losses[place], _losses(plants[place], fold))
        order = sorted(losses, key=lambda place: losses[place].mean())
        behind = {place: losses[place] - losses[order[0]] for place in order}
        close = [p for p, by in behind.items() if by.mean() <= 3 * by.std() / math.sqrt(len(by))]
        losses = {place: losses[place] for place in sorted(close[: max(len(plants) - number, 2)])}
    control.emit(Progress(TITLE, 1, 1))
    return order[0]


def _losses(plant: Plant, fold: Dataset) -> Array:
    """Of each held-out example: its squared error, and 1 more for a wrong class."""
    schema, held, control = fold.schema, fold.validation, plant.control
    recipe = plant.recipe.changed({"training.validations": 1})
    plant = replace(plant, recipe=recipe, control=Control([lambda _: control.check()]))
    trainer = Trainer(fold, plant)
    trainer.run(phases_of(plant.recipe, on_rig=False))
    activations = infer(plant, trainer.network, held.inputs, held.targets.shape[1])
    classes = schema.task == "classification"
    outputs = outputs_of(schema, activations) if classes else activations.T
    losses = np.square(outputs - held.targets).sum(-1)
    losses += classes & (outputs.argmax(-1) != held.targets.argmax(-1))
    return np.asarray(losses[~np.isnan(held.targets[..., 0])])
