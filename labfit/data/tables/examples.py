"""Tables to classify or regress."""

from dataclasses import replace
from functools import partial

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.groups import groups_of, notes_on_groups
from labfit.data.settings import DataSettings
from labfit.data.source import Array, RawData, checksum, classes_of, one_hot, split_at_random
from labfit.data.tables import columns, gaps, roles
from labfit.data.tables.identifiers import is_whole
from labfit.data.tables.sheet import Sheet, key
from labfit.errors import LabFitError

FEW_CLASSES, MAX_NUMBERED_CLASSES = 10, 30


def table(settings: DataSettings, known: Schema | None) -> RawData:
    sheet = columns.open_table(settings.existing_path())
    schema, notes = (known, []) if known else _schema(sheet, settings)
    (target,) = sheet.find([schema.target])
    values = columns.encode(sheet, schema.columns)
    if schema.task == "classification":
        strata = columns.codes(sheet, target, schema.output_names)
        targets, kept = one_hot(strata, schema.outputs), strata >= 0
    else:
        strata, targets = np.zeros(len(values), int), sheet.matrix([target], gaps=True)
        kept = ~np.isnan(targets[:, 0])
    if not kept.any():
        raise sheet.error(0, target, "the column is empty. Name another in data.target.")
    if missing := np.count_nonzero(~kept):
        notes.append(f"Left out {gaps.counted(missing, 'row')} with no {schema.target}.")
    if schema.version > 1:
        kept &= ~_rows_with_sentinels(sheet, schema, [*values.T, targets[:, 0]], notes)
    subjects = columns.subjects(sheet, schema)
    (rows,) = np.nonzero(kept)
    rows = rows[_own_order([*values.T, *targets.T, *subjects])[rows].argsort(kind="stable")]
    values, targets, strata = values[rows], targets[rows], strata[rows]
    subjects = [codes[rows] for codes in subjects]
    groups = groups_of(values, targets, subjects) if schema.version > 1 else None
    notes += columns.notes_on_gaps(values, schema)
    notes += [] if known else notes_on_groups(groups, schema.subjects, "rows")
    schema = schema.model_copy(update={"checksum": checksum([values, targets, *subjects])})
    split = partial(split_at_random, settings, strata, 0.2, 0.15, groups)
    beside = {} if groups is None else {"groups": groups}
    return RawData(schema, values, targets, split, "columns", tuple(notes), beside)


def _schema(sheet: Sheet, settings: DataSettings) -> tuple[Schema, list[str]]:
    found = roles.assign(sheet, settings)
    schema, notes = columns.schema_of(sheet, found), columns.notes_on(found, settings)
    target = next(column for column in found if column.role == "target")
    missing = sheet.gaps(target.place, target.kind == "number")
    if sheet.is_parsed(target.place):
        missing = missing | gaps.sentinels(sheet.frame[target.place].to_numpy(float))
    labelled = replace(sheet, frame=sheet.frame[[target.place]][~missing])
    if labelled.frame.empty:
        return schema, notes
    if settings.task == "classification" or (
        not settings.task and _holds_classes(labelled, target, notes)
    ):
        names, _ = classes_of(columns.labels(labelled, target.place), None)
        update = {"task": "classification", "outputs": len(names), "output_names": names}
        schema = schema.model_copy(update=update)
    return schema, notes


def _holds_classes(sheet: Sheet, target: roles.Column, notes: list[str]) -> bool:
    """Text does, and so do a few whole numbers that repeat."""
    column, rows = target.place, len(sheet.frame)
    if target.kind != "number" and not sheet.holds_numbers(column):
        if len(set(sheet.texts(column))) == rows:
            problem = "no label occurs twice. Name the column to predict in data.target."
            raise sheet.error(0, column, problem)
        return True
    try:
        numbers = sheet.numbers(column)
    except LabFitError as error:
        if sheet.is_parsed(column) or sheet.frame[column].nunique() > MAX_NUMBERED_CLASSES:
            raise
        raise LabFitError(
            f'{error} If these are labels, set data.task = "classification".'
        ) from None
    if not is_whole(numbers):
        return False
    counts = np.unique_counts(numbers).counts
    if len(counts) > min(MAX_NUMBERED_CLASSES, rows / 4):
        return False
    # A quantity is rare at the ends of its range, but many classes are collected evenly.
    is_named = key(target.name) in ("label", "class", "category")
    classes = len(counts) <= FEW_CLASSES or is_named or counts.max() <= 1.5 * counts.min()
    taken, other = ("classes", "regression") if classes else ("a quantity", "classification")
    if len(counts) > 2:
        notes.append(
            f"{target.name} holds {len(counts)} different whole numbers, which are taken as "
            f'{taken}. For {other}, set data.task = "{other}".'
        )
    return bool(classes)


def _rows_with_sentinels(
    sheet: Sheet, schema: Schema, values: list[Array], notes: list[str]
) -> Array:
    """They are left out and not filled in, since such a number may mean "off the scale"."""
    names, rows, cells = (*schema.input_names, schema.target), np.zeros(len(values[0]), bool), []
    for name, column in zip(names, values, strict=True):
        if (found := gaps.sentinels(column)).any():
            places = gaps.listed([str(row) for row in sheet.frame.index[found]], 5)
            cells.append(f"{column[found][0]:g} in {name} (row{'s' * (',' in places)} {places})")
            rows |= found
    count, where = np.count_nonzero(rows), gaps.listed(cells, 5)
    if count > len(rows) / 4:
        raise LabFitError(
            f"In {sheet.path}, {count:,} rows hold a number that seems to mean no reading: "
            f"{where}. Empty those cells to have them filled in."
        )
    if count:
        notes.append(
            f"Left out {gaps.counted(count, 'row')} with a number that means no reading: {where}."
        )
    return rows


def _own_order(values: list[Array]) -> Array:
    """A hash of each row. In its order, a copy that someone has sorted has the same splits."""
    hashes = np.zeros(len(values[0]), np.uint64)
    for column in values:
        hashes += (column.astype(np.float32) + 0).view(np.uint32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes
