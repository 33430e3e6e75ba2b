"""Choosing a fixed fibre's gain, where a laser controller can set it."""

from dataclasses import replace

import numpy as np

from labfit.data.dataset import Dataset
from labfit.events import Control, Notice, Progress
from labfit.model.signals import Array
from labfit.training.plants.plant import Plant
from labfit.training.scores.scoring import assess
from labfit.training.trainer import Trainer, phases_of

GAINS = 1.0, 1.4, 1.9
SHARE = 0.2  # of the training's steps, for each
TITLE = "Choosing the gain"


def choose_gain(plant: Plant, dataset: Dataset) -> dict[str, Array] | None:
    """Try a few on the twin, and set the best. Returns the weights that its trial reached."""
    rig, given = plant.rig, plant.recipe.in_loop.gain
    if not (rig and rig.model.fibres):
        return None
    low, high = rig.gains
    gains = [given] if given else np.unique(np.clip(GAINS, low, high)).tolist()
    weights, best = None, gains[0]
    if len(gains) > 1:
        trials: dict[float, tuple[float, dict[str, Array]]] = {}
        for gain in gains:
            plant.control.emit(Progress(TITLE, len(trials), len(gains)))
            trials[gain] = _trial(plant, dataset, gain)
        plant.control.emit(Progress(TITLE, len(gains), len(gains)))
        best = min(trials, key=lambda gain: trials[gain][0])
        weights = trials[best][1]
    hold_gain(plant, best)
    return weights


def hold_gain(plant: Plant, gain: float) -> None:
    if (rig := plant.rig) and rig.hold_gain(gain) and rig.bench.laser:
        text = f"The laser is at {rig.bench.laser * 1e3:.1f} mA"
        plant.control.emit(Notice(f"{text}, for a feedback gain of {rig.model.fibre_gain:.2f}."))


def at_a_desk(plant: Plant, gain: float = 0) -> Plant:
    """A silent plant for trials on the rig's twin, perhaps at another gain."""
    twin = plant.rig.model if plant.rig else plant.twin
    twin = twin.at_gain(gain) if twin and gain else twin
    control = Control([lambda _: plant.control.check()])
    return replace(plant, control=control, twin=twin, rig=None, bench=None)


def _trial(plant: Plant, dataset: Dataset, gain: float) -> tuple[float, dict[str, Array]]:
    trainer = Trainer(dataset, desk := at_a_desk(plant, gain))
    (phase,) = phases_of(plant.recipe, on_rig=False)
    trainer.run([replace(phase, steps=max(round(SHARE * phase.steps), 1), validations=1)])
    return assess(desk, trainer.network, dataset.schema, dataset.validation).loss, trainer.best
