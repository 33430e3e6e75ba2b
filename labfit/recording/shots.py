"""A shot as a row of a table. The columns follow the fields of the shot's dataclasses."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike

from labfit.model.signals import Clock, Signals
from labfit.recording.table import create_table
from labfit.rig.events import Layout, Reading, Shot
from labfit.rig.protocols import Trace

PARTS = {"clock_": Clock, "layout_": Layout, "trace_": Trace}


def _scalars(kind: Any, prefix: str = "") -> dict[str, Any]:
    types: dict[Any, str] = {int: "i8", float: "f8", bool: "?"}
    return {prefix + f.name: types[f.type] for f in fields(kind) if f.name != "codes"}


def create_shots(group: h5py.Group, code_type: DTypeLike) -> None:
    index = {"time": "f8", "step": "i8", "purpose": "S16", "calibration": "i8", "kept": "?"}
    index["periodic"] = "?"
    for prefix, kind in PARTS.items():
        index |= _scalars(kind, prefix)
    pools = {"J": ("f4", 3), "b": ("f4", 2), "M": ("f4", 3), "delays": ("f8", 1)}
    create_table(group, _scalars(Reading), index, {"codes": (code_type, 1), **pools}, "codes")


def as_row(shot: Shot, keep: bool) -> dict[str, Any]:
    signals = shot.signals
    row: dict[str, Any] = {"purpose": shot.purpose, "kept": keep, "periodic": signals.periodic}
    row |= vars(shot.reading)
    for prefix, part in zip(PARTS, (signals.clock, shot.layout, shot.trace), strict=True):
        row |= {prefix + name: value for name, value in vars(part).items()}
    if keep:
        row |= {"J": signals.J, "b": signals.b, "M": signals.M, "codes": shot.trace.codes}
        row["delays"] = np.array(signals.delays)
    return row


def as_shot(row: Mapping[str, Any]) -> Shot:
    def part(kind: Any, prefix: str = "", **more: object) -> Any:
        stored = {f.name: row[prefix + f.name] for f in fields(kind) if prefix + f.name in row}
        return kind(**stored, **more)

    clock, delays = part(Clock, "clock_"), tuple(row["delays"].tolist())
    return Shot(
        purpose=row["purpose"],
        signals=Signals(clock, delays, row["J"], row["b"], row["M"], row["periodic"]),
        layout=part(Layout, "layout_"),
        trace=part(Trace, "trace_", codes=row["codes"]),
        reading=part(Reading),
    )
