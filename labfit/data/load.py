"""From a recipe's `[data]` table to scaled splits."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from labfit.data import landmarks
from labfit.data.built_in import generated, images
from labfit.data.dataset import Dataset, Schema, Split, Values
from labfit.data.settings import SIGNALS, DataSettings
from labfit.data.signals import examples as signals
from labfit.data.source import Array, RawData, Rows
from labfit.data.tables import examples as tables
from labfit.data.tables import windows
from labfit.errors import LabFitError

READERS = {
    "digits": images.digits,
    "mnist": images.mnist,
    "fashion-mnist": images.mnist,
    "narma10": generated.narma10,
    "mackey-glass": generated.mackey_glass,
    "equalisation": generated.equalisation,
    "antiderivative": generated.antiderivative,
    "santafe": tables.santafe,
    "ecg200": signals.signals,
    "signals": signals.signals,
    "table": tables.table,
    "series": tables.series,
}


def load(settings: DataSettings, schema: Schema | None = None) -> Dataset:
    """A run's stored `schema` keeps its scaling and classes, but not its samples or checksum."""
    source = _read(settings, schema)
    train, validation, test = source.split()
    schema = _adapted(schema, source) if schema else _marked(source, train)
    first = _examples(source, schema, train)
    if schema.is_series:
        steps = first.inputs[:, 0], first.targets[:, 0]
        first = windows.overlapping(*steps, settings.washout, settings.window)
    held_out = (_scored(source, schema, rows, settings) for rows in (validation, test))
    return Dataset(schema, first, *held_out)


def load_test(settings: DataSettings, schema: Schema) -> Split:
    """The test split of the data that was trained on; of a user's other data, all of it."""
    source = _read(settings, schema)
    if source.schema.checksum == schema.checksum or schema.image:  # IDX files name their own
        rows = source.split()[2]
    else:
        rows = np.arange(settings.washout if schema.is_series else 0, len(source.inputs))
        if landmarks.are_among(schema.landmarks, schema.rows or 1, _marks(source, schema)):
            raise LabFitError(
                f"{settings.path} holds examples that the network was trained on, which would "
                "flatter its score. Give only new examples, or the training data unchanged."
            )
    if not len(rows):
        raise LabFitError(
            f"{settings.path} ends within the wash-out of {settings.washout} steps. "
            "Give a longer series."
        )
    return _scored(source, _adapted(schema, source), rows, settings)


def read_inputs(path: Path, settings: DataSettings, schema: Schema) -> Values:
    """New inputs, scaled as in training: (examples, steps, inputs). A series is one example."""
    if settings.kind in SIGNALS:
        values = signals.sampled(signals.unlabelled(path, settings, schema), schema)
    else:
        values = tables.raw_inputs(path, schema)
    examples = 1 if schema.is_series else len(values)
    values = _scaled(values, schema.input_shift, schema.input_scale)
    return values.reshape(examples, -1, schema.inputs)


def _read(settings: DataSettings, known: Schema | None) -> RawData:
    source = READERS[settings.kind](settings, known)
    if not (settings.path and source.schema.checksum):
        return source
    origin = hashlib.sha256(bytes(settings.path.expanduser().resolve())).hexdigest()
    if known and known.origin == origin and known.checksum != source.schema.checksum:
        raise LabFitError(
            f"{settings.path} has changed since training, so its test examples are no longer "
            "known. Restore it, or give only new examples under another name."
        )
    return replace(source, schema=source.schema.model_copy(update={"origin": origin}))


def _adapted(schema: Schema, source: RawData) -> Schema:
    own = {"inputs", "input_points", "image", "samples", "checksum"}
    return schema.model_copy(update=source.schema.model_dump(include=own))


def _marked(source: RawData, train: Rows) -> Schema:
    schema = _fit_scaling(source, train)
    if not schema.checksum or schema.image:
        return schema
    chosen = landmarks.choose(_marks(source, schema), train)
    return schema.model_copy(update={"landmarks": chosen, "rows": len(source.inputs)})


def _marks(source: RawData, schema: Schema) -> Array:
    inputs = _scaled(source.inputs, schema.input_shift, schema.input_scale)
    return landmarks.project(inputs, schema.is_series)


def _fit_scaling(source: RawData, rows: Rows) -> Schema:
    schema = source.schema
    fitted: dict[str, tuple[float, ...]] = {}
    if source.scaling == "centre":
        fitted["input_shift"] = (float(source.inputs[rows].mean()),)
    elif source.scaling != "none":
        columns = source.inputs.shape[1] if source.scaling == "columns" else 1
        inputs = source.inputs[rows].reshape(-1, columns)
        fitted["input_shift"], fitted["input_scale"] = _moments(inputs)
        if schema.task != "classification":
            fitted["output_shift"], fitted["output_scale"] = _moments(source.targets[rows])
    return schema.model_copy(update=fitted)


def _moments(values: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    mean, spread = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    spread[np.ptp(values, axis=0) == 0] = 1
    return tuple(mean.tolist()), tuple(spread.tolist())


def _scaled(values: Array, shift: tuple[float, ...], scale: tuple[float, ...]) -> Values:
    # Doubles are shifted as doubles: 193 THz may vary only in its ninth digit.
    precision = np.result_type(values, np.float32)
    result: Array = values - np.array(shift, precision)
    result /= np.array(scale, precision)
    return result.astype(np.float32, copy=False)


def _examples(source: RawData, schema: Schema, rows: Rows) -> Split:
    inputs = _scaled(source.inputs[rows], schema.input_shift, schema.input_scale)
    targets = _scaled(source.targets[rows], schema.output_shift, schema.output_scale)
    return Split(inputs.reshape(len(rows), -1, schema.inputs), targets[:, None])


def _scored(source: RawData, schema: Schema, rows: Rows, settings: DataSettings) -> Split:
    if not schema.is_series:
        return _examples(source, schema, rows)
    steps = _examples(source, schema, np.arange(rows[0] - settings.washout, rows[-1] + 1))
    return windows.tiled(steps.inputs[:, 0], steps.targets[:, 0], settings.washout, settings.window)
