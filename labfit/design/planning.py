"""Delay planning: short runs on the model, judged on the validation split."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import islice
from statistics import median

import numpy as np

from labfit.data.dataset import Dataset
from labfit.data.load import load
from labfit.errors import LabFitError
from labfit.events import Control, Progress
from labfit.files import File
from labfit.model.kernels.threads import one_pool
from labfit.rig.connect import Rig
from labfit.rig.names import MODEL
from labfit.rig.settings import Nominal
from labfit.settings import as_typed, si
from labfit.training.events import Metric, describe
from labfit.training.learner import metric_of
from labfit.training.plants.adapting import settings_of
from labfit.training.plants.budget import check_fit
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe
from labfit.training.scores.scoring import assess
from labfit.training.trainer import Trainer, phases_of

SPEED_IN_FIBRE = 299_792_458 / 1.468  # standard single-mode fibre at 1550 nm
Candidate = tuple[int, ...]  # the delays in nodes, or else the cycle in generator samples


@dataclass(frozen=True)
class Plan:
    delays: tuple[float, ...]
    period: float
    changes: dict[str, object]  # to the recipe
    metric: Metric
    score: float  # on the validation split, after a short run
    own_score: float | None  # the same with the recipe as it is, if that can run

    @property
    def fibre_lengths(self) -> list[float]:
        return [delay * SPEED_IN_FIBRE for delay in self.delays]

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"fibre_lengths": self.fibre_lengths}

    def __str__(self) -> str:
        rows = [
            f"M{d + 1:<4}{si(delay, 's'):>10}{length:>10.1f} m"
            for d, (delay, length) in enumerate(zip(self.delays, self.fibre_lengths, strict=True))
        ]
        own = (
            ""
            if self.own_score is None
            else f" (as it is: {describe(self.metric, self.own_score)})"
        )
        return "\n".join(
            [
                f"{'Arm':5}{'Delay':>10}{'Fibre':>12}",
                *rows,
                "Lengths are for a group index of 1.468; take off each arm's other delays.",
                f"Clock cycle {si(self.period, 's')}. Chosen for the lowest validation loss.",
                f"Simulated validation {describe(self.metric, self.score)} after a short run{own}.",
                "In the recipe:",
                *(f"  {key} = {as_typed(value)}" for key, value in self.changes.items()),
            ]
        )


def plan_delays(
    recipe: File | Recipe,
    rig: Rig | None = None,
    *,
    data: File | None = None,
    trials: int = 24,
    steps: int = 2000,
    changes: Mapping[str, object] | None = None,
    control: Control | None = None,
) -> Plan:
    """The best delays for a recipe or, given a rig and so its fibres, the best clock cycle.

    The first trial is the recipe as it is. Up to half of the trials are spread widely, and the
    rest vary the best so far. Each trains for at most `steps`. No instrument is opened.
    """
    if trials < 1:
        raise LabFitError("Planning needs at least one trial.")
    control, chosen = control or Control(), Recipe.resolve(recipe, changes, data)
    network = chosen.network
    loop = settings_of(rig, chosen).loop if rig and rig != MODEL else None
    own = loop.delays if loop else network.loop_model().delays
    if not (network.has_loop and own and (network.recurrent or network.cycles > 1)):
        raise LabFitError("This network has no feedback, so there are no delays to plan.")
    dataset, nodes = load(chosen.data), network.nodes

    def changes_for(candidate: Candidate) -> dict[str, object]:
        delays = own if loop else [count * network.node_time for count in candidate]
        found: dict[str, object] = {"network.delays": [si(delay, "s", 13) for delay in delays]}
        if network.delay_count:
            found["network.delay_count"] = 0
        if loop:
            found["network.node_time"] = si(candidate[0] / loop.sample_rate / nodes, "s", 13)
        return found

    def trial(candidate: Candidate) -> tuple[float, float]:
        return _short_run(chosen.changed(changes_for(candidate)), loop, dataset, steps, control)

    if loop:
        longest = max(own) * loop.sample_rate
        usable = range(max(int(longest / 2 + 1e-6) + 1, nodes), math.ceil(2 * longest))
        first, centre = [network.period * loop.sample_rate], median(own) * loop.sample_rate
    else:
        usable, centre = range(1, 2 * nodes), nodes
        first = [delay / network.node_time for delay in own]
    tried: dict[Candidate, tuple[float, float]] = {}
    with one_pool():
        for candidate in islice(_candidates(first, centre, usable, tried, trials), trials):
            tried[candidate] = trial(candidate)
            control.emit(Progress("Planning", len(tried), trials))
    if not tried:
        raise LabFitError("No clock cycle fits this rig's delays. Use fewer nodes.")
    best = min(tried, key=tried.__getitem__)
    planned = chosen.changed(found := changes_for(best)).network
    own_score = tried.get(_rounded(first), (0, None))[1]
    metric = metric_of(dataset.schema)
    return Plan(planned.delays, planned.period, found, metric, tried[best][1], own_score)


def _rounded(values: Iterable[float]) -> Candidate:
    return tuple(sorted(map(round, values)))


def _candidates(
    first: list[float],
    centre: float,
    usable: range,
    tried: Mapping[Candidate, tuple[float, float]],
    trials: int,
) -> Iterator[Candidate]:
    """New ones, in the light of the losses that `tried` has gathered."""
    rng, values = np.random.default_rng(0), np.array(first)
    for _ in range(50 * trials):
        candidate = _rounded(values)
        if candidate not in tried and all(value in usable for value in candidate):
            yield candidate
        if len(tried) <= trials // 2:
            values = rng.laplace(centre, centre / 5, len(first))
        else:
            values = np.array(min(tried, key=tried.__getitem__), float)
            values[rng.integers(len(values))] += rng.normal(0, centre / 15 + 1)


def _short_run(
    recipe: Recipe, loop: Nominal | None, dataset: Dataset, steps: int, control: Control
) -> tuple[float, float]:
    """The validation loss and score, on the model of a rig's `loop` if there is one."""
    trainer = Trainer(dataset, plant := Plant.on_loop(recipe, loop, Control()))
    check_fit(recipe, trainer.network, dataset.schema, dataset.train, on_rig=False)
    (phase,) = phases_of(recipe, on_rig=False)
    phase = replace(phase, steps=min(phase.steps, steps), validations=1)
    with control.on_stop(plant.control.stop):
        control.check()
        trainer.run([phase])
    return assess(plant, trainer.network, dataset.schema, dataset.validation)[:2]
