"""A recipe before it runs: its signals, its equivalent network and its cost. No rig is opened."""

import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import median_low

from labfit.data.built_in.images import DOWNLOADS, FILES
from labfit.data.dataset import Dataset
from labfit.data.load import load
from labfit.data.settings import DataSettings
from labfit.errors import LabFitError
from labfit.events import Control
from labfit.folders import folder
from labfit.model.signals import Array, Signals
from labfit.network.chain import Network
from labfit.network.conversions import weight_matrices
from labfit.network.layers import Pass
from labfit.rig.names import RigName
from labfit.rig.settings import Nominal, RigSettings
from labfit.training.learner import Learner
from labfit.training.plants.adapting import settings_of
from labfit.training.plants.budget import Budget, budget_of
from labfit.training.plants.clock import planned
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe
from labfit.training.tuning import prepared

MATRIX_NODES = 200
USUAL_CAPACITY = 16_000_000  # samples


@dataclass(frozen=True)
class Preview:
    dataset: Dataset
    parameters: int
    signals: Signals | None  # of the first example, with the initial weights
    hidden: Array | None  # the equivalent network's weights from one cycle's nodes to the next's
    budget: Budget
    capacity: int | None  # the instruments' memory in samples, if it is known
    max_weight: float  # the limit on |M_d|, of the recipe and of the rig's channels together
    host_seconds: float  # to train on the model or the twin
    tunes: bool  # the run will choose its own steps

    def seconds(self, shot_rate: float) -> float:
        return self.host_seconds + self.budget.shots / shot_rate


def describe_rig(rig: str, recipe: Recipe) -> RigSettings | None:
    """The settings of a simulated bench that is built for this recipe. The model has none."""
    return None if RigName(rig).is_model else settings_of(rig, recipe)


def dataset_of(settings: DataSettings) -> Dataset:
    """Read again only if the settings or the file have changed. Looking downloads nothing."""
    path, kind = settings.path, settings.kind
    if (
        kind in DOWNLOADS
        and not path
        and len(list(folder(kind, cache=True).glob("*.gz"))) < len(FILES)
    ):
        raise LabFitError(
            f"There is no preview yet: the first run downloads {kind}. Or load its folder."
        )
    return _loaded(settings, path.stat().st_mtime_ns if path and path.exists() else 0)


@lru_cache(maxsize=1)
def _loaded(settings: DataSettings, modified: int) -> Dataset:
    return load(settings)


def example_signals(network: Network, dataset: Dataset, number: int) -> Signals:
    assert network.loop
    inputs, how = dataset.train.inputs[[number % len(dataset.train)]], Pass(1)
    return network.loop.signals(network.forward(inputs, how, network.layers.index(network.loop)))


def preview(
    recipe: Recipe, rig: RigSettings | None, capacity: int | None = None, twin: Path | None = None
) -> Preview:
    """On a rig, with the `capacity` of its instruments if that is known, or else on the
    model, which may be the `twin` in a calibration's file."""
    recipe = prepared(recipe, ())  # whose splits are the run's
    dataset, rig = dataset_of(recipe.data), rig if recipe.network.has_loop else None
    plant = Plant.described(recipe, rig, Control()) if rig else Plant(recipe, Control())
    plant = plant.using(twin)
    network = plant.build(dataset.schema)
    budget = budget_of(plant, network, dataset, (capacity or USUAL_CAPACITY) if rig else None)
    signals = hidden = None
    if network.loop:
        signals = example_signals(network, dataset, 0)
        layers = weight_matrices(network, min(recipe.network.nodes, MATRIX_NODES))["hidden"]
        hidden = layers[0] if len(layers) else None
    arms = [rig.channels[name] for name in rig.arms] if rig else []
    reaches = [min(arm.max - arm.rest, arm.rest - arm.min) / arm.volts_per_weight for arm in arms]
    limit = min([recipe.network.max_weight, *reaches])
    steps = recipe.training.steps if not rig or recipe.in_loop.pretrain else 0
    seconds = steps * _step_seconds(recipe, network, dataset)
    tunes = recipe.training.tune
    return Preview(dataset, network.size, signals, hidden, budget, capacity, limit, seconds, tunes)


def _step_seconds(recipe: Recipe, network: Network, dataset: Dataset) -> float:
    """The quickest of a few real steps: the first may compile."""
    learner = Learner(network, recipe.training, dataset.schema, recipe.seed)
    batch, times = slice(recipe.training.batch), []
    for _ in range(3):
        began = time.perf_counter()
        learner.step(dataset.train.inputs[batch], dataset.train.targets[batch], 0)
        times.append(time.perf_counter() - began)
    return min(times)


def like_rig(recipe: Recipe, loop: Nominal) -> tuple[Recipe, RigName]:
    """For a dry run: a simulated bench with a rig's kind of loop and delays, and its recipe."""
    recipe, written = planned(recipe, loop), loop.as_written()
    if loop.feedback == "fixed":
        return recipe, RigName(f"sim:fixed:0:fibre={1e6 * median_low(loop.delays):.6g}us")
    changes = {
        "network.response_time": written["response_time"],
        "network.cells_per_node": max(round(recipe.network.node_time * loop.sample_rate), 1),
    }
    if loop.feedback == "host":
        return recipe.changed(changes), RigName("sim:host")
    changes |= {"network.delays": written["delays"], "network.delay_count": 0}
    return recipe.changed(changes), RigName("sim:bench")
