"""Forms generated from settings, with a tab for each table and errors shown in place."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, Generic, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import (
    QApplication,
    QCheckBox,
    QFrame,
    QGridLayout,
    QLabel,
    QScrollArea,
    QTabWidget,
    QToolButton,
    QWidget,
)

from labfit.app.forms.editors import Editor, Text, core, editor_for, explain, is_optional
from labfit.app.widgets import column, holder, label, row, set_state, tip
from labfit.errors import SettingError
from labfit.settings import Settings

Model = TypeVar("Model", bound=Settings)
Changed = Callable[[], None]
Place = tuple[str, QWidget, QLabel]  # a dotted key, its widget, and where its problem is shown
NAME = FieldInfo(annotation=str, description="Its name in this file.")


def _is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Settings)


def _item_of(field: FieldInfo) -> Any:
    """The settings of each entry, if the field is a list or a dictionary of tables."""
    return next(filter(_is_table, get_args(core(field.annotation))), None)


def _title(name: str) -> str:
    return name.replace("v_pi", "Vπ").replace("_", " ")


def _problem_label() -> QLabel:
    made = label(style="problem", wrap=True)
    made.setMinimumWidth(100)
    made.hide()
    return made


def _editor(name: str, field: FieldInfo, changed: Changed) -> Any:
    made = editor_for(field, changed)
    made.setProperty("help", text := f"{name}: {explain(field)}")
    made.setToolTip(tip(text))
    made.setAccessibleName(name)
    return made


def _small_button(text: str, explanation: str, slot: Changed) -> QToolButton:
    made = QToolButton()
    made.setText(text)
    made.setToolTip(tip(explanation))
    made.setObjectName("button")
    made.clicked.connect(lambda: slot())
    return made


class Rows(QWidget):
    """A list or a dictionary of tables, one to a row."""

    def __init__(self, field: FieldInfo, changed: Changed) -> None:
        super().__init__()
        self.clash = False  # whether two rows have one name, which a dictionary would hide
        self._named, self._changed = get_origin(core(field.annotation)) is dict, changed
        self._fields = ({"name": NAME} if self._named else {}) | _item_of(field).model_fields
        self._rows: list[dict[str, Any]] = []
        self._grid, self.problem = QGridLayout(), _problem_label()
        self._grid.setSpacing(3)
        for index, name in enumerate(self._fields):
            self._grid.addWidget(label(_title(name), "muted", wrap=True), 0, index)
        self.add = _small_button("Add a row", "Add a row at the end.", self._append)
        self.setLayout(column(self._grid, self.problem, row(self.add, None)))

    def get(self) -> Any:
        rows = [_values(each) for each in self._rows]
        if not self._named:
            return rows
        names = [each.pop("name", "") for each in rows]
        self.clash = "" in names or len(set(names)) < len(names)
        return dict(zip(names, rows, strict=True))

    def set(self, value: Any) -> None:
        self._show([{"name": k} | v for k, v in value.items()] if self._named else value)

    def places(self, key: str) -> Iterator[Place]:
        yield key, self, self.problem
        for index, editors in enumerate(self._rows):
            entry = editors["name"].get() if self._named else index
            for name, editor in editors.items():
                yield f"{key}.{entry}.{name}", editor, self.problem

    def _show(self, rows: list[dict[str, Any]]) -> None:
        while item := self._grid.takeAt(len(self._fields)):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        self._rows = []
        for place, name in enumerate(self._fields):
            texts = [len(str(values.get(name, ""))) for values in rows]
            least = 30 if name == "address" else max(7, len(name.split("_")[0]) + 1)
            self._grid.setColumnStretch(place, max([least, *texts]))
        for index, values in enumerate(rows):
            editors = {k: _editor(k, field, self._changed) for k, field in self._fields.items()}
            for place, (name, editor) in enumerate(editors.items()):
                editor.set(values.get(name))
                self._grid.addWidget(editor, index + 1, place)
            remove = _small_button("×", "Remove this row.", partial(self._remove, index))
            self._grid.addWidget(remove, index + 1, len(editors))
            self._rows.append(editors)
        self._changed()

    def _append(self) -> None:
        self._show([*map(_values, self._rows), {}])

    def _remove(self, index: int) -> None:
        self._show([_values(each) for k, each in enumerate(self._rows) if k != index])


class Section(QWidget):
    """One table. An optional one has a box that says whether it is there."""

    def __init__(self, fields: dict[str, FieldInfo], changed: Changed, box: str = "") -> None:
        super().__init__()
        self.editors: dict[str, Any] = {}
        self.problem, self._problems = _problem_label(), {}
        grid = QGridLayout()
        grid.setVerticalSpacing(4)
        grid.setColumnStretch(1, 1)
        for name, field in fields.items():
            title, at = label(_title(name)), grid.rowCount()
            title.setToolTip(tip(explain(field)))
            if _is_table(kind := core(field.annotation)) or _item_of(field):
                made = (
                    Rows(field, changed) if _item_of(field) else Section(kind.model_fields, changed)
                )
                title.setObjectName("title")
                grid.addWidget(title, at, 0, 1, 2)
                grid.addWidget(made, at + 1, 0, 1, 2)
            else:
                made, self._problems[name] = _editor(name, field, changed), _problem_label()
                title.setMinimumWidth(120)
                grid.addWidget(title, at, 0)
                grid.addWidget(made, at, 1)
                grid.addWidget(self._problems[name], at + 1, 1)
            self.editors[name] = made
        body = holder(grid)
        self.box = QCheckBox(box) if box else None
        if self.box:
            body.setEnabled(False)
            self.box.toggled.connect(body.setEnabled)
            self.box.toggled.connect(changed)
        self.setLayout(column(*filter(None, [self.box]), self.problem, body))

    def get(self) -> Any:
        return None if self.box and not self.box.isChecked() else _values(self.editors)

    def set(self, value: Any) -> None:
        if self.box:
            self.box.setChecked(value is not None)
        for name, editor in self.editors.items():
            editor.set((value or {}).get(name))

    def places(self, key: str) -> Iterator[Place]:
        yield key, self, self.problem
        for name, editor in self.editors.items():
            inner = f"{key}.{name}".lstrip(".")
            if name in self._problems:
                yield inner, editor, self._problems[name]
            else:
                yield from editor.places(inner)


def _values(editors: dict[str, Editor]) -> dict[str, Any]:
    return {name: value for name, editor in editors.items() if (value := editor.get()) is not None}


class Form(QFrame, Generic[Model]):
    """Settings that are `hidden` keep the values that they were loaded with."""

    edited = pyqtSignal()

    def __init__(self, model: type[Model], hidden: Collection[str]) -> None:
        super().__init__()
        self.setObjectName("card")
        self._model, self._hidden, self._loading = model, hidden, True
        self._kept: dict[str, Any] = {}
        self.parts: dict[str, Section | Rows] = {}
        plain = {}
        for name, field in model.model_fields.items():
            if _item_of(field):
                self.parts[name] = Rows(field, self._changed)
            elif _is_table(kind := core(field.annotation)):
                box = f"LabFit controls the {name}" * is_optional(field)
                self.parts[name] = Section(kind.model_fields, self._changed, box)
            elif name not in hidden:
                plain[name] = field
        self.parts = {"": Section(plain, self._changed)} | self.parts
        self.tabs, self.help = QTabWidget(), label(style="muted", wrap=True)
        for part in self.parts.values():
            scroll = QScrollArea()
            scroll.setWidgetResizable(True)
            scroll.setWidget(holder(column(part, None), "page", (2, 6)))
            self.tabs.addTab(scroll, "")
        self.help.setFixedHeight(3 * self.fontMetrics().lineSpacing())
        self.help.setAlignment(Qt.AlignmentFlag.AlignBottom)
        self.help.setText("Click a setting to see what it means.")
        self.setLayout(layout := column(self.tabs, self.help))
        layout.setContentsMargins(8, 2, 8, 6)
        self.show_problems({})
        if isinstance(app := QApplication.instance(), QApplication):
            app.focusChanged.connect(self._explain)

    def load(self, values: dict[str, Any]) -> None:
        self._loading = True
        self._kept = {key: values[key] for key in self._hidden if key in values}
        for key, part in self.parts.items():
            part.set(values.get(key) if key else values)
        self._loading = False
        self.show_problems({})

    def read(self) -> Model:
        """The settings, or a SettingError whose problems are also shown in place."""
        values = _values(dict(self.parts))
        clashes = [key for key, part in self.parts.items() if isinstance(part, Rows) and part.clash]
        try:
            if clashes:
                raise SettingError(dict.fromkeys(clashes, "give each row a name of its own."))
            settings = self._model.parse(values.pop("") | values | self._kept)
        except SettingError as error:
            self.show_problems(error.problems)
            raise
        self.show_problems({})
        return settings

    def widget(self, key: str) -> Any:
        """The editor of a dotted key, brought into view."""
        self.tabs.setCurrentIndex(self._tab_of(key))
        return self._places()[key][0]

    def keys(self, start: str, end: str) -> list[str]:
        return [key for key in self._places() if key.startswith(start) and key.endswith(end)]

    def show_problems(self, problems: dict[str, str]) -> None:
        places, texts = self._places(), dict[QLabel, list[str]]()
        for key, text in problems.items():
            nearest = key
            while nearest not in places:
                nearest = nearest.rpartition(".")[0]
            widget, shown = places[nearest]
            in_rows = isinstance(shown.parent(), Rows) and "." in key
            texts.setdefault(shown, []).append(f"{key.partition('.')[2]}: " * in_rows + text)
        for key, (widget, shown) in places.items():
            shown.setText("\n".join(texts.get(shown, [])))
            shown.setVisible(shown in texts)
            if isinstance(widget, Text):
                wrong = any(f"{each}.".startswith(f"{key}.") for each in problems)
                set_state(widget, "wrong" * wrong)
        marked = set(map(self._tab_of, problems))
        for index, key in enumerate(self.parts):
            title = key.replace("_", " ").capitalize() or "General"
            self.tabs.setTabText(index, title + " ▲" * (index in marked))

    def _places(self) -> dict[str, tuple[QWidget, QLabel]]:
        every = (place for key, part in self.parts.items() for place in part.places(key))
        return {key: (widget, shown) for key, widget, shown in every}

    def _tab_of(self, key: str) -> int:
        table = key.partition(".")[0]
        return list(self.parts).index(table) if table in self.parts else 0

    def _changed(self) -> None:
        if not self._loading:
            self.edited.emit()

    def _explain(self, _: object, widget: QWidget | None) -> None:
        if widget and self.isAncestorOf(widget) and (text := widget.property("help")):
            self.help.setText(text)
