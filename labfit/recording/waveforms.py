"""A shot's signals as an NPZ or a CSV file."""

import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from labfit.files import new_file

SUFFIXES = (".npz", ".csv")


def write_waveforms(
    path: Path, signals: Mapping[str, Any], facts: Mapping[str, Any], units: Mapping[str, str] = {}
) -> None:
    """`M` has a row for each arm, which in a CSV file become the columns M1, M2, ...

    There, each fact is a column of one value, so that the file stays a plain table. The
    headings of those that have `units` state them.
    """
    with new_file(path) as draft, draft.open("xb") as file:
        if path.suffix.lower() == ".npz":
            np.savez_compressed(file, **signals, **facts)
            return
        columns, constants = _numbered(signals, 2), _numbered(facts, 1)
        named = {name: units.get(name.rstrip(string.digits)) for name in columns | constants}
        header = ",".join(f"{name} ({unit})" if unit else name for name, unit in named.items())
        row = ["%.12g"] + ["%.7g"] * (len(columns) - 1) + [f"{v:.12g}" for v in constants.values()]
        table = np.column_stack(list(columns.values()))
        np.savetxt(file, table, ",".join(row), header=header, comments="")


def _numbered(values: Mapping[str, Any], rank: int) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        several = np.ndim(value) == rank
        flat |= {f"{name}{i}": v for i, v in enumerate(value, 1)} if several else {name: value}
    return flat
