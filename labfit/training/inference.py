"""Evaluating a recorded network, and predicting with it, on any rig."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from labfit.data.dataset import Schema, Split
from labfit.data.load import load, load_test
from labfit.data.new_inputs import read_inputs
from labfit.data.settings import DataSettings
from labfit.data.signals.waveforms import signal_files
from labfit.data.write import write_csv
from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.files import File, check_new, new_file
from labfit.model.signals import Array
from labfit.network.conversions import weight_matrices
from labfit.rig.bench import Bench
from labfit.rig.connect import Rig
from labfit.training.events import Finished, Result
from labfit.training.learner import metric_of, outputs_of
from labfit.training.plants.adapting import refuse_overridden
from labfit.training.plants.plant import open_plant
from labfit.training.scores.baselines import Baseline, judged, linear_baseline
from labfit.training.scores.scoring import assess, beside_twin, infer
from labfit.training.trained import Trained, result_of

MAX_MATRIX_NODES = 5000


def evaluate(
    run: File,
    rig: Rig | Bench | None = None,
    *,
    data: File | None = None,
    changes: Mapping[str, object] | None = None,
    calibration: File | None = None,
    control: Control | None = None,
) -> Result:
    """Score a run's weights on the whole test split, by default on the run's own rig."""
    began, control, trained = time.perf_counter(), control or Control(), Trained(run, changes)
    settings, schema = trained.recipe.with_data(data).data, trained.schema
    test = load_test(settings, schema, lambda note: control.emit(Notice(note)))
    if test.inputs.shape[-1] != schema.inputs:  # the same functions, at other sample points
        schema = load(settings, schema).schema
    with open_plant(
        trained.recipe, rig or trained.run.header.rig, control, trained.nominal
    ) as plant:
        refuse_overridden(changes or {}, plant.name, plant.loop)
        plant, network, follow = trained.on(plant, schema, calibration, data)
        ready = time.perf_counter()
        tested = assess(plant, network, schema, test, "Testing", follow=follow)
        speed = len(test) / (time.perf_counter() - ready)
    path, metric = trained.run.path, metric_of(schema)
    linear = _linear(trained, settings, test, control)
    result = result_of(path, plant, network, metric, tested.score, plant.shots, began, speed)
    result = beside_twin(result, plant, network, schema, test, tested)
    result = judged(result, schema, test, tested.outputs, linear)
    control.emit(Finished(result, tested.outputs, tested.targets))
    return result


def _linear(
    trained: Trained, settings: DataSettings, test: Split, control: Control
) -> Baseline | None:
    """As the run stored it or, for other test data, fitted again on the run's training data."""
    recorded, stored = Trained(trained.run.path).recipe.data, trained.run.result or {}
    if settings == recorded and stored.get("baselines"):
        return stored["baselines"]["linear"], stored["baseline_methods"]["linear"]
    gone = recorded.path and not recorded.path.exists()
    try:
        dataset = trained.training_data(settings.path if gone else recorded.path)
        if dataset.train.inputs.shape[2] != test.inputs.shape[2]:
            raise LabFitError("They have another number of samples.")
    except LabFitError as cause:
        control.emit(Notice(f"The linear baseline needs the training data. {cause}"))
        return None
    return linear_baseline(replace(dataset, test=test), control)


def predict(
    run: File,
    inputs: File,
    rig: Rig | Bench | None = None,
    *,
    out: File | None = None,
    data: File | None = None,
    calibration: File | None = None,
    control: Control | None = None,
) -> dict[str, np.ndarray]:
    """Named columns of outputs for the examples in a file, also written to the CSV file `out`.

    `data` is where the training data have moved to. Another rig needs them.
    """
    control, trained = control or Control(), Trained(run)
    settings, schema = trained.recipe.data, trained.schema
    source, path = Path(inputs).expanduser(), check_new(out, ".csv") if out else None
    new = read_inputs(source, settings, schema)
    with open_plant(
        trained.recipe, rig or trained.run.header.rig, control, trained.nominal
    ) as plant:
        plant, network, follow = trained.on(plant, schema, calibration, data)
        outputs = outputs_of(
            schema, infer(plant, network, new.examples, new.scored, "Predicting", follow=follow)
        )
    columns = named_columns(schema, new.by_row(outputs))
    if new.outside.any():
        columns["outside_training_range"] = new.outside.astype(int)
    for note in new.notes:
        control.emit(Notice(note, warning=True))
    if source.is_dir():
        names = [file.relative_to(source).as_posix() for file in signal_files(source)]
        columns = {"file": np.array(names), **columns}
    if plant.simulated:
        control.emit(Notice(f"These predictions are simulated, on {plant.name}."))
    if path:
        write_csv(path, {name: column.tolist() for name, column in columns.items()})
    return columns


def discretise(run: File, nodes: int | None = None, *, out: File | None = None) -> dict[str, Array]:
    """The weight matrices of a run's step approximation, also written to the NPZ file `out`."""
    trained, path = Trained(run), check_new(out, ".npz") if out else None
    nodes = trained.recipe.network.nodes if nodes is None else nodes
    if not 1 <= nodes <= MAX_MATRIX_NODES:
        raise LabFitError(f"The number of nodes must be from 1 to {MAX_MATRIX_NODES:,}.")
    matrices = weight_matrices(trained.network(), nodes)
    if path:
        with new_file(path) as draft:
            np.savez(draft, allow_pickle=False, **matrices)
    return matrices


def named_columns(schema: Schema, outputs: Array) -> dict[str, np.ndarray]:
    names = schema.output_names or [f"output {k + 1}" for k in range(schema.outputs)]
    if schema.task != "classification":
        return dict(zip(names, outputs.T, strict=True))
    chances = {f"p({name})": column for name, column in zip(names, outputs.T, strict=True)}
    return {"prediction": np.array(names)[outputs.argmax(1)], **chances}
