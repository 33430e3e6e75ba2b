"""Play signals and move the bias and the laser by hand, to align the optics."""

import math
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QComboBox, QDoubleSpinBox, QSpinBox

from labfit.app.forms.knob import Knob
from labfit.app.panels.panel import Panel
from labfit.app.plots.curves import trace_line
from labfit.app.plots.plot import Plot, link
from labfit.app.state.session import Session
from labfit.app.state.worker import Ended
from labfit.app.widgets import Figure, card, column, holder, label, row, split, tip
from labfit.charts import TIME, Line, held
from labfit.data.traces.read import read_trace
from labfit.events import Control, Event
from labfit.measurements import playing as hands
from labfit.measurements.playing import Played
from labfit.model.signals import Array
from labfit.rig.names import RigName
from labfit.settings import si

EXAMPLE, TITLE = "One example", "Playing by hand"
UNITS = {"bias": "V", "laser": "A"}
TRACE_FILES = "Oscilloscope traces (*.csv *.txt);;All files (*)"
SHOT_SECONDS = 0.1  # no one aligns faster than this
HINT = "Press Play to see the detector's signal"


class BenchPanel(Panel):
    title, purpose = "Bench", "Play a signal, and move the bias and the laser while you align."
    kept = pyqtSignal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # The rig's thread reads these three between shots.
        self._wanted: dict[str, float] = {}
        self._playing = threading.Event()
        self._signal: tuple[str, float] = ("Triangle", math.pi)
        self.shape, self.swing, self.number = QComboBox(), QDoubleSpinBox(), QSpinBox()
        self.shape.addItems([*hands.SHAPES, EXAMPLE])
        self.shape.setToolTip(tip("A test signal on J, or an example of the recipe, untrained."))
        self.swing.setRange(0, 2)
        self.swing.setSingleStep(0.1)
        self.swing.setValue(1)
        self.swing.setPrefix("± ")
        self.swing.setSuffix(" Vπ")
        self.swing.setKeyboardTracking(False)
        self.swing.setToolTip(tip("The test signal's peak, in the rig file's half-wave voltages."))
        self.number.setMaximum(10**9)
        self.number.setToolTip(tip("Which example of the training data to play."))
        for changed in self.shape.activated, self.swing.valueChanged, self.number.valueChanged:
            changed.connect(self._choose_signal)
        self.bias = Knob("Bias", "V", 1, lambda v: session.guarded(self._set, "bias", v))
        self.laser = Knob("Laser", "mA", 1e-3, lambda v: session.guarded(self._set, "laser", v))
        add = self.commands.add
        buttons = [
            add("Play", "Play again and again.", self.play, self.can_drive, style="primary"),
            add("Play once", "Play one shot.", lambda: self._start(True), self.can_drive),
            add("Hold", "Stop playing. The laser stays on.", self._playing.clear, self._at_work),
            add("Turn off", "Turn the laser, bias and generators off.", session.stop, self._mine),
        ]
        trace = add("Open trace…", "Show a CSV file that an oscilloscope saved.", self._open)
        self.keep = add(
            "Keep in rig", "Copy the values that you moved to the Rig panel, to be saved there.",
            self.kept.emit,
            lambda: self.idle() and session.worker.by_hand and RigName(session.rig).is_file,
        )  # fmt: skip
        signal = column(
            label("Signal", "title"),
            self.shape,
            row(label("Swing"), None, self.swing),
            row(label("Example"), None, self.number),
        )
        knobs = column(
            label("Operating point", "title"), self.bias, self.laser, row(self.keep, None)
        )
        self.figures = {
            "swing": Figure("Peak to peak", "Of the detector. Align the optics to raise it."),
            "mean": Figure("Mean", "Of the detector."),
        }
        self.trace = Plot("Detector", TIME, ("Detector", "V"), HINT)
        self.drive = Plot("At the modulators", TIME, ("Drive", "V"), HINT)
        self.curve = Plot("Modulator curve", ("J", "V"), ("Detector", "V"), "Needs a test signal")
        link(self.trace, self.drive)
        left = holder(column(card(signal), card(knobs), row(*self.figures.values()), None))
        left.setFixedWidth(270)
        lower = split("bench/lower", {self.drive: 55, self.curve: 45})
        plots = split("bench", {self.trace: 55, lower: 45}, down=True)
        body = row(left, plots, grow=plots)
        self.setLayout(column(row(*buttons, None, trace), body, grow=body))
        self._choose_signal()
        session.stopping.connect(self._give_up)
        session.changed.connect(self._offer)
        session.rig_chosen.connect(self._forget)

    def play(self) -> None:
        self._start(True, repeat=True)

    def open_trace(self, path: Path) -> None:
        def show(read: tuple[Array, Array]) -> None:
            t, volts = read
            self.trace.clear()
            self.trace.title.setText(f"From {path.name[:60]}")
            self.trace.draw(
                lambda: [Line(f"channel {k + 1}", t, v, k) for k, v in enumerate(volts)]
            )
            self.drive.clear()
            self.curve.clear()
            self._measure(volts[0])
            self.session.log(f"{path.name}: {len(t):,} samples, {si(t[1] - t[0], 's')} apart.")

        self.session.errand(lambda: read_trace(path), show)

    def simulated(self) -> bool:
        return super().simulated() and bool(self.drive.lines)  # a file's trace has no drive

    def showEvent(self, event: object) -> None:
        self._offer()

    def take(self, event: Event) -> None:
        if isinstance(event, Played):
            cell, alone = 1 / event.sample_rate, len(event.volts) == 1
            self.trace.title.setText("Detector")
            self.trace.draw(lambda: [trace_line(event.trace)])
            drives = list(event.volts.items())[:8]
            self.drive.draw(lambda: [held(n, v, cell, k) for k, (n, v) in enumerate(drives)])
            self.curve.draw(lambda: [Line("", *event.transfer(), 2)] if alone else [])
            self._measure(event.trace.volts())
        elif isinstance(event, Ended) and event.job.title == TITLE:
            if event.error:
                self._give_up()
            elif self._wanted and self.idle():  # a knob moved just as the job ended
                self.session.guarded(self._start, False)

    def _measure(self, volts: Array) -> None:
        self.figures["swing"].set(si(float(np.ptp(volts)), "V", 3))
        self.figures["mean"].set(si(float(volts.mean()), "V", 3))

    def _at_work(self) -> bool:
        return [job.title for job in self.session.jobs] == [TITLE]

    def _mine(self) -> bool:
        return self.can_drive() or self._at_work()

    def _give_up(self) -> None:
        self._playing.clear()
        self._wanted.clear()

    def _forget(self) -> None:
        """Or one rig's trace would stand under another's name."""
        self.trace.title.setText("Detector")
        for plot in self.trace, self.drive:
            plot.clear(self.bench_hint(HINT))
        self.curve.clear()
        for figure in self.figures.values():
            figure.set()

    def _open(self) -> None:
        self.commands.pick("Open a trace", TRACE_FILES, self.open_trace)

    def _choose_signal(self) -> None:
        example = self.shape.currentText() == EXAMPLE
        self.swing.setEnabled(not example)
        self.number.setEnabled(example)
        value = self.number.value() if example else math.pi * self.swing.value()
        self._signal = self.shape.currentText(), value

    def _offer(self) -> None:
        if not self.isVisible():
            return
        rig, now = self.session.settings_of(self.session.rig), self.session.worker.opened
        bias, laser = (rig.bias, rig.laser) if rig else (None, None)
        self.bias.setEnabled(bool(bias) and self._mine())
        self.laser.setEnabled(bool(laser) and self._mine())
        if self.idle() or not self.bias.limits.text():
            self.bias.offer(None)
            self.laser.offer(None)
            if bias:
                self.bias.offer(now.bias if now else bias.start, (bias.min, bias.max))
            if laser:
                self.laser.offer(now.laser if now else laser.current, (0, laser.max_current))

    def _set(self, name: str, value: float) -> None:
        if self._at_work():
            self._wanted[name] = value
            return
        try:
            self._start(False, wanted={name: value})
        finally:
            self._offer()  # if nothing started, the knob goes back

    def _start(
        self, play: bool, repeat: bool = False, wanted: dict[str, float] | None = None
    ) -> None:
        session, rig, recipe = self.session, self.session.rig, self.session.recipe
        (self._playing.set if repeat else self._playing.clear)()

        def work(control: Control) -> None:
            bench, due = session.worker.bench(rig, recipe.nominal()), play
            self._wanted.update((wanted or {}) | self._wanted)
            with bench.attached(control):
                while due or self._wanted:
                    control.check()
                    began = time.monotonic()
                    for name, move in ("laser", bench.set_laser), ("bias", bench.set_bias):
                        if (value := self._wanted.pop(name, None)) is not None:
                            bench.retry(partial(move, value))
                            session.worker.by_hand[name] = si(value, UNITS[name], 6)
                    if due:
                        shape, size = self._signal
                        if shape == EXAMPLE:
                            hands.play(bench, hands.example(bench, recipe, int(size)))
                        else:
                            hands.play(bench, hands.wave(bench, shape, size))
                    if self._playing.is_set():
                        time.sleep(max(began + SHOT_SECONDS - time.monotonic(), 0))
                    due = self._playing.is_set()

        session.start(TITLE, work, rig=rig, keep_on=True)
