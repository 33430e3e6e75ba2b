"""From a recipe's `[data]` table to scaled splits."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from labfit.data import landmarks
from labfit.data.built_in import generated, images
from labfit.data.dataset import Dataset, Schema, Split, Values
from labfit.data.settings import DataSettings
from labfit.data.signals import examples as signals
from labfit.data.signals.resample import resample
from labfit.data.source import Array, RawData, Rows
from labfit.data.tables import examples as tables
from labfit.data.tables import series, windows
from labfit.errors import LabFitError

READERS = {
    "digits": images.digits,
    "mnist": images.mnist,
    "fashion-mnist": images.mnist,
    "narma10": generated.narma10,
    "mackey-glass": generated.mackey_glass,
    "equalisation": generated.equalisation,
    "antiderivative": generated.antiderivative,
    "santafe": series.santafe,
    "ecg200": signals.signals,
    "signals": signals.signals,
    "table": tables.table,
    "series": series.series,
}
WIDE = 30  # the ratio of strong signals to weak ones, beyond which they are compressed
COMPRESSED = "The signals' sizes span decades, so the network sees them on a logarithmic scale."
UNGROUPED = (
    "This run keeps the split of an earlier LabFit. If its data have repeated rows, subjects or a "
    "row counter, the score may be too good; train again to find out."
)


def load(settings: DataSettings, schema: Schema | None = None) -> Dataset:
    """A run's stored `schema` keeps its scaling and classes, but not its samples or checksum."""
    source = _read(settings, schema)
    train, validation, test = source.split()
    schema = _adapted(schema, source) if schema else _marked(source, train)
    first = _examples(source, schema, train)
    if schema.is_series:
        if schema.version > 1 and len(first) >= settings.washout:
            first = windows.padded(first, settings.washout, settings.window)
        first = windows.overlapping(first, settings.washout, settings.window)
    second, third = (_scored(source, schema, rows, settings) for rows in (validation, test))
    return Dataset(schema, first, second, third, source.notes + (COMPRESSED,) * bool(schema.knee))


def load_test(
    settings: DataSettings, schema: Schema, tell: Callable[[str], object] = lambda note: None
) -> Split:
    """The test split of the data that was trained on; of a user's other data, all of it."""
    source = _read(settings, schema)
    if source.schema.checksum == schema.checksum or schema.image:  # IDX files name their own
        rows = source.split()[2]
        if schema.version == 1 and settings.kind in ("table", "signals"):
            tell(UNGROUPED)
    else:
        rows = np.arange(settings.washout if schema.is_series else 0, len(source.inputs))
        marks = _marks(source, _adapted(schema, source))
        if landmarks.are_among(schema.landmarks, schema.rows or 1, marks):
            raise LabFitError(
                f"{settings.path} holds examples that the network was trained on, which would "
                "flatter its score. Give only new examples, or the training data unchanged."
            )
        for note in source.notes:
            tell(note)
    if not len(rows):
        raise LabFitError(
            f"{settings.path} ends within the wash-out of {settings.washout} steps. "
            "Give a longer series."
        )
    return _scored(source, _adapted(schema, source), rows, settings)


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
    update = source.schema.model_dump(include=own)
    if len(schema.input_shift) > 1 and schema.input_points:  # the mean signal, at other points
        mean = resample(np.array(schema.input_shift), source.schema.inputs)
        update["input_shift"] = tuple(mean.tolist())
    return schema.model_copy(update=update)


def _marked(source: RawData, train: Rows) -> Schema:
    schema = _fit_scaling(source, train)
    if not schema.checksum or schema.image:
        return schema
    chosen = landmarks.choose(_marks(source, schema), train)
    return schema.model_copy(update={"landmarks": chosen, "rows": len(source.inputs)})


def _marks(source: RawData, schema: Schema) -> Array:
    inputs = scaled_inputs(source.inputs, schema)
    if schema.trend and schema.trend.season:  # these two depend on where the file begins
        inputs = inputs[:, :-2]
    return landmarks.project(inputs, schema.is_series)


def _fit_scaling(source: RawData, rows: Rows) -> Schema:
    schema = source.schema
    fitted: dict[str, object] = {}
    if source.scaling == "centre":
        fitted["input_shift"] = (float(source.inputs[rows].mean()),)
    elif source.scaling != "none":
        columns = source.inputs.shape[1] if source.scaling == "columns" else 1
        inputs = source.inputs[rows].reshape(-1, columns)
        fitted["input_shift"], fitted["input_scale"], *ends = _statistics(inputs)
        fitted["input_range"] = tuple(ends)
        if source.scaling == "signal":
            fitted |= _signal_scaling(source.inputs[rows], bool(schema.band))
        if schema.task != "classification":
            fitted["output_shift"], fitted["output_scale"], *_ = _statistics(source.targets[rows])
    return schema.model_copy(update=fitted)


def _signal_scaling(values: Array, are_spectra: bool) -> dict[str, object]:
    """What the classes share would drown how they differ, as strong signals would weak ones."""
    weak, strong = np.quantile(np.sqrt(np.square(values, dtype=float).mean(1)), (0.1, 0.9))
    knee = float(weak) if strong > WIDE * weak and not are_spectra else 0.0
    values = np.arcsinh(values / knee) if knee else values
    mean = values.mean(axis=0, dtype=float)
    spread = float(np.std(values - mean)) or 1.0
    return {"knee": knee, "input_shift": tuple(mean.tolist()), "input_scale": (spread,)}


def _statistics(values: Array) -> list[tuple[float, ...]]:
    """Each column's mean, spread, lowest and highest value, without its gaps."""
    known: Any = ~gaps if (gaps := np.isnan(values)).any() else True
    if gaps.all(axis=0).any():
        values, known = np.where(gaps.all(axis=0), 0, values), known | gaps.all(axis=0)
    mean, spread = values.mean(0, float, where=known), values.std(0, float, where=known)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    spread[low == high] = 1
    return [tuple(each.tolist()) for each in (mean, spread, low, high)]


def scaled_inputs(values: Array, schema: Schema) -> Values:
    """A gap becomes the training split's mean or, if it was too low to read, its lowest value."""
    if schema.below_limit:
        is_low = np.isin(schema.input_names, schema.below_limit) & np.isnan(values)
        values = np.where(is_low, schema.input_range[0], values)
    if schema.knee:
        values = np.arcsinh(values / schema.knee)
    scaled = _scaled(values, schema.input_shift, schema.input_scale)
    if schema.columns:
        scaled[np.isnan(scaled)] = 0
    return scaled


def _scaled(values: Array, shift: tuple[float, ...], scale: tuple[float, ...]) -> Values:
    # Doubles are shifted as doubles: 193 THz may vary only in its ninth digit.
    precision = np.result_type(values, np.float32)
    result: Array = values - np.array(shift, precision)
    result /= np.array(scale, precision)
    return result.astype(np.float32, copy=False)


def _examples(source: RawData, schema: Schema, rows: Rows) -> Split:
    inputs = scaled_inputs(source.inputs[rows], schema)
    targets = _scaled(source.targets[rows], schema.output_shift, schema.output_scale)
    beside = {k: v[rows] if v.ndim == 1 else v[rows, None] for k, v in source.beside.items()}
    return Split(inputs.reshape(len(rows), -1, schema.inputs), targets[:, None], **beside)


def _scored(source: RawData, schema: Schema, rows: Rows, settings: DataSettings) -> Split:
    if not schema.is_series:
        return _examples(source, schema, rows)
    steps = _examples(source, schema, np.arange(rows[0] - settings.washout, rows[-1] + 1))
    if np.isnan(steps.targets[settings.washout :]).all():
        raise LabFitError(
            f"{settings.path} has no {schema.target} in all the steps that validate or test. "
            "Fill that gap, or give the series before or after it."
        )
    return windows.tiled(steps, settings.washout, settings.window)
