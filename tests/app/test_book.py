"""The lab book: one list to sort and search, with names, tags and notes that stay where put."""

import re
import shutil

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLabel, QLineEdit

import labfit
from labfit.app.state.book import HEADINGS
from labfit.app.state.results import differing
from labfit.app.widgets import Table
from labfit.recording.journal import journal_of, move_into, write_journal
from labfit.recording.run import Run


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    small = {"training.steps": 30, "training.validations": 2, "in_loop.shots": 3}
    for nodes, rig in (65, "model"), (125, "model"), (100, "sim:ideal"):
        changes = small | {"network.nodes": nodes, "in_loop.calibrate": False}
        labfit.train("digits", rig, out=folder / f"n{nodes}.h5", changes=changes)
    return folder


@pytest.fixture
def book(operator, recorded):
    shutil.copytree(recorded, operator.session.preferences.runs_folder)
    operator.window.book.reveal()
    operator.settle()
    return operator.window.book


def select(operator, book, *stems):
    for entry, row in zip(book.entries, book.table.rows, strict=True):
        row.setSelected(entry.path.stem in stems)
    operator.settle()


def listed(book):
    rows = map(book.table.topLevelItem, range(book.table.topLevelItemCount()))
    return [book.entries[row.index].path.stem for row in rows if not row.isHidden()]


def test_records_are_sorted_named_tagged_and_found(operator, book):
    assert listed(book) == ["n100", "n125", "n65"]
    book.table.sortByColumn(HEADINGS.index("Result"), Qt.SortOrder.AscendingOrder)
    scores = {entry.path.stem: entry.score for entry in book.entries}
    assert [scores[stem] for stem in listed(book)] == sorted(scores.values())

    select(operator, book, "n65")
    operator.qtbot.keyClicks(book.card.name, "Short loop")
    operator.qtbot.keyClicks(book.card.tags, "figure 2, draft")
    select(operator, book, "n125")  # without Enter, and still they belong to the first
    assert not book.card.name.text()
    label = Run(operator.session.preferences.runs_folder / "n65.h5").label()
    assert (label.name, label.tags) == ("Short loop", ("figure 2", "draft"))
    found = {"short": ["n65"], "DRAFT": ["n65"], "nodes = 125": ["n125"], "nodes=12": []}
    for search, stems in (found | {"ideal nodes=100": ["n100"]}).items():
        book.search.setText(search)
        assert listed(book) == stems


def test_a_calibration_is_listed_labelled_and_opened(operator):
    window = operator.window
    operator.do(window.calibrate, "Calibrate")
    window.book.reveal()
    operator.settle()
    window.book.table.selectAll()
    operator.qtbot.keyClicks(window.book.card.note, "After cleaning\r")
    operator.settle()
    (entry,) = window.book.entries
    assert entry.kind == "Calibration" and entry.matches("cleaning")
    operator.do(window.book, "Open")
    assert window.panel is window.calibrate and not operator.error


def test_a_run_that_is_filtered_out_takes_its_curves_and_commands_along(operator, book):
    select(operator, book, "n100")
    assert book.curves.plots["loss", True].lines
    book.search.setText("nodes=65")
    operator.settle()
    assert not any(plot.lines for plot in book.curves.plots.values()) and not book.scrubber.run
    assert not any(book.commands.actions[name].isEnabled() for name in ("Export shot", "Report"))


def test_compared_runs_are_named_by_what_differs_and_each_stage_has_its_plot(operator, book):
    select(operator, book, "n65", "n100", "n125")
    twin, loop = (book.curves.plots["loss", in_loop] for in_loop in (False, True))
    assert [line.label for line in twin.lines] == [f"digits, nodes {n}" for n in (100, 125, 65)]
    assert [line.x.tolist() for line in loop.lines] == [[1, 2, 3]] and twin.lines[0].x[-1] == 30
    assert [row.text(0) for row in book.settings.rows] == ["network.nodes", "rig.used"]
    one = {"rig.name": "A", "rig.scope.address": "a", "rig.v_pi": "1 V", "seed": "1"}
    other = one | {"rig.scope.address": "b", "rig.v_pi": "2 V", "seed": "2"}
    assert differing([one, other]) == ["seed", "rig.v_pi", "rig.scope.address"]


def test_notes_are_added_in_mid_run_edited_and_never_land_on_another_run(operator, book):
    train = operator.window.train
    operator.shrink(shots=100_000, keep_every=0)
    operator.window.design.form.widget("in_loop.calibrate").setChecked(False)
    operator.train_until(1)
    operator.session.pause(True)
    live = train.begun.run
    operator.qtbot.keyClicks(train.note, "Door slammed\r")
    book.reveal()
    operator.wait(lambda: len(book.entries) == 4)

    def choose(stem):
        for entry, row in zip(book.entries, book.table.rows, strict=True):
            row.setSelected(entry.path.stem == stem)

    choose(live.path.stem)
    operator.qtbot.keyClicks(book.card.note, "Half a thought")
    choose("n65")
    operator.click(book, "Add note")
    assert "empty" in operator.error
    choose(live.path.stem)
    operator.click(book, "Add note")
    operator.do(operator.window, "STOP")
    assert [note.text for note in live.notes()] == ["Door slammed", "Half a thought"]
    assert not journal_of(live.path).exists() and not Run(live.path.with_stem("n65")).notes()

    for text in "", "A whole thought":
        book.card.notes.setCurrentRow(0)
        operator.click(book, "Edit note")
        book.card.note.setText(text)
        operator.do(book, "Add note")
    assert [note.text for note in live.notes()] == ["A whole thought"]


def test_a_journal_that_outlives_its_move_adds_nothing_twice(recorded, tmp_path):
    run = Run(shutil.copy(recorded / "n65.h5", tmp_path))
    write_journal(run.path, "note", "Once")
    left = journal_of(run.path).read_bytes()
    for _ in range(2):
        journal_of(run.path).write_bytes(left)
        move_into(run)
    assert [note.text for note in run.notes()] == ["Once"]


def test_no_panel_shows_a_raw_float_or_a_u_for_micro(operator, book, rig_file):
    window = operator.window
    book.table.rows[0].setSelected(True)
    window.open(rig_file)
    for panel in window.panels:
        panel.reveal()
        operator.settle()
    texts = [each.text() for each in window.findChildren((QLabel, QLineEdit))]
    for table in window.findChildren(Table):
        texts += [row.text(k) for row in table.rows for k in range(table.columnCount())]
    assert any("6.3 µs" in text for text in texts)
    assert not [text for text in texts if re.search(r"\d u[sAV]\b|\.\d{9}", text)]
