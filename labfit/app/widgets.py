"""Small widgets. Whatever text they are given stays plain text."""

import html
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QAction, QColor, QPainter, QPaintEvent
from PyQt6.QtWidgets import (
    QBoxLayout,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QSizePolicy,
    QSplitter,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from labfit.app import theme

Part = QWidget | QLayout | QAction | None  # an action becomes a button, and None a stretch
Box = TypeVar("Box", bound=QBoxLayout)
GAP = 6


def tip(text: str) -> str:
    """Qt guesses whether a tooltip is HTML, so it is always given as that."""
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def label(text: str = "", style: str = "", wrap: bool = False) -> QLabel:
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setObjectName(style)
    made.setWordWrap(wrap)
    return made


class Elided(QLabel):
    """One line that takes the room that is left, and never widens the window."""

    def __init__(self, style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setObjectName(style)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def setText(self, text: str | None) -> None:
        super().setText(text)
        self.setToolTip(tip(self.text()))

    def paintEvent(self, event: QPaintEvent | None) -> None:
        room = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, room.width())
        QPainter(self).drawText(room, self.alignment(), text)


def button(action: QAction) -> QToolButton:
    made = QToolButton()
    made.setDefaultAction(action)
    made.setObjectName(action.property("style") or "button")
    return made


def set_state(widget: QWidget, state: str) -> None:
    """For the style sheet."""
    if widget.property("state") != state and (style := widget.style()):
        widget.setProperty("state", state)
        style.unpolish(widget)
        style.polish(widget)


def _filled(box: Box, parts: Iterable[Part], grow: Part) -> Box:
    box.setContentsMargins(0, 0, 0, 0)
    box.setSpacing(GAP)
    for part in parts:
        if part is None:
            box.addStretch(1)
        elif isinstance(part, QLayout):
            box.addLayout(part, part is grow)
        else:
            box.addWidget(button(part) if isinstance(part, QAction) else part, part is grow)
    return box


def row(*parts: Part, grow: Part = None) -> QHBoxLayout:
    return _filled(QHBoxLayout(), parts, grow)


def column(*parts: Part, grow: Part = None) -> QVBoxLayout:
    return _filled(QVBoxLayout(), parts, grow)


def holder(layout: QLayout, style: str = "", margins: tuple[int, int] = (0, 0)) -> QFrame:
    made = QFrame()
    made.setObjectName(style)
    made.setLayout(layout)
    layout.setContentsMargins(*margins, *margins)
    return made


def card(layout: QLayout) -> QFrame:
    return holder(layout, "card", (10, 6))


def split(name: str, parts: dict[QWidget, int], down: bool = False) -> QSplitter:
    """Widgets with their first sizes. The window remembers each splitter by its name."""
    made = QSplitter(Qt.Orientation.Vertical if down else Qt.Orientation.Horizontal)
    made.setObjectName(name)
    made.setChildrenCollapsible(False)
    made.setHandleWidth(GAP)
    for part in parts:
        made.addWidget(part)
    made.setSizes([100 * size for size in parts.values()])
    return made


class Indicator(QFrame):
    """A number under its name."""

    def __init__(self, name: str, explanation: str) -> None:
        super().__init__()
        self.name, self.value = Elided("muted"), Elided("figure")
        self.name.setText(name)
        self.name.setToolTip(tip(explanation))
        self.setObjectName("card")
        self.setLayout(layout := column(self.name, self.value))
        layout.setContentsMargins(10, 3, 4, 3)
        layout.setSpacing(0)
        self.set()

    def set(self, text: str = "–") -> None:
        self.value.setText(text)


class Row(QTreeWidgetItem):
    def __init__(self, index: int, texts: Sequence[str]) -> None:
        super().__init__(texts)
        self.index = index
        self.order = [(text.casefold(), 0.0) for text in texts]  # what each cell sorts by
        for place, text in enumerate(texts):
            self.setToolTip(place, tip(text))

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        place = tree.sortColumn() if (tree := self.treeWidget()) else 0
        assert isinstance(other, Row)
        return (self.order[place], other.index) < (other.order[place], self.index)


class Table(QTreeWidget):
    """Rows of text, and a hint while there are none."""

    def __init__(self, headings: Sequence[str], hint: str) -> None:
        super().__init__()
        self.hint = hint
        self.rows: list[Row] = []  # in the order of filling, however they are sorted
        self.setColumnCount(len(headings))
        self.setHeaderLabels(headings)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)

    def fill(self, rows: Iterable[Sequence[str]]) -> list[Row]:
        self.clear()
        self.rows = [Row(index, texts) for index, texts in enumerate(rows)]
        self.addTopLevelItems(self.rows)
        if header := self.header():
            for index in range(self.columnCount()):
                width = max(self.sizeHintForColumn(index), header.sectionSizeHint(index))
                self.setColumnWidth(index, min(width + 10, 280))
        return self.rows

    def clear(self) -> None:
        self.rows = []
        super().clear()

    def sort_again(self) -> None:
        if header := self.header():
            self.sortItems(self.sortColumn(), header.sortIndicatorOrder())

    def chosen(self) -> list[int]:
        return [row.index for row in self.rows if row.isSelected()]

    def paintEvent(self, event: QPaintEvent | None) -> None:
        super().paintEvent(event)
        if not self.topLevelItemCount() and (view := self.viewport()):
            painter = QPainter(view)
            painter.setPen(QColor(theme.current.muted))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(view.rect().adjusted(20, 0, -20, 0), flags, self.hint)


def pick(
    parent: QWidget, title: str, kinds: str, start: Path, then: Callable[[Path], None], save: bool
) -> None:
    """Ask for a file, or without `kinds` a folder. A modal dialog would lock STOP away."""
    dialog = QFileDialog(parent, title, str(start), kinds)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    if save:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # nothing is ever overwritten
        dialog.setDefaultSuffix(start.suffix)
        dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(kind.split("*")[1][:-1]))
    else:
        modes = QFileDialog.FileMode
        dialog.setFileMode(modes.ExistingFile if kinds else modes.Directory)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    dialog.show()
