"""Browse, compare, annotate, resume and export recorded runs."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QLineEdit, QTabWidget

import labfit
from labfit.app.panels.panel import Panel
from labfit.app.plots.curves import Line
from labfit.app.plots.plot import MAX_LEGEND, Plot, link
from labfit.app.plots.scrubber import Scrubber
from labfit.app.state import jobs as running
from labfit.app.state.archive import Entry, list_runs, score_name
from labfit.app.state.jobs import Begun
from labfit.app.state.session import Session
from labfit.app.state.worker import Ended
from labfit.app.widgets import Table, column, holder, row, split, tip
from labfit.errors import LabFitError
from labfit.events import Control, Event
from labfit.files import check_new
from labfit.recording import run as recorded
from labfit.training.recipe import Recipe

HINT = "Select a run, or several with Ctrl to compare them"
LOG_LINES = 500


@dataclass(frozen=True)
class Details:
    entries: list[Entry]
    curves: list[tuple[recorded.Columns, recorded.Columns]]  # training and validation
    kept: list[int]  # these two are of the first entry
    log: list[recorded.Line]


def _details(entries: list[Entry]) -> Details:
    runs = [entry.run for entry in entries]
    curves = [(run.curve("training"), run.curve("validation")) for run in runs[:MAX_LEGEND]]
    return Details(entries, curves, runs[0].kept_shots().tolist(), runs[0].log()[-LOG_LINES:])


class RunsPanel(Panel):
    title, purpose = "Runs", "Browse, compare, resume and export recorded runs."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.entries: list[Entry] = []
        self._opened: list[Path] = []  # from outside the runs folder
        self.filter, self.note = QLineEdit(), QLineEdit()
        self.filter.setPlaceholderText("Filter by name, date, rig, status or note")
        self.filter.setToolTip(tip("Only runs whose row has all of these words are listed."))
        self.filter.textChanged.connect(self._filter)
        self.note.setPlaceholderText("A note to keep in the run's file and its reports")
        self.table = Table(Entry.HEADINGS, "No runs yet. Each run that you train is listed here.")
        self.table.setSelectionMode(Table.SelectionMode.ExtendedSelection)
        self.table.itemSelectionChanged.connect(self._selected)
        self.loss = Plot("Training loss", ("Step", ""), ("Loss", ""), HINT)
        self.score = Plot("Validation", ("Step", ""), ("Score", ""), HINT)
        link(self.loss, self.score)
        self.loss.may_be_log = True
        self.settings, self.log = Table(("Setting",), HINT), Table(("Time", "Kind", "Text"), HINT)
        self.scrubber = Scrubber(session)
        add, one = self.commands.add, lambda: len(self.chosen()) == 1
        buttons = [
            add("Resume", "Go on from the run's last checkpoint.", self._resume, self._resumable),
            add("Use recipe", "Put the run's recipe into the Design panel.", self._reuse, one),
            add("Export shot…", "Write the shot in view to a CSV or NPZ file.", self._export, one),
            add("Report…", "Write a PDF of the selected runs.", self._report, self.chosen),
            add("Refresh", "Read the runs folder again.", self.refresh),
            add("Runs folder…", "Choose where runs are recorded.", self._choose_folder),
        ]
        keep = add("Add note", "Keep the note in the selected run.", self._add_note, one)
        self.note.returnPressed.connect(keep.trigger)
        self.tabs = QTabWidget()
        self.tabs.addTab(holder(row(self.loss, self.score), margins=(0, 4)), "Curves")
        self.tabs.addTab(holder(column(self.settings), margins=(0, 4)), "Settings")
        self.tabs.addTab(self.scrubber, "Shots")
        self.tabs.addTab(holder(column(self.log, row(self.note, keep)), margins=(0, 4)), "Notes")
        body = split("runs", {self.table: 26, self.tabs: 74}, down=True)
        self.setLayout(column(row(self.filter, *buttons), body, grow=body))

    def chosen(self) -> list[Entry]:
        return [self.entries[index] for index in self.table.chosen()]

    def simulated(self) -> bool:
        return any(entry.run.header.simulated for entry in self.chosen())

    def open(self, path: Path) -> None:
        self._opened.append(path.resolve())
        self.filter.clear()
        self.refresh(path.resolve())

    def refresh(self, select: Path | None = None) -> None:
        folder, opened, known = (
            self.session.preferences.runs_folder,
            list(self._opened),
            self.entries,
        )
        self.commands.actions["Runs folder"].setToolTip(tip(f"Runs are recorded in {folder}."))

        def read() -> list[Entry]:
            paths = [*folder.resolve().glob("[!.]*.h5"), *opened]
            return list_runs(list(dict.fromkeys(paths)), known)

        self.session.errand(read, partial(self._list, select))

    def showEvent(self, event: object) -> None:
        self.refresh()

    def take(self, event: Event) -> None:
        ends = isinstance(event, Ended) and event.job.rig
        if (ends or isinstance(event, Begun)) and self.isVisible():
            self.refresh()

    def _list(self, select: Path | None, entries: list[Entry]) -> None:
        wanted = [select] if select else [entry.run.path for entry in self.chosen()]
        self.table.blockSignals(True)
        self.entries, items = entries, self.table.fill(entry.texts for entry in entries)
        for entry, item in zip(entries, items, strict=True):
            item.setSelected(entry.run.path in wanted)
        self.table.blockSignals(False)
        self._filter()
        self._selected()

    def _filter(self) -> None:
        words = self.filter.text().lower().split()
        for index, entry in enumerate(self.entries):
            text = " ".join(entry.texts).lower()
            if item := self.table.topLevelItem(index):
                item.setHidden(not all(word in text for word in words))

    def _selected(self) -> None:
        self.commands.refresh()
        if entries := self.chosen():
            self.session.errand(partial(_details, entries), self._show)
            return
        self.scrubber.show_run(None, [])
        for view in self.loss, self.score, self.settings, self.log:
            view.clear()
        self.settings.hint = self.log.hint = HINT

    def _show(self, details: Details) -> None:
        if (entries := details.entries) != self.chosen():
            return
        names, metric = [entry.run.path.stem for entry in entries], entries[0].run.header.metric
        short = [name if len(names) < 3 else name[-6:] for name in names]  # a run's time of day
        losses, scores = [], []
        for k, (training, validation) in enumerate(details.curves):
            losses.append(Line(short[k], training["step"] * 1.0, training["loss"], k))
            if entries[k].run.header.metric == metric:  # others would not be comparable
                scores.append(
                    Line(short[k], validation["step"] * 1.0, validation["score"], k, "marked")
                )
        self.loss.draw(lambda: losses)
        self.score.set_axes(("Step", ""), (score_name(metric), ""))
        self.score.may_be_log = metric != "accuracy"
        self.score.draw(lambda: scores)
        every = [entry.settings() for entry in entries]
        keys = dict.fromkeys(key for each in every for key in each)
        rows = [(key, *(each.get(key, "not set") for each in every)) for key in keys]
        self.settings.setColumnCount(len(entries) + 1)
        self.settings.setHeaderLabels(["Setting that differs" if names[1:] else "Setting", *names])
        self.settings.fill(each for each in rows if not names[1:] or len(set(each[1:])) > 1)
        self.settings.hint = "These runs have the same settings." if names[1:] else HINT
        self.log.hint = f"{names[0]} has no notes or messages."
        self.log.fill(
            (f"{line.time.astimezone():%Y-%m-%d %H:%M:%S}", line.kind, line.text)
            for line in reversed(details.log)
        )
        self.scrubber.show_run(entries[0].run, details.kept)

    def _resumable(self) -> bool:
        statuses = [entry.status for entry in self.chosen()]
        return self.idle() and statuses in (["stopped"], ["failed"], ["killed"])

    def _resume(self) -> None:
        running.resume(self.session, self.chosen()[0].run.path)

    def _reuse(self) -> None:
        def use() -> None:
            # An edited recipe is named after its run, whose date must not pile up in the next.
            name = re.sub(r"-\d{8}-\d{6}(-\d+)?$", "", run.header.recipe_name)
            session.choose_recipe(name, Recipe.from_toml(run.header.recipe))
            session.count_as_saved(session.recipe)
            session.log(f"The recipe is now that of {run.path.name}.")

        session, run = self.session, self.chosen()[0].run
        session.discard(session.recipe_at_stake(), use)

    def _add_note(self) -> None:
        def done(_: None) -> None:
            self.note.clear()
            self.refresh()

        if not (text := self.note.text().strip()):
            raise LabFitError("The note is empty. Type it in the Notes tab first.")
        self.session.errand(partial(self.chosen()[0].run.add_note, text), done)

    def _export(self) -> None:
        def export(out: Path) -> None:
            work = partial(labfit.export, run.path, out, number)
            self.session.errand(work, lambda _: self.session.log(f"Wrote {out.name}{label}."))

        run, shown = self.chosen()[0].run, self.scrubber.run
        number = self.scrubber.wanted() if shown and shown.path == run.path else None
        label = ", which is simulated" * run.header.simulated
        self.commands.pick("Export", "CSV (*.csv);;NumPy (*.npz)", export, f"{run.path.stem}.csv")

    def _report(self) -> None:
        def report(out: Path) -> None:
            def work(control: Control | None = None) -> int:
                return int(labfit.write_report(paths, out, control=control))

            def done(pages: int) -> None:
                session.log(f"Wrote {pages} pages to {out.name}.")

            check_new(out, ".pdf")
            session.log("Writing the report. It trains two baselines for each run.")
            if session.busy:
                session.errand(work, done)
            else:
                session.start("Writing the report", work, done=done)

        session, paths = self.session, [entry.run.path for entry in self.chosen()]
        self.commands.pick("Write a report", "PDF (*.pdf)", report, f"{paths[0].stem}.pdf")

    def _choose_folder(self) -> None:
        def use(folder: Path) -> None:
            self.session.preferences.set("runs", str(folder))
            self.session.log(f"New runs go to {folder}.")
            self.refresh()

        self.commands.pick("Where to record runs", "", use)
