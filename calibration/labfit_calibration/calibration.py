"""A rig's measured parameters with the shots behind them, and the file that keeps them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from labfit.errors import LabFitError, Remedy
from labfit.files import new_file
from labfit.model.loop import LoopModel
from labfit.model.parameters import part
from labfit.model.records import shared_signals, simulate
from labfit.model.signals import Array
from labfit.rig.protocols import Trace
from labfit.rig.settings import Feedback, Nominal, RigSettings
from labfit.settings import with_error
from labfit.shots.sampling import delayed, wrapped
from labfit.shots.transfer import Transfer
from labfit_calibration.calibration_file import Newer, contents, image
from labfit_calibration.twin.described import findings, label


class Row(NamedTuple):
    name: str
    value: float
    uncertainty: float  # one standard deviation
    unit: str

    def texts(self) -> tuple[str, str]:
        """The value and its uncertainty, with their unit."""
        return with_error(self.value, self.uncertainty, self.unit)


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
    twin: LoopModel  # as training saw the rig then
    uncertainties: dict[str, float]  # of what was measured, by its dotted name in the transfer
    fits: tuple[Fitted, ...]
    rig: str
    simulated: bool
    created: str  # ISO 8601
    sample_rate: float
    shots: int  # that it took to make, or to check
    residual: float  # rms of x less the twin's prediction, on fresh shots
    probe_residual: float  # `Reading.residual` on those shots
    floor: float  # rms of x at rest, sampled in the same way
    feedback: Feedback
    laser: float  # its current in amperes, or 0 if that is not known

    @property
    def when(self) -> str:
        """By the operator's clock."""
        return f"{datetime.fromisoformat(self.created).astimezone():%Y-%m-%d %H:%M %Z}"

    @property
    def nominal(self) -> Nominal:
        """The loop as it was measured, in a rig file's terms."""
        twin = self.twin
        return Nominal(
            feedback=self.feedback,
            sample_rate=self.sample_rate,
            response_time=twin.response_time,
            delays=twin.all_delays,
            high_pass=twin.detector.high_pass,
        )

    @property
    def is_close(self) -> bool:
        """Whether the twin misses x by little more than noise and its grid explain."""
        return self.residual <= math.hypot(1.6 * self.floor, 0.006)

    def table(self) -> list[Row]:
        transfer = replace(self.transfer, phase=wrapped(self.transfer.phase))
        labels = {name: label(name, transfer.loop) for name in self.uncertainties}
        ranked = sorted((each, name) for name, each in labels.items() if each)
        return [
            Row(each.text, part(transfer, k), self.uncertainties[k], each.unit)
            for each, k in ranked
        ]

    def findings(self) -> list[tuple[str, str]]:
        """For each place in the loop that has a block: its title, and what is there."""
        return findings(self.transfer.loop)

    def sentences(self) -> list[str]:
        return [f"{place}: {what}." for place, what in self.findings()]

    def verdict(self) -> str:
        text = (
            f"On fresh shots the twin misses x by {self.residual:.4f} rms; "
            f"the noise at rest is {self.floor:.4f}."
        )
        if self.is_close:
            return text
        return (
            f"{text} The rig does something that the twin lacks. To a network that is trained on "
            f"the twin alone, that is like {self.residual / self.floor:.1f} times the noise, so "
            "training goes on in the loop, and refits the twin on its shots."
        )

    def summary(self) -> str:
        """The blocks in words, the table as text, and how well the twin did."""
        rows = [(row.name, *row.texts()) for row in self.table()]
        width = max(len(name) for name, _, _ in rows) + 1
        lines = [f"{name:<{width}}{value:>14} ± {uncertainty}" for name, value, uncertainty in rows]
        title = f"{self.rig}{' (simulated)' * self.simulated}, from {self.shots} shots"
        return "\n".join([title, "", *self.sentences(), "", *lines, "", self.verdict()])

    def figures(self) -> dict[str, Any]:
        return {
            "rig": self.rig,
            "simulated": self.simulated,
            "calibration_shots": self.shots,
            "residual": self.residual,
            "floor": self.floor,
            "blocks": dict(self.findings()),
            "table": [row._asdict() for row in self.table()],
        }

    def predict(self, rig: RigSettings, volts: Mapping[str, Array], bias: float | None) -> Array:
        """The detector's volts, without noise, for any volts at the modulators from rest on."""
        transfer, cell, samples = self.transfer, 1 / self.sample_rate, len(volts["J"])

        def swing(name: str) -> Array:
            return volts[name] - rig.channels[name].rest if name in volts else np.zeros(samples)

        b = delayed(swing("b"), transfer.b_skew / cell) * math.pi / (transfer.b_v_pi or math.inf)
        M = [
            delayed(arm.weight(rig.channels[name].rest + swing(name)), arm.skew / cell)
            for name, arm in zip(rig.arms, transfer.arms, strict=True)
        ]
        # The arms leak at rest, so the loop is given time to come to that state.
        loop, longest = transfer.loop, max(self.nominal.delays, default=0)
        lead = math.ceil((6 * longest + loop.settling) / cell)
        J, b, *M = (
            np.pad(each, (lead, 0), "edge")
            for each in (swing("J") * math.pi / transfer.v_pi, b, *M)
        )
        b, weights = shared_signals(loop, cell, b, np.reshape(M, (len(M), len(J))))
        x = simulate(
            loop, cell, J[:, None], weights, None, transfer.phase_at(bias), transfer.power, b=b
        )
        return transfer.offset + transfer.gain * x[lead:, 0]

    def save(self, target: Path | str | BinaryIO) -> None:
        """Write an HDF5 file, never over another."""
        if isinstance(target, Path | str):
            with new_file(Path(target)) as draft:
                draft.write_bytes(image(self))
        else:
            target.write(image(self))

    @classmethod
    def load(cls, source: Path | str | BinaryIO) -> Self:
        name = str(source) if isinstance(source, Path | str) else "The stored data"
        try:
            values = contents(source)
            return cls(fits=tuple(Fitted(**fit) for fit in values.pop("fits")), **values)
        except Newer:
            raise LabFitError(f"{name} is from a newer LabFit. Update LabFit to use it.") from None
        except FileNotFoundError:
            raise LabFitError(f"{name} does not exist. To make one, {Remedy.CALIBRATE}.") from None
        except (OSError, KeyError, TypeError, ValueError):
            raise LabFitError(
                f"{name} is not a calibration, or is damaged. To make one, {Remedy.CALIBRATE}."
            ) from None
