"""Any example of any recorded shot. Only the shot in view is read."""

from dataclasses import replace
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QSlider, QWidget

from labfit.app.forms.number import Number
from labfit.app.plots.curves import trace_line
from labfit.app.plots.plot import Plot
from labfit.app.plots.signals import SignalPlots
from labfit.app.state.messages import sentence
from labfit.app.state.session import Session
from labfit.app.widgets import column, label, row, split, tip
from labfit.charts import TIME
from labfit.model.signals import Array, Signals
from labfit.model.solver import respond
from labfit.recording.run import Run
from labfit.report.export import recorded_shot
from labfit.rig.events import Shot
from labfit.shots.alignment import frames_x

HINT = "Select a run"
Frame = tuple[int, Shot, Signals, dict[str, Array]]


def _read(run: Run, number: int, example: int) -> Frame:
    shot, twin = recorded_shot(run, number)
    example = min(example, shot.signals.batch - 1)
    signals = replace(shot.signals, J=shot.signals.J[..., example : example + 1].copy())
    responses = {"measured": frames_x(shot)[example], "twin": respond(twin, signals)[0]}
    return number, shot, signals, responses


class Scrubber(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.run: Run | None = None
        self.number: int | None = None  # of the shot in view
        self._kept: list[int] = []
        self._stale = self._reading = False
        self.slider, self.example = (
            QSlider(Qt.Orientation.Horizontal),
            Number("Example", whole=True),
        )
        self.slider.setToolTip(tip("The shots whose traces were kept. Arrow keys step through."))
        self.example.setToolTip(tip("Which example of the shot's batch is shown."))
        self.caption = label(style="muted")
        self.caption.setMinimumWidth(330)
        self.signals, self.trace = SignalPlots(3, HINT), Plot("Whole shot", TIME, ("Detector", "V"))
        plots = split("runs/shots", {self.signals: 62, self.trace: 38})
        parts = label("Shot"), self.slider, self.caption, label("Example"), self.example
        self.setLayout(layout := column(row(*parts, grow=self.slider), plots, grow=plots))
        layout.setContentsMargins(0, 4, 0, 0)
        self.slider.valueChanged.connect(self._outdate)
        self.example.valueChanged.connect(self._outdate)
        self.show_run(None, [])

    def show_run(self, run: Run | None, kept: list[int]) -> None:
        same = run and self.run and run.path == self.run.path
        self.run, self._kept = run, kept
        self.slider.setEnabled(bool(kept))
        self.example.setEnabled(bool(kept))
        self.slider.setMaximum(max(len(kept) - 1, 0))
        if not same:
            self._clear("This run kept no shots" if run and not kept else HINT)
            self.slider.setValue(self.slider.maximum())
        self._outdate()

    def wanted(self) -> int | None:
        return self._kept[self.slider.value()] if self._kept else None

    def showEvent(self, event: object) -> None:
        self._fetch()

    def _clear(self, hint: str) -> None:
        self.number = None
        self.caption.clear()
        self.signals.clear(hint)
        self.trace.clear(hint)

    def _outdate(self) -> None:
        self._stale = True
        self._fetch()

    def _fetch(self) -> None:
        """One read at a time, so that a dragged slider skips the shots that it passes."""
        run, number, example = self.run, self.wanted(), int(self.example.value())
        if run and number is not None and self._stale and self.isVisible() and not self._reading:
            self._stale, self._reading = False, True
            show = partial(self._show, run)
            self.session.errand(lambda: _read(run, number, example), show, show)

    def _show(self, run: Run, frame: Frame | Exception) -> None:
        self._reading = False
        if isinstance(frame, Exception):
            self._clear(sentence(frame))
        elif run is self.run:
            self.number, shot, signals, responses = frame
            self.caption.setText(f"{self.number:,} ({shot.purpose}) of {run.path.stem[-40:]}")
            self.example.setMaximum(shot.signals.batch - 1)
            self.signals.show_example(signals, responses)
            self.trace.draw(lambda: [trace_line(shot.trace)])
        self._fetch()
