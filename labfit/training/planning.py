"""Delay planning: short runs on the model, judged on the validation split."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from labfit.data.load import load
from labfit.errors import LabFitError
from labfit.events import Control, Progress
from labfit.network.signals import Physics
from labfit.network.threads import one_pool
from labfit.rig.settings import Nominal, RigSettings
from labfit.settings import as_typed, si
from labfit.training.budget import check_fit
from labfit.training.events import Metric, describe
from labfit.training.learner import metric_of
from labfit.training.plant import Plant
from labfit.training.recipe import Recipe
from labfit.training.trainer import Trainer, phases_of

SPEED_IN_FIBRE = 299_792_458 / 1.468  # standard single-mode fibre at 1550 nm
TRIAL_STEPS = 600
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
                f"Clock cycle {si(self.period, 's')}. Simulated validation "
                f"{describe(self.metric, self.score)} after a short run{own}.",
                "In the recipe:",
                *(f"  {key} = {as_typed(value)}" for key, value in self.changes.items()),
            ]
        )


def plan_delays(
    recipe: str | Path | Recipe,
    rig: str | Path | RigSettings | None = None,
    *,
    data: str | Path | None = None,
    trials: int = 24,
    changes: Mapping[str, object] | None = None,
    control: Control | None = None,
) -> Plan:
    """The best delays for a recipe or, given a rig and so its fibres, the best clock cycle.

    The first trial is the recipe as it is. Up to half of the trials are spread widely, and the
    rest vary the best so far. No instrument is opened.
    """
    control, chosen = control or Control(), Recipe.resolve(recipe, changes, data)
    network, loop = chosen.network, _nominal(chosen, rig)
    physics = network.physics()
    if loop:
        physics = replace(
            physics, response_time=loop.response_time, delays=loop.delays, high_pass=loop.high_pass
        )
    if not (network.has_loop and physics.delays and (network.recurrent or network.cycles > 1)):
        raise LabFitError("This network has no feedback, so there are no delays to plan.")
    dataset, rng = load(chosen.data), np.random.default_rng(chosen.seed)
    metric, nodes = metric_of(dataset.schema), network.nodes
    if loop:
        low = max(math.floor(max(loop.delays) * loop.sample_rate / 2 + 1e-6) + 1, nodes)
        high = max(math.ceil(2 * max(loop.delays) * loop.sample_rate), low)
        centre, own = np.median(loop.delays) * loop.sample_rate, [network.period * loop.sample_rate]
    else:
        low, high, centre = 1, 2 * nodes - 1, nodes
        own = [delay / network.node_time for delay in physics.delays]

    def design(candidate: Candidate) -> tuple[Recipe, Physics, int | None]:
        if loop:
            node_time = candidate[0] / loop.sample_rate / nodes
            update = {"node_time": node_time, "delays": loop.delays, "delay_count": 0}
            return (
                chosen.model_copy(update={"network": network.model_copy(update=update)}),
                physics,
                candidate[0],
            )
        return (
            chosen,
            replace(physics, delays=tuple(n * network.node_time for n in candidate)),
            None,
        )

    def trial(candidate: Candidate) -> tuple[float, float]:
        quiet = Control()
        with control.on_stop(quiet.stop):
            control.check()
            plant = Plant(design(candidate)[0], None, quiet)
            plant.physics, plant.cells = design(candidate)[1:]
            built = plant.build(dataset.schema)
            check_fit(chosen, built, dataset.schema, dataset.train, on_rig=False)
            (phase,) = phases_of(chosen, on_rig=False)
            phase = replace(phase, steps=min(phase.steps, TRIAL_STEPS), validations=1)
            Trainer(dataset, built, plant).run([phase])
            return plant.assess(built, dataset.schema, dataset.validation)[:2]

    first = tuple(round(value) for value in own)
    tried: dict[Candidate, tuple[float, float]] = {}
    with one_pool():
        for attempt in range(50 * trials):
            if attempt == 0:
                values = np.array(first, float)
            elif len(tried) <= trials // 2:
                values = rng.laplace(centre, centre / 5, len(first))
            else:
                values = np.array(min(tried, key=tried.__getitem__), float)
                values[rng.integers(len(values))] += rng.normal(0, centre / 15 + 1)
            candidate = tuple(sorted(round(value) for value in values))
            usable = low <= candidate[0] and candidate[-1] <= high
            if (
                usable
                and candidate not in tried
                and (attempt == 0 or len(set(candidate)) == len(first))
            ):
                tried[candidate] = trial(candidate)
                control.emit(Progress("Planning", len(tried), trials))
            if len(tried) == trials:
                break
    if not tried:
        raise LabFitError("No clock cycle fits this rig's delays. Use fewer nodes.")
    best = min(tried, key=tried.__getitem__)
    planned, physics, _ = design(best)
    found: dict[str, object] = {"network.delays": [si(delay, "s", 13) for delay in physics.delays]}
    if network.delay_count:
        found["network.delay_count"] = 0
    if loop:
        found["network.node_time"] = si(planned.network.node_time, "s", 13)
    own_score = tried.get(tuple(sorted(first)), (0, None))[1]
    return Plan(physics.delays, planned.network.period, found, metric, tried[best][1], own_score)


def _nominal(recipe: Recipe, rig: str | Path | RigSettings | None) -> Nominal | None:
    if rig is None or rig == "model":
        return None
    if isinstance(rig, RigSettings):
        return rig.loop
    return recipe.nominal() if str(rig).startswith("sim:") else RigSettings.read(Path(rig)).loop
