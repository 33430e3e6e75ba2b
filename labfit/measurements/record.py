"""What a measurement found, and its file. See docs/measurements.md."""

import io
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np

from labfit.charts import SCALED
from labfit.errors import LabFitError
from labfit.events import Event
from labfit.files import File, reason
from labfit.settings import si, with_error
from labfit.training.events import DIGITAL

FORMAT, VERSION = "LabFit measurement", 1
NAMES = {
    "v_pi": "Vπ",
    "v_pi_scatter": "Scatter of Vπ",
    "snr": "Signal to noise",
    "dark_snr": "Signal to dark noise",
}


class Value(NamedTuple):
    """A number, which is NaN if it could not be found, or a column of them."""

    value: Any
    unit: str = ""
    error: float = math.nan  # one standard deviation

    def text(self) -> str:
        if math.isnan(self.value):
            return "–"
        if self.error > 0:
            return " ± ".join(with_error(self.value, self.error, self.unit))
        if self.unit in SCALED:
            return si(self.value, self.unit)
        return f"{self.value:.4g} {self.unit}".strip()


@dataclass(frozen=True)
class Findings:
    values: Mapping[str, Value]
    remarks: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Any:
        return self.values[name].value

    def figures(self) -> dict[str, Value]:
        return {name: each for name, each in self.values.items() if not np.ndim(each.value)}

    def columns(self) -> dict[str, Value]:
        return {name: each for name, each in self.values.items() if np.ndim(each.value)}

    def as_json(self) -> dict[str, Any]:
        numbers = {name: each.value for name, each in self.values.items()}
        numbers |= {f"{k}_error": v.error for k, v in self.values.items() if v.error >= 0}
        return {k: np.where(np.isfinite(v), v, np.array(None)).tolist() for k, v in numbers.items()}


def label(name: str) -> str:
    return NAMES.get(name, name.replace("_", " ").capitalize())


@dataclass(frozen=True)
class Measurement(Event):
    """A measurement as far as it has come. `measurement["v_pi"]` is one of its values."""

    kind: str
    rig: str
    simulated: bool
    started: datetime
    settings: dict[str, Any]  # as a user would write them, with the bias and the laser's current
    rig_file: str
    found: Findings = field(default_factory=lambda: Findings({}))
    twin: Findings | None = None  # the same measurement, made on a calibration's twin
    shots: int = 0
    finished: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.found[name]

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.found.remarks + (self.twin.remarks if self.twin else ())

    @property
    def digital_recurrence(self) -> bool:
        return DIGITAL in self.found.remarks

    def table(self) -> list[tuple[str, str, str]]:
        """Each figure's name, its value, and the twin's."""
        twin = self.twin.figures() if self.twin else {}
        return [
            (label(name), value.text(), twin[name]._replace(error=0).text() if name in twin else "")
            for name, value in self.found.figures().items()
        ]

    def summary(self) -> str:
        return "; ".join([f"{name} {text}" for name, text, _ in self.table() if text != "–"][:3])

    def __str__(self) -> str:
        head = f"{self.kind.capitalize()} of {self.rig}{' (simulated)' * self.simulated}"
        lines = [f"{head}, from {self.shots:,} shots{', unfinished' * (not self.finished)}."]
        for name, text, twin in self.table():
            lines.append(f"  {name:<24}{text:<24}{'twin: ' * bool(twin)}{twin}".rstrip())
        return "\n".join([*lines, *self.remarks])

    def as_json(self) -> dict[str, Any]:
        keys = "kind", "rig", "simulated", "digital_recurrence", "shots"
        return {key: getattr(self, key) for key in keys} | {
            **self.found.as_json(),
            "units": {name: each.unit for name, each in self.found.values.items()},
            "remarks": list(self.remarks),
            "twin": self.twin.as_json() if self.twin else None,
        }

    def as_csv(self) -> dict[str, list[object]]:
        """Columns under their names and units. A figure is a column of one row."""
        columns: dict[str, list[object]] = {}
        for prefix, found in ("", self.found), ("twin ", self.twin or Findings({})):
            for name, (value, unit, error) in (found.columns() | found.figures()).items():
                unit = f" ({unit})" * bool(unit)
                columns[f"{prefix}{name}{unit}"] = np.ravel(value).tolist()
                if error >= 0:
                    columns[f"{prefix}{name}_error{unit}"] = [error]
        marks = {"simulated": self.simulated, "digital_recurrence": self.digital_recurrence}
        return columns | {name: [int(mark)] for name, mark in marks.items()}

    def as_hdf5(self) -> bytes:
        with h5py.File(image := io.BytesIO(), "w") as file:
            file.attrs.update(format=FORMAT, format_version=VERSION, labfit=version("labfit-loop"))
            file.attrs.update({key: getattr(self, key) for key in PLAIN})
            file.attrs["rig"] = self.rig.encode(errors="replace").decode()
            file.attrs.update(started=self.started.isoformat(), settings=json.dumps(self.settings))
            for name, found in ("measured", self.found), ("twin", self.twin):
                if found:
                    group = file.create_group(name, track_order=True)
                    group.attrs["remarks"] = "\n".join(found.remarks)
                    for key, (value, unit, error) in found.values.items():
                        group.create_dataset(key, data=value).attrs.update(units=unit, error=error)
        return image.getvalue()

    @classmethod
    def load(cls, path: File) -> Self:
        try:
            with h5py.File(Path(path).expanduser(), "r", locking=False) as file:
                facts = {k: np.asarray(v).tolist() for k, v in file.attrs.items()}
                if facts.get("format") != FORMAT:
                    raise LabFitError(f"{path} is not a LabFit measurement.")
                if facts["format_version"] > VERSION:
                    raise LabFitError(f"{path} is from a newer LabFit. Install that to read it.")
                return cls(
                    **{key: facts[key] for key in PLAIN},
                    rig=facts["rig"],
                    started=datetime.fromisoformat(facts["started"]),
                    settings=json.loads(facts["settings"]),
                    found=_findings(file["measured"]),
                    twin=_findings(file["twin"]) if "twin" in file else None,
                )
        except (OSError, KeyError) as error:
            raise LabFitError(f"Cannot read {path} as a measurement: {reason(error)}.") from None


PLAIN = ("kind", "simulated", "rig_file", "shots", "finished")


def is_measurement(path: File) -> bool:
    try:
        with h5py.File(Path(path).expanduser(), "r", locking=False) as file:
            return str(file.attrs.get("format")) == FORMAT
    except OSError:
        return False


def _findings(group: h5py.Group) -> Findings:
    values = {k: Value(v[()], v.attrs["units"], float(v.attrs["error"])) for k, v in group.items()}
    return Findings(values, tuple(group.attrs["remarks"].splitlines()))
