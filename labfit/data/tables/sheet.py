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

# What stands for a missing label, and what for a missing number. Na is sodium, and - a polarity.
NO_LABEL = re.compile(r"|NA|<NA>|(?i:#?n/a|n\. ?[ad]\.?|nan|null|\?|< ?lo[dq])")
NO_NUMBER = re.compile(
    rf"{NO_LABEL.pattern}|[-–—.]+|#[a-z/0]+[!?]|n/?[ad]|none|missing|unknown|b\.?[dq]\.?l\.?|blq"
    r"|not (detected|measured|available)|below .*|[<>≤≥] ?([a-z.]+|[\d.,]+(e-?\d+)?)",
    re.I,
)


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
    _spellings: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False, repr=False)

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
        cells = self.frame[column][~self.gaps(column, True)]
        cells = [str(text).strip() for text in cells.iloc[:: 1 + len(cells) // 100]]
        cells = [text for text in cells if not layout.MISSING.fullmatch(text)]
        plain = [t for t in cells if layout.NUMBER.fullmatch(t) or layout.GROUPED.fullmatch(t)]
        # "850 nm" is a category if it repeats, and otherwise a number that must not be dropped.
        trimmed = {text for text in cells if TRIMMED.fullmatch(text)}
        return 2 * max(len(plain), len(trimmed)) >= max(1, len(cells))

    def holds_dates(self, column: int) -> bool:
        cells = [] if self.is_parsed(column) else self.sample(column)
        return 2 * sum(bool(layout.DATE.fullmatch(text)) for text in cells) > len(cells)

    def gaps(self, column: int, of_numbers: bool) -> Array:
        """Which cells are empty, or say that their number or label is missing."""
        cells = self.frame[column]
        if self.is_parsed(column):
            return np.asarray(cells.isna())
        codes, spelled = self._spelled(column)
        words = NO_NUMBER if of_numbers else NO_LABEL
        return np.array([bool(words.fullmatch(text)) for text in spelled])[codes]

    def codes(self, column: int) -> Array:
        """A number for each different text, which the rows' order does not change; NaN for gaps."""
        import pandas as pd

        codes, spelled = self._spelled(column)
        numbers = pd.factorize(np.array([key(text) for text in spelled], object), sort=True)[0]
        return np.where(self.gaps(column, False), np.nan, numbers[codes])

    def texts(self, column: int, gaps: bool = False) -> list[str]:
        codes, spelled = self._spelled(column)
        if not gaps and len(empty := np.flatnonzero((spelled == "")[codes])):
            raise self.error(empty[0], column, "the cell is empty. Fill it in, or delete the row.")
        return list(spelled[codes])

    def _spelled(self, column: int) -> tuple[Array, Array]:
        """The different texts, and each cell's place among them. An empty cell's is the last."""
        if column not in self._spellings:
            codes, distinct = self.frame[column].factorize()
            spelled = (
                f"{value:.15g}"
                if isinstance(value, float)
                else " ".join(str(value).strip("\0").split())
                for value in distinct.tolist()
            )
            texts = [unicodedata.normalize("NFC", text) for text in spelled]
            self._spellings[column] = codes, np.array([*texts, ""], object)
        return self._spellings[column]

    def numbers(self, column: int, gaps: bool = False) -> Array:
        """With `gaps`, a missing number is NaN rather than an error."""
        import pandas as pd

        cells = self.frame[column]
        if self.is_parsed(column):
            values = cells.to_numpy(float)
        else:
            text = cells.fillna("").astype(str).str.normalize("NFKC").str.strip()
            foreign = text.str.contains("." if self.decimal == "," else ",", regex=False)
            plain = text.str.replace("−", "-").str.replace(",", ".")
            plain = plain.mask(foreign & text.str.fullmatch(layout.AMBIGUOUS))
            values = pd.to_numeric(plain, errors="coerce").to_numpy(float)
        bad = ~(np.abs(values) < LARGEST)
        if gaps and bad.any():
            missing = self.gaps(column, True) | (bad & np.isfinite(values))
            values, bad = np.where(missing, np.nan, values), bad & ~missing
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
