"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from labfit.errors import LabFitError

FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")


@contextmanager
def new_file(path: Path, mode: str = "xb", **options: Any) -> Iterator[IO[Any]]:
    """Never opens an existing file, and leaves no half-written one."""
    try:
        file = path.open(mode, **options)
        try:
            with file:
                yield file
        except BaseException:
            path.unlink()
            raise
    except FileExistsError:
        raise LabFitError(f"{path} exists already. Choose another name.") from None
    except OSError as error:
        raise LabFitError(f"Cannot write {path}: {error.strerror}.") from None


def write_csv(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    # Excel needs the byte-order mark to read UTF-8, but it trips other readers of plain ASCII.
    cells = [[name, *values] for name, values in columns.items()]
    plain = all(cell.isascii() for column in cells for cell in column if isinstance(cell, str))
    with new_file(path, "x", encoding="utf-8" if plain else "utf-8-sig", newline="") as file:
        csv.writer(file).writerows(zip(*(map(_as_text, c) for c in cells), strict=True))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
