"""A set point that an operator moves by hand."""

import math
from collections.abc import Callable

import numpy as np
from PyQt6.QtCore import QEvent, QObject, Qt
from PyQt6.QtWidgets import QSlider, QWidget

from labfit.app.forms.number import Number
from labfit.app.widgets import column, label, row, tip


class Knob(QWidget):
    """A slider and a number, within a rig's limits. `scale` is the shown unit in SI."""

    STEPS = 500

    def __init__(self, name: str, unit: str, scale: float, moved: Callable[[float], None]) -> None:
        super().__init__()
        self._scale, self._moved = scale, moved
        self.slider, self.box = QSlider(Qt.Orientation.Horizontal), Number(name, unit)
        self.limits = label(style="muted")
        self._range = 0.0, 1.0
        self.slider.setMaximum(self.STEPS)
        self.box.setFixedWidth(110)
        self.setToolTip(tip(f"Moving this turns the {name.lower()} on, and ramps to the value."))
        self.slider.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.slider.installEventFilter(self)
        self.slider.valueChanged.connect(self._slid)
        self.box.valueChanged.connect(self._typed)
        self.setLayout(column(row(label(name), None, self.box), self.slider, self.limits))

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """A passing wheel must not turn a laser on. It works once the knob has been clicked."""
        wheel = event is not None and event.type() == QEvent.Type.Wheel
        return wheel and isinstance(watched, QWidget) and not watched.hasFocus()

    def offer(self, value: float | None, limits: tuple[float, float] = (0, 1)) -> None:
        if value is None:
            self.limits.setText("This rig has none for LabFit to set.")
            return
        self._range = limits
        low, high = (limit / self._scale for limit in limits)
        self.limits.setText(f"Limits: {low:g} to {high:g} {self.box.unit}")
        self.box.blockSignals(True)
        self.box.setRange(round(low, 12), round(high, 12))
        self.box.setSingleStep(10 ** math.floor(math.log10((high - low) / 50)))
        self.box.setValue(value / self._scale)
        self.box.blockSignals(False)
        self._follow()

    def value(self) -> float:
        return float(np.clip(self.box.value() * self._scale, *self._range))  # rounding only

    def _follow(self) -> None:
        self.slider.blockSignals(True)
        self.slider.setValue(round(np.interp(self.value(), self._range, (0, self.STEPS))))
        self.slider.blockSignals(False)

    def _slid(self, position: int) -> None:
        value = np.interp(position, (0, self.STEPS), self._range) / self._scale
        self.box.setValue(round(value, 3))

    def _typed(self) -> None:
        self._follow()
        self._moved(self.value())
