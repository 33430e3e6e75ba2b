"""The loop as a block diagram, with the latest value known for each part."""

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PyQt6.QtWidgets import QFrame

from labfit.app import theme
from labfit.app.state.session import Session
from labfit.app.state.worker import Connected, Probed
from labfit.events import Event
from labfit.rig.events import Reading
from labfit.rig.settings import Nominal
from labfit.settings import si
from labfit.shots.sampling import wrapped
from labfit.shots.transfer import Transfer
from labfit_calibration.events import Calibrated

WIDTH, HEIGHT, BOX = 500, 290, (108, 58)
PLACES = {
    "Laser": (4, 96), "Modulator": (132, 96), "Detector": (260, 96), "Oscilloscope": (388, 96),
    "Bias": (132, 6), "Generators": (4, 186), "Weights": (132, 186), "Fibre delays": (260, 186),
}  # fmt: skip
# Corners of each wire, and whether it carries light.
WIRES = (
    (((112, 125), (132, 125)), True),
    (((240, 125), (260, 125)), True),
    (((368, 125), (388, 125)), False),
    (((186, 64), (186, 96)), False),
    (((314, 154), (314, 186)), False),
    (((260, 215), (240, 215)), True),
    (((200, 186), (200, 154)), False),
    (((112, 215), (132, 215)), False),
    (((58, 186), (58, 172), (160, 172), (160, 154)), False),
)
NOTES = {"J + b": (66, 168), "Σ M·x": (206, 175), "x(t)": (320, 175)}


class Diagram(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.setObjectName("card")
        self.setMinimumSize(380, 220)
        self._loop: Nominal | None = None  # a simulated bench is another one for each recipe
        self._forget()
        session.happened.connect(self._take)
        session.rig_chosen.connect(self._forget)
        session.changed.connect(self.update)

    def _forget(self) -> None:
        self._reading: Reading | None = None
        self._measured: Transfer | None = None

    def _take(self, event: Event) -> None:
        if self.session.active_rig != self.session.rig:
            return
        if isinstance(event, Connected) and event.loop != self._loop:
            self._loop = event.loop
            self._forget()
        elif isinstance(event, Probed):
            self._reading = event.reading
        elif isinstance(event, Calibrated):
            self._measured = event.calibration.transfer
        else:
            return
        self.update()

    def values(self) -> dict[str, list[str]]:
        """Two short lines for each part, and under no name a caption."""
        if not (rig := self.session.settings_of(self.session.rig)):
            return {"": ["The model has no instruments."]}
        on = self.session.outputs_of(self.session.rig)
        seen, fit = (self._reading, self._measured) if rig.loop == self._loop else (None, None)
        state = on if on in ("on", "off") else "state unknown"
        delays = fit.loop.delays if fit else rig.loop.delays
        points = self.session.worker.opened if on == "on" else None
        laser = points.laser if points else rig.laser.current if rig.laser else None
        bias = points.bias if points else rig.bias.start if rig.bias else None
        listed = [si(delay, "s", 3) for delay in delays[:3]] + ["…"] * (len(delays) > 3)
        return {
            "": [f"Values are {'calibrated' if fit else 'nominal, until it is calibrated'}."],
            "Laser": ["set by hand"] if laser is None else [si(laser, "A", 3), state],
            "Bias": ["set by hand"] if bias is None else [si(bias, "V", 3), state],
            "Modulator": [f"Vπ {si((fit or rig).v_pi, 'V', 3)}"]
            + ([f"phase {wrapped(seen.phase):.2f} rad"] if seen else []),
            "Detector": [f"1/α {si((fit or rig).loop.response_time, 's', 3)}"]
            + ([f"gain {si(seen.gain, 'V', 3)}"] if seen else []),
            "Oscilloscope": [f"input {rig.scope.channel}"]
            + ([f"latency {si(seen.latency, 's', 2)}"] if seen else []),
            "Generators": [si(rig.loop.sample_rate, "S/s"), f"{len(rig.channels)} channels"],
            "Weights": [f"M1 to M{len(delays)}" if len(delays) > 1 else "M1" * len(delays)],
            "Fibre delays": [", ".join(listed[:2]) or "none", ", ".join(listed[2:])],
        }

    def paintEvent(self, event: QPaintEvent | None) -> None:
        super().paintEvent(event)
        colours, painter, values = theme.current, QPainter(self), self.values()
        scale = min((self.width() - 16) / WIDTH, (self.height() - 12) / HEIGHT)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate((self.width() - scale * WIDTH) / 2, (self.height() - scale * HEIGHT) / 2)
        painter.scale(scale, scale)
        font, centred = self.font(), Qt.AlignmentFlag.AlignCenter
        for corners, optical in WIRES:
            _arrow(painter, corners, QColor(colours.curve(1) if optical else colours.muted))
        for name, (x, y) in PLACES.items():
            painter.setPen(QColor(colours.border))
            painter.setBrush(QColor(colours.tint))
            painter.drawRoundedRect(QRectF(x, y, *BOX), 5, 5)
            for line, text in enumerate([name, *values.get(name, [])]):
                font.setBold(not line)
                font.setPixelSize(11 if line else 12)
                painter.setFont(font)
                painter.setPen(QColor(colours.text))
                painter.drawText(QRectF(x, y + 4 + 17 * line, BOX[0], 16), centred, text)
        font.setBold(False)
        font.setPixelSize(11)
        painter.setFont(font)
        painter.setPen(QColor(colours.muted))
        for text, (x, y) in NOTES.items():
            painter.drawText(x, y, text)
        painter.drawText(QRectF(0, 258, WIDTH, 20), centred, f"Orange is light. {values[''][0]}")


def _arrow(painter: QPainter, corners: tuple[tuple[int, int], ...], colour: QColor) -> None:
    points = [QPointF(*corner) for corner in corners]
    painter.setPen(QPen(colour, 1.6))
    painter.setBrush(colour)
    painter.drawPolyline(QPolygonF(points))
    back = points[-2] - points[-1]
    back *= 6 / back.manhattanLength()
    side, base = QPointF(back.y(), -back.x()) / 2, points[-1] + back
    painter.drawPolygon(QPolygonF([points[-1], base + side, base - side]))
