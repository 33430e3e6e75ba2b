"""From a recipe's `[data]` table to scaled splits."""

import numpy as np

from labfit.data import generated, images, series, signals, windows
from labfit.data.dataset import Dataset, Schema, Split, Values
from labfit.data.settings import DataSettings
from labfit.data.source import Array, Rows, Source

READERS = {
    "digits": images.digits,
    "mnist": images.mnist,
    "fashion-mnist": images.mnist,
    "narma10": generated.narma10,
    "antiderivative": generated.antiderivative,
    "santafe": series.santafe,
    "ecg200": signals.ecg200,
}


def load(settings: DataSettings, schema: Schema | None = None) -> Dataset:
    """A run's stored `schema` keeps its scaling and classes; the sample points are the data's."""
    source = READERS[settings.kind](settings, schema)
    if schema is None:
        schema = _fit_scaling(source)
    else:
        schema = schema.model_copy(
            update=source.schema.model_dump(include={"inputs", "input_points", "image"})
        )
    train, validation, test = source.parts
    first = _examples(source, schema, train)
    if schema.task == "forecast":
        steps = first.inputs[:, 0], first.targets[:, 0]
        first = windows.overlapping(*steps, settings.washout, settings.window)
    held_out = (_scored(source, schema, rows, settings) for rows in (validation, test))
    return Dataset(schema, first, *held_out)


def load_test(settings: DataSettings, schema: Schema) -> Split:
    """What `evaluate` scores."""
    return load(settings, schema).test


def _fit_scaling(source: Source) -> Schema:
    """Only the training rows are looked at."""
    schema, rows = source.schema, source.parts[0]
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
    result = values - np.array(shift, precision)
    result /= np.array(scale, precision)
    return result.astype(np.float32, copy=False)


def _examples(source: Source, schema: Schema, rows: Rows) -> Split:
    inputs = _scaled(source.inputs[rows], schema.input_shift, schema.input_scale)
    targets = _scaled(source.targets[rows], schema.output_shift, schema.output_scale)
    return Split(inputs.reshape(len(rows), -1, schema.inputs), targets[:, None])


def _scored(source: Source, schema: Schema, rows: Rows, settings: DataSettings) -> Split:
    if schema.task != "forecast":
        return _examples(source, schema, rows)
    steps = _examples(source, schema, np.arange(rows[0] - settings.washout, rows[-1] + 1))
    return windows.tiled(steps.inputs[:, 0], steps.targets[:, 0], settings.washout, settings.window)
