"""Tables to classify or regress, and series to forecast."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.source import (
    Array,
    RawData,
    checksum,
    classes_of,
    one_hot,
    split_at_random,
    split_in_order,
)
from labfit.data.tables import columns
from labfit.data.tables.files import TARGET_ARRAYS, read_sheet
from labfit.data.tables.sheet import Sheet, key
from labfit.errors import LabFitError

CLOCK = re.compile(r"(t|time|date|datetime|timestamp|seconds?|step|day|year)(\b|_).*")
EXTRA = re.compile("|".join([CLOCK.pattern, *TARGET_ARRAYS]))
MAX_NUMBERED_CLASSES = 30


def table(settings: DataSettings, known: Schema | None) -> RawData:
    sheet, target = _open(settings, known)
    if known:
        schema = known
    else:
        inputs = [j for j in _candidates(sheet, settings) if j != target]
        schema = _schema(sheet, inputs, target)
        if settings.task == "classification" or (not settings.task and _classes(sheet, target)):
            names, _ = classes_of(columns.labels(sheet, target), None)
            update = {"task": "classification", "outputs": len(names), "output_names": names}
            schema = schema.model_copy(update=update)
    values = columns.encode(sheet, schema.columns)
    if schema.task == "classification":
        strata = columns.codes(sheet, target, schema.output_names)
        targets = one_hot(strata, schema.outputs)
    else:
        strata, targets = np.zeros(len(values), int), sheet.matrix([target])
    order = _own_order([*values.T, *targets.T])
    values, targets, strata = values[order], targets[order], strata[order]
    schema = schema.model_copy(update={"checksum": checksum([values, targets])})
    split = partial(split_at_random, settings, strata, test=0.2, validation=0.15)
    return RawData(schema, values, targets, split, "columns")


def series(settings: DataSettings, known: Schema | None) -> RawData:
    """At each step the network sees one row, and predicts the next row's target."""
    sheet, target = _open(settings, known)
    _check_order(sheet)
    if known:
        schema = known
    else:
        inputs = _candidates(sheet, settings)
        if not settings.columns:
            inputs = [
                j for j in sheet.columns if j == target or (j in inputs and not _clock(sheet, j))
            ]
        sheet.numbers(target)
        schema = _schema(sheet, inputs, target).model_copy(update={"task": "forecast"})
    values, targets = columns.encode(sheet, schema.columns), sheet.matrix([target])
    schema = schema.model_copy(update={"checksum": checksum([values, targets])})
    ahead = settings.horizon or 1
    split = partial(split_in_order, settings, len(targets[ahead:]), test=0.2, validation=0.15)
    return RawData(schema, values[:-ahead], targets[ahead:], split, "columns")


def santafe(settings: DataSettings, known: Schema | None) -> RawData:
    path = settings.existing_path()
    sheet = read_sheet(path / "laser.txt" if path.is_dir() else path)
    values = sheet.matrix(sheet.columns)[:5000]
    if values.shape != (5000, 1):
        raise LabFitError(
            f"{sheet.path} is not the Santa Fe series, a column of 5,000 or more numbers. "
            "For your own data, use the recipe series."
        )
    names = ("intensity",)
    schema = Schema(task="forecast", inputs=1, outputs=1, input_names=names, output_names=names)
    ahead = settings.horizon or 1
    split = partial(split_in_order, settings, len(values[ahead:]), test=1000, validation=500)
    return RawData(schema, values[:-ahead], values[ahead:], split, "columns")


def raw_inputs(path: Path, schema: Schema) -> Array:
    """Rows to predict from. A built-in set has no column names, so it takes all, in order."""
    sheet = read_sheet(path)
    columns.check_rows(sheet)
    if schema.task == "forecast":
        _check_order(sheet)
    if schema.columns:
        return columns.encode(sheet, schema.columns)
    # Pictures saved with their label, and a series with its times, are recognised by name.
    used = [j for j in sheet.columns if not EXTRA.fullmatch(key(sheet.name(j)))]
    if schema.image and (len(sheet.frame), len(used)) == schema.image:
        return sheet.matrix(used).reshape(1, -1)
    if len(used) != schema.inputs:
        raise LabFitError(
            f"{path} has {len(used)} columns, but the network takes {schema.inputs}. "
            "Give a row for each example, with its inputs only."
        )
    return sheet.matrix(used)


def _check_order(sheet: Sheet) -> None:
    """Many exports put the newest row first, which would forecast the past."""
    import pandas as pd

    for column in sheet.columns:
        if sheet.holds_dates(column):
            readings = [
                pd.to_datetime(sheet.sample(column), "coerce", day_first, format="mixed", utc=True)
                for day_first in (False, True)
            ]
        elif sheet.is_parsed(column) and CLOCK.fullmatch(key(sheet.name(column))):
            readings = [sheet.frame[column]]
        else:
            continue
        if any(times.is_monotonic_increasing for times in readings):
            return
        if any(times.is_monotonic_decreasing for times in readings):
            raise sheet.error(0, column, "time runs backwards. Sort the rows, oldest first.")


def _open(settings: DataSettings, known: Schema | None) -> tuple[Sheet, int]:
    sheet = read_sheet(settings.existing_path())
    columns.check_rows(sheet)
    name = known.target if known else settings.target
    target = sheet.find([name])[0] if name else sheet.columns[-1]
    if sheet.holds_dates(target):
        raise sheet.error(0, target, "dates cannot be predicted. Name a column in data.target.")
    return sheet, target


def _candidates(sheet: Sheet, settings: DataSettings) -> list[int]:
    if settings.columns:
        return sheet.find(list(settings.columns))
    return [column for column in sheet.columns if columns.is_input(sheet, column)]


def _schema(sheet: Sheet, inputs: list[int], target: int) -> Schema:
    described = columns.describe(sheet, inputs)
    names, used = columns.input_names(described), {target, *inputs}
    sheet.find([sheet.name(target)])  # the name must find it again
    return Schema(
        task="regression",
        inputs=len(names),
        outputs=1,
        input_names=names,
        output_names=(sheet.name(target),),
        columns=described,
        target=sheet.name(target),
        left_out=tuple(sheet.name(j) for j in sheet.columns if j not in used),
    )


def _own_order(values: list[Array]) -> Array:
    """By a hash of each row, so that a copy that someone has sorted has the same splits."""
    hashes = np.zeros(len(values[0]), np.uint64)
    for column in values:
        hashes += (column.astype(np.float32) + 0).view(np.uint32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes.argsort(kind="stable")


def _classes(sheet: Sheet, column: int) -> bool:
    """Text is, and so are a few whole numbers that repeat."""
    if not sheet.holds_numbers(column):
        if len(set(sheet.texts(column))) == len(sheet.frame):
            problem = "no label occurs twice. Name the column to predict in data.target."
            raise sheet.error(0, column, problem)
        return True
    try:
        values = np.unique(sheet.numbers(column))
    except LabFitError as error:
        if sheet.is_parsed(column) or sheet.frame[column].nunique() > MAX_NUMBERED_CLASSES:
            raise
        raise LabFitError(
            f'{error} If these are labels, set data.task = "classification".'
        ) from None
    return not (values % 1).any() and len(values) <= min(MAX_NUMBERED_CLASSES, len(sheet.frame) / 4)


def _clock(sheet: Sheet, column: int) -> bool:
    """A column that only rises leaves its training range as soon as the test begins."""
    if not sheet.holds_numbers(column):
        return False
    steps = np.diff(sheet.numbers(column))
    named = CLOCK.fullmatch(key(sheet.name(column)))
    return bool((steps >= 0).all() if named else (steps > 0).all())
