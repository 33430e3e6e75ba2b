"""How the time to read a user's file grows with its rows."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from labfit.data.load import load
from labfit.data.settings import DataSettings
from labfit.data.traces.read import read_trace


def _readers(folder: Path, rows: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(rows, 8)).round(5), columns=list("abcdefgh"))
    table = numbers.assign(grade=rng.choice(["good", "fair", "poor"], rows))
    times = pd.date_range("2024-01-01", periods=rows, freq="s", name="time")
    table.to_csv(folder / "table.csv", index=False)
    table.to_csv(folder / "decimal_commas.csv", index=False, sep=";", decimal=",")
    numbers.set_index(times).to_csv(folder / "series.csv")
    trace = pd.DataFrame({"TIME": np.arange(rows) * 1e-9, "CH1": numbers.a, "CH2": numbers.b})
    trace.to_csv(folder / "trace.csv", index=False, float_format="%.7e")
    kinds = {"table": "table", "decimal_commas": "table", "series": "series"}
    return {
        name: partial(load, DataSettings.parse({"kind": kind, "path": folder / f"{name}.csv"}))
        for name, kind in kinds.items()
    } | {"trace": partial(read_trace, folder / "trace.csv")}


def _seconds(read: Callable[[], object]) -> float:
    start = time.process_time()
    read()
    return time.process_time() - start


def main(rows: int = 50_000, repeats: int = 5) -> dict[str, object]:
    """Processor time, the least of `repeats`, for `rows` and for ten times as many."""
    figures: dict[str, object] = {"rows": [rows, 10 * rows]}
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        small, large = _readers(Path(first), rows), _readers(Path(second), 10 * rows)
        for name in small:
            print(name, file=sys.stderr)
            pairs = [(_seconds(small[name]), _seconds(large[name])) for _ in range(repeats)]
            few, many = np.min(pairs, axis=0).tolist()
            figures[name] = {"seconds": [round(few, 4), round(many, 4)], "growth": many / few}
    return figures
