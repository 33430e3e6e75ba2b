"""Keeping a trained network suited to a rig whose drift nothing can make up for.

An AC-coupled driver passes no constant, and a weak one has little range to spare. Without a bias
source, only the twin can follow the operating point, and the weights must follow the twin.
"""

from collections.abc import Callable
from dataclasses import dataclass

from labfit.data.dataset import Dataset
from labfit.events import Notice
from labfit.network.chain import Network
from labfit.shots.sampling import wrapped
from labfit.training.learner import Learner
from labfit.training.optimisers import scheduled
from labfit.training.plants.plant import Plant

TOLERANCE = 0.05  # radians
SHARE, RATE = 0.05, 0.1  # of the first training's steps, and of its learning rate


def retrained(
    plant: Plant, dataset: Dataset, network: Network, share: float, rate: float
) -> Network:
    """Trained on from its weights, on the plant's twin as it is now."""
    settings, train = plant.recipe.training, dataset.train
    new = plant.build(dataset.schema, network.weights())
    learner, steps = (
        Learner(new, settings, dataset.schema, plant.recipe.seed),
        max(round(share * settings.steps), 50),
    )
    for done in range(steps):
        plant.control.check()
        chosen = learner.rng.integers(len(train), size=min(settings.batch, len(train)))
        now = rate * settings.rate * scheduled(settings, done, steps)
        learner.step(train.inputs[chosen], train.targets[chosen], now)
    learner.optimiser.settle()
    return new


@dataclass(frozen=True)
class Follower:
    plant: Plant
    dataset: Callable[[], Dataset]  # read only if it is needed

    def __call__(self, network: Network) -> Network:
        assert network.loop
        moved = wrapped(self.plant.model.phase - network.loop.model.phase)
        if abs(moved) <= TOLERANCE:
            return network
        text = f"The operating point has drifted by {moved:+.2f} rad, so the weights follow it."
        self.plant.control.emit(Notice(text))
        return retrained(self.plant, self.dataset(), network, SHARE, RATE)
