"""Opening a user's table: delimited text, an Excel workbook or NumPy arrays."""

import csv
import io
import math
import re
import warnings
import zipfile
import zlib
from collections import deque
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from labfit.data.source import MAX_VALUES, Array
from labfit.data.tables.layout import NUMBER, TextLayout, cell, find_layout
from labfit.data.tables.sheet import Sheet
from labfit.errors import LabFitError

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 1_000_000_000
MAX_COLUMNS = 50_000
HEAD_CHARACTERS, HEAD_LINES = 4_000_000, 300
TARGET_ARRAYS = ("y", "target", "targets", "label", "labels")


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise LabFitError(f"{path} holds over {MAX_BYTES / 1e9:g} GB. Use a part of it.")


def read_sheet(path: Path, errors: str = "strict") -> Sheet:
    """`errors` says what to do with bytes that are not UTF-8, as for `open`."""
    suffix = path.suffix.lower()
    try:
        check_size(path, path.stat().st_size)
        if path.is_dir():
            raise LabFitError(f"{path} is a folder. Name the file that holds the table.")
        if suffix in (".xls", ".ods"):
            raise LabFitError(f"LabFit does not read {suffix} files. Save {path} as XLSX or CSV.")
        if suffix in (".xlsx", ".xlsm", ".npz"):
            with zipfile.ZipFile(path) as archive:
                check_size(path, sum(member.file_size for member in archive.infolist()))
        if suffix in (".npz", ".npy"):
            return _arrays(path)
        if suffix in (".xlsx", ".xlsm"):
            return _text(path, _workbook(path), "\t")
        with path.open(encoding="utf-8-sig", errors=errors) as file:
            return _text(path, file)
    except UnicodeDecodeError:
        raise _not_text(path) from None
    except OSError as error:
        raise LabFitError(f"Cannot read {path}: {error.strerror or error}.") from None
    # A workbook's broken XML is a SyntaxError, and its missing part a KeyError.
    except (
        ValueError,
        EOFError,
        SyntaxError,
        KeyError,
        csv.Error,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        cause = str(error).strip().rstrip(".")
        raise LabFitError(f"{path} is not a table ({cause}). Save it again.") from None


def _not_text(path: Path) -> LabFitError:
    return LabFitError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8".')


def _check_shape(path: Path, rows: int, columns: int) -> None:
    if not rows or not columns:
        raise LabFitError(f"{path} has no rows of data. Check that it was saved whole.")
    if columns > MAX_COLUMNS or rows * columns > MAX_VALUES:
        raise LabFitError(
            f"{path} is over the limit of {MAX_COLUMNS:,} columns or {MAX_VALUES:,} cells. "
            "Use a part of it."
        )


def _text(path: Path, file: TextIO, separator: str | None = None) -> Sheet:
    import pandas as pd

    head = file.read(HEAD_CHARACTERS)
    if "\0" in head[:8]:
        raise _not_text(path)
    lines = list(islice(io.StringIO(head), HEAD_LINES))
    if sum(map(len, lines)) == HEAD_CHARACTERS and len(lines) > 1:
        lines.pop()  # it was cut short
    _check_shape(path, 1, 1 + max(sum(map(x.count, ",;\t")) for x in ["", *lines]) // 2)
    layout = find_layout(lines, separator)
    _check_shape(path, bool(layout), layout.width if layout else 0)
    assert layout is not None
    try:
        frame = _parse(file, layout)
    except pd.errors.ParserError as error:
        if not (line := re.search(r"fields in line (\d+)", str(error))):
            raise
        row = layout.start + int(line[1])
        raise LabFitError(f"{path}, row {row} has more cells than the rest. Correct it.") from None
    _check_shape(path, len(frame), layout.width)
    frame.index += layout.start + 1
    filled = frame.notna()
    for column, cells in frame.select_dtypes(exclude="number").items():
        filled[column] &= ~cells.astype(str).str.isspace()
    used = [j for j, any_cell in filled.any().items() if any_cell or cell(layout.names, j)]
    frame = frame[used][filled.any(axis=1)]
    _check_shape(path, *frame.shape)
    return Sheet(path, frame, layout.names, layout.units, layout.above, layout.decimal)


def _parse(file: TextIO, layout: TextLayout, in_pieces: bool = True) -> "pd.DataFrame":
    import pandas as pd

    file.seek(0)
    rows = csv.reader(file, delimiter=layout.separator, skipinitialspace=True)
    deque(islice(rows, layout.start), maxlen=0)
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal="." if layout.separator == "," else layout.decimal,
                names=range(layout.width + 1),  # one to spare, for a stray separator
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=in_pieces,
                nrows=MAX_VALUES // layout.width + 1,
            )
    except pd.errors.DtypeWarning:  # a column is numbers in one piece and text in another
        return _parse(file, layout, in_pieces=False)


def _workbook(path: Path) -> TextIO:
    """As tab-separated text, the first visible worksheet with a number: a cover has none."""
    import openpyxl

    first = ""
    # openpyxl warns of each decoration that it does not read.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for page in (page for page in pages if page.sheet_state == "visible"):
            page.reset_dimensions()  # some programs write them wrongly
            table = io.StringIO()
            csv.writer(table, "excel-tab", lineterminator="\n").writerows(page.values)
            text = table.getvalue()
            if re.search(rf"(?im)(^|\t){NUMBER.pattern}(\t|$)", text):
                return io.StringIO(text)
            first = first if first.strip() else text
    return io.StringIO(first)


def _arrays(path: Path) -> Sheet:
    """A vector is a column with its name. A matrix is columns with numbers, as without a header."""
    import pandas as pd

    if path.suffix.lower() == ".npy":
        arrays = {"": np.load(path, mmap_mode="r")}
    else:
        with np.load(path) as archive:
            order = sorted(archive, key=lambda name: name.lower() in TARGET_ARRAYS)
            arrays = {name: np.asarray(archive[name]) for name in order}
    blocks: list[tuple[str, Array]] = []
    for name, array in arrays.items():
        fields = [(field, array[field]) for field in array.dtype.names or ()] or [(name, array)]
        blocks += [(n, a.reshape(len(a), math.prod(a.shape[1:]))) for n, a in fields if a.ndim]
    lengths = {len(block) for _, block in blocks}
    _check_shape(path, max(lengths, default=0), sum(block.shape[1] for _, block in blocks))
    wide_target = any(n.lower() in TARGET_ARRAYS and b.shape[1] > 1 for n, b in blocks)
    if len(lengths) > 1 or wide_target or any(b.dtype.kind in "cV" for _, b in blocks):
        shapes = ", ".join(f"{name} {a.dtype}{list(a.shape)}" for name, a in arrays.items())
        raise LabFitError(
            f"{path} holds {shapes}. Save real arrays with a row for each example, "
            "and the target as one column."
        )
    names = [name if b.shape[1] == 1 else "" for name, b in blocks for _ in range(b.shape[1])]
    frames = [pd.DataFrame(b.astype(float if b.dtype.kind in "fiu" else str)) for _, b in blocks]
    frame = pd.concat(frames, axis=1, ignore_index=True)
    frame.index += 1
    return Sheet(path, frame, names)
