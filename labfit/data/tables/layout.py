"""Where the table is in a text file: its separator, decimal mark, header and first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

Row = list[str]

NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)(e[+\-−]?\d+)?", re.I)
# 1,234 and 1.234 are a little over one in some countries, and over a thousand in others.
AMBIGUOUS = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = re.compile(r"[+\-−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")
MISSING = re.compile(
    r"[+-]?(nan|inf|infinity)|n/a|na|null|#[a-z/0]+[!?]|#n/a|\?|n\. ?[ad]\.?|< ?lo[dq]", re.I
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d{{4}}-\d\d|\d\d?:\d\d"
    rf"|\d\d?[ .-]+{_MONTH}[ ,.-]+\d+|{_MONTH}[ .-]+\d+)([ T,:].*)?",
    re.I,
)
UNIT = re.compile(
    r"[(\[].*[)\]]|[-%°]|°[CFK]|a\.?u\.?|dB[a-zA-Z]*|(?i:units?|sequence|seconds?|volts?|amperes?)"
    r"|[fpnuµμmckMGT]?(s|m|g|V|A|W|K|J|N|Hz|Pa|rad|Ω|ohm)(/\w+)?|deg|min|h"
)


@dataclass(frozen=True)
class TextLayout:
    separator: str
    decimal: str
    start: int  # rows before the data, blank ones included
    width: int
    above: list[Row]  # those of them that hold anything
    names: Row  # empty if there is no header
    units: Row


def cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def number(text: str) -> float:
    return float(text.replace(",", ".").replace("−", "-"))


def split(lines: list[str], separator: str) -> list[Row]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[text.strip() for text in row] for row in rows]


def find_layout(lines: list[str], separator: str | None = None) -> TextLayout | None:
    """From a file's first lines. None if they hold no data."""
    separator = separator or _separator([line for line in lines if line.strip(" \t,;\n")])
    everything = split(lines, separator)
    places = [i for i, row in enumerate(everything) if any(row)]
    rows = [everything[i] for i in places]
    if not rows:
        return None
    columns = _Columns(rows)
    first = columns.first_data_row()
    above = rows[:first]
    names: Row = []
    units: Row = []
    if columns.end_in_units(above):
        names, units = above[-2:]
    elif above and columns.spans(above[-1]):
        names = above[-1]
    start = places[first] if first < len(rows) else len(everything)
    width = max(map(len, [*everything[start:], names]))
    return TextLayout(separator, _decimal(rows[first:]), start, width, above, names, units)


def _separator(lines: list[str]) -> str:
    """The one that finds the most numbers in the last lines."""

    def score(separator: str) -> tuple[int, bool]:
        cells = (text for row in split(lines[-5:], separator) for text in row)
        numbers = sum(bool(NUMBER.fullmatch(text)) for text in cells)
        return numbers, any(separator in line for line in lines)

    best = max("\t;,", key=score)
    if not score(best)[0] and score(" ")[0] and not all(best in line for line in lines[-5:]):
        return " "
    body = [line.strip() for line in lines[1:]]
    # Is "1,5" one number or two? A header of one name, or a 1,05, shows that it is one.
    if best == "," and all(NUMBER.fullmatch(line) for line in body[-50:]):
        header = [line for line in lines if not NUMBER.fullmatch(line.strip())][-1:]
        if any("," not in line for line in header) or any(re.search(r",0\d", x) for x in body):
            return "\t"
    return best


def _decimal(rows: list[Row]) -> str:
    cells = (text for row in rows for text in row[:100])
    clear = "".join(t for t in cells if NUMBER.fullmatch(t) and not AMBIGUOUS.fullmatch(t))
    return "," if clear.count(",") > clear.count(".") else "."


def _is_value(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (NUMBER, GROUPED, DATE, MISSING))


class _Columns:
    """What the last rows say that a row of data looks like."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        last = rows[max(len(rows) // 2, len(rows) - 5) :]

        def usually(cells: list[bool]) -> bool:
            return 2 * sum(cells) > len(cells)

        everywhere = range(max(map(len, last)))
        self.filled = [j for j in everywhere if usually([bool(cell(row, j)) for row in last])]
        self.valued = [j for j in self.filled if usually([_is_value(cell(r, j)) for r in last])]
        self.labels = {
            j: Counter(cell(row, j) for row in rows) for j in set(self.filled) - set(self.valued)
        }

    def spans(self, row: Row) -> bool:
        """Whether it is wide enough for a header, which a title is not."""
        named = [bool(cell(row, j)) for j in self.filled]
        return 2 * sum(named) > len(named) or any(named[-1:])

    def end_in_units(self, rows: list[Row]) -> bool:
        """Whether the last two rows are a header and its units."""
        if len(rows) < 2 or not self.spans(rows[-2]):
            return False
        cells = [rows[-1][j] for j in self.valued if cell(rows[-1], j)]
        return 2 * sum(bool(UNIT.fullmatch(text)) for text in cells) > len(cells)

    def _like_data(self, row: Row) -> bool:
        labels = (cell(row, j) and seen[cell(row, j)] > 1 for j, seen in self.labels.items())
        return any(labels) or any(_is_value(cell(row, j)) for j in self.valued)

    def _is_header(self, row: Row) -> bool:
        """For a top row that could be data, because names such as wavelengths are numbers."""
        cells = [cell(row, j) for j in self.valued]
        numbers = [number(text) for text in cells if NUMBER.fullmatch(text)]
        if sorted(numbers) not in (numbers, numbers[::-1]):
            return False
        counts = len(numbers) > 2 and [t for t in cells if t] == list(map(str, range(len(numbers))))
        return counts or self._lone_label(row) or any(t and not _is_value(t) for t in cells)

    def _lone_label(self, row: Row) -> bool:
        """Whether it has a word that occurs nowhere else, in a column where words repeat."""
        few = [(j, seen) for j, seen in self.labels.items() if 5 * len(seen) <= len(self.rows)]
        return any(cell(row, j) and seen[row[j]] == 1 for j, seen in few)

    def _is_whole(self, row: Row) -> bool:
        """Whether it is surely data, and not a detail such as "Points:, 1000"."""
        values = all(_is_value(cell(row, j)) for j in self.valued)
        return values and not row[0].endswith(":") and not self._lone_label(row)

    def first_data_row(self) -> int:
        rows = self.rows
        if not self.valued:  # a table of words can only be known by its header
            return next((i + 1 for i, row in enumerate(rows) if self.spans(row)), len(rows))
        first = next((i for i, row in enumerate(rows) if self._is_whole(row)), len(rows))
        # Rows with a bad cell are still data: they must be reported, not taken for a header.
        while first and self._like_data(rows[first - 1]):
            first -= 1
        has_header = first and (self.spans(rows[first - 1]) or self.end_in_units(rows[:first]))
        if first == len(rows) or has_header:
            return first
        return first + self._is_header(rows[first])
