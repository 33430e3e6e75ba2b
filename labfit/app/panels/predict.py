"""Use a trained network: score it, or predict with it, on any rig and on new data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PyQt6.QtWidgets import QComboBox

from labfit.app.forms.choosers import rig_chooser
from labfit.app.panels.panel import DATA_FILES, Panel
from labfit.app.plots.matrix import MatrixPlot
from labfit.app.plots.outcome import draw_outcome, draw_predictions, output_names
from labfit.app.state.book import Entry, list_entries
from labfit.app.state.jobs import bench_or_model
from labfit.app.state.results import SHORT, Origin, remarks, score_name, score_text
from labfit.app.state.session import Session
from labfit.app.widgets import Table, column, holder, label, row, split, tip
from labfit.data.dataset import Schema
from labfit.data.write import write_csv
from labfit.events import Control, Event, Notice
from labfit.files import check_new
from labfit.model.signals import Array
from labfit.rig.bench import Bench
from labfit.training import inference
from labfit.training.events import DIGITAL, Finished
from labfit.training.recipe import Recipe

HINT = "Choose a trained network, and press Evaluate or Predict"
MOST_ROWS, MOST_COLUMNS = 1000, 14  # in view; a saved table has them all
Columns = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    network: str
    origin: Origin
    data: str
    schema: Schema
    columns: Columns
    scored: Finished | None = None
    warnings: tuple[str, ...] = ()


class PredictPanel(Panel):
    title, purpose = "Predict", "Score a trained network or predict with it, on any rig and data."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.entries: list[Entry] = []
        self.answers: list[Answer] = []  # the latest first
        self._extra: list[Path] = []
        self.network, self.status = QComboBox(), label(wrap=True)
        self.network.setFixedWidth(330)
        self.network.setPlaceholderText("Train one first")
        self.network.setToolTip(tip("A run from the lab book, with the weights that it kept."))
        self.history = Table(("Network", "Rig", "Data", "Result", "Shots"), HINT)
        self.history.itemSelectionChanged.connect(self._show)
        self.table = Table((), "A row for each example")
        self.plot = MatrixPlot("Predictions", ("", ""), ("", ""), HINT)
        add, ready = self.commands.add, lambda: self.idle() and self.entries

        def from_file(title: str, kinds: str, then: Callable[[Path], None]) -> Callable[[], None]:
            return lambda: self.commands.pick(title, kinds, then)

        buttons = [
            add("Evaluate", "Score it on its test examples.", self.evaluate, ready, "", "primary"),
            add(
                "Evaluate on file…", "Score it on new examples whose answers are in the file.",
                from_file("Examples with their answers", DATA_FILES, self.evaluate), ready,
            ),
            add(
                "Predict file…", "Give its outputs for the examples in a file.",
                from_file("New examples", DATA_FILES, self.predict), ready,
            ),
            add(
                "Predict folder…", "Give its outputs for a folder of signals.",
                from_file("A folder of signals", "", self.predict), ready,
            ),
            None,
            add("Save table…", "Write every row to a CSV file.", self._save, self.shown),
        ]  # fmt: skip
        top = row(label("Network"), self.network, label("on"), rig_chooser(session), *buttons)
        lower = split("predict/lower", {self.table: 45, self.plot: 55})
        shown = holder(column(self.status, lower, grow=lower))
        body = split("predict", {self.history: 22, shown: 78}, down=True)
        self.setLayout(column(top, body, grow=body))

    def shown(self) -> Answer | None:
        return next((self.answers[index] for index in self.history.chosen()), None)

    def origin(self) -> Origin | None:
        return answer.origin if (answer := self.shown()) else None

    def use(self, run: Path) -> None:
        self._extra.append(run)
        self.reveal()
        self._refresh(run)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def evaluate(self, data: Path | None = None) -> None:
        def work(run: Path, rig: Bench | str, control: Control, answer: Answer) -> Answer:
            def keep(event: Event) -> None:
                if isinstance(event, Finished):
                    seen.append(event)

            seen: list[Finished] = []
            with control.listening(keep):
                inference.evaluate(run, rig, data=data, calibration=twin, control=control)
            columns = _side_by_side(answer.schema, seen[-1].outputs, seen[-1].targets)
            return replace(answer, columns=columns, scored=seen[-1])

        twin = self.session.twin_file
        self._start("Evaluating", data.name if data else "test data", work)

    def predict(self, inputs: Path) -> None:
        def work(run: Path, rig: Bench | str, control: Control, answer: Answer) -> Answer:
            columns = inference.predict(run, inputs, rig, calibration=twin, control=control)
            return replace(answer, columns=columns)

        twin = self.session.twin_file
        self._start("Predicting", inputs.name, work)

    def _start(
        self, title: str, data: str, work: Callable[[Path, Bench | str, Control, Answer], Answer]
    ) -> None:
        session, rig, entry = (
            self.session,
            self.session.rig,
            self.entries[self.network.currentIndex()],
        )
        assert entry.run
        header = entry.run.header
        recipe, schema = Recipe.from_toml(header.recipe), Schema.model_validate_json(header.schema)
        blank = Answer(entry.name, session.origin_of(rig), data, schema, {})

        def job(control: Control) -> Answer:
            def hear(event: Event) -> None:
                if isinstance(event, Notice) and event.warning:
                    heard.append(event.text)

            heard: list[str] = []
            with control.listening(hear):
                answer = work(entry.path, bench_or_model(session, rig, recipe), control, blank)
            return replace(answer, warnings=tuple(heard[-3:]))

        session.start(title, job, own_values=True, rig=rig, done=self._add)

    def _refresh(self, select: Path | None = None) -> None:
        def done(entries: list[Entry]) -> None:
            runs, index = [entry for entry in entries if entry.run], self.network.currentIndex()
            # The operator's choice stays, unless a newer run has come.
            same = self.entries and runs and self.entries[0].path == runs[0].path
            wanted = select or (self.entries[index].path if same else None)
            self.entries = runs
            self.network.clear()
            self.network.addItems(
                f"{each.name}, {each.when.astimezone():%d %b %H:%M}: {each.outcome}"
                for each in runs
            )
            paths = [each.path for each in runs]
            self.network.setCurrentIndex(paths.index(wanted) if wanted in paths else 0)
            self.commands.refresh()

        folder, extra, known = self.session.preferences.runs_folder, [*self._extra], self.entries
        self.session.errand(
            lambda: list_entries(
                dict.fromkeys([*folder.resolve().glob("[!.]*.h5"), *extra]), known
            ),
            done,
        )

    def _add(self, answer: Answer) -> None:
        self.answers.insert(0, answer)
        self.history.setCurrentItem(self.history.fill(map(_summary, self.answers))[0])
        network, rig, data, outcome, _ = _summary(answer)
        self.session.log(f"{network} on {rig}, with {data}: {outcome}.")

    def _show(self) -> None:
        self.session.changed.emit()
        if not (answer := self.shown()):
            return
        columns = dict(list(answer.columns.items())[:MOST_COLUMNS])
        rows = zip(*(column[:MOST_ROWS] for column in columns.values()), strict=True)
        self.table.setColumnCount(len(columns) + 1)
        self.table.setHeaderLabels(["", *columns])
        self.table.fill((str(n), *map(_text, cells)) for n, cells in enumerate(rows, 1))
        notes = [f"The first {MOST_ROWS:,} rows are shown."] * (_count(answer) > MOST_ROWS)
        notes += [f"▲ {text}" for text in answer.warnings]
        if scored := answer.scored:
            notes.insert(0, remarks(scored.result))
            draw_outcome(self.plot, answer.schema, answer.data, scored.outputs, scored.targets)
        else:
            notes[:0] = [DIGITAL] * answer.origin.digital
            outputs = np.column_stack([v for v in answer.columns.values() if v.dtype.kind == "f"])
            draw_predictions(self.plot, answer.schema, answer.data, outputs)
        self.status.setText(" ".join(filter(None, notes)))

    def _save(self) -> None:
        def save(path: Path) -> None:
            columns = {name: values.tolist() for name, values in answer.columns.items()}
            write_csv(
                check_new(path, ".csv"), columns | {"rig": [str(answer.origin)] * _count(answer)}
            )
            self.session.log(f"Saved {path.name}.")

        if (shown := self.shown()) is None:
            return
        answer = shown
        self.commands.pick("Save the table", "CSV (*.csv)", save, "predictions.csv")


def _side_by_side(schema: Schema, outputs: Array, targets: Array) -> Columns:
    outputs, targets = (each.reshape(-1, schema.outputs) for each in (outputs, targets))
    known = np.isfinite(targets[:, 0])  # a series' last window is padded
    outputs, targets = outputs[known], targets[known]
    predicted, names = inference.named_columns(schema, outputs), output_names(schema)
    if schema.task == "classification":
        return {"true": np.array(names)[targets.argmax(1)]} | predicted
    pairs = zip(predicted.items(), targets.T, strict=True)
    return {k: v for (name, each), true in pairs for k, v in ((f"true {name}", true), (name, each))}


def _count(answer: Answer) -> int:
    return len(next(iter(answer.columns.values())))


def _summary(answer: Answer) -> tuple[str, ...]:
    outcome, shots = f"{_count(answer):,} predictions", ""
    if result := answer.scored and answer.scored.result:
        outcome = f"{score_name(result.metric)} {score_text(result.metric, result.score)}"
        outcome += SHORT * result.short_of_twin
        shots = f"{result.calibration_shots + result.evaluation_shots:,}"
    return answer.network, str(answer.origin), answer.data, outcome, shots


def _text(cell: object) -> str:
    return f"{cell:.4g}" if isinstance(cell, float | np.floating) else str(cell)
