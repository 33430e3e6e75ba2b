"""The lab book: find, name, compare, resume and export runs, calibrations and measurements."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QLineEdit, QTabWidget

import labfit
from labfit.app.forms.label_card import LabelCard
from labfit.app.panels.panel import Panel
from labfit.app.plots.comparison import Comparison, Curves
from labfit.app.plots.plot import MAX_LEGEND
from labfit.app.plots.scrubber import Scrubber
from labfit.app.state import jobs as running
from labfit.app.state.book import HEADINGS, Entry, legend, list_entries
from labfit.app.state.jobs import Begun
from labfit.app.state.results import UNSET, Origin, differing, remarks
from labfit.app.state.session import Session
from labfit.app.state.worker import Ended
from labfit.app.widgets import Table, column, holder, label, row, split, tip
from labfit.events import Control, Event
from labfit.files import check_new
from labfit.folders import folder
from labfit.recording.label import LogLine
from labfit.recording.run import Run
from labfit.training.recipe import Recipe

HINT = "Select a run, or several with Ctrl to compare them"
EMPTY = "Each run, calibration and measurement that you make is listed here."
LOG_LINES = 500


@dataclass(frozen=True)
class Details:
    entries: list[Entry]
    curves: list[Curves]
    kept: list[int]  # these two are of the first run
    log: list[LogLine]


def _details(entries: list[Entry]) -> Details:
    runs = [entry.run for entry in entries if entry.run]
    curves = [Curves.of(run) for run in runs[:MAX_LEGEND]]
    return Details(entries, curves, runs[0].kept_shots().tolist(), runs[0].log()[-LOG_LINES:])


class BookPanel(Panel):
    title, purpose = "Lab book", "Find, name and compare runs, calibrations and measurements."
    opened = pyqtSignal(Path)  # a calibration or a measurement, to be shown in its own panel
    applied = pyqtSignal(Path)  # a run, to be evaluated or to predict with

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.entries: list[Entry] = []
        self._opened: list[Path] = []  # from outside the runs folder
        self.search = QLineEdit()
        self.search.setPlaceholderText("Search names, tags, notes and data, or as in nodes=50")
        self.search.setToolTip(tip("Only records that have all of these words are listed."))
        self.search.textChanged.connect(self._filter)
        self.table = Table(HEADINGS, EMPTY)
        self.table.setSelectionMode(Table.SelectionMode.ExtendedSelection)
        self.table.sortByColumn(HEADINGS.index("When"), Qt.SortOrder.DescendingOrder)
        self.table.setSortingEnabled(True)
        self.table.itemSelectionChanged.connect(self._selected)
        self.curves, self.scrubber, self.verdict = (
            Comparison(HINT),
            Scrubber(session),
            label(wrap=True),
        )
        self.settings, self.log = Table(("Setting",), HINT), Table(("Time", "Kind", "Text"), HINT)
        add, one = self.commands.add, lambda: len(self.chosen()) == 1 and self.runs()
        show = add(
            "Open", "Show a calibration or a measurement in its panel, or use a run in Predict.",
            self._open, lambda: len(self.chosen()) == 1,
        )  # fmt: skip
        buttons = [
            show,
            add("Resume", "Go on from the run's last checkpoint.", self._resume, self._resumable),
            add("Use recipe", "Put the run's recipe into the Design panel.", self._reuse, one),
            add("Export shot…", "Write the shot in view to a CSV or NPZ file.", self._export, one),
            add("Report…", "Write a PDF of the selected runs.", self._report, self.runs),
            add("Refresh", "Read the folder again.", self.refresh),
            add("Folder…", "Choose where records are kept.", self._choose_folder),
        ]
        self.table.itemDoubleClicked.connect(show.trigger)
        self.card, self.tabs = LabelCard(self.commands, self.refresh), QTabWidget()
        self.tabs.addTab(self.curves, "Curves")
        self.tabs.addTab(holder(column(self.settings), margins=(0, 4)), "Settings")
        self.tabs.addTab(self.scrubber, "Shots")
        self.tabs.addTab(holder(column(self.log), margins=(0, 4)), "Log")
        shown = holder(column(self.tabs, self.verdict, grow=self.tabs))
        lower = split("book/lower", {shown: 78, self.card: 22})
        body = split("book", {self.table: 29, lower: 71}, down=True)
        self.setLayout(column(row(self.search, *buttons), body, grow=body))

    def chosen(self) -> list[Entry]:
        return [self.entries[index] for index in self.table.chosen()]

    def runs(self) -> list[Run]:
        return [entry.run for entry in self.chosen() if entry.run]

    def origin(self) -> Origin | None:
        origins = list(dict.fromkeys(entry.origin for entry in self.chosen()))
        if len(origins) < 2:
            return origins[0] if origins else None
        simulated = any(each.simulated for each in origins)
        return Origin("several rigs", simulated, any(each.digital for each in origins))

    def open(self, path: Path) -> None:
        self._opened.append(path.resolve())
        self.search.clear()
        self.refresh(path.resolve())

    def refresh(self, select: Path | None = None) -> None:
        place, opened, known = self.session.preferences.runs_folder, [*self._opened], self.entries
        self.commands.actions["Folder"].setToolTip(tip(f"Records are kept in {place}."))

        def read() -> list[Entry]:
            shelved = folder("calibrations").resolve().glob("*/[0-9]*.h5")
            paths = [*place.resolve().glob("[!.]*.h5"), *shelved, *opened]
            return list_entries(dict.fromkeys(paths), known)

        self.session.errand(read, partial(self._list, select))

    def showEvent(self, event: object) -> None:
        self.refresh()

    def take(self, event: Event) -> None:
        ends = isinstance(event, Ended) and event.job.rig
        if (ends or isinstance(event, Begun)) and self.isVisible():
            self.refresh()

    def _list(self, select: Path | None, entries: list[Entry]) -> None:
        wanted = [select] if select else [entry.path for entry in self.chosen()]
        self.table.blockSignals(True)
        self.entries, items = entries, self.table.fill(entry.texts() for entry in entries)
        for entry, item in zip(entries, items, strict=True):
            if entry.score is not None:  # like results stand together, in order of their value
                item.order[HEADINGS.index("Result")] = entry.outcome.split()[0], entry.score
            item.setSelected(entry.path in wanted)
        self.table.sort_again()
        self._filter()
        self.table.blockSignals(False)
        self._selected()

    def _filter(self) -> None:
        """What is out of sight is not selected, so no command and no curve is about it."""
        for entry, item in zip(self.entries, self.table.rows, strict=True):
            if not (matches := entry.matches(self.search.text())):
                item.setSelected(False)
            item.setHidden(not matches)

    def _selected(self) -> None:
        entries = self.chosen()
        self.card.show_entry(entries[0] if len(entries) == 1 else None)
        result = entries[0].result if len(entries) == 1 else None
        self.verdict.setText(remarks(result) if result else "")
        self._compare(entries)
        self.session.changed.emit()
        if self.runs():
            self.session.errand(partial(_details, entries), self._show)
            return
        hint = "Press Open to see it in its own panel" if entries else HINT
        self.scrubber.show_run(None, [])
        self.curves.clear(hint)
        self.log.hint = hint
        self.log.fill(())

    def _compare(self, entries: list[Entry]) -> None:
        every, names = [entry.settings for entry in entries], legend(entries)
        keys = differing(every) if every[1:] else [key for each in every for key in each]
        self.settings.setColumnCount(len(entries) + 1)
        self.settings.setHeaderLabels(["Setting that differs" if every[1:] else "Setting", *names])
        self.settings.hint = "These have the same settings." if every[1:] else HINT
        self.settings.fill((key, *(each.get(key, UNSET) for each in every)) for key in keys)

    def _show(self, details: Details) -> None:
        if details.entries != self.chosen():
            return
        names = legend([entry for entry in details.entries if entry.run])
        self.curves.show_curves(names, details.curves)
        self.log.hint = f"{names[0]} has no messages."
        self.log.fill(
            (f"{line.time.astimezone():%Y-%m-%d %H:%M:%S}", line.kind, line.text)
            for line in reversed(details.log)
        )
        self.scrubber.show_run(self.runs()[0], details.kept)

    def _open(self) -> None:
        entry = self.chosen()[0]
        (self.applied if entry.run else self.opened).emit(entry.path)

    def _resumable(self) -> bool:
        statuses = [entry.status for entry in self.chosen()]
        return self.idle() and statuses in (["stopped"], ["failed"], ["killed"])

    def _resume(self) -> None:
        running.resume(self.session, self.runs()[0].path)

    def _reuse(self) -> None:
        def use() -> None:
            session.choose_recipe(entry.title, Recipe.from_toml(run.header.recipe))
            session.count_as_saved(session.recipe)
            session.log(f"The recipe is now that of {run.path.name}.")

        session, entry, run = self.session, self.chosen()[0], self.runs()[0]
        session.discard(session.recipe_at_stake(), use)

    def _export(self) -> None:
        def export(out: Path) -> None:
            work = partial(labfit.export, run.path, out, number, units=True)
            said = f"Wrote {out.name}, of {origin}."
            self.session.errand(work, lambda _: self.session.log(said), title="Exporting")

        run, shown, origin = self.runs()[0], self.scrubber.run, self.origin()
        number = self.scrubber.wanted() if shown and shown.path == run.path else None
        self.commands.pick("Export", "CSV (*.csv);;NumPy (*.npz)", export, f"{run.path.stem}.csv")

    def _report(self) -> None:
        def report(out: Path) -> None:
            def work(control: Control | None = None) -> int:
                return int(labfit.write_report(paths, out, control=control))

            def done(pages: int) -> None:
                session.log(f"Wrote {pages} pages to {out.name}.")

            check_new(out, ".pdf")
            if session.busy:
                session.errand(work, done, title="Writing the report")
            else:
                session.start("Writing the report", work, done=done)

        session, paths = self.session, [run.path for run in self.runs()]
        self.commands.pick("Write a report", "PDF (*.pdf)", report, f"{paths[0].stem}.pdf")

    def _choose_folder(self) -> None:
        def use(place: Path) -> None:
            self.session.preferences.set("runs", str(place))
            self.session.log(f"New records go to {place}.")
            self.refresh()

        self.commands.pick("Where to keep records", "", use)
