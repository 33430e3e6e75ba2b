"""A record's name, tags and notes. Whatever is typed goes to the record that it was typed for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame, QGridLayout, QLineEdit, QListWidget, QListWidgetItem

from labfit.app.forms.commands import Commands
from labfit.app.state.book import Entry
from labfit.app.widgets import column, label, row
from labfit.errors import LabFitError
from labfit.recording.journal import write_journal

NUMBER = Qt.ItemDataRole.UserRole


class LabelCard(QFrame):
    def __init__(self, commands: Commands, written: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("card")
        self.entry: Entry | None = None
        self._session, self._written = commands.session, written
        self._drafts: dict[Path, tuple[int | None, str]] = {}  # the note being edited, and its text
        self._editing: int | None = None
        self.name, self.tags, self.note = QLineEdit(), QLineEdit(), QLineEdit()
        self.tags.setPlaceholderText("Separated by commas")
        self.note.setPlaceholderText("A new note")
        self.notes, self.file = QListWidget(), label(style="muted", wrap=True)
        self.notes.setObjectName("notes")
        self.notes.setWordWrap(True)
        self.notes.setMinimumHeight(30)
        self.notes.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.file.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.file.setMinimumWidth(100)
        self._keep = commands.add(
            "Add note", "Keep the note with this record, also while it is being made.",
            self._keep_note, lambda: self.entry,
        )  # fmt: skip
        edit = commands.add(
            "Edit note", "Reword the selected note. An empty text removes it.",
            self._edit, self.notes.selectedItems,
        )  # fmt: skip
        grid = QGridLayout()
        for index, (title, box) in enumerate({"Name": self.name, "Tags": self.tags}.items()):
            grid.addWidget(label(title), index, 0)
            grid.addWidget(box, index, 1)
            box.editingFinished.connect(self._keep_label)
        parts = grid, self.notes, self.note, row(self._keep, edit, None), self.file
        self.setLayout(layout := column(*parts, grow=self.notes))
        layout.setContentsMargins(8, 8, 8, 6)
        self.note.returnPressed.connect(self._keep.trigger)
        self.notes.itemActivated.connect(edit.trigger)
        self.notes.itemSelectionChanged.connect(commands.refresh)
        self.show_entry(None)

    def has_draft(self) -> bool:
        return any(text.strip() for _, text in [*self._drafts.values(), (0, self.note.text())])

    def show_entry(self, entry: Entry | None) -> None:
        old = self.entry
        if not (old and entry and old.path == entry.path):
            self._keep_label()
            if old:
                self._drafts[old.path] = self._editing, self.note.text()
            self._draft(*(self._drafts.pop(entry.path, (None, "")) if entry else (None, "")))
        self.entry = entry
        self.setEnabled(bool(entry))
        self.name.setPlaceholderText(entry.title if entry else "Select one record")
        self.file.setText(entry.path.name if entry else "")
        self.notes.clear()
        texts = (entry.label.name, ", ".join(entry.label.tags)) if entry else ("", "")
        for box, text in zip((self.name, self.tags), texts, strict=True):
            if not box.isModified():  # the list is also read again while the operator types
                box.setText(text)
        for number, note in entry.label.notes.items() if entry else ():
            item = QListWidgetItem(f"{note.time.astimezone():%d %b %H:%M}  {note.text}", self.notes)
            item.setData(NUMBER, number)

    def _keep_label(self) -> None:
        for kind, box in ("name", self.name), ("tags", self.tags):
            if box.isModified() and self.entry:
                box.setModified(False)
                work = partial(write_journal, self.entry.path, kind, box.text().strip())
                self._session.errand(work, lambda _: self._written())

    def _edit(self) -> None:
        assert self.entry
        if self.note.text().strip() and self._editing is None:
            raise LabFitError("Add or clear the note that you are typing first.")
        number = self.notes.selectedItems()[0].data(NUMBER)
        self._draft(number, self.entry.label.notes[number].text)
        self.note.setFocus()

    def _draft(self, editing: int | None, text: str) -> None:
        self._editing = editing
        self.note.setText(text)
        self._keep.setIconText("Add note" if editing is None else "Save note")

    def _keep_note(self) -> None:
        assert self.entry
        text = self.note.text().strip()
        if self._editing is not None:
            write_journal(self.entry.path, "edit", f"{self._editing} {text}")
        elif text:
            write_journal(self.entry.path, "note", text)
        else:
            raise LabFitError("The note is empty. Type it first.")
        self._draft(None, "")
        self._written()
