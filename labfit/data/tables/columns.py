"""A table's columns as a network's inputs."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.source import Array, in_order, one_hot
from labfit.data.tables.files import read_sheet
from labfit.data.tables.gaps import CUSTOMARY, are_too_low, filled, listed
from labfit.data.tables.roles import Column
from labfit.data.tables.sheet import NO_LABEL, NO_NUMBER, Sheet, key
from labfit.errors import LabFitError

TOTAL = re.compile(r"(grand )?totals?|sum|average|mean", re.I)


def open_table(path: Path) -> Sheet:
    check_rows(sheet := read_sheet(path))
    return sheet


def check_rows(sheet: Sheet) -> None:
    """Refuse rows that would pass for data: those that are too long, and a row of totals."""
    last_name = max((j for j, name in enumerate(sheet.names) if name), default=sheet.columns[-1])
    for column in sheet.columns:
        cells = sheet.frame[column]
        # A NumPy matrix has no names; a text file's header has one for each column.
        if column > last_name and (sheet.above or cells.count() < len(cells) / 2):
            problem = "the header has no name for this cell. Name its column, or correct the row."
            raise sheet.error(cells.notna().argmax(), column, problem)
        last = cells.iloc[-1]
        if TOTAL.fullmatch(str(last).strip(" :")) and len(cells) > 1 and sum(cells == last) == 1:
            raise sheet.error(-1, column, f"{last!r} marks a summary, not data. Delete the row.")


def labels(sheet: Sheet, column: int, gaps: bool = False) -> list[str]:
    """A column's texts, unless two of them look like one label typed in two ways."""
    texts = sheet.texts(column, gaps)
    spellings: dict[str, str] = {}
    counts = Counter(texts)
    for text, count in counts.most_common():
        other = spellings.setdefault(key(text).rstrip("."), text)
        # Co and CO may be two substances, but not if one of them is as rare as a slip.
        is_slip = len(text) > 2 or count <= counts[other] / 10
        if other != text and is_slip and not NO_LABEL.fullmatch(text):
            problem = f"{text!r} is also written {other!r}. Spell each label in one way."
            raise sheet.error(texts.index(text), column, problem)
    return texts


def schema_of(sheet: Sheet, found: list[Column], sees_target: bool = False) -> Schema:
    """For regression. `columns` has each input's name, with its categories if it holds text."""
    target = next(column for column in found if column.role == "target")
    inputs = [c for c in found if c.role == "input" or (c is target and sees_target)]
    if not inputs:
        unused = listed([f"{c.name} ({c.reason})" for c in found if c.reason])
        raise LabFitError(
            f"{sheet.path} has no column to use as an input, beside the target, {target.name}. "
            + f"These are left out: {unused}. " * bool(unused)
            + "Add one, or name one in data.columns."
        )
    described = {column.name: _categories(sheet, column) for column in inputs}
    each = ([f"{name}={kind}" for kind in kinds] or [name] for name, kinds in described.items())
    names = tuple(name for names in each for name in names)
    sheet.find([target.name])  # the name must find it again
    return Schema(
        version=2,
        task="regression",
        inputs=len(names),
        outputs=1,
        input_names=names,
        output_names=(target.name,),
        columns=described,
        target=target.name,
        left_out=tuple(column.name for column in found if column.reason),
        subjects=tuple(column.name for column in found if column.binds),
        below_limit=tuple(
            c.name for c in inputs if not described[c.name] and are_too_low(sheet, c.place)
        ),
    )


def _categories(sheet: Sheet, column: Column) -> tuple[str, ...]:
    if column.kind == "number" or (column.kind == "date" and sheet.holds_numbers(column.place)):
        return ()
    texts = set(labels(sheet, column.place, gaps=True))
    return in_order(text for text in texts if not NO_LABEL.fullmatch(text))


def notes_on(found: list[Column], settings: DataSettings) -> list[str]:
    target, notes = next(column for column in found if column.role == "target"), []
    if not settings.target and target is not found[-1] and settings.kind != "signals":
        notes.append(f"The target is {target.name}. To choose another, set data.target.")
    if unused := [f"{column.name} ({column.reason})" for column in found if column.reason]:
        remedy = " To choose them yourself, set data.columns." * (settings.kind != "signals")
        notes.append(f"Columns that are not used as inputs: {listed(unused)}.{remedy}")
    return notes


def subjects(sheet: Sheet, schema: Schema) -> list[Array]:
    """Each row's subject, by each of the schema's columns that the file has."""
    names = {key(sheet.name(j)) for j in sheet.columns}
    return [sheet.codes(j) for j in sheet.find([s for s in schema.subjects if key(s) in names])]


def encode(sheet: Sheet, columns: dict[str, tuple[str, ...]]) -> Array:
    """The columns of these names, wherever they are. A category is an input of 0 or 1, and a
    gap is NaN.
    """
    blocks = []
    for column, kinds in zip(sheet.find(list(columns)), columns.values(), strict=True):
        if kinds:
            numbers = codes(sheet, column, kinds)
            blocks.append(block := one_hot(numbers, len(kinds)))
            block[numbers < 0] = np.nan
        else:
            blocks.append(sheet.numbers(column, gaps=True))
    return np.vstack([block.T for block in blocks]).T  # each column in one piece is faster


def count_gaps(values: Array, columns: dict[str, tuple[str, ...]]) -> dict[str, int]:
    firsts = np.cumsum([0, *(len(kinds) or 1 for kinds in columns.values())])[:-1]
    return dict(zip(columns, np.isnan(values).sum(axis=0)[firsts].tolist(), strict=True))


def notes_on_gaps(values: Array, schema: Schema) -> list[str]:
    counts = count_gaps(values, schema.columns)
    low = {name: counts.pop(name) for name in schema.below_limit}
    return filled(counts, "the training split's mean") + filled(low, "the training split's lowest")


def codes(sheet: Sheet, column: int, known: tuple[str, ...]) -> Array:
    """Each label's place among the `known`, or -1 for a gap."""
    texts = sheet.texts(column, gaps=True)
    number = {key(name): i for i, name in enumerate(known)}
    number |= {name: i for i, name in enumerate(known)}
    for text in dict.fromkeys(texts):
        is_new = number.setdefault(text, number.get(key(text), -1)) < 0
        if is_new and not (NO_NUMBER.fullmatch(text) or CUSTOMARY.fullmatch(text)):
            problem = f"the network was not trained on {text!r}. Use {', '.join(known[:30])}."
            raise sheet.error(texts.index(text), column, problem)
    return np.array([number[text] for text in texts])
