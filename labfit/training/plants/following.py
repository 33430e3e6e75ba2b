"""Keeping a trained network suited to a rig whose drift nothing can make up for.

An AC-coupled driver passes no constant, and a weak one has little range to spare. Without a bias
source, only the twin can follow the operating point, and the weights must follow the twin. So it
is with a fibre's gain, without a laser controller.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from labfit.data.dataset import Dataset
from labfit.events import Notice
from labfit.network.chain import Network
from labfit.network.layers import Pass
from labfit.network.losses import softmax
from labfit.shots.sampling import wrapped
from labfit.training.learner import Learner
from labfit.training.optimisers import scheduled
from labfit.training.plants.plant import Plant

State = dict[str, Any] | None

TOLERANCE, GAIN_TOLERANCE = 0.05, 0.025  # radians, and a share
SHARE, RATE = 0.05, 0.1  # of the first training's steps, and of its learning rate


def retrained(
    plant: Plant,
    dataset: Dataset,
    network: Network,
    share: float,
    rate: float,
    state: State,
    teacher: Network | None = None,
) -> Network:
    """Trained on from its weights and its optimiser's `state`, on the twin as it is now.

    With a `teacher`, it learns that network's outputs in place of the targets.
    """
    settings, train = plant.recipe.training, dataset.train
    new = plant.build(dataset.schema, network.weights())
    learner = Learner(new, settings, dataset.schema, plant.recipe.seed)
    learner.optimiser.state = state or learner.optimiser.state
    learner.optimiser.restart()
    steps = max(round(share * settings.steps), 100)
    for done in range(steps):
        plant.control.check()
        chosen = learner.rng.integers(len(train), size=min(settings.batch, len(train)))
        now = rate * settings.rate * scheduled(settings, done, steps)
        inputs, targets = train.inputs[chosen], train.targets[chosen]
        if teacher:
            taught = teacher.forward(inputs, Pass(targets.shape[1]))
            taught = softmax(taught) if dataset.schema.task == "classification" else taught
            targets = np.where(np.isnan(targets), targets, taught.T)
        learner.step(inputs, targets, now)
    learner.optimiser.settle()
    return new


@dataclass
class Follower:
    plant: Plant
    dataset: Callable[[], Dataset]  # read only if it is needed
    teacher: Network | None = None

    def __call__(self, network: Network, state: State = None) -> Network:
        assert network.loop
        old, new = network.loop.model, self.plant.model
        if abs(moved := wrapped(new.phase - old.phase)) > TOLERANCE:
            text = f"The operating point has drifted by {moved:+.2f} rad"
        elif not math.isclose(new.fibre_gain, old.fibre_gain, rel_tol=GAIN_TOLERANCE):
            text = f"The feedback's gain has drifted by {new.fibre_gain / old.fibre_gain - 1:+.1%}"
        else:
            return network
        self.plant.control.emit(Notice(f"{text}, so the weights follow it."))
        # What was learnt in the loop is what makes its outputs on the twin differ from the targets.
        if self.plant.recipe.in_loop.replays:
            self.teacher = self.teacher or network
        return retrained(self.plant, self.dataset(), network, SHARE, RATE, state, self.teacher)
