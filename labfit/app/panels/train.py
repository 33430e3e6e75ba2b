"""Start a run, and watch it."""

import time
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path

import numpy as np
from PyQt6.QtWidgets import QGridLayout, QLineEdit

from labfit.app.forms.choosers import recipe_chooser, rig_chooser
from labfit.app.panels.panel import Panel
from labfit.app.plots.curves import Series, trace_line
from labfit.app.plots.learning import STEP, LearningCurves
from labfit.app.plots.matrix import MatrixPlot
from labfit.app.plots.outcome import draw_outcome
from labfit.app.plots.plot import Plot, link
from labfit.app.plots.signals import SignalPlots
from labfit.app.state import jobs as running
from labfit.app.state.jobs import Begun
from labfit.app.state.results import Origin, remarks, score_name, score_text
from labfit.app.state.session import Session
from labfit.app.state.wait import duration
from labfit.app.state.worker import Ended, Job, Probed
from labfit.app.widgets import GAP, Indicator, column, holder, label, row, split
from labfit.charts import TIME, Line
from labfit.errors import LabFitError
from labfit.events import Event, Progress
from labfit.model.signals import Array
from labfit.recording.journal import move_into, write_journal
from labfit.rig.events import Shot
from labfit.rig.names import RigName
from labfit.training.events import Finished, Snapshot, Step, Validated
from labfit.training.runs import FEW_TO_TEST
from labfit.training.tuning import TITLE as TUNING
from labfit_calibration.events import Calibrated

WAITING = "Appears during a run"
FORECAST_POINTS = 300


class TrainPanel(Panel):
    title, purpose = "Train", "Start a run, and watch it."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.begun: Begun | None = None
        self.job: Job | None = None  # while the run lasts
        self.broken_off: Path | None = None
        add = self.commands.add
        buttons = [
            add("Start", "Train this recipe on this rig.", self.start, self.idle, "F5", "primary"),
            add(
                "Pause", "Wait after this step. The laser stays on.", lambda: session.pause(True),
                lambda: self.job and not session.paused, "F6",
            ),
            add(
                "Continue", "Go on after a pause, or from where the last run stopped.", self._go_on,
                lambda: session.paused or (self.broken_off and self.idle()), "F7",
            ),
            add("Stop", "End the run and turn outputs off.", session.stop, lambda: self.job),
        ]  # fmt: skip
        keep = add("Add note", "Keep the note in this run.", self._add_note, lambda: self.begun)
        self.note = QLineEdit()
        self.note.setPlaceholderText("A note on this run")
        self.note.setFixedWidth(300)
        self.note.returnPressed.connect(keep.trigger)
        self.status = label(wrap=True)
        self.status.setText(
            "Press Start to calibrate, pre-train on the twin and train in the loop."
        )
        self.figures = {
            "step": Indicator("Step", "Batches so far."),
            "loss": Indicator("Loss", "On the latest batches."),
            "validation": Indicator("Validation", "The score on examples that choose the weights."),
            "test": Indicator("Test", "The score on held-out examples, measured once at the end."),
            "shots": Indicator("Shots", "All of this run: to calibrate, to train and to evaluate."),
            "rate": Indicator("Shots a second", "Over the last twenty shots."),
            "left": Indicator("Time left", "This stage, and the training shots to come."),
        }
        self.signals = SignalPlots(4, WAITING)
        self.curves = LearningCurves(WAITING)
        self.drift = Plot("Drift", TIME, ("Phase", "rad"), WAITING)
        self.rate = Plot("Shot rate", TIME, ("Shots/s", ""), WAITING)
        self.trace = Plot("Last shot", TIME, ("Detector", "V"), WAITING)
        self.outcome = MatrixPlot("Predictions", STEP, STEP, WAITING)
        link(self.drift, self.rate)
        self.drift.item.getAxis("left").setWidth(66)  # a steady phase differs in the fourth digit
        grid = QGridLayout()
        grid.setSpacing(GAP)
        self._small = [self.curves.loss, self.curves.score, self.drift, self.rate]
        self._small += [self.trace, self.outcome]
        for index, plot in enumerate(self._small):
            grid.addWidget(plot, *divmod(index, 2))
            grid.setColumnStretch(index % 2, 1)
        for index, share in enumerate((4, 4, 6)):
            grid.setRowStretch(index, share)
        choices = label("Recipe"), recipe_chooser(session), label("on"), rig_chooser(session)
        plots = split("train", {self.signals: 45, holder(grid): 55})
        top = row(*choices, *buttons, None, self.note, keep)
        self.setLayout(column(top, row(*self.figures.values()), plots, self.status, grow=plots))
        self._forget()
        session.changed.connect(self._note_pause)

    def start(self) -> None:
        session = self.session
        running.train(
            session, session.recipe_name, session.ready_recipe(), session.rig, session.twin_file
        )

    def origin(self) -> Origin | None:
        return self.begun.origin if self.begun else None

    def _go_on(self) -> None:
        if self.session.paused:
            self.session.pause(False)
        elif self.broken_off:
            running.resume(self.session, self.broken_off)

    def _forget(self) -> None:
        self.series: dict[str, Series] = defaultdict(Series)
        self.shots, self._began = 0, time.monotonic()
        self._other_shots, self._verdict = 0, ""  # to calibrate, and before a resume
        self._times: deque[float] = deque(maxlen=20)

    def _note_pause(self) -> None:
        if self.session.paused:  # a wait says nothing about the speed
            self._times.clear()

    def take(self, event: Event) -> None:
        if isinstance(event, Begun):
            self._begin(event)
        elif isinstance(event, Progress) and event.stage == TUNING and not self.job:
            self._clear()
            self.status.setText("The run begins once cross-validation has chosen its settings.")
            self.session.changed.emit()
        elif isinstance(event, Ended) and event.job is self.job and not self.begun:
            self.job = None
            self.status.setText("The run ended before it began to record.")
            self.commands.refresh()
        if not (self.job and self.begun):
            return
        metric = self.begun.run.header.metric
        match event:
            case Step():
                self.curves.add("training", event.step, event.loss, event.score)
                self.figures["step"].set(f"{event.step:,}")
                self.figures["loss"].set(f"{event.loss:.4g}")
            case Validated():
                self.curves.add("validation", event.step, event.loss, event.score)
                count = np.isfinite(event.targets[..., 0]).sum()
                few = f" on only {count}" if count < FEW_TO_TEST else ""
                self.figures["validation"].set(score_text(metric, event.score) + few)
                self._judge("validation", event.outputs, event.targets)
            case Snapshot():
                curves = {"measured": event.measured, "twin": event.predicted}
                shown = curves if self.shots else {"computed": event.measured}
                self.signals.show_example(event.signals, shown, event.error)
            case Shot():
                self.trace.draw(lambda: [trace_line(event.trace)])
            case Probed():
                self._count(event)
            case Calibrated():
                self._other_shots += event.calibration.shots
                self._show_shots()
            case Progress():
                self._estimate(self.begun)
            case Finished():
                result = event.result
                self.figures["test"].set(score_text(metric, result.score))
                self._verdict = remarks(result)
                fired = result.calibration_shots + result.training_shots + result.evaluation_shots
                self._other_shots = fired - self.shots  # some may have been repeated
                self._show_shots()
                self._judge("test", event.outputs, event.targets)
                self.session.log(str(replace(event.result, run=Path(self.begun.run.path.name))))
            case Ended() if event.job is self.job:
                self._end(event, self.begun)

    def _clear(self, coming: Path | None = None) -> None:
        """Or the last run's scores would stand under the next one's recipe."""
        if self.begun and self.note.text().strip() and self.begun.run.path != coming:
            self.session.guarded(self._add_note)  # it was typed for the run that is leaving
        self._forget()
        self.begun, self.job, self.broken_off = None, self.session.jobs[0], None
        self.signals.clear(WAITING)
        for plot in self._small:
            plot.clear(WAITING)
        for figure in self.figures.values():
            figure.set()

    def _begin(self, begun: Begun) -> None:
        self._clear(begun.run.path)
        self.begun, self._other_shots = begun, begun.shots
        header, on_rig = begun.run.header, bool(begun.run.header.rig_file)
        self.signals.clear(WAITING if begun.recipe.network.has_loop else "This network has no loop")
        for plot in self.drift, self.rate, self.trace:
            plot.clear("Appears with the first shot" if on_rig else "The model takes no shots")
        name = score_name(header.metric)
        for key in "validation", "test":
            self.figures[key].name.setText(f"{key.title()} {name.replace('Acc', 'acc')}")
        self.curves.begin(begun)
        self._tell("Recording to", begun)
        self.session.changed.emit()

    def _end(self, ended: Ended, begun: Begun) -> None:
        self.job, self.broken_off = None, begun.run.path if ended.error else None
        self._tell("Broken off:" if ended.error else "Finished:", begun)
        self.figures["left"].set()
        self._file_notes(begun)
        if self.shots > 1 and (rate := self.series["rate"].arrays()[1]).size:
            self.session.preferences.set_shot_rate(begun.run.header.rig, float(np.median(rate)))
        self.commands.refresh()

    def _tell(self, what: str, begun: Begun) -> None:
        self.status.setText(f"{what} {begun.run.path.name}, on {self.origin()}. {self._verdict}")

    def _show_shots(self) -> None:
        self.figures["shots"].set(f"{self.shots + self._other_shots:,}")

    def _count(self, probed: Probed) -> None:
        series, times, now = self.series, self._times, probed.time - self._began
        self.shots += 1
        self._show_shots()
        series["phase"].add(now, probed.reading.phase)
        self.drift.draw(lambda: [Line("", *series["phase"].arrays(), 2)])
        times.append(now)
        if now > times[0]:
            series["rate"].add(now, rate := (len(times) - 1) / (now - times[0]))
            self.figures["rate"].set(f"{rate:.3g}")
            self.rate.draw(lambda: [Line("", *series["rate"].arrays(), 2)])

    def _estimate(self, begun: Begun) -> None:
        if (wait := self.session.wait()) and (left := wait.left()) is not None:
            if begun.run.header.rig_file and not self.shots:
                rate = self.session.preferences.shot_rate(RigName(begun.run.header.rig))
                left += begun.recipe.in_loop.shots / rate
            self.figures["left"].set(duration(left))

    def _judge(self, data: str, outputs: Array, targets: Array) -> None:
        assert self.begun
        draw_outcome(self.outcome, self.begun.schema, data, outputs, targets, FORECAST_POINTS)

    def _add_note(self) -> None:
        assert self.begun
        if not (text := self.note.text().strip()):
            raise LabFitError("The note is empty. Type it first.")
        write_journal(self.begun.run.path, "note", text)
        self.note.clear()
        self.session.log(f"Noted for {self.begun.run.path.name}: {text}")
        self._file_notes(self.begun)

    def _file_notes(self, begun: Begun) -> None:
        self.session.errand(lambda: move_into(begun.run), lambda _: None)
