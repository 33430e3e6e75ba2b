"""What each of a table's columns holds, and the part that it plays."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from labfit.data.groups import groups_of
from labfit.data.settings import DataSettings
from labfit.data.source import MAX_CLASSES, Array
from labfit.data.tables import layout
from labfit.data.tables.identifiers import (
    SERIAL,
    SUBJECT,
    Repeats,
    counts_rows,
    is_setting,
    is_whole,
)
from labfit.data.tables.sheet import TRIMMED, Sheet, key
from labfit.errors import LabFitError

Kind = Literal["number", "category", "text", "date", "empty"]
Role = Literal["input", "target", "group", "clock", "left out"]
MOMENT = re.compile(r"(date|datetime|timestamp)\b.*")
LABEL = re.compile(r"(label|class|category|target|y)s?")
REMARKS = re.compile(r"(note|comment|remark)s?")
CODE = re.compile(r"(?=.*\d)(?=.*[^\d\s.,+−]).*")
COUNTS, NAMES = "it counts the rows", "it names the rows"


@dataclass(frozen=True)
class Column:
    place: int
    name: str
    kind: Kind
    role: Role = "input"
    reason: str = ""  # why it is no input
    binds: bool = False  # rows with one value in it stay in one split


def assign(sheet: Sheet, settings: DataSettings, clocks: list[int] | None = None) -> list[Column]:
    """Every column's role. A series comes with its `clocks`, and has no subjects."""
    found = {j: judged(sheet, j) for j in sheet.columns}
    found |= {j: replace(found[j], role="clock", reason="it orders the rows") for j in clocks or ()}
    given = sheet.find([settings.group]) if settings.group else []
    found |= {j: as_group(found[j]) for j in given}
    target = target_of(sheet, settings.target, list(found.values()))
    if target in given:
        raise LabFitError(f"{settings.group!r} is the target. Name another column in data.group.")
    found[target] = replace(found[target], role="target", reason="")
    chosen = sheet.find(list(settings.columns or ()))
    if clocks is None:
        free = [j for j in found if j not in (target, *chosen, *given)]
        classes = settings.task == "classification" or found[target].kind != "number"
        found |= identified(sheet, found, free, target, classes, settings.group is None)
    for j in found if chosen else ():
        if j in chosen and j != target:
            found[j] = replace(found[j], role="input", reason="")
        elif found[j].role == "input":
            found[j] = _left_out(found[j], "data.columns does not name it")
    return list(found.values())


def judged(sheet: Sheet, place: int) -> Column:
    """By its own cells alone."""
    name, cells = sheet.name(place), sheet.frame[place]
    if sheet.holds_dates(place) or MOMENT.fullmatch(key(name)):
        return Column(place, name, "date", "left out", "it holds dates or times")
    is_number = sheet.holds_numbers(place) and not _holds_codes(sheet, place)
    filled = cells[~sheet.gaps(place, is_number)]
    if filled.empty:
        return Column(place, name, "empty", "left out", "it is empty")
    kinds = 0 if is_number else filled.nunique()
    is_category = kinds <= min(len(filled) / 2, MAX_CLASSES) and not REMARKS.fullmatch(key(name))
    column = Column(place, name, "number" if is_number else "category" if is_category else "text")
    if len(filled) <= len(cells) * (0.1 if is_number else 0.5):
        return _left_out(column, "it is mostly empty")
    # Nothing would train a constant's weights, so another value later would act at random.
    if (filled.to_numpy() == filled.iloc[0]).all():
        return _left_out(column, "it never changes")
    return _left_out(column, NAMES) if column.kind == "text" else column


def target_of(sheet: Sheet, name: str | None, found: list[Column]) -> int:
    """The named column, or else the last, but for remarks, serial numbers and clocks after it."""

    def is_aside(column: Column) -> bool:
        if LABEL.fullmatch(key(column.name)):
            return False
        if column.kind == "number" and sheet.is_parsed(column.place):
            steps = np.diff(sheet.frame[column.place].to_numpy(float))
            if len(steps) > 3 and (steps == 1).all():
                return True
        if column.role in ("clock", "group") or column.kind in ("text", "empty", "date"):
            return True
        return column.kind == "category" and column.reason == "it is mostly empty"

    usable = [column.place for column in found if not is_aside(column)]
    target = sheet.find([name])[0] if name else (usable or sheet.columns)[-1]
    if sheet.holds_dates(target):
        raise sheet.error(0, target, "dates cannot be predicted. Name a column in data.target.")
    return target


def identified(
    sheet: Sheet, found: dict[int, Column], free: list[int], target: int, classes: bool, infer: bool
) -> dict[int, Column]:
    """Those of the `free` columns that count rows or, with `infer`, name subjects."""
    used = [j for j, column in found.items() if column.role == "input" or j == target]
    texts = [j for j in free if found[j].reason == NAMES]
    values = {j: _as_numbers(sheet, found[j]) for j in (*used, *texts)}
    rows = _distinct(values, [*used, *texts]) & ~np.isnan(values[target])
    if not rows.any():
        return {}
    wanted = values[target][rows]
    changed: dict[int, Column] = {}
    classes = classes or (is_whole(wanted) and len(np.unique(wanted)) <= 10)
    for j in (j for j in free if j in used and found[j].kind == "number"):
        known = ~np.isnan(own := values[j][rows])
        if not counts_rows(own[known], found[j].name):
            continue
        if others := [values[k][rows] for k in used if k not in (j, target)]:
            stays = is_setting(own[known], found[j].name, wanted[known], classes)
            # Nor may it hide that rows are copies of each other.
            stays = stays and groups_of(np.column_stack(others), wanted[:, None], []) is None
        else:
            stays = not classes  # a curve, y(x)
        changed |= {} if stays else {j: _left_out(found[j], COUNTS)}
    used = [j for j in used if j not in changed]
    if not infer:
        return changed
    # A name that recurs is a subject's, however rarely.
    for j in texts:
        named = values[j][~np.isnan(values[j])]
        if min(20, len(named) / 2) < named.max() + 1 < len(named):
            is_remark = REMARKS.fullmatch(key(found[j].name))
            changed |= {} if is_remark else {j: as_group(found[j])}
    rows = _distinct(values, used) & ~np.isnan(values[target])
    return changed | _subjects({j: values[j][rows] for j in used}, found, free, target, classes)


def _subjects(
    values: dict[int, Array], found: dict[int, Column], free: list[int], target: int, classes: bool
) -> dict[int, Column]:
    """The finest column that names subjects; then, with a row for each of them, any coarser one.

    A subject's age repeats with it, but passes for a name only until its rows count as one.
    """
    measured = [j for j in values if j != target and found[j].kind == "number"]
    ranks, changed = {}, {}
    for j in (j for j in free if j in values):
        known = ~np.isnan(own := values[j])
        if not is_whole(own[known]) or len(names := np.unique(own[known])) < 5:
            continue
        is_text, codes = found[j].kind != "number", np.searchsorted(names, own[known])
        others = [_filled(values[k][known]) for k in measured[:: 1 + len(measured) // 20] if k != j]
        repeats, name = Repeats(codes, is_text), key(found[j].name)
        if repeats.are_subjects(name, others, values[target][known], classes):
            is_named = bool(SERIAL.fullmatch(name) or SUBJECT.fullmatch(name))
            ranks[j] = len(names), is_text or is_named, counts_rows(names, "")
        elif len(names) == len(codes) and (is_text or (classes and counts_rows(own[known], name))):
            changed[j] = _left_out(found[j], NAMES)  # it only tells apart what repeats as a whole
    if not ranks:
        return changed
    finest = max(ranks, key=ranks.__getitem__)
    firsts = np.unique(values[finest], return_index=True, equal_nan=False)[1]
    once = {j: own[firsts] for j, own in values.items() if j != finest}
    coarser = _subjects(once, found, list(ranks), target, classes)
    return changed | coarser | {finest: as_group(found[finest])}


def _holds_codes(sheet: Sheet, place: int) -> bool:
    """Whole numbers among codes such as "QX 7000" are codes too."""
    if sheet.is_parsed(place):
        return False
    cells = sheet.frame[place][~sheet.gaps(place, True)].astype(str).str.strip()
    odd = cells[~cells.str.fullmatch(r"\d+")]
    some = odd.iloc[:: 1 + len(odd) // 100]
    numbers = layout.NUMBER, layout.GROUPED, TRIMMED
    codes = sum(bool(CODE.fullmatch(t)) and not any(n.fullmatch(t) for n in numbers) for t in some)
    is_no_slip = len(odd) > len(cells) / 10 or cells.nunique() > 0.9 * len(cells)
    return 2 * codes > len(some) and bool(is_no_slip)


def _as_numbers(sheet: Sheet, column: Column) -> Array:
    """Text is numbered. A bad cell is refused later, and only if its column is used."""
    if column.kind != "number":
        return sheet.codes(column.place)
    try:
        return sheet.numbers(column.place, gaps=True)
    except LabFitError:
        return sheet.codes(column.place) * (1 if column.role == "target" else np.nan)


def _distinct(values: dict[int, Array], places: list[int]) -> Array:
    """Which rows are not repeats of an earlier one."""
    import pandas as pd

    frame = pd.DataFrame({j: values[j] for j in places}, copy=False)
    return np.asarray(~pd.util.hash_pandas_object(frame, index=False).duplicated())


def _filled(values: Array) -> Array:
    known = ~np.isnan(values)
    return np.where(known, values, values[known].mean() if known.any() else 0)


def _left_out(column: Column, reason: str) -> Column:
    return replace(column, role="left out", reason=reason)


def as_group(column: Column) -> Column:
    return replace(column, role="group", reason="it names subjects", binds=True)
