"""A list or a dictionary of tables, edited as a grid with one table to a row."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, get_origin

from pydantic.fields import FieldInfo
from PyQt6.QtWidgets import QComboBox, QGridLayout, QToolButton, QWidget

from labfit.app.forms.editors import core, item_of
from labfit.app.widgets import column, label, row, tip

NAME = FieldInfo(annotation=str, description="Its name in this file.")
Values = dict[str, Any]


class Rows(QWidget):
    def __init__(
        self,
        field: FieldInfo,
        editor: Callable[[str, FieldInfo], Any],
        title: Callable[[str], str],
        changed: Callable[[], None],
    ) -> None:
        """`editor` and `title` take a column's name."""
        super().__init__()
        self.clash = False  # whether two rows have one name, which a dictionary would hide
        self._named = get_origin(core(field.annotation)) is dict
        self._editor, self._changed = editor, changed
        self._fields = ({"name": NAME} if self._named else {}) | item_of(field).model_fields
        self._rows: list[dict[str, Any]] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(3)
        self._headings = {name: label(title(name), "muted", wrap=True) for name in self._fields}
        for index, heading in enumerate(self._headings.values()):
            self._grid.addWidget(heading, 0, index)
        self.add = _small_button("Add a row", "Add a row at the end.", self._append)
        self.setLayout(column(self._grid, row(self.add, None)))

    def get(self) -> Any:
        rows = self.typed()
        if not self._named:
            return rows
        names = [each.pop("name", "") for each in rows]
        self.clash = "" in names or len(set(names)) < len(names)
        return dict(zip(names, rows, strict=True))

    def set(self, value: Any) -> None:
        named = self._named and value
        self.show_rows([{"name": k} | v for k, v in value.items()] if named else value or [])

    def typed(self) -> list[Values]:
        return list(map(_values, self._rows))

    def cells(self) -> dict[str, Any]:
        """The editors, by keys such as "M1.max"."""
        return {
            f"{editors['name'].get() if self._named else index}.{name}": editor
            for index, editors in enumerate(self._rows)
            for name, editor in editors.items()
        }

    def hide_cells(self, absent: Callable[[Values], Collection[str]]) -> None:
        """Hide the cells that do not apply to their row, and the columns that apply to none."""
        rows, used = self.typed(), set()
        for values, editors in zip(rows, self._rows, strict=True):
            used |= (shown := editors.keys() - set(absent(values)))
            for name, editor in editors.items():
                editor.setVisible(name in shown)
        for place, (name, heading) in enumerate(self._headings.items()):
            heading.setVisible(name in used)
            texts = [_shown(each[name]) for each in self._rows] + heading.text().split()
            width = max(30 * (name == "address"), *(len(text) + 2 for text in texts))
            self._grid.setColumnStretch(place, width * (name in used))

    def show_rows(self, rows: list[Values]) -> None:
        while item := self._grid.takeAt(len(self._fields)):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        self._rows, made = [], []
        for index, values in enumerate(rows):
            editors = {name: self._editor(name, field) for name, field in self._fields.items()}
            for place, (name, editor) in enumerate(editors.items()):
                editor.blockSignals(True)
                editor.set(values.get(name))
                editor.blockSignals(False)
                self._grid.addWidget(editor, index + 1, place)
                editor.show()
            remove = _small_button("×", "Remove this row.", partial(self._remove, index))
            self._grid.addWidget(remove, index + 1, len(editors))
            made.append(editors)
        self._rows = made
        self._changed()

    def _append(self) -> None:
        self.show_rows([*self.typed(), {}])

    def _remove(self, index: int) -> None:
        self.show_rows([each for k, each in enumerate(self.typed()) if k != index])


def _shown(editor: Any) -> str:
    return f"{editor.currentText()}  ▾" if isinstance(editor, QComboBox) else str(editor.text())


def _values(editors: dict[str, Any]) -> Values:
    return {name: value for name, editor in editors.items() if (value := editor.get()) is not None}


def _small_button(text: str, explanation: str, slot: Callable[[], None]) -> QToolButton:
    made = QToolButton()
    made.setText(text)
    made.setToolTip(tip(explanation))
    made.setObjectName("button")
    made.clicked.connect(lambda: slot())
    return made
