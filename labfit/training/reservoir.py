"""The reservoir mode: a random mask, constant feedback and a fitted readout.

A fair baseline needs its own best input scale, phase, gains, clock and ridge penalty. They are
searched for on the twin, with its noise, and judged on the validation split.
"""

from dataclasses import replace
from functools import cache
from statistics import median_low

import numpy as np

from labfit.data.dataset import Dataset, Split
from labfit.errors import LabFitError
from labfit.events import Notice, Progress
from labfit.model.signals import Array
from labfit.network.chain import Network
from labfit.network.layers import Dense, Pass
from labfit.network.losses import softmax
from labfit.training.optimisers import readout
from labfit.training.plants.clock import in_words, with_cycle
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe

POPULATION, GENERATIONS = 30, 14
ROWS = 3000  # scored steps of each split, in a trial
PENALTIES = 10.0 ** np.arange(-10, 0, 1.5)
MOST_GAINS = 3  # further arms share these
TITLE = "Tuning the reservoir"


def tuned_reservoir(plant: Plant, dataset: Dataset) -> tuple[Plant, dict[str, Array] | None]:
    """The plant with the best clock and penalty in its recipe, and the reservoir's weights."""
    if not (plant.recipe.training.tune_reservoir and plant.recipe.network.has_loop):
        return plant, None
    from scipy.optimize import differential_evolution  # slow to import

    search = Search(plant, dataset)
    low, high = search.bounds.T
    found = differential_evolution(
        lambda values: search.trial(values)[0],
        search.bounds,
        init=np.random.default_rng(0).uniform(low, high, (POPULATION, len(low))),
        maxiter=GENERATIONS,
        recombination=0.9,
        mutation=(0.4, 0.8),
        polish=False,
        tol=0,
        seed=0,
    ).x
    _, penalty, recipe, network = search.trial(found)
    assert network.loop
    plant.hold_gain(network.loop.model.fibre_gain)
    text = (
        f"The reservoir has {in_words(recipe.network)}, an input scale of {10 ** found[0]:.3g}, "
        f"a bias of {found[1]:.2f} rad and a ridge penalty of {penalty:.0e}."
    )
    plant.control.emit(Notice(text))
    return replace(plant, recipe=recipe.changed({"training.ridge": penalty})), network.weights()


class Search:
    """A trial's values: the input scale's logarithm, b's mean and spread, the shift in nodes
    between the delay and the cycle, and the gains.
    """

    def __init__(self, plant: Plant, dataset: Dataset) -> None:
        self.plant, self.dataset, self.done = plant, dataset, 0
        self.model = model = plant.model
        settings = plant.recipe.network
        self.rate = (plant.loop or plant.recipe.nominal()).sample_rate
        self.delays = [*model.delays, *(fibre.delay for fibre in model.fibres)]
        self.clock = cache(self._clock)
        most = min(settings.max_weight, 1.5)
        gains = [(0 if settings.non_negative else -most, most)] * min(len(model.delays), MOST_GAINS)
        if model.fibres:
            gains = [plant.rig.gains if plant.rig else (model.fibre_gain,) * 2]
        self.bounds = np.array([(-2, 1), (-np.pi, np.pi), (0, 1), (-1.5, 3.5), *gains])

    def trial(self, values: Array) -> tuple[float, float, Recipe, Network]:
        """Its error and the penalty that gives it, its recipe, and its network."""
        scale, bias, spread, shift, *gains = values.tolist()
        self.plant.control.check()
        self.done, total = self.done + 1, POPULATION * (GENERATIONS + 1) + 1
        self.plant.control.emit(Progress(TITLE, self.done, total))
        recipe = self.clock(round(4 * shift) / 4)
        desk = replace(self.plant, recipe=recipe).at_a_desk(*gains[: bool(self.model.fibres)])
        network = desk.build(self.dataset.schema)
        loop = network.loop
        assert loop
        if isinstance(mask := network.layers[0], Dense):
            mask.w.value *= 10**scale
        rng = np.random.default_rng([recipe.seed, 3])
        loop.b.value[:] = bias + spread * rng.standard_normal(loop.b.value.shape)
        loop.M.value[:] = np.resize(gains, len(loop.model.delays))[:, None]
        network.project()
        return *self._error(network), recipe, network

    def _clock(self, shift: float) -> Recipe:
        recipe, nodes = self.plant.recipe, self.plant.recipe.network.nodes
        if "node_time" not in recipe.network.adapt or not self.delays or nodes < 10:
            return recipe
        cells = round(median_low(self.delays) * self.rate * nodes / (nodes + shift))
        try:
            new = with_cycle(recipe, cells, self.rate)
            new.network.check_delays(self.model.delays)
        except (LabFitError, ValueError):  # another arm would reach back too far
            return recipe
        return new if cells >= nodes else recipe

    def _error(self, network: Network) -> tuple[float, float]:
        classes = self.dataset.schema.task == "classification"
        splits = self.dataset.train, self.dataset.validation
        (seen, targets), (unseen, wanted) = (_features(network, split) for split in splits)
        gram, cross = seen @ seen.T, seen @ targets.T

        def error(penalty: float) -> float:
            outputs = readout(gram, cross, penalty, classes) @ unseen
            return float(np.mean(((softmax(outputs) if classes else outputs) - wanted) ** 2))

        return min((error(penalty), penalty) for penalty in PENALTIES.tolist())


def _features(network: Network, split: Split) -> tuple[Array, Array]:
    """What the readout sees, with a row of ones, and the targets: both (values, scored steps)."""
    scored, last = split.targets.shape[1], network.layers[-1]
    assert isinstance(last, Dense)
    some = slice(None, None, max(len(split) * scored // ROWS, 1))
    network.forward(split.inputs[some], Pass(scored, np.random.default_rng(len(split))))
    targets = split.targets[some].T.reshape(split.targets.shape[2], -1)
    counts = ~np.isnan(targets[0])
    return np.vstack([last.seen, np.ones(len(counts))])[:, counts], targets[:, counts]
