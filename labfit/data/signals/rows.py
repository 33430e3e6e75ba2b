"""A table with a signal in each row, and its label, number or subject before or after it."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.signals.waveforms import Recording
from labfit.data.tables import gaps, roles
from labfit.data.tables.identifiers import SERIAL, SUBJECT, counts_rows
from labfit.data.tables.roles import LABEL, Column
from labfit.data.tables.sheet import Sheet, key
from labfit.errors import LabFitError

EDGE = 5  # columns at each end that may be something else than samples


def beside_samples(sheet: Sheet, settings: DataSettings, known: Schema | None) -> list[Column]:
    """The label's column, and those that count rows, name subjects or hold text."""
    places = sheet.columns
    if (known and known.version == 1) or settings.kind != "signals":
        last, target = places[-1], settings.target
        is_last = key(sheet.name(last)) in ("label", "class", "target", "y") or _words(sheet, last)
        label = sheet.find([target])[0] if target else last if is_last else places[0]
        return [Column(label, sheet.name(label), "category", "target")]
    given = sheet.find([settings.group]) if settings.group and not known else []
    given += _present(sheet, known.subjects) if known else []
    edges = list(dict.fromkeys([*places[:EDGE], *places[-EDGE:], *given]))
    label = _label(sheet, settings, [j for j in edges if j not in given])
    # Some samples from all along the signal show whether a column's rows resemble each other.
    judged = dict.fromkeys([*edges, label, *places[:: 1 + len(places) // 20]])
    found = {j: roles.judged(sheet, j) for j in judged}
    found |= {j: roles.as_group(found[j]) for j in given}
    found[label] = replace(found[label], role="target", reason="")
    free = [j for j in edges if j not in (label, *given)]
    found |= roles.identified(sheet, found, free, label, True, settings.group is None and not known)
    for j in _present(sheet, known.left_out) if known else ():
        if j in found and found[j].role == "input":
            found[j] = replace(found[j], role="left out", reason=roles.COUNTS)

    def is_no_sample(place: int) -> bool:
        column = found.get(place)
        if not column or column.kind == "empty":
            return False
        is_marked = column.role in ("target", "group") or column.reason in (
            roles.COUNTS,
            roles.NAMES,
        )
        return is_marked or column.kind != "number"

    ends = [*takewhile(is_no_sample, places), *takewhile(is_no_sample, places[::-1])]
    ends += [j for j in edges if _words(sheet, j) or (_is_named(sheet, j) and is_no_sample(j))]
    beside = (found[j] for j in sorted({*ends, label, *given}))
    return [
        replace(c, role="left out", reason="it holds text") if c.role == "input" else c
        for c in beside
    ]


def unlabelled(sheet: Sheet, settings: DataSettings, schema: Schema) -> list[Recording]:
    """The signals of a table that may or may not have its labels and identifiers."""
    places = sheet.columns
    ends = [*places[:EDGE], *places[-EDGE:]]
    beside = {j for j in ends if _words(sheet, j) or _is_named(sheet, j)}
    if sheet.names:
        beside |= {*_present(sheet, (*schema.left_out, *schema.subjects, settings.target or ""))}
    is_labelled = any(LABEL.fullmatch(key(sheet.name(j))) for j in beside)
    spare = len(places) - (schema.samples or schema.inputs)
    for side in places[:EDGE], places[: -EDGE - 1 : -1]:
        for j in (j for j in side if j not in beside):
            texts = set(sheet.texts(j, gaps=True))
            if (
                not is_labelled
                and texts <= set(schema.output_names)
                and (j in places[:EDGE] or spare > len(beside))
            ):
                is_labelled = True
            elif not (
                _counts(sheet, j) or (sheet.name(j) in schema.left_out and spare > len(beside))
            ):
                break
            beside.add(j)
    return signals(sheet, list(beside), None, checked=False)


def signals(
    sheet: Sheet, beside: list[int], known: Schema | None, checked: bool = True
) -> list[Recording]:
    """A shorter signal is padded with NaN or empty cells, as in the UCR archive."""
    places = [column for column in sheet.columns if column not in beside]
    if len(places) < 2:
        raise LabFitError(f"{sheet.path} needs a label and then a signal's samples in each row.")
    matrix, waveforms = sheet.matrix(places, gaps=True), []
    if checked and not (known and known.version == 1):
        for index, column in np.argwhere(gaps.sentinels(matrix))[:1]:
            problem = f"{matrix[index, column]:g} seems to mean no reading. Correct or empty it."
            raise sheet.error(index, places[column], problem)
    for index, row in enumerate(matrix):
        length = np.count_nonzero(~np.isnan(row))
        if length < 2 or np.isnan(row[:length]).any():
            problem = "a sample is missing. Fill it in, or delete the row."
            raise sheet.error(index, places[np.isnan(row).argmax()], problem)
        waveforms.append(Recording(row[:length]))
    return waveforms


def _label(sheet: Sheet, settings: DataSettings, edges: list[int]) -> int:
    """By its name; or else the words or whole numbers of fewest kinds at either end."""
    if settings.target:
        return sheet.find([settings.target])[0]
    if named := [j for j in edges if LABEL.fullmatch(key(sheet.name(j)))]:
        return named[0]
    kinds = {j: sheet.frame[j].nunique() for j in edges if sheet.frame[j].notna().mean() > 0.5}
    repeating = [j for j in kinds if kinds[j] < len(sheet.frame) and not _is_named(sheet, j)]
    if words := [
        j for j in repeating if _words(sheet, j) and kinds[j] > 1 and not sheet.holds_dates(j)
    ]:
        fewest = min(words[::-1], key=kinds.__getitem__)
        if kinds[fewest] <= 10 or not any(1 < kinds[j] < kinds[fewest] for j in repeating):
            return fewest
    whole = [j for j in repeating if sheet.is_parsed(j) and not (sheet.frame[j] % 1).any()]
    if len(whole) < len(edges) / 2:  # else the samples are whole numbers too
        whole = [j for j in whole if kinds[j] > 1]
        return min(whole, key=kinds.__getitem__, default=edges[0])
    return next((j for j in repeating if not _counts(sheet, j)), edges[0])


def _present(sheet: Sheet, names: tuple[str, ...]) -> list[int]:
    return [j for j in sheet.columns if key(sheet.name(j)) in map(key, names)] if names else []


def _words(sheet: Sheet, place: int) -> bool:
    return not sheet.holds_numbers(place) and not sheet.gaps(place, True).all()


def _is_named(sheet: Sheet, place: int) -> bool:
    return any(words.fullmatch(key(sheet.name(place))) for words in (SERIAL, SUBJECT, LABEL))


def _counts(sheet: Sheet, place: int) -> bool:
    return sheet.is_parsed(place) and counts_rows(sheet.frame[place].dropna().to_numpy(float), "")
