"""A number field that refuses what it cannot take. Qt's own drops digits: 150 becomes 15."""

import math
from contextlib import suppress

from PyQt6.QtCore import QEvent, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QValidator, QWheelEvent
from PyQt6.QtWidgets import QDoubleSpinBox, QWidget
from quantiphy import Quantity

from labfit.errors import LabFitError
from labfit.settings import Unit, si

PREFIXED = ("Hz", "s")  # units whose values span decades


class Number(QDoubleSpinBox):
    """Its value is in `unit`, as a bare number is. Any prefix may be typed with the unit."""

    refused = pyqtSignal(str)

    def __init__(
        self,
        name: str,
        unit: str = "",
        low: float = 0,
        high: float = 1e9,
        value: float | None = None,
        whole: bool = False,
    ) -> None:
        self.name, self.unit, self.whole = name, unit, whole
        super().__init__()
        self.setAccessibleName(name)
        self.setDecimals(15)
        self.setRange(low, high)
        self.setValue(low if value is None else value)
        self.setKeyboardTracking(False)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def textFromValue(self, v: float) -> str:
        if self.unit in PREFIXED:
            return si(v, self.unit, 7)
        return f"{v:.{0 if self.whole else 7}{'f' if self.whole else 'g'}} {self.unit}".strip()

    def valueFromText(self, text: str | None) -> float:
        try:
            return self._read(text or "")
        except LabFitError:
            return self.value()

    def validate(self, input: str | None, pos: int) -> tuple[QValidator.State, str, int]:
        return QValidator.State.Acceptable, input or "", pos  # judged only once it is whole

    def commit(self) -> None:
        """Take what is typed, or put the value in force back and raise."""
        try:
            self._read(self.text())
        finally:
            self.interpretText()

    def event(self, event: QEvent | None) -> bool:
        keys = Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Up, Qt.Key.Key_Down
        kind, kinds = event.type() if event else None, QEvent.Type
        entered = kind == kinds.KeyPress and isinstance(event, QKeyEvent) and event.key() in keys
        if entered or kind in (kinds.FocusOut, kinds.Hide, kinds.MouseButtonPress, kinds.Wheel):
            try:
                self.commit()
            except LabFitError as error:
                self.refused.emit(str(error))
                if entered:
                    return True
        return super().event(event)

    def wheelEvent(self, e: QWheelEvent | None) -> None:
        """A passing wheel must not turn a laser on. It works once the field has been clicked."""
        if self.hasFocus():
            super().wheelEvent(e)

    def _read(self, text: str) -> float:
        shown, now = self.textFromValue, self.textFromValue(self.value())
        text = text.removeprefix(self.prefix()).strip()
        if text == now:  # which may be rounded
            return self.value()
        value = self._parse(text)
        if not math.isfinite(value) or (self.whole and value % 1):
            kind = "a whole number" if self.whole else "a number with a decimal point"
            problem = f"must be {kind}" + f", in {self.unit}" * bool(self.unit)
        elif not self.minimum() <= round(value, 12) <= self.maximum():
            problem = f"must be from {shown(self.minimum())} to {shown(self.maximum())}"
        else:
            return value
        raise LabFitError(f"{self.name} {problem}, so “{text}” is refused. It stays at {now}.")

    def _parse(self, text: str) -> float:
        with suppress(ValueError):
            return float(text.removesuffix(self.unit))
        with suppress(ValueError):
            one = Quantity(f"1 {self.unit}")
            return Unit(one.units, "").read(text) / float(one)
        return math.nan


def commit_numbers(owner: QWidget) -> None:
    """Before a command: a button takes no focus, so what is typed may not yet be in force."""
    for number in owner.findChildren(Number):
        number.commit()
