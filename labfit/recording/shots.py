"""A shot as a row of a table."""

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike

from labfit.model.signals import Clock, Signals
from labfit.recording.table import create_table
from labfit.rig.events import Layout, Reading, Shot
from labfit.rig.protocols import Trace

# What a row holds of each part of a shot. A new field needs a new version of the format.
STORED: dict[str, dict[str, str]] = {
    "": dict.fromkeys(("latency", "gain", "offset", "phase", "error", "residual"), "f8"),
    "clock_": {"cell": "f8", "cells": "i8", "cycles": "i8"},
    "layout_": dict.fromkeys(("guard", "tail", "probes", "code", "start", "stretch", "hold"), "i8"),
    "trace_": {**dict.fromkeys(("gain", "offset", "start", "step"), "f8"), "clipped": "?"},
}
# What version 2 added, with the value that every shot of version 1 had.
ADDED = {
    "layout_peak": 2.4, "layout_shared": False, "layout_trip": 0, "layout_rest": 0.0,
    "layout_fed": 0.0,
}  # fmt: skip


def create_shots(group: h5py.Group, code_type: DTypeLike) -> None:
    index = {"time": "f8", "step": "i8", "purpose": "S16", "calibration": "i8", "kept": "?"}
    index["periodic"] = "?"
    index |= {p + name: kind for p, part in STORED.items() if p for name, kind in part.items()}
    index |= {name: np.array(value).dtype.str for name, value in ADDED.items()}
    pools = {"J": ("f4", 3), "b": ("f4", 2), "M": ("f4", 3), "delays": ("f8", 1)}
    create_table(group, STORED[""], index, {"codes": (code_type, 1), **pools}, "codes")


def add_columns(group: h5py.Group) -> None:
    """Let a table of version 1 take today's shots. Its `index` cannot gain fields."""
    for name, value in ADDED.items():
        if name not in group:
            values = np.full(len(group["index"]), value)
            group.create_dataset(name, data=values, maxshape=(None,), chunks=(256,))


def as_row(shot: Shot, keep: bool) -> dict[str, Any]:
    signals = shot.signals
    row: dict[str, Any] = {"purpose": shot.purpose, "kept": keep, "periodic": signals.periodic}
    for prefix, part in zip(
        STORED, (shot.reading, signals.clock, shot.layout, shot.trace), strict=True
    ):
        row |= {prefix + name: value for name, value in vars(part).items()}
    if keep:
        row |= {"J": signals.J, "b": signals.b, "M": signals.M, "codes": shot.trace.codes}
        row["delays"] = np.array(signals.delays)
    return row


def as_shot(row: Mapping[str, Any]) -> Shot:
    def part(kind: Any, prefix: str = "", **more: object) -> Any:
        added = {k.removeprefix(prefix): row.get(k, v) for k, v in ADDED.items() if kind is Layout}
        return kind(**{name: row[prefix + name] for name in STORED[prefix]}, **added, **more)

    clock, delays = part(Clock, "clock_"), tuple(row["delays"].tolist())
    return Shot(
        purpose=row["purpose"],
        signals=Signals(clock, delays, row["J"], row["b"], row["M"], row["periodic"]),
        layout=part(Layout, "layout_"),
        trace=part(Trace, "trace_", codes=row["codes"]),
        reading=part(Reading),
    )
