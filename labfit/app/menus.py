"""The menus: one for each panel's commands, and File and View for the window's own."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QActionGroup
from PyQt6.QtWidgets import QMenu, QMenuBar

from labfit.app import theme
from labfit.app.forms.commands import Commands
from labfit.app.panels.panel import Panel
from labfit.app.plots.plot import Plot
from labfit.app.saving import FigureDialog, save_picture
from labfit.data.traces.read import SUFFIXES as TRACE_SUFFIXES
from labfit.errors import LabFitError
from labfit.report.figures import Figure

KNOWN = " *".join((".h5", ".toml", ".xlsx", ".dat", ".npy", *TRACE_SUFFIXES))
ALL_FILES = f"Runs, recipes, rigs, data and traces (*{KNOWN});;All (*)"


class Menus(QMenuBar):
    def __init__(
        self,
        commands: Commands,
        panels: list[Panel],
        open_file: Callable[[Path], None],
        set_theme: Callable[[str], None],
    ) -> None:
        """`commands` are the window's own."""
        super().__init__()
        self._commands, self._panels, self._plots = (
            commands,
            panels,
            commands.owner.findChildren(Plot),
        )
        self._open, self._set_theme = open_file, set_theme
        self.recent = QMenu("Open recent", self)
        self._file(self._menu("&File"))
        self._view(self._menu("&View"))
        for panel in panels:
            self._menu(panel.title).addActions(panel.commands.actions.values())
        for plot in self._plots:
            plot.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
            plot.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
            plot.addActions(commands.actions[name] for name in ("Export figure", "Show all"))

    def _menu(self, title: str) -> QMenu:
        self.addMenu(made := QMenu(title, self))
        made.setToolTipsVisible(True)
        return made

    def _file(self, menu: QMenu) -> None:
        window, add = self._commands.owner, self._commands.add
        ask = partial(self._commands.pick, "Open", ALL_FILES, self._open)
        menu.addAction(add("Open…", "Open a run, recipe, rig, trace or data.", ask, key="Ctrl+O"))
        menu.addMenu(self.recent)
        menu.aboutToShow.connect(self._list_recent)
        menu.addAction(add("Export figure…", "Export the plot last pointed at.", self._save_plot))
        whole = partial(save_picture, self._commands, window)
        menu.addAction(add("Save window…", "Save the window as a picture.", whole))
        menu.addSeparator()
        menu.addActions(
            self._commands.actions[n] for n in ("Connect", "Warm up", "Disconnect", "STOP")
        )
        menu.addAction(add("Quit", "Turn outputs off and close.", window.close, key="Ctrl+Q"))

    def _view(self, menu: QMenu) -> None:
        add = self._commands.add
        for number, panel in enumerate(self._panels, 1):
            menu.addAction(add(panel.title, panel.purpose, panel.reveal, key=f"Ctrl+{number}"))
        menu.addSeparator()
        themes = QActionGroup(self)
        for name in theme.CHOICES:
            choose = partial(self._set_theme, name)
            action = add(f"{name} theme", f"Use the {name.lower()} colours.", choose)
            action.setCheckable(True)
            action.setChecked(name == self._commands.session.preferences.get("theme", "System"))
            themes.addAction(action)
        menu.addActions(themes.actions())
        menu.addSeparator()
        menu.addAction(add("Show all", "Undo the zoom of every plot.", self._unzoom, key="Ctrl+0"))
        menu.addAction(self._commands.actions["Dismiss"])

    def _list_recent(self) -> None:
        session = self._commands.session
        self.recent.clear()
        for name in session.preferences.recent():
            opener = partial(session.guarded, self._open, Path(name))
            self.recent.addAction(name.replace("&", "&&"), opener)
        self.recent.setEnabled(not self.recent.isEmpty())

    def _unzoom(self) -> None:
        for plot in self._plots:
            plot.zoom_to(None)

    def _save_plot(self) -> None:
        if Plot.touched not in self._plots or not (Plot.touched and Plot.touched.isVisible()):
            raise LabFitError("No plot is chosen. Right-click the plot that you want to export.")
        panel = next(each for each in self._panels if each.isAncestorOf(Plot.touched))
        digital = bool((origin := panel.origin()) and origin.digital)
        figure = Figure(Plot.touched.charts(), panel.simulated(), digital)
        FigureDialog(self._commands, figure).show()
