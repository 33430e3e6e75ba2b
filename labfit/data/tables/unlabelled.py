"""Finding a trained network's input columns in a new file."""

import re
from dataclasses import replace

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.source import Array
from labfit.data.tables.files import TARGET_ARRAYS
from labfit.data.tables.identifiers import TIME, counts_rows, is_whole
from labfit.data.tables.sheet import Sheet, key
from labfit.errors import LabFitError

EXTRA = re.compile("|".join([TIME.pattern, *TARGET_ARRAYS]))
UNNAMED = re.compile(r"column (\d+)")


def built_in_inputs(sheet: Sheet, schema: Schema) -> Array:
    """A built-in set has no column names, so it takes all, in order."""
    # Pictures saved with their label, and a series with its times, are recognised by name.
    used = [j for j in sheet.columns if not EXTRA.fullmatch(key(sheet.name(j)))]
    if schema.image and (len(sheet.frame), len(used)) == schema.image:
        return sheet.matrix(used).reshape(1, -1)
    if len(used) != schema.inputs:
        raise LabFitError(
            f"{sheet.path} has {len(used)} columns, but the network takes {schema.inputs}. "
            "Give a row for each example, with its inputs only."
        )
    return sheet.matrix(used)


def aligned(sheet: Sheet, schema: Schema) -> Sheet:
    """Columns without a name are known by their place alone, so one too many shifts them all."""
    if not any(map(UNNAMED.fullmatch, schema.columns)):
        return sheet
    trained = {*schema.columns, *schema.left_out, *schema.subjects, schema.target}
    width = sum(bool(UNNAMED.fullmatch(name)) for name in trained)
    places = [j for j in sheet.columns if UNNAMED.fullmatch(sheet.name(j))]
    if places and sheet.name(places[0]) in schema.columns and _is_index(sheet, places[0], schema):
        problem = "this index column was not in training, and shifts the others. Delete it."
        raise sheet.error(0, places[0], problem)
    target = UNNAMED.fullmatch(schema.target)
    if target and len(places) == width - 1:  # the columns after the absent target move up
        names = [sheet.name(j) for j in range(sheet.columns[-1] + 1)]
        for j in (j for j in places if j + 1 >= int(target[1])):
            names[j] = f"column {j + 2}"
        return replace(sheet, names=names)
    if places and len(places) != width:
        raise LabFitError(
            f"{sheet.path} has {len(places)} columns without a name, but the training data had "
            f"{width}. Give the same columns in the same order, with or without the target."
        )
    return sheet


def _is_index(sheet: Sheet, place: int, schema: Schema) -> bool:
    """Whole numbers, where training had fractions or where they count the rows."""
    name = sheet.name(place)
    if schema.columns[name] or not sheet.is_parsed(place):
        return False
    values = sheet.frame[place].to_numpy(float)
    if not is_whole(values) or len(np.unique(values)) < len(values):
        return False
    if len(sheet.columns) == 1:
        return False
    had_fractions = not schema.trend and any(ends[0] % 1 for ends in schema.input_range)
    if had_fractions and (len(values) > 2 or values[0] in (0, 1)):
        return True
    counts = counts_rows(values, "") or (len(values) > 1 and (np.diff(values) == 1).all())
    return bool(counts and len(schema.columns) > 1)  # a lone input may be a swept setting
