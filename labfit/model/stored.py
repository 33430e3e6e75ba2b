"""A loop's model as plain JSON values, for run and calibration files. See docs/files.md."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from labfit.model.loop import LoopModel

VERSION = 2
# A new field of LoopModel is stored only once it is listed here, under a new version.
FIELDS = {
    "detector", "delays", "fibres", "pedestals", "skews", "generator", "weights", "feedback",
    "driver", "curve", "offset", "phase", "nonlinearity", "noise", "substeps", "max_weights",
    "bias", "reach", "x0",
}  # fmt: skip


@cache
def _schema() -> TypeAdapter[LoopModel]:
    return TypeAdapter(LoopModel)


def as_stored(model: LoopModel) -> dict[str, Any]:
    return {"version": VERSION, **_schema().dump_python(model, mode="json", include=FIELDS)}


def from_stored(stored: Mapping[str, Any]) -> LoopModel:
    """Raises ValueError or KeyError if it is damaged."""
    values = {key: value for key, value in stored.items() if key in FIELDS}
    if stored.get("version", 1) == 1:  # the paper's equation was the only one
        poles = [{"time": stored["response_time"]}]
        values["detector"] = {"poles": poles, "high_pass": stored["high_pass"]}
    return _schema().validate_python(values)
