"""The main window: the panels, their menus, and what belongs to none of them."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from PyQt6.QtCore import QByteArray, QSize, Qt
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PyQt6.QtWidgets import (
    QApplication,
    QListWidget,
    QListWidgetItem,
    QMainWindow,
    QMessageBox,
    QSplitter,
    QStackedWidget,
)

from labfit.app import theme
from labfit.app.bar import Banner, Bar, Log
from labfit.app.forms.commands import Commands
from labfit.app.forms.number import Number
from labfit.app.menus import Menus
from labfit.app.opening import Opener
from labfit.app.panels.bench import BenchPanel
from labfit.app.panels.book import BookPanel
from labfit.app.panels.calibrate import CalibratePanel
from labfit.app.panels.design import DesignPanel
from labfit.app.panels.measure import MeasurePanel
from labfit.app.panels.panel import Panel
from labfit.app.panels.predict import PredictPanel
from labfit.app.panels.queue import QueuePanel
from labfit.app.panels.rig import RigPanel
from labfit.app.panels.train import TrainPanel
from labfit.app.plots.plot import Redrawer
from labfit.app.state.jobs import Begun
from labfit.app.state.session import Session
from labfit.app.widgets import column, holder, row, split, tip
from labfit.errors import LabFitError
from labfit.events import Event

STOP_KEY = "F12"


class Window(QMainWindow):
    def __init__(self, app: QApplication) -> None:
        super().__init__()
        self.app, self.session = app, Session()
        session, preferences = self.session, self.session.preferences
        app.setStyle("Fusion")  # the native styles ignore parts of a palette
        sheet = theme.apply(app, preferences.get("theme", "System"))
        self._leaving = False
        self.commands = Commands(self, session)
        self.rig, self.bench = RigPanel(session), BenchPanel(session)
        self.measure = MeasurePanel(session)
        self.calibrate, self.design = CalibratePanel(session), DesignPanel(session)
        self.train, self.book = TrainPanel(session), BookPanel(session)
        self.predict, self.queue = PredictPanel(session), QueuePanel(session)
        self.panels: list[Panel] = [
            self.rig, self.bench, self.measure, self.calibrate, self.design, self.train,
            self.predict, self.book, self.queue,
        ]  # fmt: skip
        self.open = Opener(
            session, self.rig, self.bench, self.measure, self.calibrate, self.design, self.book
        ).open
        self._lay_out()
        self.menus = Menus(self.commands, self.panels, self.open, self.set_theme)
        self.setMenuBar(self.menus)
        self.setStyleSheet(sheet)  # only now, or each widget is styled again with each new parent
        self.setWindowTitle(f"LabFit {version('labfit-loop')}")
        self.setAcceptDrops(True)
        self.redrawer = Redrawer(self, lambda: session.busy and not session.live)
        session.asked.connect(self.ask)
        session.happened.connect(self._take)
        session.changed.connect(self._close_if_idle)
        self.book.opened.connect(lambda path: session.guarded(self.open, path))
        self.calibrate.adopted.connect(self.train.reveal)
        self.book.applied.connect(self.predict.use)
        for number in self.findChildren(Number):
            number.refused.connect(lambda text: session.complain(LabFitError(text)))
        if hints := app.styleHints():
            hints.colorSchemeChanged.connect(self._restyle)
        self.resize(1340, 700)
        self.restoreGeometry(preferences.get("layout/window", QByteArray()))
        for splitter in self.findChildren(QSplitter):
            splitter.restoreState(
                preferences.get(f"layout/{splitter.objectName()}/sizes", QByteArray())
            )
        last = preferences.get("layout/panel", "")
        self.show_panel(next((panel for panel in self.panels if panel.title == last), self.train))
        self.rail.setFocus()
        session.guarded(self.queue.restore)
        session.changed.emit()

    def _lay_out(self) -> None:
        session, add = self.session, self.commands.add
        stop = add("STOP", "Turn every output off, now.", session.stop, key=STOP_KEY, style="stop")
        stop.setIconText(f"STOP  {STOP_KEY}")
        stop.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
        stop.setAutoRepeat(False)
        self.addAction(stop)
        dismiss = add("Dismiss", "Hide the last error.", lambda: session.complained.emit(""))
        self.bar = Bar(self.commands, lambda: self.panel.origin())
        self.banner, self.log = Banner(session, dismiss), Log(session)
        self.rail, self.stack = QListWidget(), QStackedWidget()
        self.rail.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.rail.setObjectName("rail")
        self.rail.setFixedWidth(self.fontMetrics().horizontalAdvance("Calibrate") + 44)
        self.rail.currentRowChanged.connect(self.stack.setCurrentIndex)
        self.rail.currentRowChanged.connect(self.bar.refresh)
        for number, panel in enumerate(self.panels, 1):
            self.stack.addWidget(panel)
            panel.wanted.connect(partial(self.show_panel, panel))
            item = QListWidgetItem(panel.title, self.rail)
            item.setSizeHint(QSize(0, 3 * self.fontMetrics().height()))
            item.setToolTip(tip(f"{panel.purpose} (Ctrl+{number})"))
        # Above the panel, an error would push another control under the operator's pointer.
        shown = holder(column(self.stack, self.banner, grow=self.stack))
        work = split("window", {shown: 92, self.log: 8}, down=True)
        work.setStretchFactor(0, 1)
        work.setSizes([2000, 52])
        body = row(self.rail, holder(column(work), margins=(8, 6)))
        whole = column(self.bar, body, grow=body)
        body.setSpacing(0)
        whole.setSpacing(0)
        self.setCentralWidget(holder(whole))

    @property
    def panel(self) -> Panel:
        return self.panels[self.rail.currentRow()]

    def show_panel(self, panel: Panel) -> None:
        self.rail.setCurrentRow(self.panels.index(panel))

    def set_theme(self, name: str) -> None:
        self.session.preferences.set("theme", name)
        self._restyle()

    def ask(self, question: str, answers: dict[str, Callable[[], None]]) -> None:
        """Not modal, so that STOP stays in reach. Enter and Escape both cancel."""
        for old in self.findChildren(QMessageBox):
            old.close()
        box = QMessageBox(QMessageBox.Icon.Question, "LabFit", "", parent=self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(question)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setWindowModality(Qt.WindowModality.NonModal)
        for text, slot in answers.items():
            if made := box.addButton(text, QMessageBox.ButtonRole.ActionRole):
                made.clicked.connect(lambda _, slot=slot: self.session.guarded(slot))
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
        self.session.stopping.connect(box.close)
        box.show()

    def leave(self) -> None:
        """Stop, and close once the outputs are off and the run's file is complete."""
        already, self._leaving = self._leaving, True
        if not (self.session.busy or self.session.worker.held):
            self.close()
        elif not already:
            self.session.stop()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        session, at_stake = self.session, [] if self._leaving else self._at_stake()
        if event and (session.busy or session.worker.held or at_stake):
            event.ignore()
            if session.busy and not self._leaving:
                question = f"{session.jobs[0].title} is under way. Stop, turn outputs off and quit?"
                self.ask("\n".join([*at_stake, question]), {"Stop and quit": self.leave})
            else:
                session.discard(at_stake, self.leave)
            return
        self.queue.file.release()
        session.preferences.set("layout/window", self.saveGeometry())
        session.preferences.set("layout/panel", self.panel.title)
        for splitter in self.findChildren(QSplitter):
            session.preferences.set(f"layout/{splitter.objectName()}/sizes", splitter.saveState())

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and _dropped(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        for path in _dropped(event) if event else ():
            self.session.guarded(self.open, path)

    def _at_stake(self) -> list[str]:
        """What closing would lose."""
        at_stake = self.session.rig_at_stake() + self.session.recipe_at_stake()
        if moved := self.session.worker.moved():
            at_stake.append(f"You set {moved} by hand, which is not saved.")
        if self.book.card.has_draft() or self.train.note.text().strip():
            at_stake.append("A note that you typed is not yet added.")
        return at_stake

    def _close_if_idle(self) -> None:
        if self._leaving and not self.session.busy:
            if "unsure" in self.session.outputs.values():  # the operator must read the warning
                self._leaving = False
            else:
                self.close()

    def _take(self, event: Event) -> None:
        if isinstance(event, Begun) and not self.queue.going:
            self.show_panel(self.train)

    def _restyle(self) -> None:
        self.setStyleSheet(theme.apply(self.app, self.session.preferences.get("theme", "System")))
        for plot in self.redrawer.plots:
            plot.restyle()


def _dropped(event: QDropEvent) -> list[Path]:
    urls = data.urls() if (data := event.mimeData()) else []
    return [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]
