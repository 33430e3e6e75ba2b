"""Forms generated from settings. They show what applies, and each error in its place."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar, Generic, TypeVar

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
    QWidget,
)

from labfit.app.forms.editors import Text, core, editor_for, explain, is_optional, is_table, item_of
from labfit.app.forms.rows import Rows
from labfit.app.widgets import Elided, column, holder, label, set_state, tip
from labfit.errors import SettingError
from labfit.settings import Settings

Model = TypeVar("Model", bound=Settings)
BASIC = "basics"


@dataclass(frozen=True)
class FormRow:
    page: str
    title: QLabel
    editor: Any  # for an optional table, the box that says whether it is there
    locked: Elided  # stands in for the editor when something else decides
    problem: QLabel


class Form(QFrame, Generic[Model]):
    """Settings that are `hidden` keep the values that they were loaded with."""

    edited = pyqtSignal()
    TITLES: ClassVar[dict[str, str]] = {}  # plain words for tables and dotted keys
    BASICS: ClassVar[tuple[str, ...]] = ()  # if there are any, the rest is under Advanced

    def __init__(self, model: type[Model], hidden: Collection[str]) -> None:
        super().__init__()
        self.setObjectName("card")
        self._model, self._hidden, self._loading = model, hidden, True
        self._kept: dict[str, Any] = {}
        self._absent: Collection[str] = ()
        self._marked: set[str] = set()  # the pages that hold a problem
        self.entries: dict[str, FormRow] = {}
        self.tabs, self.pages = QTabWidget(), dict[str, QGridLayout]()
        self.problem, self.help = _problem_label(), label(style="muted", wrap=True)
        self.advanced = QCheckBox("Advanced")
        self.advanced.setToolTip(tip("Show every setting that applies."))
        self.advanced.setChecked(not self.BASICS)
        self.advanced.toggled.connect(self._show_tabs)
        if self.BASICS:
            self.tabs.setCornerWidget(self.advanced)
        fields = {key: field for key, field in _fields(model) if key not in hidden}
        pages = {key: key.split(".")[0] * ("." in key or _is_part(fields[key])) for key in fields}
        for key in dict.fromkeys([*filter(fields.get, self.BASICS), *fields]):
            self._add(key, fields[key], BASIC if key in self.BASICS else pages[key])
        self.help.setFixedHeight(3 * self.fontMetrics().lineSpacing())
        self.help.setAlignment(Qt.AlignmentFlag.AlignBottom)
        self.help.setText("Click a setting to see what it means.")
        self.setLayout(layout := column(self.tabs, self.problem, self.help, grow=self.tabs))
        layout.setContentsMargins(8, 2, 8, 6)
        if isinstance(app := QApplication.instance(), QApplication):
            app.focusChanged.connect(self._explain)

    @property
    def page(self) -> str:
        """The table whose tab is open."""
        return list(self.pages)[self.tabs.currentIndex()]

    def load(self, values: dict[str, Any]) -> None:
        self._loading = True
        self._kept = {key: values[key] for key in self._hidden if key in values}
        for key, entry in self.entries.items():
            value: Any = values
            for name in key.split("."):
                value = (value or {}).get(name)
            entry.editor.set(value)
        self.arrange()
        self._loading = False
        self.show_problems({})

    def values(self) -> dict[str, Any]:
        """As a file would have them, unchecked."""
        values = dict(self._kept)
        for key, entry in self.entries.items():
            *tables, name = key.split(".")
            if not _within(key, self._absent):
                table = reduce(lambda outer, inner: outer.setdefault(inner, {}), tables, values)
                if (value := entry.editor.get()) is not None:
                    table[name] = value
        return values

    def read(self) -> Model:
        """The settings, or a SettingError whose problems are also shown in place."""
        values = self.values()
        try:
            if clashes := [k for k, e in self.entries.items() if getattr(e.editor, "clash", False)]:
                raise SettingError(dict.fromkeys(clashes, "give each row a name of its own."))
            settings = self.parse(values)
        except SettingError as error:
            self.show_problems(error.problems)
            raise
        self.show_problems({})
        return settings

    def parse(self, values: dict[str, Any]) -> Model:
        return self._model.parse(values)

    def arrange(self) -> None:
        """After each change: decide what applies, and call `show_only`."""
        self.show_only()

    def show_only(
        self,
        absent: Collection[str] = (),
        unused: Collection[str] = (),
        locked: Mapping[str, str] = {},
    ) -> None:
        """Keys and tables that are `absent` are left out. Those that are `unused` or `locked`
        keep their values, and the text of a locked one is shown in its place.
        """
        boxes = {key: e.editor for key, e in self.entries.items() if isinstance(e.editor, Box)}
        unticked = [key for key, box in boxes.items() if box.get() is None]
        self._absent = [*absent, *unticked]
        for key, entry in self.entries.items():
            shown = not _within(
                key, [*absent, *unused, *(each for each in unticked if each != key)]
            )
            entry.title.setVisible(shown and key not in (*boxes, *self.pages))
            entry.editor.setVisible(shown and key not in locked)
            entry.locked.setVisible(shown and key in locked)
            entry.locked.setText(locked.get(key, ""))
            if isinstance(entry.editor, Rows):
                entry.editor.hide_cells(partial(self.unused_cells, key))
        self._show_tabs()

    def unused_cells(self, key: str, row: dict[str, Any]) -> Collection[str]:
        return ()

    def editor(self, key: str, field: FieldInfo) -> Any:
        """A new editor. A column of a grid has a key such as "channels.max"."""
        return editor_for(field, self._changed)

    def value(self, key: str) -> Any:
        return self.entries[key].editor.get() if key in self.entries else None

    def shown(self) -> list[str]:
        """The keys that an operator can edit now, on any tab."""
        tabs = [page for k, page in enumerate(self.pages) if self.tabs.isTabVisible(k)]
        return [k for k, e in self.entries.items() if e.page in tabs and not e.editor.isHidden()]

    def widget(self, key: str) -> Any:
        """The editor of a dotted key, brought into view."""
        page = self.entries[self._entry_of(key)].page
        if page != BASIC:
            self.advanced.setChecked(True)
        self.tabs.setCurrentIndex(list(self.pages).index(page))
        return self.editors()[key]

    def editors(self) -> dict[str, Any]:
        """By dotted key, with each cell of each grid."""
        every = {key: entry.editor for key, entry in self.entries.items()}
        grids = {key: each.cells() for key, each in every.items() if isinstance(each, Rows)}
        return every | {f"{key}.{k}": cell for key in grids for k, cell in grids[key].items()}

    def show_problems(self, problems: dict[str, str]) -> None:
        texts, self._marked = dict[str, list[str]](), set()
        for key, text in problems.items():
            place = self._entry_of(key)
            entry = self.entries.get(place)
            if entry and entry.editor.isHidden() and entry.locked.isHidden():
                entry, place = None, ""
            rest = key.removeprefix(place).lstrip(".")
            name = rest if entry and isinstance(entry.editor, Rows) else self.title(rest)
            texts.setdefault(place, []).append(f"{name}: " * bool(rest) + text)
            self._marked.add(entry.page if entry else BASIC if self.BASICS else key.split(".")[0])
        labels = {"": self.problem} | {key: entry.problem for key, entry in self.entries.items()}
        for key, shown in labels.items():
            shown.setText("\n".join(texts.get(key, [])))
            shown.setVisible(key in texts)
        for key, editor in self.editors().items():
            if isinstance(editor, Text):
                set_state(editor, "wrong" * any(_within(each, [key]) for each in problems))
        self._show_tabs()

    def title(self, key: str) -> str:
        words = key.split(".")[-1].replace("_", " ").capitalize() or "General"
        return self.TITLES.get(key, words if "." not in key or key in self.entries else key)

    def _add(self, key: str, field: FieldInfo, page: str) -> None:
        if page not in self.pages:
            self.pages[page] = grid = QGridLayout()
            grid.setVerticalSpacing(5)
            grid.setColumnStretch(1, 1)
            scroll = QScrollArea()
            scroll.setWidgetResizable(True)
            scroll.setWidget(holder(column(grid, None), "page", (2, 6)))
            self.tabs.addTab(scroll, "")
        grid, at = self.pages[page], self.pages[page].rowCount()
        made: Any
        if item_of(field):
            made = Rows(
                field,
                lambda name, inner: self._explained(f"{key}.{name}", inner),
                lambda name: self._words(f"{key}.{name}"),
                self._changed,
            )
        elif _is_part(field):
            made = Box(self.TITLES.get(f"{key}?", f"LabFit controls the {key}"))
            made.toggled.connect(self._changed)
        else:
            made = self._explained(key, field)
        entry = FormRow(page, label(self._words(key)), made, Elided("locked"), _problem_label())
        entry.title.setToolTip(tip(explain(field)))
        wide = _is_part(field)
        grid.addWidget(entry.title, at, 0)
        for each in entry.editor, entry.locked:
            grid.addWidget(each, at + wide, 0 if wide else 1, 1, 1 + wide)
        grid.addWidget(entry.problem, at + 2, 0 if wide else 1, 1, 1 + wide)
        self.entries[key] = entry

    def _words(self, key: str) -> str:
        return self.TITLES.get(key) or self.title(key.split(".")[-1])

    def _explained(self, key: str, field: FieldInfo) -> Any:
        made = self.editor(key, field)
        made.setProperty("help", text := f"{explain(field)} In files it is {key}.".strip())
        made.setToolTip(tip(text))
        made.setAccessibleName(self._words(key))
        return made

    def _entry_of(self, key: str) -> str:
        """The longest part of a dotted key that has an entry, or ""."""
        while key and key not in self.entries:
            key = key.rpartition(".")[0]
        return key

    def _show_tabs(self) -> None:
        used = {
            e.page
            for e in self.entries.values()
            if not (e.editor.isHidden() and e.locked.isHidden())
        }
        for index, page in enumerate(self.pages):
            wanted = page == BASIC or self.advanced.isChecked() or page in self._marked
            self.tabs.setTabVisible(index, wanted and page in used)
            self.tabs.setTabText(index, self.title(page) + " ▲" * (page in self._marked))

    def _changed(self) -> None:
        if not self._loading:
            self._loading = True  # arranging may add rows
            self.arrange()
            self._loading = False
            self.edited.emit()

    def _explain(self, _: object, widget: QWidget | None) -> None:
        if widget and self.isAncestorOf(widget) and (text := widget.property("help")):
            self.help.setText(text)


class Box(QCheckBox):
    """Whether an optional table is there."""

    def get(self) -> dict[str, Any] | None:
        return {} if self.isChecked() else None

    def set(self, value: object) -> None:
        self.setChecked(value is not None)


def _fields(model: type[Settings], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        table = is_table(kind := core(field.annotation))
        if not table or is_optional(field):
            yield prefix + name, field
        if table:
            yield from _fields(kind, f"{prefix}{name}.")


def _is_part(field: FieldInfo) -> bool:
    return bool(item_of(field) or is_table(core(field.annotation)))


def _within(key: str, keys: Collection[str]) -> bool:
    return any(f"{key}.".startswith(f"{each}.") for each in keys)


def _problem_label() -> QLabel:
    made = label(style="problem", wrap=True)
    made.setMinimumWidth(100)
    made.hide()
    return made
