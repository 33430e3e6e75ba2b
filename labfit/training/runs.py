"""Training a network from a recipe, and going on with a run that was broken off."""

import itertools
import shlex
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np

from labfit.data.dataset import Dataset
from labfit.data.load import load
from labfit.errors import LabFitError, Remedy, Stopped
from labfit.events import Control, Notice
from labfit.files import HDF5, File, check_new
from labfit.recording.header import Header
from labfit.rig.bench import Bench
from labfit.rig.connect import Rig
from labfit.rig.errors import RigError
from labfit.rig.names import RigName
from labfit.rig.settings import RigSettings
from labfit.settings import as_typed
from labfit.training.events import Finished, Result, Started
from labfit.training.plants.adapting import overridden
from labfit.training.plants.budget import budget_of
from labfit.training.plants.plant import Plant, open_plant
from labfit.training.recipe import Recipe
from labfit.training.recorder import recording, resuming
from labfit.training.reservoir import tuned_reservoir
from labfit.training.scores.baselines import judged, linear_baseline
from labfit.training.scores.scoring import beside_twin
from labfit.training.starts import best_start
from labfit.training.trained import SAME_LOOP, Trained, result_of
from labfit.training.trainer import Trainer, phases_of
from labfit.training.tuning import prepared, tuned

FEW_TO_TEST = 20


def train(
    recipe: File | Recipe,
    rig: Rig | Bench | None = None,
    *,
    data: File | None = None,
    out: File | Literal[False] | None = None,
    seed: int | None = None,
    changes: Mapping[str, object] | None = None,
    calibration: File | None = None,
    control: Control | None = None,
    name: str | None = None,
    dataset: Dataset | None = None,
) -> Result:
    """Train a recipe on a rig, record the run, and score it once on the test split.

    `rig` is "model", "sim:..." or a rig file; by default the recipe's. `changes` maps dotted
    keys to values, as in `{"network.nodes": 50}`. The run goes to `out`: by default a new file
    in the current folder, and with False nowhere. `name` labels a recipe given as an object.
    A `dataset` is the recipe's data, if it is loaded already.
    """
    began, control = time.perf_counter(), control or Control()
    name = name or ("recipe.toml" if isinstance(recipe, Recipe) else str(recipe))
    changes = dict(changes or {}) | ({} if seed is None else {"seed": seed})
    chosen = prepared(Recipe.resolve(recipe, changes, data), changes)
    path = None if out is False else check_new(out or new_run_path(Path(), name), *HDF5)
    dataset = dataset or load(chosen.data)
    with ExitStack() as stack:
        plant = stack.enter_context(open_plant(chosen, rig or chosen.rig, control))
        plant = plant.using(calibration)
        # The file is opened before any output turns on, so it starts from the nominal loop.
        budget = budget_of(plant, plant.build(dataset.schema), dataset)
        plant, notices = tuned(plant, dataset)
        nominal = Trainer(dataset, plant)
        if path:
            header = Header(
                recipe=plant.recipe.to_toml(),
                recipe_name=Path(name).stem,
                rig=plant.name,
                rig_file=plant.bench.settings.to_toml() if plant.bench else "",
                simulated=plant.simulated,
                seed=chosen.seed,
                command=_command(name, plant, changes),
                schema=dataset.schema.model_dump_json(),
                metric=nominal.metric,
                parameters=nominal.network.size,
            )
            codes = plant.bench.instruments.scope.code_type if plant.bench else None
            keep, first = chosen.in_loop.keep_every, nominal.checkpoint()
            file = recording(path, header, first, codes, keep, budget.disk_bytes)
            stack.enter_context(control.listening(stack.enter_context(file)))
        for notice in notices:
            control.emit(notice)
        for key in overridden(changes, plant.name, plant.loop):
            text = f"The rig {plant.name} has its own {key}, so your value has no effect."
            control.emit(Notice(text, warning=True))
        return _carry_out(nominal, path, began, Counter())


def resume(
    run: File,
    rig: Rig | Bench | None = None,
    *,
    data: File | None = None,
    control: Control | None = None,
) -> Result:
    """Go on from a run's last checkpoint, in the same file. `rig` and `data` say where the
    run's own rig and data are, if they have moved.
    """
    began, control, trained = time.perf_counter(), control or Control(), Trained(run)
    path, recipe = trained.run.path, trained.recipe.with_data(data)
    if figures := trained.run.result:
        control.emit(Notice(f"{path} is finished. There is nothing to resume."))
        return Result.from_json(figures, trained.run.header.metric)
    dataset = trained.training_data(data)
    header = trained.run.header
    with open_plant(recipe, rig or header.rig, control, trained.nominal) as plant:
        has_moved = RigName(plant.name).is_file and RigName(header.rig).is_file
        if not (plant.name == header.rig or has_moved) or plant.simulated != header.simulated:
            raise LabFitError(f"{path} began on {header.rig}. Resume it on that rig.")
        nominal = Trainer(dataset, plant.using(trained.calibration()), trained.weights)
        needed = budget_of(plant, nominal.network, dataset).disk_bytes - path.stat().st_size
        earlier = trained.run.shot_counts()
        with resuming(path, max(needed, 0)) as recorder, control.listening(recorder):
            if (
                plant.bench
                and plant.bench.settings.to_toml()
                != RigSettings.from_toml(header.rig_file).to_toml()
            ):
                control.emit(Notice(f"Resuming on {plant.name}, with other settings than before."))
            return _carry_out(nominal, path, began, earlier, trained)


def new_run_path(folder: Path, name: str) -> Path:
    stem = f"{Path(name).stem}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}.h5" for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _carry_out(
    nominal: Trainer,
    path: Path | None,
    began: float,
    shots: Counter[str],
    resumed: Trained | None = None,
) -> Result:
    plant, dataset, size = nominal.plant, nominal.dataset, nominal.network.size
    started = Started(path, plant.name, plant.simulated, nominal.metric, size, plant.digital)
    plant.control.emit(started)
    for note in dataset.notes:
        plant.control.emit(Notice(note))
    if (count := int(np.isfinite(dataset.test.targets[..., 0]).sum())) < FEW_TO_TEST:
        text = f"With a test split of only {count}, the score is largely chance. Give more data."
        plant.control.emit(Notice(text, warning=True))
    try:
        plant = plant.started()
        nodes = resumed.moved(plant.model.all_delays) if resumed else 0
        if nodes > SAME_LOOP:
            raise LabFitError(
                f"{plant.name} is not the loop that the run began on: a delay differs by "
                f"{nodes:.2f} nodes. Resume it on that loop, or train anew on this one."
            )
        if resumed and resumed.state["step"]:
            resumed.set_up(plant)
            trainer = Trainer(dataset, plant)
            trainer.restore(resumed.arrays, resumed.state)
        elif plant.recipe.training.optimiser == "ridge":
            trainer = Trainer(dataset, *tuned_reservoir(plant, dataset))
        else:
            trainer = Trainer(dataset, plant, best_start(plant, dataset))
        plant = trainer.plant
        trainer.run(phases_of(plant.recipe, bool(plant.bench), plant.in_loop(dataset.train)))
        tested = trainer.test()
        linear = linear_baseline(dataset, plant.control)
    except (Stopped, RigError, KeyboardInterrupt):
        if path:
            text = f"The run so far is kept. To go on: {Remedy.RESUME.format(path)}"
            plant.control.emit(Notice(text))
        raise
    speed, shots = trainer.examples_per_second, shots + plant.shots
    result = result_of(
        path, plant, trainer.network, trainer.metric, tested.score, shots, began, speed
    )
    result = beside_twin(result, plant, trainer.network, dataset.schema, dataset.test, tested)
    result = judged(result, dataset.schema, dataset.test, tested.outputs, linear)
    plant.control.emit(Finished(result, tested.outputs, tested.targets))
    return result


def _command(name: str, plant: Plant, changes: Mapping[str, object]) -> str:
    words = ["labfit", "train", name, "--rig", plant.name, "--seed", str(plant.recipe.seed)]
    for option, file in ("--data", plant.recipe.data.path), ("--calibration", plant.given):
        words += [option, str(file)] if file else []
    for key, value in changes.items():
        if key not in ("seed", "data.path"):
            words += ["--set", f"{key}={as_typed(value)}"]
    return shlex.join(words)
