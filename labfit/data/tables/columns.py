"""Which of a table's columns are inputs, and their values as numbers."""

import re

import numpy as np

from labfit.data.source import MAX_CLASSES, Array, in_order, one_hot
from labfit.data.tables.layout import cell
from labfit.data.tables.sheet import Sheet, key
from labfit.errors import LabFitError

IDENTIFIER = re.compile(r"|#|.*(\b|_)(id|no\.?|nr\.?)|index|idx|row|sample|serial.*|unnamed: 0")
MOMENT = re.compile(r"(date|datetime|timestamp)\b.*")
TOTAL = re.compile(r"(grand )?totals?|sum|average|mean", re.I)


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


def labels(sheet: Sheet, column: int) -> list[str]:
    """A column's texts, unless two of them look like one label typed in two ways."""
    texts = sheet.texts(column)
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        other = spellings.setdefault(key(text).rstrip("."), text)
        if other != text and len(text) > 2:
            problem = f"{text!r} is also written {other!r}. Spell each label in one way."
            raise sheet.error(texts.index(text), column, problem)
    return texts


def is_input(sheet: Sheet, column: int) -> bool:
    """Numbers and categories are; dates, identifiers, remarks and constants are not."""
    name, cells = key(cell(sheet.names, column)), sheet.frame[column]
    if sheet.holds_dates(column) or MOMENT.fullmatch(name):
        return False
    # Nothing would train a constant's weights, so another value later would act at random.
    if (cells.to_numpy() == cells.iloc[0]).all():
        return False
    if not sheet.holds_numbers(column):
        categories = cells.nunique() <= min(len(cells) / 2, MAX_CLASSES)
        return bool(categories and cells.count() > len(cells) / 2)
    if IDENTIFIER.fullmatch(name) and (name or (sheet.above and sheet.names)):
        values = sheet.numbers(column)
        return bool((values % 1).any() or not cells.is_unique)
    return True


def describe(sheet: Sheet, inputs: list[int]) -> dict[str, tuple[str, ...]]:
    """Each column's name, with its categories if it holds text."""
    if not inputs:
        raise LabFitError(
            f"{sheet.path} has no column to use as an input, beside the target. "
            "Add one, or name one in data.columns."
        )
    return {
        sheet.name(j): () if sheet.holds_numbers(j) else in_order(labels(sheet, j)) for j in inputs
    }


def input_names(columns: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    each = ([f"{name}={kind}" for kind in kinds] or [name] for name, kinds in columns.items())
    return tuple(name for names in each for name in names)


def encode(sheet: Sheet, columns: dict[str, tuple[str, ...]]) -> Array:
    """The columns of these names, wherever they are. A category is an input of 0 or 1."""
    blocks = []
    for column, kinds in zip(sheet.find(list(columns)), columns.values(), strict=True):
        blocks.append(
            one_hot(codes(sheet, column, kinds), len(kinds)) if kinds else sheet.numbers(column)
        )
    return np.vstack([block.T for block in blocks]).T  # each column in one piece is faster


def codes(sheet: Sheet, column: int, known: tuple[str, ...]) -> Array:
    texts = sheet.texts(column)
    number = {key(name): i for i, name in enumerate(known)}
    number |= {name: i for i, name in enumerate(known)}
    for text in dict.fromkeys(texts):
        if number.setdefault(text, number.get(key(text), -1)) < 0:
            problem = f"the network was not trained on {text!r}. Use {', '.join(known[:30])}."
            raise sheet.error(texts.index(text), column, problem)
    return np.array([number[text] for text in texts])
