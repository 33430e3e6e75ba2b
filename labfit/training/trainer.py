"""The run loop. It is the same on the model, on a twin and on a rig."""

import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from labfit.data.dataset import Dataset, Split
from labfit.errors import Stopped
from labfit.events import Notice, Progress
from labfit.model.signals import Array
from labfit.model.stored import as_stored
from labfit.network.chain import Network
from labfit.rig.errors import RigError
from labfit.training.events import Checkpoint, Snapshot, Stage, Step, Validated
from labfit.training.learner import Learner, metric_of, outputs_of, score_of, unscaled
from labfit.training.optimisers import scheduled
from labfit.training.plants.following import Follower, retrained
from labfit.training.plants.plant import Plant
from labfit.training.recipe import InLoop, Recipe
from labfit.training.replay import Replay
from labfit.training.scores.scoring import Assessment, assess

CHECKPOINT_SECONDS = 10
SNAPSHOT_SECONDS = 0.2
REFIT = 0.1  # how far through the shots in the loop
RETRAINING = 0.25, 0.2  # shares of the first training's steps, and of its learning rate
LIKE_TWIN = 1.08  # times its loss
FEW = 50  # scored steps, which are too few to tell
NEEDLESS = "The rig does as well as its twin, so no shots are spent on training in the loop."
RIDGE_STEPS = 400  # a readout gains nothing from more
POINTS = 200  # on the model's training curve


@dataclass(frozen=True)
class Phase:
    stage: Stage
    on_rig: bool
    steps: int
    batch: int
    rate: float
    validations: int
    replays: int = 0

    @property
    def title(self) -> str:
        if self.stage == "pretraining":
            return "Pre-training on the twin"
        return "Training in the loop" if self.on_rig else "Training on the model"


def phases_of(recipe: Recipe, on_rig: bool, loop: InLoop | None = None) -> list[Phase]:
    """With these settings in the `loop`, if not the recipe's."""
    host, loop = recipe.training, loop or recipe.in_loop
    stage: Stage = "pretraining" if on_rig else "training"
    steps = min(host.steps, RIDGE_STEPS) if host.optimiser == "ridge" else host.steps
    first = Phase(stage, False, steps, host.batch, host.rate, host.validations)
    if not on_rig:
        return [first]
    rate = loop.rate or host.rate / (20 if loop.pretrain else 1)
    replays = 0 if host.optimiser == "ridge" else loop.replays
    second = Phase("training", True, loop.shots, loop.batch, rate, loop.validations, replays)
    return [first] * loop.pretrain + [second] * bool(loop.shots)


class Trainer:
    """Trains through `phases`, and keeps the weights that the validation split prefers."""

    def __init__(
        self, dataset: Dataset, plant: Plant, weights: Mapping[str, Array] | None = None
    ) -> None:
        self.dataset, self.plant = dataset, plant
        self.network = network = plant.build(dataset.schema, weights)
        self.follow = Follower(plant, lambda: dataset)
        self.recipe, self.control = plant.recipe, plant.control
        self.learner = Learner(network, self.recipe.training, dataset.schema, self.recipe.seed)
        self.metric = metric_of(dataset.schema)
        self.step = 0
        self.best = network.weights()
        self.best_score: float | None = None
        self.least_error: float | None = None  # the lowest so far in this phase
        self.examples_per_second = 0.0

    def checkpoint(self) -> Checkpoint:
        groups = {
            "weights": self.network.weights(),
            "best": self.best,
            "optimiser": self.learner.optimiser.state,
        }
        loop, offsets = self.network.loop, self.plant.rig.offsets if self.plant.rig else None
        return Checkpoint(
            {
                f"{group}/{k}": v.copy()
                for group, arrays in groups.items()
                for k, v in arrays.items()
            },
            {
                "step": self.step,
                "best_score": self.best_score,
                "least_error": self.least_error,
                "random": self.learner.rng.bit_generator.state,
                "cells": self.network.cells,
                "offsets": None if offsets is None else offsets.astype(float).round(4).tolist(),
                "chosen": {
                    "network.node_time": self.recipe.network.as_written()["node_time"],
                    "training.ridge": self.recipe.training.ridge,
                },
                "twin": as_stored(loop.model)
                if loop and (self.plant.rig or self.plant.given)
                else None,
            },
        )

    def restore(self, arrays: dict[str, Any], state: dict[str, Any]) -> None:
        self.network.load(group_of(arrays, "weights"))
        self.best, self.best_score = group_of(arrays, "best"), state["best_score"]
        for name, values in group_of(arrays, "optimiser").items():
            self.learner.optimiser.state[name][:] = values
        self.step, self.least_error = state["step"], state["least_error"]
        self.learner.rng.bit_generator.state = state["random"]

    def run(self, phases: list[Phase]) -> None:
        start = 0
        try:
            for phase in phases:
                if self.step < start + phase.steps:
                    self._train(phase, start)
                start += phase.steps
        except (Stopped, RigError):  # these come between updates, so the state is whole
            self.control.emit(self.checkpoint())
            raise
        self.network.load(self.best)

    def _train(self, phase: Phase, start: int) -> None:
        if self.step == start:
            self.network.load(self.best)
            self.network.project()
            self.learner.optimiser.restart()
            self.least_error = None
            # Validating now keeps fine-tuning from making things worse.
            if start and self._is_needless(self._validate(phase)):
                self.control.emit(Notice(NEEDLESS))
                self.step += phase.steps
                self.control.emit(self.checkpoint())
                return
        train, emit = self.dataset.train, self.control.emit
        batch = min(phase.batch, len(train))
        every = 1 if phase.on_rig else max(phase.steps // POINTS, 50)
        losses: list[float] = []
        recent: deque[tuple[Array, Array]] = deque(maxlen=min(every, 8))
        began = saved = shown = time.perf_counter()
        first, order, medium = self.step - start, None, self.plant.medium if phase.on_rig else None
        replay = Replay(phase.replays)
        emit(Progress(phase.title, first, phase.steps))
        for done in range(first, phase.steps):
            self.control.check()
            if medium:
                self._keep_up(phase, done)
            epoch, place = divmod(done, len(train) // batch)
            if order is None or place == 0:
                order = np.random.default_rng([self.recipe.seed, start, epoch, 2]).permutation(
                    len(train)
                )
            chosen = order[place * batch : (place + 1) * batch]
            rate = phase.rate * scheduled(self.recipe.training, done, phase.steps)
            inputs, targets = train.inputs[chosen], train.targets[chosen]
            if phase.replays and medium:
                loss, activations = replay.step(self.learner, inputs, targets, rate, medium)
            else:
                loss, activations = self.learner.step(inputs, targets, rate, medium)
            self.step += 1
            losses.append(loss)
            recent.append((activations, targets))
            now = time.perf_counter()
            if self.network.loop and (now - shown > SNAPSHOT_SECONDS or done == first):
                emit(Snapshot(*self.network.loop.example()))
                shown = now
            if (done + 1) % every == 0 or done + 1 == phase.steps:
                emit(Step(phase.stage, self.step, float(np.mean(losses)), self._score(recent)))
                emit(Progress(phase.title, done + 1, phase.steps))
                losses.clear()
            if (done + 1) * phase.validations % phase.steps < phase.validations:
                self._validate(phase)
                saved = now
            elif now - saved > CHECKPOINT_SECONDS:
                emit(self.checkpoint())
                saved = now
        self.examples_per_second = (phase.steps - first) * batch / (time.perf_counter() - began)

    def test(self) -> Assessment:
        schema, split = self.dataset.schema, self.dataset.test
        follow = partial(self.follow, state=self.learner.optimiser.state)
        return assess(self.plant, self.network, schema, split, "Testing", follow=follow)

    def _is_needless(self, loss: float) -> bool:
        """Whether the rig, with this validation loss, has nothing to teach beyond its twin."""
        if not self.recipe.in_loop.frugal:
            return False
        plant, network, schema, split = (
            self.plant,
            self.network,
            self.dataset.schema,
            self.dataset.validation,
        )
        if split.targets[..., 0].size < FEW:  # the two are compared, so seen examples will do
            some, train = slice(self.recipe.in_loop.batch), self.dataset.train
            split = Split(train.inputs[some], train.targets[some])
            loss = assess(plant, network, schema, split).loss
        return loss <= LIKE_TWIN * assess(plant, network, schema, split, on_rig=False).loss

    def _keep_up(self, phase: Phase, done: int) -> None:
        """Refit the twin on the shots when that is due, and keep the weights suited to it."""
        rig, state = self.plant.rig, self.learner.optimiser.state
        if rig and done == math.ceil(REFIT * phase.steps) and rig.refit():
            self.control.emit(Progress("Training on the refitted twin", done, phase.steps))
            self._adopt(retrained(self.plant, self.dataset, self.network, *RETRAINING, state))
        if not phase.replays:  # which follow the twin anyway
            self._adopt(self.follow(self.network, state))

    def _adopt(self, network: Network) -> None:
        if network is not self.network:
            old, self.network, schema = self.learner, network, self.dataset.schema
            self.learner = Learner(network, self.recipe.training, schema, self.recipe.seed)
            self.learner.rng, self.learner.optimiser.state = old.rng, old.optimiser.state
            self.learner.optimiser.restart()
            self.best, self.least_error = network.weights(), None

    def _score(self, steps: deque[tuple[Array, Array]]) -> float:
        schema, (activations, targets) = self.dataset.schema, zip(*steps, strict=True)
        outputs = outputs_of(schema, np.concatenate(activations, axis=-1))
        wanted = unscaled(schema, np.concatenate(targets))
        return score_of(self.metric, outputs, wanted, schema.output_scale)

    def _validate(self, phase: Phase) -> float:
        """Returns the loss."""
        self.learner.optimiser.settle()
        split = self.dataset.validation
        if phase.on_rig and not phase.replays:
            self._adopt(self.follow(self.network, self.learner.optimiser.state))
        loss, score, outputs, targets = assess(
            self.plant, self.network, self.dataset.schema, split, on_rig=phase.on_rig
        )
        error = 1 - score if self.metric == "accuracy" else score
        self.least_error = least = min(
            error, error if self.least_error is None else self.least_error
        )
        # Later weights have learnt more, so they give way only to ones that are measurably
        # better: by a standard error of the accuracy, or one example.
        count = split.targets.size // split.targets.shape[-1]
        doubt = (
            math.sqrt(least * (1 - least) / count + count**-2) if self.metric == "accuracy" else 0
        )
        if error <= least + doubt * (1 + 1e-9):
            self.best, self.best_score = self.network.weights(), score
        self.control.emit(Validated(phase.stage, self.step, loss, score, outputs, targets))
        self.control.emit(self.checkpoint())
        return loss


def group_of(arrays: dict[str, Any], group: str) -> dict[str, Any]:
    prefix = f"{group}/"
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
