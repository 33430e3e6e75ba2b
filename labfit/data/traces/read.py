"""The one way in for a trace, whatever kind of file an oscilloscope saved it as."""

import re
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from labfit.data.source import Array
from labfit.data.tables.files import check_size, read_sheet
from labfit.data.traces.binary import read_binary
from labfit.data.traces.text import Channels, sheet_channels
from labfit.errors import LabFitError
from labfit.files import File, check_new, new_file

BINARY_SUFFIXES = (".isf", ".wfm", ".trc", ".bin")
SUFFIXES = (".csv", ".tsv", ".txt", ".npz", *BINARY_SUFFIXES)


def read_trace(path: File) -> tuple[Array, Array]:
    """Times in seconds, and volts with a row for each channel."""
    t, channels = read_timed(Path(path).expanduser())
    return t, np.array([volts for _, volts in channels])


def read_timed(path: Path) -> tuple[Array, list[tuple[str, Array]]]:
    """The same, with each channel's name."""
    t, channels = read_channels(path)
    if t is None:
        raise LabFitError(
            f"{path} has no time column and states no sample interval. "
            "Save the trace again with its times, or with the oscilloscope's parameters."
        )
    return t, channels


def import_trace(path: Path, out: Path) -> tuple[Array, Array]:
    check_new(out, ".npz")
    t, volts = read_trace(path)
    with new_file(out) as draft, draft.open("xb") as file:
        np.savez(file, t=t, volts=volts)
    return t, volts


def read_channels(path: Path) -> Channels:
    if path.suffix.lower() == ".npz" and path.is_file():
        return _imported(path)
    if is_binary(path):
        return read_binary(path)
    # Only numbers are kept, so a label in an instrument's own encoding does no harm.
    return sheet_channels(read_sheet(path, errors="replace"))


def is_binary(path: Path) -> bool:
    """Whether it is for the reader of oscilloscopes' own formats, and not for that of tables."""
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".npy", ".npz"):
        return False
    try:
        check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError:  # which the reader of tables explains
        return False
    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    has_codes = re.search(rb"[\0-\x08\x0e-\x19]", head.rstrip(b"\0") or head)
    return path.suffix.lower() in BINARY_SUFFIXES or bool(has_codes and not is_utf16)


def _imported(path: Path) -> Channels:
    try:
        with np.load(path) as file:
            check_size(path, sum(member.file_size for member in file.zip.infolist()))
            t, volts = file["t"].astype(float), np.atleast_2d(file["volts"]).astype(float)
        if t.shape == volts.shape[1:] and np.diff(t).min() > 0 and np.isfinite(volts).all():
            return t, [(f"channel {k}", row) for k, row in enumerate(volts, 1)]
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
        pass
    raise LabFitError(
        f"{path} needs `t`, rising times in seconds, and `volts`, a row of numbers for each "
        "channel, as `labfit import-trace` writes them."
    )
