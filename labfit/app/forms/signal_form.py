"""The front panel of a function generator, for any channel of a rig."""

import math
from pathlib import Path

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QComboBox, QFormLayout, QWidget

from labfit.app.forms.number import Number
from labfit.app.widgets import tip
from labfit.errors import LabFitError
from labfit.measurements.playing import SHAPES, SLOW, Signal
from labfit.model.signals import Array
from labfit.shots.ports import Ports

EXAMPLE = "One example"


class SignalForm(QWidget):
    """`wanted` is a signal, or the number of an example. Any thread may read it."""

    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.wanted: Signal | int = 0
        self._ports: Ports | None = None
        self._samples: tuple[float, ...] = ()
        self.shape, self.channel = QComboBox(), QComboBox()
        self.shape.addItems([*SHAPES, EXAMPLE])
        self.frequency = Number("The frequency", "Hz", 1)
        self.amplitude, self.offset = Number("The amplitude", "V"), Number("The offset", "V")
        self.periods = Number("The number of periods", "", 1, 100_000, 4, whole=True)
        self.duty = Number("The duty cycle", "%", 0.01, 99.99, 10)
        self.number = Number("The example", whole=True)
        self.frequency.setStepType(Number.StepType.AdaptiveDecimalStepType)
        rows: dict[str, tuple[QWidget, str]] = {
            "Shape": (self.shape, "A test signal, or an example of the recipe, untrained."),
            "Channel": (self.channel, "The others stay at their rest voltages."),
            "Frequency": (self.frequency, "Of a period. Noise has 256 random levels in each."),
            "Amplitude": (self.amplitude, "The peak, in volts at the modulator."),
            "Offset": (self.offset, "From the channel's rest voltage, while the signal lasts."),
            "Periods": (self.periods, "In a shot. More of them sharpen the spectrum."),
            "Duty cycle": (self.duty, "The share of a period that a pulse lasts."),
            "Example": (self.number, "Which example of the training data to play."),
        }
        self.setLayout(layout := QFormLayout())
        self._rows = layout
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(3)
        for name, (field, explanation) in rows.items():
            field.setToolTip(tip(explanation))
            layout.addRow(name, field)
            if isinstance(field, Number):
                field.valueChanged.connect(self._read)
        self.shape.currentIndexChanged.connect(self._read)
        self.channel.currentIndexChanged.connect(self._suit_channel)
        self._read()

    def follow(self, ports: Ports | None) -> None:
        """Another rig starts with a signal that is within its limits."""
        old, self._ports = self._ports, ports
        self.setEnabled(bool(ports))
        if not ports or (old and _basis(old) == _basis(ports)):
            return
        loop = ports.settings.loop
        self.frequency.setMaximum(loop.sample_rate / 2)
        self.frequency.setValue(float(f"{1 / (SLOW * loop.response_time):.3g}"))
        self.channel.clear()
        self.channel.addItems(ports.ranges)
        self.channel.setCurrentText("J")

    def load(self, path: Path, t: Array | None, volts: Array) -> None:
        """As one period, at the file's own volts and, if it has times, at its own speed."""
        if not (peak := float(np.abs(volts).max())) or len(volts) < 2:
            raise LabFitError(f"{path.name} holds no signal in its first channel.")
        if t is not None:
            self._adopt(self.frequency, (len(t) - 1) / len(t) / float(t[-1] - t[0]))
        self._samples = tuple((volts / peak).tolist())
        self.periods.setValue(1)
        self.shape.setCurrentText("File")
        self._read()
        self._adopt(self.amplitude, peak)

    def _adopt(self, field: Number, value: float) -> None:
        if field.minimum() <= value <= field.maximum():
            field.setValue(value)
            return
        own, kept = field.textFromValue(value), field.text()
        field.refused.emit(f"{field.name} of the file, {own}, is beyond this rig. It stays {kept}.")

    def _suit_channel(self) -> None:
        """What suits J could be too much for an arm, so no voltage is carried over."""
        if not (self._ports and (name := self.channel.currentText())):
            return
        rig, (low, high) = self._ports.settings, self._ports.swings(name)
        usual = rig.channels[name].volts_per_weight / 2 if name in rig.arms else rig.v_pi
        self.blockSignals(True)
        self.amplitude.setRange(0, high - low)
        self.offset.setRange(low, high)
        self.offset.setValue(0)
        self.amplitude.setValue(math.floor(100 * min(usual, -low, high)) / 100)
        for field in self.amplitude, self.offset:
            field.setSingleStep(0.1)
        self.blockSignals(False)
        self._read()

    def _read(self) -> None:
        if self.signalsBlocked():  # the rig's thread must not see half of a change
            return
        shape = self.shape.currentText()
        for field in self.channel, self.frequency, self.amplitude, self.offset, self.periods:
            self._rows.setRowVisible(field, shape != EXAMPLE)
        self._rows.setRowVisible(self.duty, shape == "Pulses")
        self._rows.setRowVisible(self.number, shape == EXAMPLE)
        signal = Signal(
            shape, self.channel.currentText(), self.frequency.value(), self.amplitude.value(),
            self.offset.value(), int(self.periods.value()), self.duty.value() / 100, self._samples,
        )  # fmt: skip
        self.wanted = int(self.number.value()) if shape == EXAMPLE else signal
        self.changed.emit()


def _basis(ports: Ports) -> object:
    rig = ports.settings
    return ports.ranges, rig.v_pi, rig.loop.sample_rate, rig.loop.response_time
