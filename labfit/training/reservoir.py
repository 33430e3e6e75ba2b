"""The reservoir mode: a random mask, constant feedback and a fitted readout.

A fair baseline needs its own best input scale, phase, gains, clock and ridge penalty. They are
searched for on the twin, with its noise, and judged on the validation split.
"""

from dataclasses import replace
from functools import cache
from statistics import median_low
from typing import NamedTuple

import numpy as np
from scipy import ndimage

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
TITLE = "Tuning the reservoir"


def tuned_reservoir(plant: Plant, dataset: Dataset) -> tuple[Plant, dict[str, Array] | None]:
    """The plant with the best clock and penalty in its recipe, and the reservoir's weights."""
    if not (plant.recipe.training.tune_reservoir and plant.recipe.network.has_loop):
        return plant, None
    from scipy.optimize import differential_evolution  # slow to import

    search = Search(plant, dataset)
    found = differential_evolution(
        lambda values: search.trial(Design(*values))[0],
        np.transpose([LOW, HIGH]),
        init=np.random.default_rng(0).uniform(LOW, HIGH, (POPULATION, len(LOW))),
        maxiter=GENERATIONS,
        recombination=0.9,
        mutation=(0.4, 0.8),
        polish=False,
        tol=0,
        seed=0,
    ).x
    _, penalty, recipe, network = search.trial(best := Design(*found))
    assert network.loop
    plant.hold_gain(network.loop.model.fibre_gain)
    text = (
        f"The reservoir has {in_words(recipe.network)}. Its mask is {10**best.log_scale:.2g} rms, "
        f"its small-signal gain {best.gain:.2f}, and its ridge penalty {penalty:.0e}."
    )
    plant.control.emit(Notice(text))
    return replace(plant, recipe=recipe.changed({"training.ridge": penalty})), network.weights()


class Design(NamedTuple):
    log_scale: float  # of the input
    smoothing: float  # of the mask, in nodes: a slow filter soon wipes out a fine one
    gain: float  # round the loop, for small signals
    angle: float  # of the operating point on the sine, from the middle of a slope
    spread: float  # the root of b's rms
    shift: float  # nodes by which the main delay is longer than the cycle
    inverts: float  # if it is positive
    others: float  # the weight of every other arm


LOW, HIGH = Design(-1.5, 0, 0.5, 0, 0, 0, -1, -0.2), Design(0.7, 2, 1.1, 1.2, 0.4, 7, 1, 0.2)


class Search:
    def __init__(self, plant: Plant, dataset: Dataset) -> None:
        self.plant, self.dataset, self.done, self.model = plant, dataset, 0, plant.model
        self.rate = (plant.loop or plant.recipe.nominal()).sample_rate
        self.delays, self.clock = self.model.all_delays, cache(self._clock)
        self.gains = plant.rig.gains if plant.rig else (self.model.fibre_gain,) * 2

    def trial(self, design: Design) -> tuple[float, float, Recipe, Network]:
        """Its error and the penalty that gives it, its recipe, and its network."""
        self.plant.control.check()
        self.done, total = self.done + 1, POPULATION * (GENERATIONS + 1) + 1
        self.plant.control.emit(Progress(TITLE, self.done, total))
        recipe, whole = self.clock(round(4 * design.shift) / 4), design.gain / np.cos(design.angle)
        whole = np.clip(whole, *self.gains) if self.model.fibres else whole
        desk = replace(self.plant, recipe=recipe).at_a_desk(whole * bool(self.model.fibres))
        network, sign = desk.build(self.dataset.schema), -1 if design.inverts > 0 else 1
        loop, mask = network.loop, network.layers[0]
        assert loop
        if isinstance(mask, Dense):
            w = ndimage.gaussian_filter1d(
                mask.w.value, design.smoothing + 1e-3, axis=0, mode="wrap"
            )
            mask.w.value[:] = 10**design.log_scale * w / (w.std() * np.sqrt(w[0].size) or 1)
        arms = np.full(len(self.model.delays), design.others)
        if len(arms):  # which can invert by their sign; a fibre needs the sine's other slope
            arms[self.delays.index(median_low(self.delays))], sign = sign * whole, 1
        noise = np.random.default_rng([recipe.seed, 3]).standard_normal(loop.b.value.shape)
        bias = loop.model.bias_for(sign * design.gain / whole, arms.sum())
        loop.b.value[:], loop.M.value[:] = bias + design.spread**2 * noise, arms[:, None]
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
