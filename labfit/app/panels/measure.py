"""Characterise the rig, and see each measurement over the twin's prediction."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PyQt6.QtWidgets import QGridLayout, QStackedWidget, QTabBar

from labfit.app.forms.form import Form
from labfit.app.panels.panel import Panel
from labfit.app.plots.matrix import MatrixPlot
from labfit.app.plots.plot import link
from labfit.app.saving import FigureDialog
from labfit.app.state.results import Origin
from labfit.app.state.session import Session
from labfit.app.state.worker import Ended
from labfit.app.widgets import GAP, Elided, Table, column, holder, label, row, split, tip
from labfit.charts import Chart
from labfit.data.write import write_columns
from labfit.events import Control, Event
from labfit.files import check_new
from labfit.measurements.record import Measurement
from labfit.measurements.run import KINDS, measure
from labfit.report.figures import Figure
from labfit.report.measurements import measurement_charts
from labfit.rig.settings import Nominal
from labfit.training.runs import new_run_path
from labfit_calibration.calibration import Calibration
from labfit_calibration.events import Calibrated
from labfit_calibration.store import same_wiring

HINT = "Choose a measurement, and press Measure. It needs no calibration."
NAMES = list(KINDS)
MOST_PLOTS = 4


class SettingsForm(Form[Any]):
    TITLES = {  # noqa: RUF012
        "": "Settings",
        "against": "Sweep",
        "amplitude": "Amplitude (rad)",
        "lowest": "Lowest frequency",
        "gain": "Loop gain",
        "current": "Highest current",
        "degree": "Highest degree",
    }


class MeasurePanel(Panel):
    title, purpose = "Measure", "Measure the curve, response, noise, dynamics and drift."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.latest: dict[str, Measurement] = {}  # of each kind
        self._twins: dict[tuple[str, Nominal], Calibration] = {}  # of simulated benches
        self._enough: threading.Event | None = None  # while a drift is being followed
        self.kinds, self._forms = QTabBar(), QStackedWidget()
        self.kinds.setDrawBase(False)
        self.forms = {name: SettingsForm(kind.settings, ()) for name, kind in KINDS.items()}
        for index, (name, form) in enumerate(self.forms.items()):
            self.kinds.addTab(name.capitalize())
            self.kinds.setTabToolTip(index, tip(KINDS[name].settings.__doc__ or ""))
            self._forms.addWidget(form)
            form.load({})
        self.status, self.remarks = Elided("muted"), label(style="muted", wrap=True)
        self.values = Table(("Quantity", "Measured", "Twin"), "Nothing measured yet")
        self.plots = [MatrixPlot("", ("", ""), ("", ""), HINT) for _ in range(MOST_PLOTS)]
        for plot in self.plots:
            plot.item.getAxis("left").setWidth(66)  # a steady power differs in the fifth digit
        self._grid = QGridLayout()
        self._grid.setSpacing(GAP)
        self._layout: list[str] | None = None  # the titles of the plots in the grid
        add, found = self.commands.add, lambda: self.shown and self.shown.found.values
        start = add(
            "Measure", "Measure the rig, and record it in the lab book.",
            self.measure, self.can_drive, style="primary",
        )  # fmt: skip
        buttons = [
            add("End", "End the drift now, and keep the laser warm.", self._end, self._can_end),
            add("Figure…", "Export these plots as one figure.", self._export, found),
            add("Save numbers…", "Write every value to a CSV file.", self._save, found),
        ]
        side = column(self._forms, self.values, self.remarks)
        side.setStretch(0, 3)
        side.setStretch(1, 2)
        body = split("measure", {holder(side): 30, holder(self._grid): 70})
        self.setLayout(column(row(start, self.kinds, None, *buttons), self.status, body, grow=body))
        self.kinds.currentChanged.connect(self._show)
        session.rig_chosen.connect(self._show)
        self._show()

    @property
    def kind(self) -> str:
        return NAMES[self.kinds.currentIndex()]

    @property
    def form(self) -> SettingsForm:
        return self.forms[self.kind]

    @property
    def shown(self) -> Measurement | None:
        return self.latest.get(self.kind)

    def choose(self, kind: str) -> None:
        self.kinds.setCurrentIndex(NAMES.index(kind))

    def measure(self) -> None:
        session, rig, nominal = self.session, self.session.rig, self.session.recipe.nominal()
        kind, changes = self.kind, self.form.read().as_written()
        folder, twin = session.preferences.runs_folder, self._twins.get((rig, nominal))
        enough = threading.Event()

        def work(control: Control) -> Path:
            self._enough = enough if kind == "drift" else None
            bench = session.worker.bench(rig, nominal)
            folder.mkdir(parents=True, exist_ok=True)
            out = new_run_path(folder, kind)
            fits = twin if twin and same_wiring(bench, twin) else None
            measure(
                kind, bench, out, changes=changes, calibration=fits, control=control, enough=enough
            )
            return out

        def done(out: Path) -> None:
            made = self.latest[kind]
            summary = f"{made.summary() or kind.capitalize()}{Origin.measured(made).marks}"
            session.log(f"{summary}. Recorded in {out.name}.")

        session.start(f"Measuring the {kind}", work, rig=rig, done=done)

    def open(self, made: Measurement) -> None:
        self.latest[made.kind] = made
        self.choose(made.kind)
        self._show()

    def origin(self) -> Origin | None:
        return Origin.measured(self.shown) if self.shown else None

    def take(self, event: Event) -> None:
        if isinstance(event, Measurement):
            self.latest[event.kind] = event
            if event.kind == self.kind:
                self._show()
        elif isinstance(event, Calibrated) and self.session.active_rig.is_preset:
            self._twins[self.session.active_rig, self.session.recipe.nominal()] = event.calibration
        elif isinstance(event, Ended) and not self.session.busy:
            self._enough = None

    def _can_end(self) -> bool:
        return bool(self._enough and self.session.busy)

    def _end(self) -> None:
        if self._enough:
            self._enough.set()

    def _export(self) -> None:
        if made := self.shown:
            figure = Figure(measurement_charts(made), made.simulated, made.digital_recurrence)
            FigureDialog(self.commands, figure).show()

    def _save(self) -> None:
        def save(path: Path) -> None:
            work = partial(write_columns, check_new(path, ".csv"), columns)
            said = f"Saved {path.name}."
            self.session.errand(work, lambda _: self.session.log(said), title="Exporting")

        columns = self.shown.as_csv() if self.shown else {}
        self.commands.pick("Save the numbers", "CSV (*.csv)", save, f"{self.kind}.csv")

    def _show(self) -> None:
        made = self.shown
        self._forms.setCurrentWidget(self.form)
        self.values.fill(made.table() if made else ())
        self.values.setColumnHidden(2, not (made and made.twin and made.twin.values))
        self.remarks.setText(" ".join(made.remarks) if made else "")
        self.remarks.setVisible(bool(self.remarks.text()))
        self.status.setText(_caption(made) if made else KINDS[self.kind].settings.__doc__)
        self._draw(measurement_charts(made) if made else [])
        self.session.changed.emit()

    def _draw(self, charts: Sequence[Chart]) -> None:
        titles = [chart.title for chart in charts]
        if titles != self._layout:
            self._layout, across = titles, 1 + (len(charts) == MOST_PLOTS)
            for index, plot in enumerate(self.plots):
                self._grid.addWidget(plot, *divmod(index, across))
                plot.setVisible(index < max(len(charts), 1))
                plot.clear()
            for x in {chart.x for chart in charts}:
                link(*(plot for plot, each in zip(self.plots, charts, strict=False) if each.x == x))
        if not charts:
            self.plots[0].title.setText(self.kind.capitalize())
            self.plots[0].clear(self.bench_hint(HINT))
        for plot, chart in zip(self.plots, charts, strict=False):
            plot.pending = partial(plot.show_chart, chart)


def _caption(made: Measurement) -> str:
    points = [
        f"{name} at {made.settings[name]}" for name in ("bias", "laser") if name in made.settings
    ]
    facts = [str(Origin.measured(made)), f"{made.started:%Y-%m-%d %H:%M:%S}", *points]
    return ", ".join([*facts, f"{made.shots:,} shots", *["unfinished"] * (not made.finished)])
