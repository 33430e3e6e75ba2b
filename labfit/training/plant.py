"""What a network runs on: the model, or a rig with its twin."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from labfit.data.dataset import Schema, Split
from labfit.errors import LabFitError, SettingError
from labfit.events import Control, Notice, Progress
from labfit.model.kernels.threads import one_pool
from labfit.model.loop import LoopModel, Medium
from labfit.model.signals import Array
from labfit.network.bases import Space
from labfit.network.chain import Network
from labfit.network.layers import Pass
from labfit.network.squared import SquaredSine
from labfit.rig.bench import Bench
from labfit.rig.connect import Rig, connect, reach
from labfit.rig.events import Purpose
from labfit.rig.names import RigName
from labfit.rig.settings import Nominal, RigSettings
from labfit.settings import si
from labfit.training.learner import loss_of, metric_of, outputs_of, score_of, unscaled
from labfit.training.recipe import Recipe
from labfit_calibration.calibration import Calibration
from labfit_calibration.store import obtain
from labfit_calibration.tracking import TrackedRig

OF_A_RIG_FILE = ("delays", "delay_count", "response_time", "cells_per_node")
MODEL_BATCH = 256
MODEL_BATCH_CELLS = 100_000_000


def build(
    recipe: Recipe,
    schema: Schema,
    model: LoopModel | None = None,
    cells: int | None = None,
    dtype: Any = np.float32,
) -> Network:
    """The recipe's network, with its initial weights, for data of this schema."""
    points = schema.input_points
    if schema.image and not points:
        points = tuple(tuple((np.arange(n) + 0.5) / n) for n in schema.image)
    source = Space(schema.inputs, bool(points), points)
    target = Space(schema.outputs, bool(schema.output_points), schema.output_points)
    return Network(recipe.network, source, target, recipe.seed, model, cells, dtype)


def fit_to_rig(recipe: Recipe, loop: Nominal) -> tuple[LoopModel, int]:
    """The rig's nominal model and the samples in a cycle, if it can play this network."""
    network = recipe.network
    if not network.has_loop:
        raise LabFitError("This network has no loop for a rig to run. Use the rig `model`.")
    if network.nonlinearity == "tanh" or (network.nonlinearity == "sin2" and loop.high_pass):
        problem = "a rig's modulator gives sin, or sin2 if it is DC-coupled; use the rig `model`."
        raise SettingError({"network.nonlinearity": problem})
    cells = network.period * loop.sample_rate
    if not math.isclose(cells, round(cells), rel_tol=1e-9) or cells < network.nodes * (1 - 1e-9):
        problem = (
            f"a cycle of {si(network.period, 's')} is {cells:g} samples at this rig's "
            f"{si(loop.sample_rate, 'S/s')}, but must be a whole number, and at least one for "
            f"each node; use a multiple of {si(1 / loop.sample_rate, 's')}."
        )
        raise SettingError({"network.node_time": problem})
    try:
        network.check_delays(loop.delays)
    except ValueError as error:
        raise SettingError({"network": f"the rig's {error}."}) from None
    return LoopModel.paper(loop.response_time, loop.delays, loop.high_pass), round(cells)


def overridden(keys: Collection[str], rig: str) -> list[str]:
    own = (f"network.{key}" for key in ("noise", *OF_A_RIG_FILE * RigName(rig).is_file))
    return [key for key in own if key in keys and rig != "model"]


def refuse_overridden(keys: Collection[str], rig: str) -> None:
    """For changes that are meant to make a difference on this rig."""
    if unused := overridden(keys, rig):
        problem = f"the rig {rig} has its own, so this would do nothing; use the rig `model`."
        raise SettingError(dict.fromkeys(unused, problem))


def settings_of(rig: Rig, recipe: Recipe) -> RigSettings:
    """Of a rig file, or of a simulated bench built for the recipe. No instrument is opened."""
    if isinstance(rig, RigSettings):
        return rig
    if not RigName(rig).is_preset:
        return RigSettings.read(Path(rig).expanduser())
    return _simulated(str(rig), recipe.nominal())


@lru_cache(maxsize=4)
def _simulated(rig: str, nominal: Nominal) -> RigSettings:
    with reach(rig, nominal) as reached:
        return reached.settings


class Plant:
    """Without a `bench` it is the model. With one, no output is on until `calibrate`."""

    def __init__(self, recipe: Recipe, bench: Bench | None, control: Control) -> None:
        self.recipe, self.bench, self.control = recipe, bench, control
        self.rig: TrackedRig | None = None
        self.model, self.cells = recipe.network.loop_model(), None
        if bench:
            self.model, self.cells = fit_to_rig(recipe, bench.settings.loop)
        self.name = str(bench.path.resolve() if bench.path else bench.name) if bench else "model"
        self.simulated = bench.simulated if bench else True
        self._calibration_shots, self._told = 0, False

    def build(self, schema: Schema) -> Network:
        network = build(self.recipe, schema, self.model, self.cells)
        if network.loop and self.bench:
            robust = schema.task == "classification" and not self.recipe.network.recurrent
            given = self.recipe.in_loop.phase_noise
            network.loop.phase_noise = (0 if robust else 0.02) if given is None else given
        return network

    def calibrate(self, given: Path | Calibration | None, anyway: bool = False) -> None:
        if not self.bench:
            return
        settings, calibration = self.recipe.in_loop, None
        if settings.calibrate or given or anyway:
            calibration = obtain(self.bench, given)
            self._calibration_shots = calibration.shots
        self.rig = TrackedRig(self.bench, calibration, settings.track_drift)

    def calibration_file(self, name: str | Path | None) -> Path | None:
        """Refuses a file that cannot be used, while the outputs are still off."""
        if not name:
            return None
        if not self.bench:
            raise LabFitError("The rig `model` takes no calibration. Name a rig, or leave it out.")
        Calibration.load(path := Path(name).expanduser().resolve())
        return path

    @property
    def medium(self) -> Medium | None:
        squared = self.recipe.network.nonlinearity == "sin2"
        return SquaredSine(self.rig) if self.rig and squared else self.rig

    @property
    def shots(self) -> Counter[str]:
        shots: Counter[str] = Counter(calibration=self._calibration_shots)
        shots.update(self.rig.shots if self.rig else {})
        return shots

    def purpose(self, purpose: Purpose) -> None:
        if self.rig:
            self.rig.purpose = purpose

    def serve(self, network: Network, on_rig: bool = True) -> None:
        """Put the network's loop on the rig, or else on its twin."""
        if network.loop and (medium := self.medium):
            network.loop.medium, network.loop.model = medium if on_rig else None, medium.model

    def infer(self, network: Network, inputs: Array, scored: int, title: str = "") -> Array:
        """Output activations (outputs, scored, examples). A model's noise is the same each time."""
        self.purpose("evaluation")
        how = Pass(scored, np.random.default_rng(0))
        on_rig = network.loop and network.loop.medium
        batch, settings = self.recipe.in_loop.batch, network.settings
        if not on_rig:
            cells = network.cells * (inputs.shape[1] if settings.recurrent else settings.cycles)
            batch = min(
                max(MODEL_BATCH // inputs.shape[1], 32), max(MODEL_BATCH_CELLS // cells, 16)
            )
        results = []
        for start in range(0, len(inputs), batch):
            self.control.check()
            results.append(network.forward(inputs[start : start + batch], how))
            if title:
                self.control.emit(Progress(title, min(start + batch, len(inputs)), len(inputs)))
        if network.loop and network.loop.limited and not self._told:
            self._told = True
            text = "The arms cannot reach the largest weights now, so those play at their limit."
            self.control.emit(Notice(text, warning=True))
        return np.concatenate(results, axis=-1)

    def assess(
        self, network: Network, schema: Schema, split: Split, title: str = ""
    ) -> tuple[float, float, Array, Array]:
        """The loss, the score, and the outputs and targets in the data's own units."""
        activations = self.infer(network, split.inputs, split.targets.shape[1], title)
        outputs, targets = outputs_of(schema, activations), unscaled(schema, split.targets)
        loss = loss_of(schema, activations, split.targets.T)[0]
        score = score_of(metric_of(schema), outputs, targets, schema.output_scale)
        return loss, score, outputs, targets


@contextmanager
def open_plant(recipe: Recipe, rig: Rig | Bench, control: Control) -> Iterator[Plant]:
    with one_pool():
        if rig == "model":
            yield Plant(recipe, None, control)
        elif isinstance(rig, Bench):
            with rig.attached(control):
                yield Plant(recipe, rig, control)
        else:
            with connect(rig, recipe.nominal(), control) as bench:
                yield Plant(recipe, bench, control)
