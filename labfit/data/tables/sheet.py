"""A user's table, whatever file it came from, with messages that name the row and column."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labfit.data.source import Array
from labfit.data.tables import layout
from labfit.data.tables.layout import Row, cell
from labfit.errors import LabFitError

if TYPE_CHECKING:
    import pandas as pd

LARGEST = 1e30  # squares of larger numbers overflow; instruments write 9.9e37 for "no reading"
TRIMMED = re.compile(r"[+\-−($€£<>\s]*[.,]?\d[\d.,]*(e[+-]?\d+)?([-)%€]| \D{1,4})?", re.I)


def key(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class Sheet:
    """Columns are known by their position from 0, and rows by their number in the file."""

    path: Path
    frame: "pd.DataFrame"
    names: Row
    units: Row = field(default_factory=list)
    above: list[Row] = field(default_factory=list)
    decimal: str = "."

    @property
    def columns(self) -> list[int]:
        return list(self.frame.columns)

    def name(self, column: int) -> str:
        return cell(self.names, column) or f"column {column + 1}"

    def find(self, names: list[str]) -> list[int]:
        places: dict[str, list[int]] = {}
        for column in self.columns:
            places.setdefault(key(self.name(column)), []).append(column)
        for name in names:
            if key(name) not in places:
                present = ", ".join(self.name(column) for column in self.columns[:30])
                raise LabFitError(f"{self.path} has no column {name!r}. It has: {present}.")
            if len(places[key(name)]) > 1:
                raise LabFitError(f"{self.path} has two columns named {name!r}. Rename one.")
        return [places[key(name)][0] for name in names]

    def error(self, index: int, column: int, problem: str) -> LabFitError:
        name = f" ({self.names[column]})" if cell(self.names, column) else ""
        row = self.frame.index[index]
        return LabFitError(f"{self.path}, row {row}, column {column + 1}{name}: {problem}")

    def is_parsed(self, column: int) -> bool:
        return bool(self.frame[column].dtype.kind in "fiu")

    def sample(self, column: int) -> list[str]:
        """Up to 100 of the cells that hold anything, from all over the column."""
        cells = self.frame[column].dropna()
        return [str(text).strip() for text in cells.iloc[:: 1 + len(cells) // 100]]

    def holds_numbers(self, column: int) -> bool:
        """True also if some cells are bad, or all are written in a way that will be refused."""
        if self.is_parsed(column):
            return bool(self.frame[column].notna().any())
        cells = [text for text in self.sample(column) if not layout.MISSING.fullmatch(text)]
        plain = [t for t in cells if layout.NUMBER.fullmatch(t) or layout.GROUPED.fullmatch(t)]
        # "850 nm" is a category if it repeats, and otherwise a number that must not be dropped.
        trimmed = {text for text in cells if TRIMMED.fullmatch(text)}
        return 2 * max(len(plain), len(trimmed)) >= max(1, len(cells))

    def holds_dates(self, column: int) -> bool:
        cells = [] if self.is_parsed(column) else self.sample(column)
        return 2 * sum(bool(layout.DATE.fullmatch(text)) for text in cells) > len(cells)

    def texts(self, column: int) -> list[str]:
        codes, distinct = self.frame[column].factorize()
        spelled = [
            f"{value:.15g}"
            if isinstance(value, float)
            else " ".join(str(value).strip("\0").split())
            for value in distinct
        ]
        # The code of an empty cell is -1.
        texts = np.array([unicodedata.normalize("NFC", text) for text in spelled] + [""], object)
        if len(empty := np.flatnonzero((texts == "")[codes])):
            raise self.error(empty[0], column, "the cell is empty. Fill it in, or delete the row.")
        return list(texts[codes])

    def numbers(self, column: int, gaps: bool = False) -> Array:
        """With `gaps`, an empty cell or a NaN is NaN rather than an error."""
        import pandas as pd

        cells = self.frame[column]
        if self.is_parsed(column):
            values, allowed = cells.to_numpy(float), cells.isna()
        else:
            text = cells.fillna("").astype(str).str.normalize("NFKC").str.strip()
            foreign = text.str.contains("." if self.decimal == "," else ",", regex=False)
            plain = text.str.replace("−", "-").str.replace(",", ".")
            plain = plain.mask(foreign & text.str.fullmatch(layout.AMBIGUOUS))
            values = pd.to_numeric(plain, errors="coerce").to_numpy(float)
            allowed = text.str.lower().isin(["", "nan"])
        bad = ~(np.abs(values) < LARGEST) & ~(allowed.to_numpy() & gaps)
        if bad.any():
            index = int(bad.argmax())
            written = "" if pd.isna(cells.iloc[index]) else str(cells.iloc[index]).strip()
            raise self.error(index, column, _not_a_number(written))
        return np.asarray(values)

    def matrix(self, columns: list[int], gaps: bool = False) -> Array:
        return np.column_stack([self.numbers(column, gaps) for column in columns])


def _not_a_number(text: str) -> str:
    if not text:
        return "the cell is empty. Fill it in, or delete the row."
    if layout.AMBIGUOUS.fullmatch(text):
        return (
            f"{text!r} could be a decimal or a number of thousands. "
            "Save the file with decimal points, and without thousands separators."
        )
    if layout.GROUPED.fullmatch(text):
        return f"{text!r} has a thousands separator. Save the file without them."
    if layout.NUMBER.fullmatch(text):
        return f"{text} is too large to be a reading. Correct it, or delete the row."
    return f"{text[:40]!r} is not a plain number such as -1.5. Correct it, or delete the row."
