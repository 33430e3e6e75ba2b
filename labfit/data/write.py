"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from labfit.files import new_file

FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def write_csv(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    # Excel needs the byte-order mark to read UTF-8, but it trips other readers of plain ASCII.
    cells = [[name, *values] for name, values in columns.items()]
    plain = all(cell.isascii() for column in cells for cell in column if isinstance(cell, str))
    encoding = "utf-8" if plain else "utf-8-sig"
    with new_file(path) as draft, draft.open("x", encoding=encoding, newline="") as file:
        csv.writer(file).writerows(zip(*(map(_as_text, c) for c in cells), strict=True))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def write_columns(path: Path, columns: Mapping[str, Sequence[object]]) -> None:
    """Columns of any lengths. A cell below a column's end, or a NaN, is left empty."""
    rows = max(map(len, columns.values()), default=0)
    cells = {name: [v if v == v else "" for v in column] for name, column in columns.items()}
    write_csv(path, {name: each + [""] * (rows - len(each)) for name, each in cells.items()})
