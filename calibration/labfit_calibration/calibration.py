"""A rig's measured parameters with the shots behind them, and the file that keeps them."""

import io
import math
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from labfit.errors import LabFitError, Remedy
from labfit.files import new_file
from labfit.model.signals import Array
from labfit.rig.protocols import Trace
from labfit.settings import si
from labfit.shots.sampling import wrapped
from labfit.shots.transfer import Arm, Transfer

FORMAT, VERSION = "LabFit calibration", 1
TRACE_FIELDS = ("gain", "offset", "start", "step")
LABELS = {
    "v_pi": ("Vπ", "V"),
    "phase": ("Operating point", "rad"),
    "response_time": ("Response time", "s"),
    "high_pass": ("High-pass corner", "Hz"),
    "gain": ("Detector gain", "V"),
    "offset": ("Detector offset", "V"),
    "noise": ("Noise in x", ""),
    "latency": ("Latency of J", "s"),
    "b_v_pi": ("Vπ of b", "V"),
    "b_skew": ("Latency of b after J", "s"),
    "bias_v_pi": ("Vπ of the bias port", "V"),
    "delay": ("delay", "s"),
    "skew": ("latency after J", "s"),
    "slope": ("gain", "1/V"),
    "null": ("null", "V"),
    "curve": ("curve", "1/V²"),
    "pedestal": ("pedestal", ""),
}


class Row(NamedTuple):
    name: str
    value: float
    uncertainty: float  # one standard deviation
    unit: str

    def texts(self) -> tuple[str, str]:
        """The value and its uncertainty, with their unit."""
        if self.unit in ("s", "V", "Hz"):
            return si(self.value, self.unit, 5), si(self.uncertainty, self.unit, 2)
        unit = f" {self.unit}".rstrip()
        return f"{self.value:.4f}{unit}", f"{self.uncertainty:.2g}{unit}"


@dataclass(frozen=True)
class Fitted:
    """One shot as it was played and recorded, and its x in each cell beside the model's."""

    label: str
    volts: dict[str, Array]  # at the modulators; a record shorter than J's was repeated
    trace: Trace
    measured: Array
    model: Array

    @property
    def residual(self) -> float:
        return math.sqrt(np.mean((self.measured - self.model) ** 2))


@dataclass(frozen=True)
class Calibration:
    transfer: Transfer
    uncertainties: dict[str, float]  # of what was measured, by names like "v_pi" and "M1.delay"
    fits: tuple[Fitted, ...]
    rig: str
    simulated: bool
    created: str  # ISO 8601
    sample_rate: float
    shots: int  # that it took to make, or to check
    residual: float  # rms of x less the twin's prediction, on fresh shots
    probe_residual: float  # `Reading.residual` on those shots
    floor: float  # rms of x at rest, sampled in the same way

    def table(self) -> list[Row]:
        values = asdict(replace(self.transfer, phase=wrapped(self.transfer.phase)))
        groups = {"": values} | {f"M{d + 1}.": arm for d, arm in enumerate(values["arms"])}
        return [
            Row(prefix.replace(".", " ") + label, group[key], self.uncertainties[name], unit)
            for prefix, group in groups.items()
            for key, (label, unit) in LABELS.items()
            if (name := prefix + key) in self.uncertainties
        ]

    def summary(self) -> str:
        """The table as text, and how well the twin did."""
        rows = [(row.name, *row.texts()) for row in self.table()]
        lines = [f"{name:<22}{value:>14} ± {uncertainty}" for name, value, uncertainty in rows]
        title = f"{self.rig}{' (simulated)' * self.simulated}, from {self.shots} shots"
        verdict = (
            f"On fresh shots the twin misses x by {self.residual:.4f} rms; "
            f"the noise at rest is {self.floor:.4f}."
        )
        return "\n".join([title, *lines, verdict])

    def figures(self) -> dict[str, Any]:
        return {
            "rig": self.rig,
            "simulated": self.simulated,
            "calibration_shots": self.shots,
            "residual": self.residual,
            "table": [row._asdict() for row in self.table()],
        }

    def save(self, target: Path | str | BinaryIO) -> None:
        """Write an HDF5 file, never over another."""
        if isinstance(target, Path | str):
            with new_file(Path(target)) as draft:
                draft.write_bytes(self._image())
        else:
            target.write(self._image())

    def _image(self) -> bytes:
        import h5py

        def store(group: Any, name: str, values: Array) -> None:
            group.create_dataset(name, data=values, compression="gzip", shuffle=True)

        image = io.BytesIO()
        with h5py.File(image, "w", track_order=True) as file:
            file.attrs.update(_scalars(self), format=FORMAT, version=VERSION)
            file.create_group("uncertainties").attrs.update(self.uncertainties)
            transfer = file.create_group("transfer", track_order=True)
            transfer.attrs.update(_scalars(self.transfer))
            for d, arm in enumerate(self.transfer.arms):
                transfer.create_group(f"M{d + 1}").attrs.update(_scalars(arm))
            shots = file.create_group("shots", track_order=True)
            for i, fit in enumerate(self.fits):
                shot = shots.create_group(f"{i:02d}")
                shot.attrs.update({key: getattr(fit.trace, key) for key in TRACE_FIELDS})
                shot.attrs["label"] = fit.label
                store(shot, "codes", fit.trace.codes)
                # The codes are exact. Three digits are plenty for what is only plotted.
                store(shot, "model", fit.model.astype(np.float16))
                store(shot, "residual", (fit.measured - fit.model).astype(np.float16))
                for channel, volts in fit.volts.items():
                    store(shot, f"volts/{channel}", volts)
        return image.getvalue()

    @classmethod
    def load(cls, source: Path | str | BinaryIO) -> Self:
        import h5py

        name = str(source) if isinstance(source, Path | str) else "The stored data"
        try:
            with h5py.File(source, "r") as file:
                values = _attributes(file)
                if values.pop("format") != FORMAT:
                    raise ValueError
                if values.pop("version") > VERSION:
                    raise LabFitError(f"{name} is from a newer LabFit. Update LabFit to use it.")
                arms = tuple(Arm(**_attributes(arm)) for arm in file["transfer"].values())
                transfer = Transfer(arms=arms, **_attributes(file["transfer"]))
                fits = tuple(map(_fitted, file["shots"].values()))
                return cls(transfer, _attributes(file["uncertainties"]), fits, **values)
        except FileNotFoundError:
            raise LabFitError(f"{name} does not exist. To make one, {Remedy.CALIBRATE}.") from None
        except (OSError, KeyError, TypeError, ValueError):
            raise LabFitError(
                f"{name} is not a calibration, or is damaged. To make one, {Remedy.CALIBRATE}."
            ) from None


def _scalars(record: Any) -> dict[str, Any]:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {key: value for key, value in values.items() if np.isscalar(value)}


def _attributes(group: Any) -> dict[str, Any]:
    return {key: np.asarray(value).item() for key, value in group.attrs.items()}


def _fitted(shot: Any) -> Fitted:
    values, model = _attributes(shot), shot["model"][()].astype(float)
    label, volts = values.pop("label"), {name: data[()] for name, data in shot["volts"].items()}
    trace = Trace(shot["codes"][()], **values)
    return Fitted(label, volts, trace, model + shot["residual"][()], model)
