"""The main window: the panels, their menus, and what belongs to none of them."""

import tomllib
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from labfit_calibration.calibration import Calibration
from PyQt6.QtCore import QByteArray, Qt
from PyQt6.QtGui import QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent
from PyQt6.QtWidgets import (
    QApplication,
    QListWidget,
    QListWidgetItem,
    QMainWindow,
    QMenu,
    QMenuBar,
    QMessageBox,
    QSplitter,
    QStackedWidget,
    QWidget,
)

from labfit.app import theme
from labfit.app.bar import Banner, Bar, Log
from labfit.app.panels.bench import BenchPanel
from labfit.app.panels.calibrate import CalibratePanel
from labfit.app.panels.design import DesignPanel
from labfit.app.panels.panel import Commands, Panel
from labfit.app.panels.queue import QueuePanel
from labfit.app.panels.rig import RigPanel
from labfit.app.panels.runs import RunsPanel
from labfit.app.panels.train import TrainPanel
from labfit.app.plots import Easel, Plot
from labfit.app.running import Begun
from labfit.app.session import Session
from labfit.app.widgets import column, holder, row, split, tip
from labfit.errors import LabFitError
from labfit.events import Event
from labfit.recording.files import new_file
from labfit.recording.run import Run
from labfit.rig.settings import RigSettings
from labfit.settings import MAX_FILE_BYTES
from labfit.training.recipe import Recipe

STOP_KEY = "F12"
ALL_FILES = "Runs, recipes, rigs and data (*.h5 *.toml *.csv *.tsv *.txt *.xlsx *.npz);;All (*)"


class Window(QMainWindow):
    def __init__(self, app: QApplication) -> None:
        super().__init__()
        self.app, self.session = app, Session()
        session, memory = self.session, self.session.memory
        app.setStyle("Fusion")
        theme.apply(app, memory.get("theme", "System"))
        self._leaving = False
        self.commands = Commands(self, session)
        self.rig, self.bench = RigPanel(session), BenchPanel(session)
        self.calibrate, self.design = CalibratePanel(session), DesignPanel(session)
        self.train, self.runs = TrainPanel(session), RunsPanel(session)
        self.queue = QueuePanel(session)
        self.panels: list[Panel] = [
            self.rig, self.bench, self.calibrate, self.design, self.train, self.runs, self.queue,
        ]  # fmt: skip
        self._lay_out()
        self._build_menus()
        self.setWindowTitle(f"LabFit {version('labfit-loop')}")
        self.setAcceptDrops(True)
        self.easel = Easel(self, lambda: session.busy)
        session.asked.connect(self.ask)
        session.happened.connect(self._take)
        self.bench.kept.connect(self.rig.keep)
        self.bench.kept.connect(lambda: self.show_panel(self.rig))
        if hints := app.styleHints():
            hints.colorSchemeChanged.connect(self._restyle)
        self.resize(1340, 700)
        self.restoreGeometry(memory.get("layout/window", QByteArray()))
        for splitter in self.findChildren(QSplitter):
            splitter.restoreState(memory.get(f"layout/{splitter.objectName()}/sizes", QByteArray()))
        last = memory.get("layout/panel", "")
        self.show_panel(next((panel for panel in self.panels if panel.title == last), self.train))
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
        self.bar, self.banner, self.log = Bar(session, stop), Banner(session, dismiss), Log(session)
        self.rail, self.stack = QListWidget(), QStackedWidget()
        self.rail.setObjectName("rail")
        self.rail.setFixedWidth(self.fontMetrics().horizontalAdvance("Calibrate") + 44)
        self.rail.currentRowChanged.connect(self.stack.setCurrentIndex)
        for number, panel in enumerate(self.panels, 1):
            self.stack.addWidget(panel)
            item = QListWidgetItem(panel.title, self.rail)
            item.setToolTip(tip(f"{panel.purpose} (Ctrl+{number})"))
        work = split("window", {self.stack: 92, self.log: 8}, down=True)
        work.setStretchFactor(1, 0)
        work.setSizes([2000, 52])
        body = row(self.rail, holder(column(self.banner, work, grow=work), margins=(8, 6)))
        whole = column(self.bar, body, grow=body)
        body.setSpacing(0)
        whole.setSpacing(0)
        self.setCentralWidget(holder(whole))

    def _build_menus(self) -> None:
        add, bar = self.commands.add, QMenuBar()
        self.setMenuBar(bar)

        def menu(title: str) -> QMenu:
            bar.addMenu(made := QMenu(title, bar))
            made.setToolTipsVisible(True)
            return made

        files, self.recent = menu("&File"), QMenu("Open recent", self)
        ask = partial(self.commands.pick, "Open", ALL_FILES, self.open)
        files.addAction(add("Open…", "Open a run, recipe, rig, trace or data.", ask, key="Ctrl+O"))
        files.addMenu(self.recent)
        files.aboutToShow.connect(self._list_recent)
        plot = add("Save plot…", "Save the plot last pointed at as a picture.", self._save_plot)
        files.addAction(plot)
        files.addAction(add("Save panel…", "Save the panel as a picture.", self._save_panel))
        files.addSeparator()
        files.addAction(self.commands.actions["STOP"])
        files.addAction(add("Quit", "Turn outputs off and close.", self.close, key="Ctrl+Q"))
        view = menu("&View")
        for number, panel in enumerate(self.panels, 1):
            show = partial(self.show_panel, panel)
            view.addAction(add(panel.title, panel.purpose, show, key=f"Ctrl+{number}"))
            menu(panel.title).addActions(panel.commands.actions.values())
        view.addSeparator()
        themes = QActionGroup(self)
        for name in theme.CHOICES:
            choose = partial(self.set_theme, name)
            action = add(f"{name} theme", f"Use the {name.lower()} colours.", choose)
            action.setCheckable(True)
            action.setChecked(name == self.session.memory.get("theme", "System"))
            themes.addAction(action)
        view.addActions(themes.actions())
        view.addSeparator()
        whole = add("Show all", "Undo the zoom of every plot.", self._unzoom, key="Ctrl+0")
        view.addActions([whole, self.commands.actions["Dismiss"]])
        for each in self.findChildren(Plot):
            each.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
            each.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
            each.addActions([plot, whole])

    def show_panel(self, panel: Panel) -> None:
        self.rail.setCurrentRow(self.panels.index(panel))

    def set_theme(self, name: str) -> None:
        self.session.memory.set("theme", name)
        self._restyle()

    def open(self, path: Path) -> None:
        """Any file that LabFit knows. Opening never turns anything on."""
        if not path.exists():
            raise LabFitError(f"There is no file {path}. Check the name.")
        if path.suffix.lower() in (".h5", ".hdf5", ".nxs"):
            self._open_recording(path)
        elif path.suffix.lower() == ".toml":
            if _is_rig(path):
                self.session.choose_rig(str(path))
                self.show_panel(self.rig)
            else:
                self.session.choose_recipe(str(path.resolve()))
                self.show_panel(self.design)
        else:
            self.show_panel(self.design)
            ways = self.design.ways_to_use(path)
            if path.suffix.lower() in (".csv", ".txt"):
                ways["An oscilloscope's trace"] = partial(self._open_trace, path)
            self.ask(f"What does {path.name} hold?", ways)
        self.session.memory.remember(path)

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
        if not self._leaving:
            self._leaving = True
            if self.session.busy or self.session.worker.held:
                self.session.stop()
            self.session.changed.connect(self._close_if_idle)
            self._close_if_idle()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        session = self.session
        if event and (session.busy or session.worker.held):
            event.ignore()
            if session.busy and not self._leaving:
                question = f"{session.jobs[0].title} is under way. Stop, turn outputs off and quit?"
                self.ask(question, {"Stop and quit": self.leave})
            else:
                self.leave()
            return
        session.memory.set("layout/window", self.saveGeometry())
        session.memory.set("layout/panel", self.panels[self.rail.currentRow()].title)
        for splitter in self.findChildren(QSplitter):
            session.memory.set(f"layout/{splitter.objectName()}/sizes", splitter.saveState())

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and _dropped(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        for path in _dropped(event) if event else ():
            self.session.guarded(self.open, path)

    def _close_if_idle(self) -> None:
        if self._leaving and not self.session.busy:
            if "unsure" in self.session.outputs.values():  # the operator must read the warning
                self._leaving = False
            else:
                self.close()

    def _take(self, event: Event) -> None:
        if isinstance(event, Begun) and not self.queue.going:
            self.show_panel(self.train)

    def _open_recording(self, path: Path) -> None:
        try:
            self.runs.open(Run(path).path)
            self.show_panel(self.runs)
        except LabFitError as error:
            try:
                self.calibrate.add(Calibration.load(path))
            except LabFitError:
                raise error from None
            self.show_panel(self.calibrate)

    def _open_trace(self, path: Path) -> None:
        self.bench.open_trace(path)
        self.show_panel(self.bench)

    def _list_recent(self) -> None:
        self.recent.clear()
        for name in self.session.memory.recent():
            opener = partial(self.session.guarded, self.open, Path(name))
            self.recent.addAction(name.replace("&", "&&"), opener)
        self.recent.setEnabled(not self.recent.isEmpty())

    def _restyle(self) -> None:
        theme.apply(self.app, self.session.memory.get("theme", "System"))
        for plot in self.easel.plots:
            plot.restyle()

    def _unzoom(self) -> None:
        for plot in self.easel.plots:
            plot.zoom_to(None)

    def _save_plot(self) -> None:
        if not (Plot.touched and Plot.touched.isVisible()):
            raise LabFitError("No plot is chosen. Right-click the plot that you want to save.")
        self._save_picture(Plot.touched, "plot.png")

    def _save_panel(self) -> None:
        self._save_picture(self, "panel.png")

    def _save_picture(self, widget: QWidget, name: str) -> None:
        def save(path: Path) -> None:
            with new_file(path) as draft:
                if not picture.save(str(draft)):
                    raise LabFitError(f"Cannot write {path}. Name a PNG file in your own folders.")
            self.session.log(f"Saved {path.name}.")

        picture = widget.grab()  # now, since a live plot moves on while the dialog is open
        self.commands.pick("Save a picture", "PNG (*.png)", save, name)


def _dropped(event: QDropEvent) -> list[Path]:
    urls = data.urls() if (data := event.mimeData()) else []
    return [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]


def _is_rig(path: Path) -> bool:
    """By its keys. A file that cannot be read counts as a recipe, whose reader says why."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            keys = set(tomllib.loads(file.read(MAX_FILE_BYTES)))
    except (OSError, ValueError, RecursionError):
        return False
    return len(keys & set(RigSettings.model_fields)) > len(keys & set(Recipe.model_fields))
