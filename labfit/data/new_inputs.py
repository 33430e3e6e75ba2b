"""A file of examples to predict from, read as the training data were."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labfit.data.dataset import Schema, Split, Values
from labfit.data.load import scaled_inputs
from labfit.data.settings import SIGNALS, DataSettings
from labfit.data.signals import examples as signals
from labfit.data.source import Array
from labfit.data.tables import columns, gaps, series, unlabelled, windows
from labfit.data.tables.clock import in_time_order
from labfit.data.tables.trend import Steps

MARGIN = 0.1  # of an input's training range, by which a value may lie outside it


@dataclass(frozen=True)
class NewInputs:
    examples: Values  # (examples, steps, inputs), scaled
    scored: int  # steps at the end of each example
    outside: Array  # for each of the file's rows, whether it is far outside the training range
    notes: list[str]
    steps: Steps | None = None
    order: Array | None = None  # a series' step for each of the file's rows

    def by_row(self, outputs: Array) -> Array:
        """Unscaled outputs (examples, scored, outputs), as a row for each of the file's."""
        rows = outputs.reshape(-1, outputs.shape[-1])[: len(self.outside)]
        if self.steps is None:
            return rows
        return np.asarray((self.steps.level[:, None] + self.steps.unit[:, None] * rows)[self.order])


def read_inputs(path: Path, settings: DataSettings, schema: Schema) -> NewInputs:
    steps, order = None, None
    notes: list[str] = []
    if settings.kind in SIGNALS:
        values = signals.sampled(signals.unlabelled(path, settings, schema), schema)
    elif not schema.columns:
        sheet = columns.open_table(path)
        if schema.is_series:
            sheet = in_time_order(sheet, None, None).sheet
        values = unlabelled.built_in_inputs(sheet, schema)
        if schema.is_series:
            steps = Steps(values, np.zeros(len(values)), np.ones(len(values)))
            order = np.argsort(sheet.frame.index.to_numpy())
    else:
        sheet = unlabelled.aligned(columns.open_table(path), schema)
        if schema.is_series:
            steps, order, notes = series.to_forecast(sheet, settings, schema)
            values = steps.inputs
        else:
            values = columns.encode(sheet, schema.columns)
            notes = columns.notes_on_gaps(values, schema)
    far = _far(values, schema)
    outside = np.asarray((far if order is None else far[order]).any(axis=1))
    if outside.any():
        names = [
            name for name, column in zip(schema.input_names, far.T, strict=False) if column.any()
        ]
        notes.append(
            f"{np.count_nonzero(outside):,} of {len(outside):,} rows lie far outside the training "
            f"range{f' of {gaps.listed(names)}' * bool(names)}, so their predictions cannot be "
            "trusted. The column outside_training_range marks them."
        )
    scaled = scaled_inputs(values, schema)
    if not schema.is_series:
        return NewInputs(scaled.reshape(len(values), -1, schema.inputs), 1, outside, notes)
    # In windows, as it was tested, so that any length fits a rig.
    played = np.pad(scaled, ((settings.washout, 0), (0, 0)), mode="edge")[:, None]
    split = windows.tiled(Split(played, played), settings.washout, settings.window)
    return NewInputs(split.inputs, settings.window, outside, notes, steps, order)


def _far(values: Array, schema: Schema) -> Array:
    if not schema.checksum or schema.image:
        return np.zeros(values.shape, bool)
    # A run that did not record its range is taken to have seen three standard deviations.
    mean, spread = np.array(schema.input_shift), np.array(schema.input_scale)
    low, high = np.array(schema.input_range or (mean - 3 * spread, mean + 3 * spread))
    margin = MARGIN * (high - low)
    return np.asarray((values < low - margin) | (values > high + margin))
