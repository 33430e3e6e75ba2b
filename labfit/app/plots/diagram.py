"""The loop as a block diagram, with the latest value known for each part."""

from pathlib import Path

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PyQt6.QtWidgets import QFrame

from labfit.app import theme
from labfit.app.state.session import Session
from labfit.app.state.worker import Connected, Probed
from labfit.events import Event
from labfit.rig.events import Reading
from labfit.rig.names import RigName
from labfit.rig.settings import Feedback, Nominal, RigSettings
from labfit.settings import si
from labfit.shots.sampling import wrapped
from labfit_calibration import store
from labfit_calibration.calibration import Calibration
from labfit_calibration.events import Calibrated

WIDTH, HEIGHT, BOX = 500, 290, (108, 58)
Corners = tuple[tuple[int, int], ...]
COMMON = {
    "Laser": (4, 96), "Modulator": (132, 96), "Detector": (260, 96), "Oscilloscope": (388, 96),
    "Bias": (132, 6), "Generator": (4, 186),
}  # fmt: skip
PLACES: dict[Feedback, dict[str, tuple[int, int]]] = {
    "modulated": {"Weights": (132, 186), "Fibre delays": (260, 186)},
    "fixed": {"Fixed gain": (132, 186), "Fibre delays": (260, 186)},
    "host": {"Computer": (260, 186)},
}
# Corners of each wire, and whether it carries light.
WIRES: dict[Corners, bool] = {
    ((112, 125), (132, 125)): True,
    ((240, 125), (260, 125)): True,
    ((368, 125), (388, 125)): False,
    ((186, 64), (186, 96)): False,
    ((58, 186), (58, 172), (160, 172), (160, 154)): False,
}
FIBRE: dict[Corners, bool] = {
    ((314, 154), (314, 186)): False,
    ((260, 215), (240, 215)): True,
    ((200, 186), (200, 154)): False,
}
FEEDBACK: dict[Feedback, dict[Corners, bool]] = {
    "modulated": FIBRE | {((112, 215), (132, 215)): False},
    "fixed": FIBRE,
    "host": {((442, 154), (442, 215), (368, 215)): False, ((260, 215), (112, 215)): False},
}
NOTES: dict[Feedback, dict[str, tuple[int, int]]] = {
    "modulated": {"Σ M·x": (206, 175), "x(t)": (320, 175)},
    "fixed": {"gain·x": (206, 175), "x(t)": (320, 175)},
    "host": {"the next cycle": (146, 209), "x(t)": (448, 185)},
}


class Diagram(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.setObjectName("card")
        self.setMinimumSize(380, 220)
        self._draft: tuple[Feedback, RigSettings | None] | None = None
        self._reading: Reading | None = None
        # A simulated bench is another one for each recipe, so its loop is part of its name.
        self._loops: dict[RigName, Nominal] = {}
        self._measured: dict[tuple[RigName, Nominal | None], Calibration] = {}
        session.happened.connect(self._take)
        session.rig_chosen.connect(self._recall)
        session.changed.connect(self.update)

    def show_draft(self, draft: tuple[Feedback, RigSettings | None] | None) -> None:
        """The kind of loop of a rig that is not saved, and its settings if they are complete."""
        self._draft = draft
        self.update()

    def _recall(self) -> None:
        def done(last: Calibration) -> None:
            self._measured.setdefault((rig, None), last)
            self.update()

        self._reading, rig = None, self.session.rig
        if rig.is_file and (files := store.history(Path(rig))):
            self.session.errand(lambda: Calibration.load(files[-1]), done, lambda _: None)

    def _take(self, event: Event) -> None:
        rig = self.session.active_rig
        if isinstance(event, Connected) and event.rig.is_preset:
            self._loops[event.rig] = event.loop
        elif isinstance(event, Probed) and rig == self.session.rig:
            self._reading = event.reading
        elif isinstance(event, Calibrated):
            self._measured[rig, self._loops.get(rig)] = event.calibration
        else:
            return
        self.update()

    def _known(self, rig: RigSettings) -> tuple[Reading | None, Calibration | None]:
        name = self.session.rig
        made = self._measured.get((name, rig.loop if name.is_preset else None))
        wiring = (made.feedback, len(made.nominal.delays)) if made else None
        if self._draft or (name.is_preset and rig.loop != self._loops.get(name)):
            return None, None if self._draft else made
        return self._reading, made if wiring == (rig.loop.feedback, len(rig.loop.delays)) else None

    def kind(self) -> Feedback:
        if self._draft:
            return self._draft[0]
        loop = self.session.loop_of(self.session.rig)
        return loop.feedback if loop else "modulated"

    def values(self) -> dict[str, list[str]]:
        """Two short lines for each part, and under no name a caption."""
        session = self.session
        if not (rig := self._draft[1] if self._draft else session.settings_of(session.rig)):
            return {"": ["Complete the form." if self._draft else "The model has no instruments."]}
        on, (seen, made) = session.outputs_of(session.rig), self._known(rig)
        state = on if on in ("on", "off") else "state unknown"
        loop, fibres = (made.nominal, made.twin.fibres) if made else (rig.loop, ())
        points = session.worker.opened if on == "on" and not self._draft else None
        laser = points.laser if points else rig.laser.current if rig.laser else None
        bias = points.bias if points else rig.bias.start if rig.bias else None
        listed = [si(delay, "s", 3) for delay in loop.delays[:3]] + ["…"] * (len(loop.delays) > 3)
        arms = f"M1 to M{len(rig.arms)}" if rig.arms[1:] else "".join(rig.arms)
        channels = ", ".join(filter(None, ["J", "b" * ("b" in rig.channels), arms]))
        rate, script = si(rig.loop.sample_rate, "S/s"), ["by your script"] * bool(rig.script)
        every = {
            "": [f"Values are {'calibrated' if made else 'nominal, until it is calibrated'}."],
            "Laser": ["set by hand"] if laser is None else [si(laser, "A", 3), state],
            "Bias": ["set by hand"] if bias is None else [si(bias, "V", 3), state],
            "Modulator": [f"Vπ {si((made.transfer if made else rig).v_pi, 'V', 3)}"]
            + ([f"phase {wrapped(seen.phase):.2f} rad"] if seen else []),
            "Detector": [f"response {si(loop.response_time, 's', 3)}"]
            + ([f"gain {si(seen.gain, 'V', 3)}"] if seen else []),
            "Oscilloscope": (script or [f"input {rig.scope.channel}"])
            + ([f"latency {si(seen.latency, 's', 2)}"] if seen else []),
            "Generator": [channels, *(script or [rate])],
            "Weights": [arms],
            "Fixed gain": [", ".join(f"{fibre.gain:.3g}" for fibre in fibres) or "not measured"],
            "Fibre delays": [", ".join(listed[:2]) or "none", ", ".join(listed[2:])],
            "Computer": ["closes the loop:", "digital recurrence"],
        }
        return {name: every[name] for name in ["", *COMMON, *PLACES[rig.loop.feedback]]}

    def paintEvent(self, event: QPaintEvent | None) -> None:
        super().paintEvent(event)
        colours, painter, values, kind = theme.current, QPainter(self), self.values(), self.kind()
        scale = min((self.width() - 16) / WIDTH, (self.height() - 12) / HEIGHT)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate((self.width() - scale * WIDTH) / 2, (self.height() - scale * HEIGHT) / 2)
        painter.scale(scale, scale)
        font, centred = self.font(), Qt.AlignmentFlag.AlignCenter
        for corners, optical in (WIRES | FEEDBACK[kind]).items():
            _arrow(painter, corners, QColor(colours.curve(1) if optical else colours.muted))
        for name, (x, y) in (COMMON | PLACES[kind]).items():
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
        for text, (x, y) in ({"J + b": (66, 168)} | NOTES[kind]).items():
            painter.drawText(x, y, text)
        painter.drawText(QRectF(0, 258, WIDTH, 20), centred, f"Orange is light. {values[''][0]}")


def _arrow(painter: QPainter, corners: Corners, colour: QColor) -> None:
    points = [QPointF(*corner) for corner in corners]
    painter.setPen(QPen(colour, 1.6))
    painter.setBrush(colour)
    painter.drawPolyline(QPolygonF(points))
    back = points[-2] - points[-1]
    back *= 6 / back.manhattanLength()
    side, base = QPointF(back.y(), -back.x()) / 2, points[-1] + back
    painter.drawPolygon(QPolygonF([points[-1], base + side, base - side]))
