"""Calibrate the rig, and look at the fits and at its history."""

from datetime import datetime
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QComboBox, QTabWidget

from labfit.app.panels.panel import Panel
from labfit.app.plots.blocks import Blocks
from labfit.app.plots.plot import Plot, link
from labfit.app.state.files import TwinFile
from labfit.app.state.results import Origin
from labfit.app.state.session import Session
from labfit.app.widgets import Table, column, holder, label, row, split, tip
from labfit.charts import TIME
from labfit.events import Control, Event
from labfit.rig.names import MODEL
from labfit.training.runs import new_run_path
from labfit_calibration import plots, store
from labfit_calibration.calibration import Calibration
from labfit_calibration.events import Calibrated

HINT = "Appears after Calibrate, or once a run has calibrated"
KEPT = 30  # the latest calibrations of a rig


class CalibratePanel(Panel):
    title, purpose = "Calibrate", "Measure the rig's parameters, and see how well they fit."
    adopted = pyqtSignal()  # its twin, as the rig

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.history: list[Calibration] = []  # oldest first
        self._made: dict[str, list[Calibration]] = {}  # for each rig, since the app started
        self.blocks, self.tabs = Blocks(), QTabWidget()
        self.which, self.shot, self.status = QComboBox(), QComboBox(), label(wrap=True)
        self.which.setToolTip(tip("This rig's calibrations, and others that you have opened."))
        self.shot.setToolTip(tip("The calibration shot whose fit is shown."))
        for box in self.which, self.shot:
            box.setMinimumWidth(190)
            box.setPlaceholderText("none yet")
        self.values = Table(("Parameter", "Value", "± 1σ"), "No calibration yet")
        self.fit = Plot("Fit", TIME, ("x", ""), HINT)
        self.residual = Plot("Residual", TIME, ("Residual", ""), "No calibration yet")
        self.arms = Plot("Weight modulators", ("Drive", "V"), ("M", ""), "No calibration yet")
        self.trend = Plot("History", ("Since the first", "h"), ("", ""), "No calibration yet")
        self.trend.item.getAxis("left").setWidth(76)  # for values that differ in the fifth digit
        link(self.fit, self.residual)
        add = self.commands.add
        buttons = [
            add(
                "Calibrate", "Measure the rig afresh.",
                self.calibrate, self.can_drive, style="primary",
            ),
            add("Save calibration…", "Write it to a new file.", self._save, lambda: self.history),
            add(
                "Use twin", "Train on this calibration's model of the rig, with no instrument.",
                self._use_twin, lambda: self.history and self.idle(),
            ),
        ]  # fmt: skip
        lower = holder(row(self.arms, self.trend))
        right = split("calibrate/right", {self.fit: 36, self.residual: 28, lower: 36}, down=True)
        fits = column(row(label("Shot"), self.shot, None), right, grow=right)
        self.tabs.addTab(self.blocks, "Blocks")
        self.tabs.addTab(holder(fits, margins=(0, 4)), "Fits and history")
        body = split("calibrate", {self.values: 32, self.tabs: 68})
        top = row(*buttons, label("Made"), self.which, None)
        self.setLayout(column(top, self.status, body, grow=body))
        self.which.activated.connect(self._show)
        self.shot.activated.connect(self._show_shot)
        self.values.itemSelectionChanged.connect(self._show_trend)
        self.values.itemClicked.connect(lambda: self.tabs.setCurrentIndex(1))
        session.rig_chosen.connect(self._load_history)
        self._set_history([])

    @property
    def shown(self) -> Calibration:
        return self.history[self.which.currentIndex()]

    def calibrate(self) -> None:
        session, rig, nominal = self.session, self.session.rig, self.session.recipe.nominal()
        folder = session.preferences.runs_folder

        def work(control: Control) -> None:
            bench = session.worker.bench(rig, nominal)
            with bench.attached(control):
                calibration = store.renew(bench)
            if not bench.path:  # a rig file's are kept with the rig
                folder.mkdir(parents=True, exist_ok=True)
                calibration.save(new_run_path(folder, "calibration"))

        session.start(
            "Calibrating", work, own_values=True, rig=rig, done=lambda _: session.log("Calibrated.")
        )

    def add(self, calibration: Calibration) -> None:
        self._set_history(_joined(self.history, calibration))

    def origin(self) -> Origin | None:
        return Origin(self.shown.rig, self.shown.simulated) if self.history else None

    def take(self, event: Event) -> None:
        if isinstance(event, Calibrated) and not (rig := self.session.active_rig).is_model:
            self._made[rig] = _joined(self._made.get(rig, []), event.calibration)
            if rig == self.session.rig:
                self.add(event.calibration)

    def _use_twin(self) -> None:
        def use() -> None:
            session.choose_rig(MODEL, TwinFile.of(shown))
            session.log(f"Runs now use the {session.name_of(session.rig)}, and no instrument.")
            self.adopted.emit()

        session, shown = self.session, self.shown
        session.discard(session.rig_at_stake(), use)

    def _save(self) -> None:
        def save(path: Path) -> None:
            shown.save(path)
            self.session.log(f"Saved {path.name}.")

        shown = self.shown
        self.commands.pick("Save the calibration", "Calibrations (*.h5)", save, "calibration.h5")

    def _load_history(self) -> None:
        def done(stored: list[Calibration]) -> None:
            if rig == self.session.rig:
                self._set_history(list({c.created: c for c in stored + self.history}.values()))

        if self.session.twin:  # which is among those in view
            return
        self._set_history(self._made.get(self.session.rig, []))
        if (rig := self.session.rig).is_file:
            files = store.history(Path(rig))[-KEPT:]
            self.session.errand(lambda: [Calibration.load(file) for file in files], done)

    def _set_history(self, history: list[Calibration]) -> None:
        self.history = history
        self.which.clear()
        times = (datetime.fromisoformat(each.created).astimezone() for each in history)
        self.which.addItems(f"{when:%Y-%m-%d %H:%M:%S}" for when in times)
        self.which.setCurrentIndex(len(history) - 1)
        self._show()
        self.session.changed.emit()

    def _show(self) -> None:
        self.shot.clear()
        if not self.history:
            self.values.clear()
            self.status.setText("Calibration measures Vπ, the filters, the delays and the gains.")
            for plot in self.fit, self.residual, self.arms, self.trend:
                plot.clear()
            self.fit.clear(self.bench_hint(HINT))
            self.blocks.clear(self.bench_hint(HINT))
            return
        shown = self.shown
        name = Path(shown.rig).name + " (simulated)" * shown.simulated
        self.status.setText(f"{name}. {shown.verdict()}")
        self.blocks.show_calibration(shown)
        self.arms.setVisible(bool(shown.transfer.arms))
        self.shot.addItems(f"{n}: {fit.label}" for n, fit in enumerate(shown.fits, 1))
        self.shot.setCurrentIndex(len(shown.fits) - 1)
        self._show_shot()
        self.arms.draw_chart(lambda: plots.arm_plot(shown))
        rows = self.values.fill((each.name, *each.texts()) for each in shown.table())
        self.values.setCurrentItem(rows[0])

    def _show_shot(self) -> None:
        shown, index = self.shown, self.shot.currentIndex()
        self.fit.zoom_to(None)
        self.fit.draw_chart(lambda: plots.shot_plots(shown)[index][0])
        self.residual.draw_chart(lambda: plots.shot_plots(shown)[index][1])

    def _show_trend(self) -> None:
        if not (self.history and self.values.chosen()):
            return
        chosen = self.shown.table()[self.values.chosen()[0]]
        alike = [each for each in self.history if each.rig == self.shown.rig]
        alike.sort(key=lambda each: each.created)
        title = f"History: {chosen.name}"
        self.trend.draw_chart(
            lambda: next(each for each in plots.history_plots(alike) if each.title == title)
        )


def _joined(history: list[Calibration], new: Calibration) -> list[Calibration]:
    return [*[each for each in history if each.created != new.created][-KEPT:], new]
