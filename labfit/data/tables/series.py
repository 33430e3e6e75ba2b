"""Series to forecast."""

from dataclasses import replace
from functools import partial

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.source import Array, RawData, checksum, split_in_order
from labfit.data.tables import columns, gaps, roles, trend
from labfit.data.tables.clock import Ordered, in_time_order
from labfit.data.tables.files import read_sheet
from labfit.data.tables.sheet import Sheet
from labfit.errors import LabFitError


def series(settings: DataSettings, known: Schema | None) -> RawData:
    """At each step the network sees one row, and predicts the target `horizon` rows later."""
    ordered = in_order(columns.open_table(settings.existing_path()), settings, known)
    sheet, notes, schema = ordered.sheet, ordered.notes, known
    if not schema:
        found = columns_of(ordered, settings)
        target = next(column for column in found if column.role == "target")
        sheet.numbers(target.place, gaps=True)
        named = sheet.find(list(settings.columns or ()))
        schema = columns.schema_of(sheet, found, not named or target.place in named)
        schema = schema.model_copy(update={"task": "forecast", "below_limit": ()})
        notes += columns.notes_on(found, settings)
    wanted = sheet.numbers(sheet.find([schema.target])[0], gaps=True)
    if schema.version > 1:
        wanted = np.where(gaps.sentinels(wanted), np.nan, wanted)
    (present,) = np.nonzero(~np.isnan(wanted))
    ahead = settings.horizon or 1
    if len(present) <= ahead:
        raise LabFitError(
            f"{sheet.path} has {len(present)} values of {schema.target}, too few to forecast "
            f"{ahead} ahead. Give a longer series."
        )
    if missing := len(wanted) - len(present):
        notes.append(f"{missing:,} of the rows have no {schema.target}, so they are not scored.")
    rows = slice(present[0], present[-1] + 1)
    values, filled = read_steps(replace(sheet, frame=sheet.frame.iloc[rows]), schema)
    wanted, latest = wanted[rows, None], _held(wanted[rows, None])
    split = partial(split_in_order, settings, len(wanted) - ahead, test=0.2, validation=0.15)
    update: dict[str, object] = {"checksum": checksum([values, wanted])}
    if not known and settings.trend is not False:
        past = np.hstack([values, latest])[: split()[2][0]]
        fitted = trend.fit(past, ahead, settings.trend)
        notes += trend.describe(fitted, schema.target)
        extra = ("a season before", "in earlier seasons") * bool(fitted.season)
        names = (*schema.input_names, *(f"{schema.target} {when}" for when in extra))
        if any(fitted.smoothing) or any(fitted.floor) or fitted.season:
            update |= {"trend": fitted, "inputs": len(names), "input_names": names}
    schema = schema.model_copy(update=update)
    targets, beside = wanted[ahead:], {"last": latest[:-ahead]}
    if schema.trend:
        steps = trend.apply(np.hstack([values, latest]), ahead, schema.trend)
        level, unit = steps.level[:-ahead, None], steps.unit[:-ahead, None]
        values, targets = steps.inputs, (targets - level) / unit
        beside |= {"level": level, "unit": unit}
    return RawData(schema, values[:-ahead], targets, split, "columns", (*notes, *filled), beside)


def in_order(sheet: Sheet, settings: DataSettings, known: Schema | None) -> Ordered:
    if known and known.version == 1:
        return Ordered(sheet, [], [])
    return in_time_order(sheet, settings.clock, known.target if known else settings.target)


def columns_of(ordered: Ordered, settings: DataSettings) -> list[roles.Column]:
    """A column that only rises, or only falls, is another clock."""
    found = roles.assign(ordered.sheet, settings, ordered.clocks)
    for i, column in enumerate(found):
        if column.role == "input" and column.kind == "number" and not settings.columns:
            steps = np.diff(ordered.sheet.numbers(column.place, gaps=True))
            if (steps > 0).all() or (steps < 0).all():
                found[i] = replace(column, role="left out", reason=roles.COUNTS)
    return found


def read_steps(sheet: Sheet, schema: Schema) -> tuple[Array, list[str]]:
    """The input columns, with each gap filled from the step before it, and a note of that."""
    values = columns.encode(sheet, schema.columns)
    for column in values.T if schema.version > 1 else ():
        column[gaps.sentinels(column)] = np.nan
    counts = columns.count_gaps(values, schema.columns)
    return _held(values), gaps.filled(counts, "the value before")


def to_forecast(
    sheet: Sheet, settings: DataSettings, schema: Schema
) -> tuple[trend.Steps, Array, list[str]]:
    """A new series' steps, the step of each of the file's rows, and notes."""
    ordered = in_time_order(sheet, settings.clock, schema.target)
    values, filled = read_steps(ordered.sheet, schema)
    steps = trend.Steps(values, np.zeros(len(values)), np.ones(len(values)))
    if fitted := schema.trend:
        latest = np.zeros((len(values), 1))
        if fitted.smoothing[-1] or fitted.floor[-1] or fitted.season:
            own = schema.model_copy(update={"columns": {schema.target: ()}})
            latest = read_steps(ordered.sheet, own)[0]
        steps = trend.apply(np.hstack([values, latest]), settings.horizon or 1, fitted)
    return steps, np.argsort(ordered.sheet.frame.index.to_numpy()), ordered.notes + filled


def santafe(settings: DataSettings, known: Schema | None) -> RawData:
    path = settings.existing_path()
    sheet = read_sheet(path / "laser.txt" if path.is_dir() else path)
    values = sheet.matrix(sheet.columns)[:5000]
    if values.shape != (5000, 1):
        raise LabFitError(
            f"{sheet.path} is not the Santa Fe series, a column of 5,000 or more numbers. "
            "For your own data, use the recipe series."
        )
    names, ahead = ("intensity",), settings.horizon or 1
    schema = Schema(task="forecast", inputs=1, outputs=1, input_names=names, output_names=names)
    split = partial(split_in_order, settings, len(values[ahead:]), test=1000, validation=500)
    beside = {"last": values[:-ahead]}
    return RawData(schema, values[:-ahead], values[ahead:], split, "columns", (), beside)


def _held(values: Array) -> Array:
    import pandas as pd

    return np.asarray(pd.DataFrame(values).ffill()) if np.isnan(values).any() else values
