"""A recorded network, and what it takes to run it on another loop."""

import io
import itertools
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labfit.data.dataset import Dataset, Schema
from labfit.data.load import load
from labfit.errors import LabFitError, Remedy, SettingError
from labfit.events import Notice
from labfit.files import File
from labfit.model.blocks import Factor
from labfit.model.signals import Array
from labfit.model.stored import from_stored
from labfit.network.chain import Network
from labfit.recording.run import Run
from labfit.rig.names import MODEL
from labfit.settings import si
from labfit.training.events import Metric, Result
from labfit.training.plants.differences import apart, difference_between
from labfit.training.plants.following import Follower
from labfit.training.plants.plant import Plant, build
from labfit.training.recipe import Recipe
from labfit.training.scores.scoring import Follow
from labfit.training.trainer import Trainer, group_of, phases_of
from labfit_calibration.calibration import Calibration

SAME_LOOP = 0.25  # nodes by which a delay may have moved when a run resumes
# Any other setting of these tables decides what the weights mean, or what they were trained on.
ADJUSTABLE = {
    "data": ("path", "samples", "washout", "window"),
    "network": (
        "nodes", "node_time", "cells_per_node", "delays", "delay_count", "response_time", "noise",
    ),
}  # fmt: skip


class Ready(NamedTuple):
    plant: Plant
    network: Network
    follow: Follow | None = None


class Trained:
    """A run's recipe, the weights that it kept, and the loop that they were trained for."""

    def __init__(self, run: File, changes: Mapping[str, object] | None = None) -> None:
        self.run = Run(Path(run).expanduser())
        self.arrays, self.state = self.run.checkpoint()
        began = Recipe.from_toml(self.run.header.recipe, str(run))
        self.nominal = began.changed(changes or {}).nominal()  # of its simulated bench
        # Some settings are chosen only after calibration. Once it has trained, none may change.
        chosen = self.state.get("chosen", {}) | {"network.adapt": []}
        self._recorded = began.changed(chosen) if self.state["step"] else began
        self.recipe = self._recorded.changed(changes or {})
        _check_changes(self._recorded, self.recipe)
        self._chose_calibration = "in_loop.calibrate" in (changes or {})
        self.schema = Schema.model_validate_json(self.run.header.schema)
        self.weights = group_of(self.arrays, "best")
        self.model, self.cells = self._recorded.network.loop_model(), None
        if twin := self.state["twin"]:
            self.model, self.cells = from_stored(twin), self.state["cells"]

    def network(self, schema: Schema | None = None, noise: float | None = None) -> Network:
        """On the model of the loop that it was trained for, but for what `changes` changed."""
        old, new, model = self._recorded.network, self.recipe.network, self.model
        if (delays := new.loop_model().delays) != old.loop_model().delays:
            model = replace(model, delays=delays)
        if new.response_time != old.response_time:
            model = replace(
                model, detector=replace(model.detector, poles=(Factor(new.response_time),))
            )
        if noise is not None:
            model = replace(model, noise=noise)
        same_grid = (new.nodes, new.cells_per_node) == (old.nodes, old.cells_per_node)
        cells = self.cells if same_grid else None
        network = build(self.recipe, schema or self.schema, model, cells)
        network.load(self.weights)
        return network

    def calibration(self) -> Calibration | None:
        """The last one of the run's own loop. A refused resume records another loop's."""
        numbers = itertools.count(-1, -1)
        while image := self.run.calibration(next(numbers)):
            calibration = Calibration.load(io.BytesIO(image))
            if self.moved(calibration.nominal.delays) <= SAME_LOOP:
                return calibration
        return None

    def set_up(self, plant: Plant) -> None:
        """Give a started rig the gain and, if it is as it was, the null that the weights had."""
        plant.hold_gain(self.model.fibre_gain)
        if (offsets := self.state.get("offsets")) and plant.rig and plant.rig.calibration:
            own = self.calibration()
            if own and own.created == plant.rig.calibration.created:
                plant.rig.offsets = np.array(offsets, np.float32)

    def moved(self, delays: tuple[float, ...]) -> float:
        """In nodes, from the rig's delays that the run has trained for so far."""
        return (
            apart(self.model.all_delays, delays, self.recipe)
            if self.state["twin"] and delays
            else 0
        )

    def training_data(self, moved_to: File | None = None) -> Dataset:
        dataset = load(self.recipe.with_data(moved_to).data, self.schema)
        if dataset.schema.checksum != self.schema.checksum:
            place = self._recorded.data.path
            raise LabFitError(
                f"These are not the data that {self.run.path} was trained on"
                + (f", which were at {place}." if place else ".")
            )
        return dataset

    def on(
        self, plant: Plant, schema: Schema, calibration: File | None, data: File | None
    ) -> "Ready":
        """The network on a started plant. It is re-fitted if that is another loop."""
        own = self.calibration() if plant.bench and plant.name == self.run.header.rig else None
        # Weights that were tuned round an imperfect twin need the rig to be read as it was then.
        plant = plant.using(calibration or (own if own and not own.is_close else None))
        if not self.run.result:
            way = f"To finish it: {Remedy.RESUME.format(self.run.path)}"
            if not len(self.run.curve("validation")["step"]):
                raise LabFitError(f"This run has kept no trained weights yet. {way}")
            text = f"This run is not finished, so these are its best weights so far. {way}"
            plant.control.emit(Notice(text, warning=True))
        if not (plant.bench or calibration):
            at_a_desk = self.run.header.rig == MODEL and self.state["twin"]
            return Ready(
                plant, self.network(schema, None if at_a_desk else self.recipe.network.noise)
            )
        # Going without a calibration was chosen for the run's own rig alone.
        plant = plant.started(plant.name != self.run.header.rig and not self._chose_calibration)
        self.set_up(plant)
        difference = difference_between(self.model, plant.model, self.recipe)
        calibrated = plant.rig and plant.rig.calibration
        if calibrated and self.run.header.rig_file and not self.run.calibration():
            difference = "that one was not calibrated"

        def dataset() -> Dataset:
            gone = self.recipe.data.path and not self.recipe.data.path.exists()
            try:
                return self.training_data(data if gone else None)
            except LabFitError as error:
                cause = _other_loop(plant, difference or "its operating point has drifted")
                raise LabFitError(
                    f"{cause} Re-fitting the weights needs the training data. {error}"
                ) from None

        weights = self._refit(plant, dataset(), difference) if difference else self.weights
        follow = partial(Follower(plant, cache(dataset)), state=group_of(self.arrays, "optimiser"))
        return Ready(plant, plant.build(schema, weights), follow)

    def _refit(self, plant: Plant, dataset: Dataset, difference: str) -> dict[str, Array]:
        cause = _other_loop(plant, difference)
        plant.control.emit(Notice(f"{cause} Re-fitting the weights on its twin."))
        (phase,) = phases_of(self.recipe, on_rig=False)
        phase = replace(phase, stage="pretraining", steps=-(-phase.steps // 2))
        trainer = Trainer(dataset, plant, self.weights)
        trainer.run([phase])
        return trainer.network.weights()


def _other_loop(plant: Plant, difference: str) -> str:
    name = plant.name if plant.bench else "The calibration's twin"
    return f"{name} is not the loop that the network was trained for: {difference}."


def _check_changes(old: Recipe, new: Recipe) -> None:
    if new.rig != old.rig:
        raise SettingError({"rig": "this is only a new run's default; name the rig with --rig."})
    for table, free in ADJUSTABLE.items():
        for key, value in getattr(new, table):
            if key not in free and value != getattr(getattr(old, table), key):
                problem = (
                    f"training has fixed this. Train a new network, or change only {table}."
                    f"{f', {table}.'.join(free)}."
                )
                raise SettingError({f"{table}.{key}": problem})
    if not math.isclose(old.network.period, new.network.period):
        problem = f"nodes × node_time must stay the trained cycle, {si(old.network.period, 's')}."
        raise SettingError({"network": problem})


def result_of(
    run: Path | None,
    plant: Plant,
    network: Network,
    metric: Metric,
    score: float,
    shots: Counter[str],
    began: float,
    examples_per_second: float,
) -> Result:
    counts = (shots[purpose] for purpose in ("calibration", "training", "evaluation"))
    calibration, training, evaluation = counts
    return Result(
        run, plant.name, plant.simulated, metric, score, calibration, training, evaluation,
        network.size, time.perf_counter() - began, examples_per_second,
        digital_recurrence=plant.digital,
    )  # fmt: skip
